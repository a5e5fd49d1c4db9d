"""What the wrapper becomes when it is given IR: marks each module, and then runs clang.

with_ir.py LOG OPT TRIPLE ATTRIBUTE MODULE... -- CLANG WORD...
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def main(words: list[str]) -> int:
    from sanmatrix.llvm.marking import mark

    split = words.index("--")
    (log, opt, triple, attribute, *modules), command = words[:split], words[split + 1 :]

    def run_opt(*more: str) -> None:
        subprocess.run([opt, f"-mtriple={triple}", *more], check=True)

    with tempfile.TemporaryDirectory() as scratch:
        for index, module in enumerate(dict.fromkeys(modules)):
            # Clang names its output after its input, and takes text under either suffix.
            to = Path(scratch, str(index), os.path.basename(module))
            to.parent.mkdir()
            try:
                marked = mark(run_opt, Path(module), attribute or None, to)
            except subprocess.CalledProcessError as error:
                return error.returncode
            command = [
                str(to) if word == module and before != "-o" else word
                for before, word in zip(["", *command], command, strict=False)
            ]
            with open(log, "ab", buffering=0) as stream:
                stream.write(json.dumps([os.path.abspath(module), *marked[1:]]).encode() + b"\n")
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[3]))
    sys.exit(main(sys.argv[1:]))

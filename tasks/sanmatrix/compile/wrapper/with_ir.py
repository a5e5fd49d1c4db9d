"""What the wrapper becomes when it is given IR: prepares each module, and then runs clang.

with_ir.py FOLDER RECIPE MODULE... -- CLANG WORD...
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def _loadable(folder: str, command: list[str]) -> tuple[str, str]:
    """Return the object that a JIT may load from this call, and a place for its copy."""
    if "SANMATRIX_JIT" not in os.environ or "-c" not in command or "-o" not in command[:-1]:
        return "", ""
    made = command[command.index("-o") + 1]
    return made, os.path.join(tempfile.mkdtemp(prefix="jit-", dir=folder), os.path.basename(made))


def main(words: list[str]) -> int:
    from sanmatrix.llvm.preparing import Recipe, is_bitcode, prepare

    split = words.index("--")
    (folder, recipe, *modules), command = words[:split], words[split + 1 :]
    made, loadable = _loadable(folder, command) if len(modules) == 1 else ("", "")
    with tempfile.TemporaryDirectory() as scratch:
        for index, name in enumerate(dict.fromkeys(modules)):
            data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
            # A harness may overwrite or delete its IR, so frames name a copy.
            kept = Path(
                folder, "ir", hashlib.sha256(data).hexdigest()[:16], f"{Path(name).stem}.ll"
            )
            kept.parent.mkdir(parents=True, exist_ok=True)
            if not is_bitcode(data):
                kept.write_bytes(data)
            # Clang names its output after its input, and takes text under either suffix.
            to = Path(scratch, str(index), os.path.basename(name))
            to.parent.mkdir()
            module = Path(scratch, "stdin") if name == "-" else Path(name)
            if name == "-":
                module.write_bytes(data)
            how = Recipe(*json.loads(recipe))
            origin = str(kept) if name == "-" else os.path.abspath(name)
            try:
                prepare(subprocess.check_call, how, module, kept, to, command, origin, loadable)
            except subprocess.CalledProcessError as error:
                return error.returncode
            command = [
                str(to) if word == name and before != "-o" else word
                for before, word in zip(["", *command], command, strict=False)
            ]
        # clang writes to the order for its stamps, which is an open file.
        code = subprocess.run(command, close_fds=False).returncode
    if loadable and code == 0:
        shutil.copyfile(made, loadable)
    return code


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[3]))
    sys.exit(main(sys.argv[1:]))

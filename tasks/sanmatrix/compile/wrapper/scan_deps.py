"""Stands for clang-scan-deps, which is large and which few projects need.

scan_deps.py PREFIX VERSION FLAGS WORD...
"""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

_NAME = "clang-scan-deps"


def _provisioned(version: str) -> Path:
    from sanmatrix.toolchain import conda
    from sanmatrix.toolchain.store import Store

    specs = [f"clang-tools =={version}"]
    prefix = conda.environment(Store(lambda event: None), f"scanner-{version}", _NAME, specs)
    return conda.bin_folder(prefix) / _NAME


def main(prefix: str, version: str, flags: str, *given: str) -> None:
    words, folder = list(given), Path(prefix, "bin")
    # It has the driver built in, which finds its headers from the compiler's real path.
    if "--" in words[:-1]:
        at = words.index("--") + 1
        compiler = folder / ("clang++" if "++" in os.path.basename(words[at]) else "clang")
        words[at : at + 1] = [str(compiler), *json.loads(flags)]
    tool = folder / _NAME if (folder / _NAME).is_file() else _provisioned(version)
    os.execv(tool, [str(tool), *words])


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[3]))
    main(*sys.argv[1:])

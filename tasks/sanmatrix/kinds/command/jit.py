"""The command with which a JIT has a module instrumented."""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files

# A JIT may put code and data anywhere, and runs no constructor that registers globals.
_FLAGS = "-c -w -mcmodel=large -fno-pic -mllvm -asan-globals=0"


@dataclass(frozen=True)
class Jit:
    folder: Path

    def install(self, cc: Path) -> Path:
        path, failed = self.folder / "jit", shlex.quote(str(self.folder / "failed"))
        path.write_text(
            f'#!/bin/sh\nsaid=$({shlex.quote(str(cc))} {_FLAGS} -x ir "$1" -o "$2" 2>&1) && exit\n'
            f'printf "%s\\n" "$said" | tee -a {failed} >&2\nexit 1\n'
        )
        path.chmod(0o755)
        return path

    def take_failure(self) -> str | None:
        """A JIT may pass over a hook that fails, and then runs the module without checks."""
        if not (path := self.folder / "failed").is_file():
            return None
        said = files.read_text(path).partition("\n")[0]
        path.unlink()
        return (
            f"a module for the JIT was not instrumented: {said}. Is the JIT's LLVM newer than "
            "tools.llvm.version?"
        )

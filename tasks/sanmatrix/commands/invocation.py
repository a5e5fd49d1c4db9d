"""How a command was called."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.matrix import Matrix


@dataclass(frozen=True, kw_only=True)
class Invocation:
    matrix: Matrix
    words: Sequence[str]
    # Where the user stands. Paths on the command line start here.
    cwd: Path
    # The process whose end means that this one must stop too.
    parent: int | None = None

    def path(self, text: str) -> Path:
        return self.cwd / Path(text).expanduser()

    def run(self, command: str, names: Sequence[str]) -> None:
        module = importlib.import_module(f"sanmatrix.commands.{command.replace('-', '_')}")
        module.main(self, *names)

"""Where one run of a cell works, and whom it tells what happens."""

from __future__ import annotations

import contextlib
import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix import files
from sanmatrix.events import Listener
from sanmatrix.records.gaps import GapKind, Unchecked
from sanmatrix.toolchain.store import cache_folder


def lasting(root: Path, *parts: str) -> Path:
    """A lasting folder for a build system: under `build/`, if its path lets Cargo and make."""
    folder = root.joinpath("build", *parts)
    if set(str(folder)[len(folder.drive) :]) & {os.pathsep, ",", " ", "'", '"', "$", "#", "%"}:
        return cache_folder() / "work" / files.slug(str(folder))
    return folder


@dataclass(frozen=True, kw_only=True)
class Workspace:
    root: Path
    # Where the record and its logs go.
    results: Path
    # Removed when the cell ends. It is outside the root, whose path a tool may not cope with.
    scratch: Path
    # The inherited environment, less what could weaken the run.
    env: dict[str, str]
    emit: Listener
    # How many things may run at once.
    jobs: int = 1
    # Closed when the cell ends.
    cleanup: contextlib.ExitStack
    # The locks that are held until then.
    held: set[Path] = field(default_factory=set)

    def new_scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def lasting(self, *parts: str) -> Path:
        return lasting(self.root, *parts)

    def not_checked(self, kind: GapKind, what: str, place: str | None = None) -> None:
        self.emit(Unchecked(kind, what, place))

"""Where one run of a cell works, and whom it tells what happens."""

from __future__ import annotations

import contextlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix import locks
from sanmatrix.events import Listener
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.folders import Folders


@dataclass(frozen=True, kw_only=True)
class Workspace:
    folders: Folders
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
    held: set[str] = field(default_factory=set)

    @property
    def root(self) -> Path:
        return self.folders.root

    @property
    def heap_notes(self) -> Path:
        """Where the cell's processes leave what they show of heaps."""
        return self.scratch / "heaps"

    def locked(self, name: str, what: str) -> contextlib.AbstractContextManager[None]:
        """Hold the project's lock of that name. `what` is what another run may be using."""
        return locks.held(self.folders.lock(name), what, self.emit)

    def new_scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def not_checked(self, kind: GapKind, what: str, place: str | None = None) -> None:
        self.emit(Unchecked(kind, what, place))

"""Where sanmatrix writes for a project: its output, and its working files."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from sanmatrix import files

# Cargo, make or LLVM's tools cannot work in a folder with one of these in its path.
_AWKWARD = {os.pathsep, ",", " ", "'", '"', "$", "#", "%"}
_ROOT_NOTE = "sanmatrix-root"
_DAY = 24 * 3600


def cache_folder() -> Path:
    chosen = os.environ.get("SANMATRIX_CACHE") or platformdirs.user_cache_dir("sanmatrix", False)
    return Path(chosen).expanduser().absolute()


def _is_plain(folder: Path) -> bool:
    return not _AWKWARD & set(str(folder).removeprefix(folder.drive))


@dataclass(frozen=True)
class Folders:
    root: Path
    # `[output] dir`. The project's own build may write there too, or remove it.
    output: Path

    @functools.cached_property
    def working(self) -> Path:
        """The folder of builds, wrappers and locks, where no `make clean` reaches them."""
        folder = cache_folder() / "projects" / files.slug(str(self.root), most=24)
        nearest = next(filter(os.path.exists, (folder, *folder.parents)))
        usable = _is_plain(folder) and os.access(nearest, os.W_OK)
        return folder if usable else self.output / "sanmatrix-work"

    @property
    def results(self) -> Path:
        return self.output / "results"

    @property
    def cache(self) -> Path:
        # LLVM's tools take each % in an output's path for a place to put a random digit.
        return (self.working if "%" in str(self.output) else self.output) / "cache"

    def lock(self, name: str) -> Path:
        return self.working / "locks" / f"{name}.lock"

    def setup_of(self, cell: str, *, has_programs: bool) -> Path:
        """Return a task's `{setup}`. Programs are named by their paths, so they are output."""
        shown = has_programs and _is_plain(self.output)
        return (self.output if shown else self.working) / "work" / cell

    def enter(self) -> None:
        """Make the working folder. A new one displaces those of projects that are gone."""
        notes = [] if self.working.exists() else self.working.parent.glob(f"*/{_ROOT_NOTE}")
        for note in notes:
            with contextlib.suppress(OSError):
                # A project in another container looks gone too, but is in use.
                unused = note.stat().st_mtime < time.time() - _DAY
                if unused and not os.path.exists(note.read_bytes()):
                    shutil.rmtree(note.parent, ignore_errors=True)
        (files.marked(self.working) / _ROOT_NOTE).write_bytes(os.fsencode(self.root))

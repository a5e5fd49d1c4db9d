"""What `init` can write a task for. Each build system is one module, and one entry here."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from sanmatrix import process
from sanmatrix.commands.starters import (
    autotools,
    cargo,
    cmake,
    lit,
    loose,
    make,
    meson,
    python,
    survey,
)
from sanmatrix.commands.starters.scratch import Scratch
from sanmatrix.commands.starters.task import Proposal

# Those that are asked, the best first.
_ASKED = (cmake, meson, autotools, make)


def _proposals(copy: Scratch) -> Iterator[Proposal | None]:
    """Yield each build system's proposal lazily, since asking a build system takes time."""
    root = copy.root
    yield from (cargo.propose(root), python.propose(root))
    folders = sorted(each.name for each in root.iterdir() if each.is_dir())
    tests = [name for name in folders if survey.looks_like_a_test(f"{name}/")]
    for source in (".", *tests):
        for system in _ASKED:
            if any((root / source / name).is_file() for name in system.FILES):
                yield system.propose(copy, source)
        yield lit.propose(copy) if source == "." else None


def best_for(root: Path) -> Proposal:
    """Choose a proposal: one with tests before one without, and a sure one before a guess."""
    found: list[Proposal] = []
    temporary = tempfile.TemporaryDirectory(prefix="sanmatrix-", ignore_cleanup_errors=True)
    with temporary as folder, process.supervised():
        copy = Scratch(root.resolve(), Path(folder).resolve())
        for task in filter(None, _proposals(copy)):
            if task.has_tests and not task.guess:
                return task
            found.append(task)
    best = min(found, key=lambda task: (not task.has_tests, not task.answered), default=None)
    return best or loose.propose(root)

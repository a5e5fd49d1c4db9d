"""What `init` can write a task for. Each build system is one module, and one entry here."""

from __future__ import annotations

import re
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
    script,
    survey,
    trial,
)
from sanmatrix.commands.starters.scratch import Scratch
from sanmatrix.commands.starters.task import Proposal

# Those that are asked, the best first.
_ASKED = (cmake, meson, autotools)
_MOST_TRIALS = 5
_LLVM = re.compile(r"(?i)\b(llvm|llc|lli)\b")


def _proposals(copy: Scratch) -> Iterator[Proposal | None]:
    """Yield each build system's proposals lazily, since asking a build system takes time."""
    root = copy.root
    yield from (cargo.propose(root), python.propose(root))
    folders = sorted(each.name for each in root.iterdir() if each.is_dir())
    tests = [name for name in folders if survey.looks_like_a_test(f"{name}/")]
    for source in (".", *tests):
        for system in _ASKED:
            if any((root / source / name).is_file() for name in system.FILES):
                yield system.propose(copy, source)
        if any((root / source / name).is_file() for name in make.FILES):
            yield from make.propose(copy, source)
        yield lit.propose(copy) if source == "." else None


def best_for(root: Path) -> Proposal:
    """Choose a sure proposal, or else the first that runs checked tests when it is tried.

    No build system knows whether its tests call LLVM, so a project that mentions it is tried too.
    """
    found: list[Proposal] = []
    is_a_compiler = any(_LLVM.search(survey.read(path)) for path in root.glob("[!.]*"))
    temporary = tempfile.TemporaryDirectory(prefix="sanmatrix-", ignore_cleanup_errors=True)
    with temporary as folder, process.supervised():
        copy = Scratch(root.resolve(), Path(folder).resolve())
        for task in filter(None, _proposals(copy)):
            if task.has_tests and not (task.guess or task.doubtful or is_a_compiler):
                return task
            found.append(task)
        found += script.propose(root, next((task.setup for task in found if task.setup), ()))
        found.append(loose.propose(root, any_main=not found))
        likely = [task for task in found if task.has_tests and task.answered]
        likely.sort(key=lambda task: bool(task.guess))
        for task in likely[:_MOST_TRIALS]:
            if copy.left > 0:
                found[found.index(task)], works = result = trial.tried(copy, task)
                if works:
                    return result[0]
    # Loose programs that do not work are a worse start than any build system.
    return min(found[:-1] or found, key=lambda task: (not task.has_tests, not task.answered))

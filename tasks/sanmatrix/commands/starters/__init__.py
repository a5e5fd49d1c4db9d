"""What `init` can write a task for. Each build system is one module, and one entry here."""

from __future__ import annotations

from pathlib import Path

from sanmatrix.commands.starters import autotools, cargo, cmake, lit, loose, make, meson, python
from sanmatrix.commands.starters.task import Task

_BEST_FIRST = (cargo, python, cmake, meson, autotools, lit, make)


def best_for(root: Path) -> Task:
    """A task with a test command comes before one without, and a sure one before a guess."""
    found: list[Task] = [task for starter in _BEST_FIRST if (task := starter.propose(root))]
    best = min(found, key=lambda task: (not task.has_tests, bool(task.guess)), default=None)
    return best or loose.propose(root)

"""Finds the first run of an LLVM pass after which something goes wrong."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import NamedTuple

from sanmatrix.errors import ToolError

# The limit that leaves no pass out.
ALL = -1
_RUN = re.compile(r"^BISECT: running pass \(\d+\) (.+?) on (.*)", re.MULTILINE)
_IN_FUNCTION = re.compile(r"function \((.*)\)|.* in function (.*)|\((.*)\)|([^\[].*)")


class PassRun(NamedTuple):
    name: str
    # LLVM's words for what it ran on.
    subject: str

    @property
    def function(self) -> str | None:
        """The function that it ran on, unless it ran on a whole module."""
        found = not self.subject.startswith("module (") and _IN_FUNCTION.fullmatch(self.subject)
        return next(filter(None, found.groups()), "") if found else None


def flag(limit: int) -> str:
    """Return LLVM's option that skips each optional pass after the first `limit` runs."""
    return f"-opt-bisect-limit={limit}"


def runs(printed: str) -> list[PassRun]:
    """Return the runs that a tool with that option says it made."""
    return [PassRun(*each) for each in _RUN.findall(printed)]


def search(count: int, fails: Callable[[int], bool]) -> tuple[int, int]:
    """Return the last limit known to be right, and the first that is known to be wrong.

    It must be right at 0 and wrong at `count`. The two are neighbours, unless `fails` raises
    `ToolError` between them: a back end can crash without a pass that an earlier one counted on.
    """
    right, wrong = 0, count
    untried = list(range(1, wrong))
    while untried:
        middle = untried.pop(len(untried) // 2)
        with contextlib.suppress(ToolError):
            right, wrong = (right, middle) if fails(middle) else (middle, wrong)
        untried = [limit for limit in untried if right < limit < wrong]
    return right, wrong

"""What the entries of `cases` were applied to, over all steps and shards of a cell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum


class Use(str, Enum):
    # A pattern was a case's exact name, or stood for others as a glob, a folder or a short name.
    EXACT = "exact"
    LOOSE = "loose"


# By the words that name a pattern in a message.
Uses = dict[str, list[Use]]


def total(parts: Iterable[Uses]) -> Uses:
    every: Uses = {}
    for part in parts:
        for pattern, how in part.items():
            every[pattern] = sorted({*every.get(pattern, ()), *how})
    return every


def remainder(uses: Uses, cases: str) -> Iterator[str]:
    """Yield a message for each pattern that names no case, or is ambiguous."""
    for pattern, how in uses.items():
        if not how:
            yield f"{pattern} matches none of {cases}."
        elif len(how) > 1:
            yield (
                f"{pattern} is the name of one test, and stood for others in a step or a shard "
                "without that test. Give its id, and write [ as [[]."
            )

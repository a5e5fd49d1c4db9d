"""Applies a task's `cases`: settings for some cases, from outside their files."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sanmatrix.cases.names import Exists, Patterns
from sanmatrix.facts.uses import Use, Uses
from sanmatrix.matrix import Cell, axes
from sanmatrix.matrix.entries import CaseEntry


def of(cell: Cell) -> list[CaseEntry]:
    return [entry for entry in cell.settings.cases if axes.matches(entry.where, cell)]


def combined(*layers: Any) -> dict[str, Any]:
    """Merge layers of settings. A later one wins, but flags and sources add up."""
    values: dict[str, Any] = {}
    for layer in layers:
        lists = {k: (*values.get(k, ()), *layer[k]) for k in ("flags", "sources") if k in layer}
        values |= {**layer, **lists}
    return values


class Entries:
    """The entries of a cell, for cases whose exact names `exists` knows."""

    def __init__(self, cell: Cell, exists: Exists, *, loosely: bool = False) -> None:
        self._entries = of(cell)
        self._numbers: dict[str, list[int]] = {}
        for number, entry in enumerate(self._entries):
            for pattern in entry.match:
                self._numbers.setdefault(pattern, []).append(number)
        self._patterns = Patterns(self._numbers, exists, loosely=loosely)

    def settings_for(self, case: str) -> dict[str, Any]:
        numbers = {n for pattern in self._patterns.naming(case) for n in self._numbers[pattern]}
        return combined(*(self._entries[number].settings for number in sorted(numbers)))

    def uses(self, ids: Iterable[str]) -> Uses:
        """Return how each pattern applies to these cases."""
        named = self._patterns.named(ids)
        return {
            f'{entry.key}.match: "{pattern}"': (
                [Use.EXACT if pattern in self._patterns.exact else Use.LOOSE] * (pattern in named)
            )
            for entry in self._entries
            for pattern in entry.match
        }

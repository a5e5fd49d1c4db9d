"""Applies a task's `cases`: settings for some cases, from outside their files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sanmatrix.cases.discovery import asked_for, id_matches
from sanmatrix.errors import ConfigError
from sanmatrix.matrix import Cell, axes
from sanmatrix.matrix.entries import Entry


def of(cell: Cell) -> list[Entry]:
    return [entry for entry in cell.settings.cases if axes.matches(entry.where, cell)]


def combined(*layers: Any) -> dict[str, Any]:
    """A later setting replaces an earlier one, but flags and sources add up."""
    values: dict[str, Any] = {}
    for layer in layers:
        lists = {k: (*values.get(k, ()), *layer[k]) for k in ("flags", "sources") if k in layer}
        values |= {**layer, **lists}
    return values


def settings_for(entries: Sequence[Entry], case: str, *, loosely: bool = False) -> dict[str, Any]:
    """With `loosely`, a test's own name matches as well as its id."""
    names = asked_for if loosely else id_matches
    return combined(*(e.settings for e in entries if any(names(case, p) for p in e.match)))


def check(
    entries: Sequence[Entry], ids: Sequence[str], file: str, *, loosely: bool = False
) -> None:
    """An entry for a case that is gone would expect nothing, in silence."""
    names = asked_for if loosely else id_matches
    for entry in entries:
        for pattern in entry.match:
            if not any(names(case, pattern) for case in ids):
                raise ConfigError(
                    f'{file}: {entry.key}.match: "{pattern}" matches none of the {len(ids)} '
                    f"{'tests' if loosely else 'programs'}."
                )

"""The account of requests: each key and entry of a task must apply in one of its cells."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

from sanmatrix.matrix import Cell, axes
from sanmatrix.sanitizers.table import SANITIZERS

_WITH_A_SANITIZER = ("coverage", "min_coverage", "audit", "options", "suppressions", "preload")
# The keys that do something only in some cells, with a test of a cell and why none passed it.
_CONDITIONS: dict[str, tuple[Callable[[Cell], object], str]] = {
    **dict.fromkeys(
        _WITH_A_SANITIZER,
        (lambda cell: cell.sanitizer != "none", "it needs a sanitizer, and each has none"),
    ),
    "same_output_as": (lambda cell: cell.other_side, "each would be compared with itself"),
}


def unapplied(cell: Cell, cells: Sequence[Cell]) -> Iterator[str]:
    """Yield a message for each key of this cell that none of the task's `cells` applies."""
    for key, (applies, why) in _CONDITIONS.items():
        asking = (each for each in cells if getattr(each.settings, key, None))
        if getattr(cell.settings, key, None) and not any(map(applies, asking)):
            yield f"{cell.key(key)}: no cell of the task applies it, since {why}."
    # A task with one platform may be meant for whichever host runs it.
    free = {"platform"} if all(each.platform == cell.platform for each in cells) else set()
    for entry in (*cell.settings.known, *cell.settings.cases):
        where = {axis: values for axis, values in entry.where.items() if axis not in free}
        if not any(axes.matches(where, each) for each in cells):
            yield f"{cell.file}: {entry.key}: the task has no cell with these axis values."


def unreportable(kinds: Collection[str | None], cells: Sequence[Cell]) -> bool:
    """Return whether no cell of the task could catch any of some planted bugs."""
    tools = (tool for cell in cells for tool in SANITIZERS[cell.sanitizer or "none"].tools)
    return not any(kind in tool.kinds for tool in tools for kind in kinds)

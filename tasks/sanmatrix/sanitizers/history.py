"""Arranges the changes of an object's count as a tree of calls."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sanmatrix.facts import Count, Frame


class _Path(NamedTuple):
    rises: int
    falls: int
    # From the outside in, a function and then its line. Calls through one line thus stay apart.
    steps: tuple[str, ...]


def _steps(frames: Sequence[Frame]) -> Iterator[str]:
    for frame in reversed(frames):
        file = os.path.basename(frame.file or frame.module or "?")
        yield from (name := frame.function or "?", f"{name} at {file}:{frame.line or frame.offset}")


def _branches(paths: Sequence[_Path], depth: int) -> Iterator[Count]:
    groups: dict[tuple[str, ...], list[_Path]] = {}
    for path in paths:
        groups.setdefault(path.steps[depth : depth + 1], []).append(path)
    for group in groups.values():
        columns = zip(*(path.steps for path in group), strict=False)
        shared = [each[0] for each in itertools.takewhile(lambda c: len({*c}) == 1, columns)]
        # A function's name is left out where its line follows.
        calls = [shared[at] for at in range(depth, len(shared)) if at % 2 or at == len(shared) - 1]
        is_a_leaf = all(len(path.steps) == len(shared) for path in group)
        yield Count(
            calls=" > ".join([calls[0], "...", *calls[-2:]] if calls[3:] else calls) or "directly",
            rises=sum(path.rises for path in group),
            falls=sum(path.falls for path in group),
            allocates=any(not (path.rises or path.falls) for path in group),
            within=() if is_a_leaf else tuple(_branches(group, len(shared))),
        )


def tree(
    changes: Sequence[tuple[int, int, Sequence[Frame]]], born: Sequence[Frame] | None
) -> tuple[Count, ...]:
    """Build the tree of a count's changes. `born` is the stack of the allocation."""
    every = [*([(0, 0, born)] if born else []), *changes]
    return tuple(_branches([_Path(up, down, (*_steps(at),)) for up, down, at in every], 0))

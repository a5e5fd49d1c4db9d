"""Which lines of the code under test the sanitized runs reached."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Function:
    name: str
    line: int
    # Its lines with code.
    size: int
    reached: bool


@dataclass(frozen=True, kw_only=True)
class FileCoverage:
    reached: int
    total: int
    # The numbers of its lines with code, so that shards and cells can be merged.
    hit: tuple[int, ...] = ()
    missed: tuple[int, ...] = ()
    functions: tuple[Function, ...] = ()

    @classmethod
    def of(cls, hit: set[int], lines: set[int], functions: Iterable[Function]) -> FileCoverage:
        """Make a file's coverage. A template's copies are one function, reached if any is."""
        by_line = {each.line: each for each in sorted(functions, key=lambda each: each.reached)}
        return cls(
            reached=len(hit),
            total=len(hit | lines),
            hit=tuple(sorted(hit)),
            missed=tuple(sorted(lines - hit)),
            functions=tuple(by_line[line] for line in sorted(by_line)),
        )


@dataclass(frozen=True, kw_only=True)
class Coverage:
    files: dict[str, FileCoverage]
    # `min_coverage`: a shard leaves it to the merge.
    minimum: float | None = None

    @property
    def reached(self) -> int:
        return sum(file.reached for file in self.files.values())

    @property
    def total(self) -> int:
        return sum(file.total for file in self.files.values())

    @property
    def shortfall(self) -> str | None:
        if self.minimum is None or 100 * self.reached >= self.minimum * (self.total or 1):
            return None
        return f"{self}, and min_coverage is {self.minimum:g}"

    def __str__(self) -> str:
        if not self.total:
            return "coverage found no code under test"
        # Rounding up could show the minimum for a share that misses it.
        share = 1000 * self.reached // self.total / 10
        return f"{share:g}% of {self.total} lines reached"


def merged(parts: Iterable[Coverage | None]) -> Coverage | None:
    """Merge coverage. A line is reached if any of the parts reached it."""
    measured = [part for part in parts if part]
    files = {}
    for path in sorted({path for part in measured for path in part.files}):
        same = [part.files[path] for part in measured if path in part.files]
        # A part that did not build the file has only an estimate, with no functions.
        same = [file for file in same if file.functions or file.hit] or same
        files[path] = FileCoverage.of(
            {line for file in same for line in file.hit},
            {line for file in same for line in file.missed},
            (function for file in same for function in file.functions),
        )
    minimum = max((part.minimum for part in measured if part.minimum is not None), default=None)
    return Coverage(files=files, minimum=minimum) if measured else None

"""Says which axis a bug follows, and only where a run without it shows that."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence

from sanmatrix.facts import CellId
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.reports.problems import Problem

_PHRASES = {
    "sanitizer": "only under {}",
    "opt": "only at {}",
    "threads": "only with {} threads",
    "llvm": "only with LLVM {}",
    "platform": "only on {}",
}


class Runs:
    """Every result of a case in a cell."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._cases: dict[tuple[str, str], list[Case]] = collections.defaultdict(list)
        for record in records:
            for case in record.cases:
                self._cases[record.cell.name, case.id].append(case)

    def of(self, cell: str, case: str) -> list[Case]:
        return self._cases.get((cell, case), [])

    def clean(self, cell: str, case: str) -> bool:
        """Say whether a case ran with no finding, crash or timeout that could hide the bug."""
        runs = self.of(cell, case)
        return bool(runs) and all(run.status.is_evidence and not run.findings for run in runs)


def _twins(one: CellId, other: CellId, axis: str) -> bool:
    return one.task == other.task and {**one.point, axis: None} == {**other.point, axis: None}


def follows(problem: Problem, cells: Sequence[CellId], runs: Runs) -> list[str]:
    """Return phrases such as "only at O2". `cells` includes those that never ran."""
    if problem.control:
        return []
    phrases = []
    tasks = {record.cell.task for record, _ in problem.hits}
    for axis in dict.fromkeys(axis for record, _ in problem.hits for axis in record.cell.point):
        phrase = _PHRASES.get(axis, f"only with {axis} = {{}}")
        hit = {record.cell.point.get(axis) for record, _ in problem.hits}
        others = [c for c in cells if c.task in tasks and c.point.get(axis) not in hit]
        pairs = [
            (other, case)
            for record, case in problem.hits
            for other in others
            if _twins(record.cell, other, axis)
        ]
        compared = {other.point.get(axis) for other, _ in pairs}
        if (
            pairs
            and None not in hit
            and compared == {other.point.get(axis) for other in others}
            and all(runs.clean(other.name, case.id) for other, case in pairs)
        ):
            said = phrase.format(" or ".join(map(str, sorted(filter(None, hit)))))
            phrases.append(said.removesuffix("s") if hit == {1} else said)
    return phrases

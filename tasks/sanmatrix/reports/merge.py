"""One status for a cell, from all of its shards and copies. A pass never hides anything."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum

from sanmatrix.errors import some
from sanmatrix.records import (
    Case,
    CellId,
    CellStatus,
    Record,
    Shard,
    coverage,
    shortfall,
    tally,
    uses,
)
from sanmatrix.records.coverage import Coverage
from sanmatrix.records.gaps import Gap

_WHOLE = Shard(1, 1)
_NAMED_SHARDS = 8


class State(str, Enum):
    """A merged cell's status. Of several, the first listed wins."""

    FAILED = "failed"
    ERROR = "error"
    RUNNING = "running"
    MISSING = "missing"
    INCOMPLETE = "incomplete"
    SKIPPED = "skipped"
    PASSED = "passed"

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, kw_only=True)
class Merged:
    cell: CellId
    state: State
    planned: bool = False
    records: Sequence[Record] = ()
    reasons: list[str] = field(default_factory=list)

    @property
    def is_red(self) -> bool:
        return self.state is not State.PASSED and (self.planned or self.state is not State.SKIPPED)

    @property
    def only_its_cases_fail(self) -> bool:
        """Each record with a failing case gives that as one reason; any more are something else."""
        failing = {r.label for r in self.records if any(case.fails for case in r.cases)}
        return len(self.reasons) <= len(failing)

    @property
    def cases(self) -> list[Case]:
        return [case for record in self.records for case in record.cases]

    @property
    def controls(self) -> list[Case]:
        return [case for record in self.records for case in record.controls]

    @property
    def coverage(self) -> Coverage | None:
        return coverage.merged(record.coverage for record in self.records)

    @property
    def gaps(self) -> list[Gap]:
        return list(dict.fromkeys(gap for record in self.records for gap in record.gaps))

    @property
    def not_checked(self) -> list[str]:
        return list(dict.fromkeys(gap for record in self.records for gap in record.not_checked))


Fault = tuple[State, str]


def _contradiction(record: Record) -> Fault | None:
    """What in a record speaks against calling it passed."""
    if red := [case for case in record.cases if case.is_red]:
        return State.FAILED if any(c.fails for c in red) else State.ERROR, f"holds {tally(red)}"
    if red := [control for control in record.controls if control.is_red]:
        return State.ERROR, f"the control {red[0].id} misbehaved"
    if record.denied:
        return State.ERROR, f"its gap {record.denied[0].kind} is denied"
    if record.unfinished:
        return State.ERROR, "some of its cases did not finish"
    if not record.has_evidence:
        return State.ERROR, "no case in it is evidence"
    if not any(control.status.is_evidence for control in record.controls):
        return State.ERROR, "no control ran"
    return None


def _faults(record: Record) -> list[Fault]:
    where = f"shard {record.shard}: " if record.shard else ""
    if record.status is CellStatus.RUNNING:
        return [(State.RUNNING, f"{where}it is still running, or was killed")]
    if record.status in (CellStatus.FAILED, CellStatus.ERROR):
        reasons = record.reasons or ["the record gives no reason"]
        return [(State(record.status.value), where + reason) for reason in reasons]
    found = _contradiction(record)
    if found and (record.status is CellStatus.PASSED or found[0] is State.FAILED):
        return [(found[0], f"{where}the record says {record.status}, but {found[1]}")]
    return []


def _across_shards(parts: Sequence[Sequence[Record]]) -> list[Fault]:
    """What only the whole cell can show. Of a shard's copies, the worst counts."""
    every = [record for copies in parts for record in copies]
    if any(r.unfinished or r.status not in (CellStatus.PASSED, CellStatus.FAILED) for r in every):
        return []
    faults = []
    if len({record.dealt for record in every if record.dealt}) > 1:
        faults.append((State.ERROR, "its shards ran on different lists of cases. Run all again."))
    achieved = sum(min(record.achieved for record in copies) for copies in parts)
    if achieved < (minimum := max(record.minimum or 0 for record in every)):
        faults.append((State.FAILED, shortfall(every[0].cell.kind, achieved, minimum)))
    worst = (min(copies, key=lambda r: r.coverage.reached if r.coverage else 0) for copies in parts)
    covered = coverage.merged(record.coverage for record in worst)
    if len(parts) > 1 and covered and covered.shortfall:
        faults.append((State.FAILED, covered.shortfall))
    for entry in dict.fromkeys(entry for record in every for entry in record.known_matched):
        if not any(all(r.known_matched.get(entry) for r in copies) for copies in parts):
            cure = "Remove it, limit it by axis, or mark it flaky."
            faults.append((State.FAILED, f"stale known entry {entry}: no shard matched it. {cure}"))
    if all(record.status is CellStatus.PASSED for record in every):
        applied = uses.total(record.uses for record in every)
        faults += [(State.ERROR, why) for why in uses.remainder(applied, "the shards' tests")]
    ran = {name for r in every for name in {case.id for case in r.cases}.difference(r.left)}
    if lost := sorted({name for record in every for name in record.left} - ran):
        cure = "Give the runner {shard} and {shards}."
        faults.append((State.ERROR, f"no shard ran {some(lost, 3)}. {cure}"))
    return faults


def merge(cell: CellId, records: Sequence[Record], planned: Sequence[Shard | None] = ()) -> Merged:
    """`planned` lists the parts that a plan demands; None stands for the whole cell."""
    if not records:
        reasons = ["it was planned, and has no record"]
        return Merged(cell=cell, state=State.MISSING, planned=True, reasons=reasons)
    faults = [fault for record in records for fault in _faults(record)]
    skipped = [record for record in records if record.status is CellStatus.SKIPPED]
    splits: dict[int, dict[int, list[Record]]] = collections.defaultdict(dict)
    for record in records:
        if record.status is not CellStatus.SKIPPED:
            part = record.shard or _WHOLE
            splits[part.total].setdefault(part.index, []).append(record)
    complete = [list(parts.values()) for total, parts in splits.items() if len(parts) == total]
    for parts in complete:
        faults += _across_shards(parts)
    absent = [s for s in planned if s and s.index not in splits.get(s.total, ())]
    if not complete:
        for total, present in splits.items():
            gaps = (Shard(i, total) for i in range(1, int(total) + 1) if i not in present)
            absent += itertools.islice(gaps, _NAMED_SHARDS)
    if not splits:
        faults += [(State.SKIPPED, why) for r in skipped for why in r.reasons or ["it was skipped"]]
    else:
        for shard in dict.fromkeys(absent):
            how = "was skipped" if any(r.shard == shard for r in skipped) else "has no record"
            faults.append((State.INCOMPLETE, f"shard {shard} {how}"))
    return Merged(
        cell=cell,
        state=min((state for state, _ in faults), key=list(State).index, default=State.PASSED),
        planned=bool(planned),
        records=records,
        reasons=list(dict.fromkeys(reason for _, reason in faults)),
    )

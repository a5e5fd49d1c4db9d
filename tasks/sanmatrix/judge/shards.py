"""Judges a cell from the records of its shards and copies. A pass never hides anything."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sanmatrix.facts import CellId, Shard, coverage, uses
from sanmatrix.facts.coverage import Coverage
from sanmatrix.facts.gaps import Gap, Level
from sanmatrix.judge.cell import (
    Reason,
    briefs_of,
    lack_of_controls,
    lack_of_evidence,
    of_any_part,
    of_the_whole,
    reasons_of,
    status_for,
)
from sanmatrix.judge.verdict import Case, CellStatus, Record

_WHOLE = Shard(1, 1)
_NAMED_SHARDS = 8


@dataclass(frozen=True, kw_only=True)
class Merged:
    cell: CellId
    state: CellStatus
    planned: bool = False
    records: Sequence[Record] = ()
    reasons: list[str] = field(default_factory=list)
    briefs: dict[str, str] = field(default_factory=dict)

    @property
    def is_red(self) -> bool:
        return self.state is not CellStatus.PASSED and (
            self.planned or self.state is not CellStatus.SKIPPED
        )

    @property
    def only_its_cases_fail(self) -> bool:
        """Whether failing cases are its only reasons. Each record gives one reason for those."""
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


def _shown(records: Iterable[Record]) -> set[str]:
    """Return what all copies of some shard have shown."""
    by_shard: dict[Shard | None, set[str]] = {}
    for each in records:
        by_shard[each.shard] = by_shard.get(each.shard, {*each.shown}) & {*each.shown}
    return set().union(*by_shard.values())


def _beside(record: Record, shown: Collection[str]) -> Record:
    """Return a shard's record without its lack of what another shard has shown."""
    lifted = [gap for gap in record.denied if gap.unless in shown]
    after = replace(
        record,
        controls=[c for c in record.controls if not (c.is_red and c.id in shown)],
        gaps=[replace(gap, level=Level.SAID) if gap in lifted else gap for gap in record.gaps],
    )
    was, now = ({r.text for r in of_any_part(each, halted=False)} for each in (record, after))
    left = [text for text in record.reasons if text not in was - now]
    mended = record.status is CellStatus.ERROR and record.reasons and not left
    return replace(after, reasons=left, status=CellStatus.PASSED if mended else record.status)


def _of_one(record: Record) -> list[Reason]:
    """Judge a stored record again, and keep the stored reasons that this does not find."""
    where, stored = f"shard {record.shard}: " if record.shard else "", record.status
    if stored is CellStatus.RUNNING:
        return [Reason(stored, f"{where}it is still running, or was killed")]
    again = reasons_of(record)
    said = {each.text for each in again}
    # Another shard may have the evidence that this one lacks.
    if record.is_a_part:
        again = list(of_any_part(record, halted=False)) or lack_of_controls(record)
    if stored in (CellStatus.FAILED, CellStatus.ERROR):
        unheld = [t for t in record.reasons or ["the record gives no reason"] if t not in said]
        # What a halted run left out has been said by the halt.
        told = [each for each in again if each.text in record.reasons or not unheld]
        again = [*(Reason(stored, text) for text in unheld), *told]
    else:
        again = (
            again if stored is CellStatus.PASSED else again[: any(c.fails for c in record.cases)]
        )
        again = [Reason(r.status, f"the record says {stored}, but {r.text}") for r in again]
    return [replace(r, text=where + r.text, brief=r.brief and where + r.brief) for r in again]


def _of_some_shard(parts: Sequence[Sequence[Mapping[str, bool]]]) -> dict[str, bool]:
    """Return for each key whether it holds in all copies of one shard."""
    keys = (key for copies in parts for copy in copies for key in copy)
    return {key: any(all(copy.get(key) for copy in copies) for copies in parts) for key in keys}


def _as_one(parts: Sequence[Sequence[Record]]) -> Record:
    """Return the record that a run of the whole would have. A shard's worst copy counts."""
    every = [record for copies in parts for record in copies]
    least = [min(copies, key=lambda record: record.achieved) for copies in parts]
    lines = (min(copies, key=lambda r: r.coverage.reached if r.coverage else 0) for copies in parts)
    ran = {name for r in every for name in {case.id for case in r.cases}.difference(r.left)}
    return Record(
        cell=every[0].cell,
        cases=[case for record in least for case in record.cases],
        minimum=max(record.minimum or 0 for record in every),
        coverage=coverage.merged(record.coverage for record in lines),
        known_matched=_of_some_shard([[r.known_matched for r in copies] for copies in parts]),
        demands=_of_some_shard([[r.demands for r in copies] for copies in parts]),
        uses=uses.total(record.uses for record in every),
        left=sorted({name for record in every for name in record.left} - ran),
    )


def _halted(record: Record) -> bool:
    return record.status is CellStatus.ERROR and not record.cases


def _across(parts: Sequence[Sequence[Record]], *, otherwise_green: bool) -> list[Reason]:
    every = [record for copies in parts for record in copies]
    # A shard that halted before it listed its cases has said why.
    if any(r.unfinished or r.status is CellStatus.RUNNING or _halted(r) for r in every):
        return []
    found = []
    if len({record.dealt for record in every if record.dealt}) > 1:
        why = "its shards ran on different lists of cases. Run all again."
        found.append(Reason(CellStatus.ERROR, why))
    found += of_the_whole(whole := _as_one(parts))
    return [*found, *lack_of_evidence(whole, otherwise_green=otherwise_green and not found)]


def merge(cell: CellId, records: Sequence[Record], planned: Sequence[Shard | None] = ()) -> Merged:
    """Merge a cell's records. `planned` lists the shards due; None is the whole cell."""
    totals = {record.shard.total for record in records if record.shard}
    shown = {n: _shown(r for r in records if r.shard and r.shard.total == n) for n in totals}
    records = [_beside(r, shown[r.shard.total]) if r.shard else r for r in records]
    found = [reason for record in records for reason in _of_one(record)]
    skipped = [record for record in records if record.status is CellStatus.SKIPPED]
    splits: dict[int, dict[int, list[Record]]] = collections.defaultdict(dict)
    for record in (record for record in records if record.status is not CellStatus.SKIPPED):
        part = record.shard or _WHOLE
        splits[part.total].setdefault(part.index, []).append(record)
    complete = [list(parts.values()) for total, parts in splits.items() if len(parts) == total]
    for parts in (parts for parts in complete if parts[1:]):
        found += _across(parts, otherwise_green=not found)
    absent = [s for s in planned if s and s.index not in splits.get(s.total, ())]
    for total, present in () if complete else splits.items():
        holes = (Shard(i, total) for i in range(1, total + 1) if i not in present)
        absent += itertools.islice(holes, _NAMED_SHARDS)
    for shard in dict.fromkeys(absent) if splits else ():
        how = "was skipped" if any(r.shard == shard for r in skipped) else "has no record"
        found.append(Reason(CellStatus.INCOMPLETE, f"shard {shard} {how}"))
    for record in () if splits else skipped:
        found += [Reason(record.status, why) for why in record.reasons or ["it was skipped"]]
    if not records:
        found.append(Reason(CellStatus.MISSING, "it was planned, and has no record"))
    return Merged(
        cell=cell,
        state=status_for(found),
        planned=bool(planned),
        records=records,
        reasons=list(dict.fromkeys(each.text for each in found)),
        briefs=briefs_of(found),
    )

"""The verdict on a whole matrix. It cannot be green on nothing."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

from sanmatrix.errors import plural, some
from sanmatrix.facts import CellId, Shard
from sanmatrix.judge.shards import Merged, merge
from sanmatrix.judge.verdict import CellStatus, Record

_DIRTY = "-dirty"


@dataclass(frozen=True)
class Owed:
    """A record that the plan demands."""

    cell: CellId
    shard: Shard | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Plan:
    event: str | None
    jobs: tuple[Owed, ...]


@dataclass
class Reading:
    records: list[Record] = field(default_factory=list)
    # A folder or a file, and why it gave no record.
    unreadable: list[tuple[str, str]] = field(default_factory=list)
    # Narrowed runs, which never count.
    partial: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    cells: Sequence[Merged]
    # Why the gate is red, apart from its red cells.
    faults: Sequence[str]
    notes: Sequence[str]
    revisions: Sequence[str]

    @property
    def red_cells(self) -> list[Merged]:
        return [cell for cell in self.cells if cell.is_red]

    @property
    def is_red(self) -> bool:
        return bool(self.faults or self.red_cells)

    @property
    def word(self) -> str:
        return "FAILED" if self.is_red else "PASSED"

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells for record in cell.records]

    @property
    def tally(self) -> str:
        counts = collections.Counter(cell.state for cell in self.cells)
        states = ", ".join(f"{counts[state]} {state}" for state in CellStatus if counts[state])
        return f"{plural(len(self.cells), 'cell')}: {states}" if states else "no cell"


def _cells(records: Sequence[Record], plan: Plan | None) -> list[Merged]:
    ids: dict[str, CellId] = {}
    planned: dict[str, list[Shard | None]] = collections.defaultdict(list)
    found: dict[str, list[Record]] = collections.defaultdict(list)
    for job in plan.jobs if plan else ():
        ids[job.cell.name] = job.cell
        planned[job.cell.name].append(job.shard)
    for record in records:
        ids[record.cell.name] = record.cell
        found[record.cell.name].append(record)
    return [merge(ids[name], found[name], planned[name]) for name in sorted(ids)]


def _mixed_revisions(records: Sequence[Record]) -> str | None:
    labels: dict[str, list[str]] = collections.defaultdict(list)
    for record in records:
        labels[(record.revision or "").removesuffix(_DIRTY)].append(record.label)
    if len(labels) < 2:
        return None
    return "the records are from different revisions: " + "; ".join(
        f"{commit[:12] or 'none recorded'} ({names[0]}"
        + (f" and {len(names) - 1} more)" if names[1:] else ")")
        for commit, names in labels.items()
    )


def _unqualified(cells: Sequence[Merged], owed: Sequence[CellId]) -> list[str]:
    qualified = {
        record.cell.platform
        for cell in cells
        for record in cell.records
        if record.status is CellStatus.PASSED and record.endurance.qualifies_release
    }
    return [
        f"no record on {platform} qualifies a release: run an unsanitized, optimised reliability "
        "cell with `--profile soak`"
        for platform in sorted({cell.platform for cell in owed} - qualified)
    ]


def _shorter_than_planned(records: Sequence[Record], plan: Plan) -> list[str]:
    planned = {job.cell.name: job.profile for job in plan.jobs if job.profile}
    ran = {r.cell.name: r.endurance.profile for r in records if r.endurance.profile}
    return [
        f"{name} was planned with the profile {planned[name]}, but ran a shorter or another one"
        for name in sorted(planned.keys() & ran.keys())
        if ran[name].name != planned[name] or ran[name].shortened
    ]


def judge(
    reading: Reading,
    plan: Plan | None = None,
    *,
    release: bool = False,
    matrix: Sequence[CellId] = (),
) -> Verdict:
    """`matrix` also says which reliability runs a release needs, where the plan names none."""
    cells, records = _cells(reading.records, plan), reading.records
    faults = [f"unreadable: {path}: {why}" for path, why in reading.unreadable]
    notes = [f"{label} was a narrowed run, and does not count" for label in reading.partial]
    if not any(cell.state is CellStatus.PASSED for cell in cells):
        faults.append("no cell passed" if records else "no record was found, so nothing passed")
    if mixed := _mixed_revisions(records):
        (faults if plan else notes).append(mixed)
    if dirty := sum((record.revision or "").endswith(_DIRTY) for record in records):
        notes.append(f"{plural(dirty, 'record')} came from a tree with uncommitted changes")
    if matrix and (strays := sorted({r.cell.name for r in records} - {c.name for c in matrix})):
        notes.append(f"these records belong to no cell of the matrix: {some(strays)}")
    if emulated := [c.cell.name for c in cells if any(r.emulated for r in c.records)]:
        notes.append(f"under emulation: {', '.join(emulated)}")
    notes += _shorter_than_planned(records, plan) if plan else []
    if release or (plan and plan.event == "release"):
        planned = [c.cell for c in cells if c.planned and c.cell.kind == "reliability"]
        owed = planned or [cell for cell in matrix if cell.kind == "reliability"]
        faults += _unqualified(cells, owed)
        if not owed:
            notes.append("the matrix has no reliability task, so no soak backs this release")
    revisions = sorted({record.revision for record in records if record.revision})
    return Verdict(cells=cells, faults=faults, notes=notes, revisions=revisions)

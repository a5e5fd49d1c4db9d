"""The verdict on a whole matrix. It cannot be green on nothing."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from sanmatrix.errors import plural, some
from sanmatrix.facts import CellId, Shard
from sanmatrix.facts.extras import Pipeline
from sanmatrix.judge.shards import Merged, merge
from sanmatrix.judge.verdict import CellStatus, Record, Status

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
    partial: list[Record] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    cells: Sequence[Merged]
    # Why the gate is red, apart from its red cells.
    faults: Sequence[str]
    notes: Sequence[str]
    revisions: Sequence[str]
    # Without a plan: how many cells this host has, and those of them without a record.
    expected: int = 0
    absent: Sequence[str] = ()

    @property
    def red_cells(self) -> list[Merged]:
        return [cell for cell in self.cells if cell.is_red]

    @property
    def is_red(self) -> bool:
        return bool(self.faults or self.red_cells)

    @property
    def covers_its_plan(self) -> bool:
        """Whether each planned cell ran all its cases, so that a bug which it lacks is gone."""
        red = [cell for cell in self.red_cells if cell.planned]
        unbuilt = any(c.fails and c.status is Status.BUILD_ERROR for e in red for c in e.cases)
        ran = (cell.state is CellStatus.FAILED and cell.only_its_cases_fail for cell in red)
        return all(ran) and not unbuilt

    @property
    def word(self) -> str:
        return "FAILED" if self.is_red else "PASSED IN PART" if self.absent else "PASSED"

    @property
    def records(self) -> list[Record]:
        return [record for cell in self.cells for record in cell.records]

    @property
    def tally(self) -> str:
        counts = collections.Counter(cell.state for cell in self.cells)
        states = ", ".join(f"{counts[state]} {state}" for state in CellStatus if counts[state])
        said = f"{plural(len(self.cells), 'cell')}: {states}" if states else "no cell"
        covered = f"; it covers {self.expected - len(self.absent)} of this host's {self.expected}"
        return said + covered * bool(self.absent)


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


def _is_in(matrix: Sequence[CellId], cell: CellId) -> bool:
    """Say whether the matrix has the cell. A task with one platform fits any host."""
    own = [each for each in matrix if each.task == cell.task]
    free = len({each.platform for each in own}) == 1
    point = {**cell.point, "platform": own[0].platform} if free else cell.point
    return any(each.name == cell.name or (free and each.point == point) for each in own)


def _contradicted(records: Sequence[Record], narrowed: Sequence[Record]) -> Iterator[str]:
    """Yield a fault for each pass that a later narrowed run has contradicted."""
    for later in narrowed:
        own = [each for each in records if each.cell.name == later.cell.name]
        # Other passes or flags ask another question.
        asked = {
            (f.passes, repr(f.flags)) for r in (later, *own) if isinstance(f := r.facts, Pipeline)
        }
        newer = all(
            each.status is CellStatus.PASSED and each.started < later.started for each in own
        )
        if own and newer and len(asked) < 2 and (red := [c.id for c in later.cases if c.fails]):
            yield f"{later.cell.name} passed, but {some(red, 3)} has failed in a narrowed run since"


def judge(
    reading: Reading,
    plan: Plan | None = None,
    *,
    release: bool = False,
    matrix: Sequence[CellId] = (),
    host: str | None = None,
    narrowed: Sequence[Record] = (),
) -> Verdict:
    """Judge all records against the plan, or else against the `matrix` on this `host`.

    `narrowed` are further runs that can only contradict a pass.
    """
    planned_cells = {job.cell.name for job in plan.jobs} if plan else set()
    ids = {r.cell.name: r.cell for r in reading.records if r.cell.name not in planned_cells}
    gone = sorted(name for name, cell in ids.items() if matrix and not _is_in(matrix, cell))
    records = [record for record in reading.records if record.cell.name not in gone]
    cells, expected = _cells(records, plan), [c.name for c in matrix if c.platform == host]
    absent = [] if plan else [name for name in expected if name not in ids]
    faults = [f"unreadable: {path}: {why}" for path, why in reading.unreadable]
    faults += _contradicted(records, [*reading.partial, *narrowed])
    notes = [f"{each.label} was a narrowed run, and does not count" for each in reading.partial]
    notes += [f"no record yet: {some(absent, 8)}"] if absent else []
    if not any(cell.state is CellStatus.PASSED for cell in cells):
        faults.append(
            "no cell passed" if reading.records else "no record was found, so nothing passed"
        )
    if mixed := _mixed_revisions(records):
        (faults if plan else notes).append(mixed)
    if dirty := sum((record.revision or "").endswith(_DIRTY) for record in records):
        notes.append(f"{plural(dirty, 'record')} came from a tree with uncommitted changes")
    if gone:
        notes.append(
            f"these records belong to no cell of the matrix, and do not count: {some(gone)}"
        )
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
    return Verdict(
        cells=cells,
        faults=faults,
        notes=notes,
        revisions=revisions,
        expected=len(expected),
        absent=absent,
    )

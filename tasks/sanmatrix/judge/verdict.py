"""What the judge returns: a status for each case, and a record for each run of a cell."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from sanmatrix.facts import Blame, CellId, Finding, Shard, folder_name
from sanmatrix.facts.coverage import Coverage
from sanmatrix.facts.extras import Endurance, Execution, Facts, ProgramRun, Proof, TestRun
from sanmatrix.facts.gaps import Gap, Level
from sanmatrix.facts.uses import Uses


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class CellStatus(_Word):
    """Of several that apply to a cell, the first listed is its status."""

    FAILED = "failed"
    ERROR = "error"
    RUNNING = "running"
    # These two are of a cell whose records are merged.
    MISSING = "missing"
    INCOMPLETE = "incomplete"
    SKIPPED = "skipped"
    PASSED = "passed"


class Status(_Word):
    """The status of a program, a command or a function."""

    PASSED = "passed"
    FINDING = "finding"
    MISSED = "missed"
    WRONG_OUTPUT = "wrong-output"
    WRONG_EXIT = "wrong-exit"
    CRASH = "crash"
    TIMEOUT = "timeout"
    BUILD_ERROR = "build-error"
    ERROR = "error"
    KNOWN = "known"
    SKIPPED = "skipped"
    VERIFIED = "verified"
    PARTIAL = "partial"
    VACUOUS = "vacuous"
    UNSUPPORTED = "unsupported"
    INLINED = "inlined"
    FAILED = "failed"
    SUPPRESSED = "suppressed"
    SUPPRESSION_STALE = "suppression-stale"

    @property
    def is_evidence(self) -> bool:
        return self in (Status.PASSED, Status.VERIFIED)

    @property
    def is_failure(self) -> bool:
        return self in _FAILURES


_FAILURES = frozenset(
    {
        Status.FINDING,
        Status.MISSED,
        Status.WRONG_OUTPUT,
        Status.WRONG_EXIT,
        Status.CRASH,
        Status.TIMEOUT,
        Status.BUILD_ERROR,
        Status.FAILED,
        Status.SUPPRESSION_STALE,
    }
)


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    status: Status
    seconds: float = 0.0
    message: str = ""
    findings: tuple[Finding, ...] = ()
    # Text that explains the status: a diff, a compiler's errors, a counterexample.
    detail: str = ""
    # Whether a compiler broke down on it. All cases with its message then have one cause.
    broke_down: bool = False
    # Counted, but no failure of the cell: see `tolerate`. A proof's timeout is always so.
    tolerated: bool = False
    # A curated list demands a proof of it, so any status that it has here is a failure.
    demanded: bool = False
    caveats: tuple[str, ...] = ()
    replay: str | None = None
    rerun: str | None = None
    # The folder with its logs, relative to the record.
    files: str | None = None
    # What running it again has shown of the cause.
    hints: tuple[str, ...] = ()
    blame: Blame | None = None
    # The smallest input that has the same bug, relative to the root.
    reduced: str | None = None
    facts: Facts | None = None

    @property
    def counts(self) -> bool:
        """Whether it is evidence for its cell. A proof is only if the function was changed."""
        if isinstance(self.facts, Proof):
            return self.status.is_evidence and self.facts.changed
        return self.status is Status.PASSED

    @property
    def shows_something(self) -> bool:
        """Whether a cell may pass on it alone, which takes less than to count for a minimum."""
        if self.proof and self.status in (Status.PARTIAL, Status.PASSED):
            return self.proof.changed and self.proof.ran_thoroughly
        if isinstance(self.facts, ProgramRun) and self.status is Status.KNOWN:
            return self.facts.complete
        return self.counts

    @property
    def title(self) -> str:
        """Its id, with a function's name as its source spells it."""
        proof = self.proof
        return f"{proof.file}::{proof.plain}" if proof and proof.plain else self.id

    @property
    def notes(self) -> tuple[str, ...]:
        return self.facts.notes if isinstance(self.facts, Execution) else ()

    @property
    def expected(self) -> str | None:
        """The kind of finding that it asks for."""
        return self.facts.expected if isinstance(self.facts, ProgramRun | TestRun) else None

    @property
    def unexpected(self) -> list[Finding]:
        """The findings that count against it."""
        if self.status is not Status.FINDING:
            return []
        return [f for f in self.findings if not f.known and f.kind != self.expected]

    @property
    def defers(self) -> bool:
        """Whether it is a step that is red only for findings that its tests hold."""
        return self.status is Status.FINDING and all(f.known for f in self.findings)

    @property
    def proof(self) -> Proof | None:
        return self.facts if isinstance(self.facts, Proof) else None

    @property
    def fails(self) -> bool:
        return self.demanded or (self.status.is_failure and not self.tolerated)

    @property
    def is_red(self) -> bool:
        return self.fails or self.status is Status.ERROR


@dataclass(frozen=True, kw_only=True)
class Record:
    """The verdict on one run of one cell."""

    status: CellStatus = CellStatus.RUNNING
    cell: CellId
    shard: Shard | None = None
    partial: bool = False
    started: str = ""
    seconds: float = 0.0
    revision: str | None = None
    # Why the cell did not pass.
    reasons: list[str] = field(default_factory=list)
    # What to say of a reason that the entry of a case, a control or a gap tells. It is not stored.
    briefs: dict[str, str] = field(default_factory=dict)
    # Whether it was skipped because nothing was left to run, which answers what was asked.
    idle: bool = False
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    coverage: Coverage | None = None
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    controls: list[Case] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    # `min_passed` or `min_verified`: a shard leaves it to the merge.
    minimum: int | None = None
    # `known` entries that only all shards together can call stale, and whether each matched here.
    known_matched: dict[str, bool] = field(default_factory=dict)
    # The errors that some case of the whole cell must avert, and whether one has here.
    demands: dict[str, bool] = field(default_factory=dict)
    # A hash of the ids that the shards dealt out. If theirs differ, some case ran in none.
    dealt: str | None = None
    # What a shard applied the entries of `cases` to, and the tests that it left to other shards.
    uses: Uses = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    # What a shard has shown for the others too.
    shown: list[str] = field(default_factory=list)
    emulated: bool = False
    facts: Facts | None = None

    @property
    def label(self) -> str:
        return folder_name(self.cell.name, self.shard)

    @property
    def not_checked(self) -> list[str]:
        return [gap.message for gap in self.gaps]

    @property
    def is_a_part(self) -> bool:
        return self.shard is not None and self.shard.total > 1

    @property
    def denied(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.level is Level.DENIED]

    @property
    def endurance(self) -> Endurance:
        return self.facts if isinstance(self.facts, Endurance) else Endurance()

    @property
    def achieved(self) -> int:
        """The cases that count towards `minimum`."""
        return sum(case.counts for case in self.cases)


def tally(cases: Iterable[Case]) -> str:
    counts = collections.Counter(case.status for case in cases)
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])

"""The results of cells, as typed values."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from sanmatrix.records.coverage import Coverage
from sanmatrix.records.facts import Endurance, Execution, Facts, ProgramRun, Proof, TestRun
from sanmatrix.records.gaps import Gap, Level
from sanmatrix.records.uses import Uses

VERSION = 1
FILE_NAME = "results.json"
_TOP_FRAMES = 5


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class CellStatus(_Word):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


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
class CellId:
    name: str
    task: str
    kind: str = "programs"
    sanitizer: str | None = None
    opt: str
    threads: int | None = None
    platform: str
    # Its value on the `llvm` axis, and on the matrix's own axes.
    llvm: str | None = None
    axes: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def point(self) -> dict[str, str | int]:
        """The value of each axis that it has, in the order of a session's name."""
        every = {"sanitizer": self.sanitizer, "opt": self.opt, "threads": self.threads}
        every |= {"llvm": self.llvm, **self.axes, "platform": self.platform}
        return {axis: value for axis, value in every.items() if value is not None}

    @property
    def words(self) -> dict[str, str]:
        """Each of those values, as a session's name spells it."""
        return {axis: word_for(axis, value) for axis, value in self.point.items()}


def word_for(axis: str, value: str | int) -> str:
    return {"threads": "t", "llvm": "llvm"}.get(axis, "") + str(value)


@dataclass(frozen=True)
class Shard:
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"


@dataclass(frozen=True, kw_only=True)
class Frame:
    function: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None
    module: str | None = None
    offset: str | None = None
    # Whether its line is one that sanmatrix gave to IR, and whether its code is in the next frame.
    in_ir: bool = False
    inlined: bool = False
    # For such a frame in a local function, the file that the symbol table has that under.
    unit: str | None = None

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file or self.module
        return " at ".join(filter(None, (self.function, place))) or "?"


@dataclass(frozen=True)
class Stack:
    """The user's frames on one side of a finding, such as where its block was freed."""

    title: str
    frames: tuple[Frame, ...]

    def lines(self) -> list[str]:
        """A long stack loses its middle, but never the outermost frame of a file: a test's own."""
        outermost = {frame.file: at for at, frame in enumerate(self.frames) if frame.file}
        # Beyond the innermost frame of a test, there may be those of its framework.
        innermost = {f.file: at for at, f in reversed(list(enumerate(self.frames))) if f.file}
        kept = {*range(_TOP_FRAMES), *outermost.values(), *innermost.values(), len(self.frames) - 1}
        lines = [f"{self.title}:"]
        for shown, run in itertools.groupby(enumerate(self.frames), lambda each: each[0] in kept):
            frames = [f"  {frame}" for _, frame in run]
            lines += frames if shown or len(frames) < 3 else [f"  ... {len(frames)} frames ..."]
        return lines


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """The source around `line`, from the line `first` on."""

    file: str
    line: int
    first: int
    lines: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Blame:
    """Why a case fails only when it is optimised."""

    # `front-end`, `llvm` or `unknown`.
    side: str
    message: str
    guilty_pass: str | None = None
    function: str | None = None
    # The code before and after the pass, relative to the root.
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Finding:
    tool: str
    kind: str
    message: str = ""
    file: str | None = None
    line: int | None = None
    column: int | None = None
    function: str | None = None
    # Empty if it has no known place, since other bugs would then have the same one.
    fingerprint: str = ""
    # In that case, a hash that it shares with the findings that look like it.
    likeness: str | None = None
    # The fingerprint that earlier releases gave it, and other bugs too.
    former: str | None = None
    frames: tuple[Frame, ...] = ()
    # The text of the source line, so that a report needs no checkout.
    source: str | None = None
    report: str = ""
    # The sanitizer's runtime or a standard library caught it, not a check in the user's code.
    intercepted: bool = False
    # The command line of its process, where no case says which that was.
    command: str | None = None
    # The name of the compiler, if it is that one's bug and not the program's.
    compiler: str | None = None
    # The reason of the `known` entry that accepts it.
    known: str | None = None
    # The rest is only shown. `access` says what was read or written, and where in which object.
    access: str = ""
    stacks: tuple[Stack, ...] = ()
    excerpt: Excerpt | None = None
    # The findings about one object share it.
    root: str | None = None
    cure: str | None = None

    @property
    def identity(self) -> str:
        """What it is grouped by."""
        return self.likeness or self.fingerprint

    @property
    def place(self) -> str:
        if self.excerpt:
            return f"{self.excerpt.file}:{self.excerpt.line}"
        return f"{self.file}:{self.line}" if self.line else self.file or "an unknown place"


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
        if self.proof and self.status is Status.PARTIAL:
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

    def compared(self) -> Case:
        """The same, for a program whose output has been compared."""
        assert isinstance(self.facts, ProgramRun)
        return replace(self, facts=replace(self.facts, compared=True))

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


@dataclass(kw_only=True)
class Record:
    """One run of one cell. It grows while the cell runs."""

    version: int = VERSION
    status: CellStatus = CellStatus.RUNNING
    cell: CellId
    shard: Shard | None = None
    partial: bool = False
    started: str = ""
    seconds: float = 0.0
    revision: str | None = None
    # Why the cell did not pass.
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    # The messages of the gaps. A record of the first release has only these.
    not_checked: list[str] = field(default_factory=list)
    coverage: Coverage | None = None
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    controls: list[Case] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    # `min_passed` or `min_verified`: a shard leaves it to the merge.
    minimum: int | None = None
    # `known` entries that only all shards together can call stale, and whether each matched here.
    known_matched: dict[str, bool] = field(default_factory=dict)
    # A hash of the ids that the shards dealt out. If theirs differ, some case ran in none.
    dealt: str | None = None
    # What a shard applied the entries of `cases` to, and the tests that it left to other shards.
    uses: Uses = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    emulated: bool = False
    facts: Facts | None = None

    @property
    def label(self) -> str:
        return folder_name(self.cell.name, self.shard)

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

    @property
    def has_evidence(self) -> bool:
        return any(case.shows_something for case in self.cases)


def tally(cases: Iterable[Case]) -> str:
    counts = collections.Counter(case.status for case in cases)
    return ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])


def shortfall(kind: str, achieved: int, minimum: int) -> str:
    if kind == "alive2":
        return f"{achieved} changed functions were verified, and min_verified is {minimum}"
    return f"{achieved} cases passed, and min_passed is {minimum}"


def folder_name(cell: str, shard: Shard | None) -> str:
    return f"{cell}.shard-{shard.index}-of-{shard.total}" if shard else cell

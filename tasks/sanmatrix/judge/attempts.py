"""What building and running return. An attempt says what happened, and holds no status."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from sanmatrix.compile.stamps import Stamps
from sanmatrix.facts import Finding
from sanmatrix.facts.coverage import FileCoverage
from sanmatrix.facts.extras import Memory, Proof
from sanmatrix.facts.gaps import Unchecked
from sanmatrix.facts.units import Process, Unit
from sanmatrix.facts.uses import Uses
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.probe_lines import ProbeLines
from sanmatrix.judge.stale import Today
from sanmatrix.matrix.heaps import Heap
from sanmatrix.process import Finished
from sanmatrix.run.launch import Expectation, Observation
from sanmatrix.sanitizers.table import Tool


class Role(Enum):
    CASE = "case"
    # A control that must do what is expected of it.
    CONTROL = "control"
    # Controls that must be rejected for this very fault.
    WRONG_EXIT = "wrong-exit"
    WRONG_OUTPUT = "wrong-output"
    MISCOMPILE = "failed"
    LEAK = "leak"


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """Something that was tried. This base gives no case, but only gaps and inventory."""

    id: str = ""
    role: Role = Role.CASE
    inventory: Inventory = field(default_factory=Inventory)
    gaps: tuple[Unchecked, ...] = ()
    # These go into its case as they are.
    seconds: float = 0.0
    caveats: tuple[str, ...] = ()
    rerun: str | None = None
    replay: str | None = None
    files: str | None = None


@dataclass(frozen=True, kw_only=True)
class Inapplicable(Attempt):
    why: str


@dataclass(frozen=True, kw_only=True)
class Obstructed(Attempt):
    """A case that could not be tried."""

    why: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Halt(Attempt):
    """The run broke off."""

    why: str
    # Whether the cell does not apply here, and whether that is because nothing was left to run.
    inapplicable: bool = False
    idle: bool = False


@dataclass(frozen=True, kw_only=True)
class Measurement(Attempt):
    """The lines that the run reached, and in `seconds` the time that counts against its budget."""

    coverage: dict[str, FileCoverage] | None = None


@dataclass(frozen=True, kw_only=True)
class BuildFailure:
    message: str
    detail: str = ""
    # The compiler refused the program in good order, or else hung or crashed.
    rejected: bool = False
    hung: bool = False
    broke_down: bool = False
    # Whether its words name the program's source, and the first place that they name.
    names_the_source: bool = True
    place: str | None = None
    # What the output shows to be missing from the machine or the task.
    lack: str | None = None
    hint: str = ""


@dataclass(frozen=True, kw_only=True)
class BuildAttempt(Attempt):
    """A set-up, a runtime, or what all programs link."""

    failure: BuildFailure | None = None
    made: str = ""


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A program beside its other side. `here` and `there` spell the values of the two."""

    here: str
    there: str
    # Each round has the run of the cell's side first. There is none if the other does not run.
    rounds: tuple[tuple[Finished, Finished], ...] = ()
    failure: BuildFailure | None = None
    # What the sanitizer reported on the other side.
    findings: Sequence[Finding] = ()


@dataclass(frozen=True, kw_only=True)
class Inspection(Attempt):
    """A search for the checks of one tool."""

    tool: Tool
    units: tuple[Unit, ...] = ()
    # What follows the name of a unit with checks, and why there may be none.
    found: str = ""
    cause: str = ""
    # Whether the cell depends on this tool. If not, the gap that its lack leaves.
    needed: bool = True
    otherwise: Unchecked | None = None


@dataclass(frozen=True, kw_only=True)
class ProgramAttempt(Attempt):
    expected: Expectation = field(default_factory=Expectation)
    failure: BuildFailure | None = None
    # The first line that its compiler should have printed, and did not.
    unsaid: str | None = None
    reused: bool = False
    builds: tuple[str, ...] = ()
    # Each run with the number of those like it, and whether several were asked for.
    runs: tuple[tuple[Observation, int], ...] = ()
    repeated: bool = False
    # The runs of its compiler, if that has the cell's sanitizer.
    compilations: tuple[Observation, ...] = ()
    comparison: Comparison | None = None
    # For a control: where the sanitizer is blind if it misses the bug, why it may hang, and the
    # checks in its executable unless it was caught in generated code.
    blind_spot: str | None = None
    known_hang: str | None = None
    inspection: Inspection | None = None


@dataclass(frozen=True, kw_only=True)
class Acceptance(Attempt):
    """Further programs for a compiler that has shown no sign of working."""

    compiler: str
    # Whether it accepted one, or printed the words that one expects.
    answered: bool
    said: str = ""


@dataclass(frozen=True, kw_only=True)
class Generation(Attempt):
    """How many programs a generator made, and how many of them were passed over."""

    made: int
    passed_over: int
    # How many ran to their end as they should, or failed.
    telling: int


@dataclass(frozen=True, kw_only=True)
class OwnBuildAttempt(Attempt):
    """What the programs of a project's own build were made of. Its `id` ends those of its cases."""

    stamps: Sequence[tuple[str, Stamps]]
    today: Today
    # One for each tool, the main one first.
    inspections: tuple[Inspection, ...]
    # These count only if the programs are the cell's own, and have its checks.
    units: tuple[Unit, ...]
    unread: tuple[Unchecked, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Offered(Attempt):
    # Each program, source of a library and test of a project's own build, and whether it ran.
    ran: Mapping[str, bool]


@dataclass(frozen=True, kw_only=True)
class HeapsAttempt(Attempt):
    """What the cell's processes have shown of heaps."""

    heaps: Sequence[Heap]
    # Whether they can be followed on this platform, and whether the task asks for collections.
    followed: bool = True
    forces: bool = False
    # Each is a heap's name and then words, such as "found 2" for its third role, or a control.
    noted: Collection[str] = ()
    caught: Collection[str] = ()
    # A first description of each function that hands out pieces of a larger block.
    pools: Sequence[str] = ()


# The runner of the tests that a step prints as TAP.
ON_STDOUT = "tap"


class Result(str, Enum):
    """What a runner says of a test."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    TIMEOUT = "timeout"
    CRASH = "crash"

    @property
    def is_failure(self) -> bool:
        return self not in (Result.PASSED, Result.SKIPPED)


@dataclass(frozen=True, kw_only=True)
class Test:
    """One test, as its runner saw it."""

    runner: str
    name: str
    result: Result
    seconds: float = 0.0
    message: str = ""
    output: str = ""
    # What the runner needs to run it alone.
    selector: tuple[str, ...] = ()
    # How its process was started, and where, if that is known.
    command: tuple[str, ...] = ()
    cwd: str = ""
    # A test that could not be started has not failed in any way that could be expected of it.
    started: bool = True
    # Whether the step's own options left it out, for another shard or for good.
    excluded: bool = False
    # Whether it failed before its runner tried it again.
    retried: bool = False


@dataclass(frozen=True, kw_only=True)
class StepAttempt(Attempt):
    """One command of a project, with the tests that its runners reported."""

    # As the task gives it, and as it was run.
    command: tuple[str, ...]
    argv: tuple[str, ...] = ()
    seen: Observation
    tests: Sequence[Test] = ()
    # The test of each of the sightings, where that is certain.
    owners: Sequence[str | None] = ()
    # The processes that failed outside of any test.
    outside: Sequence[Process] = ()
    # By a test's name, what `cases` expects of it and the command that runs it again.
    expectations: Mapping[str, Expectation] = field(default_factory=dict)
    rerun_of: Callable[[str], str] = str
    uses: Uses = field(default_factory=dict)
    # The ids of its further tests, of those left to other shards, and of those not asked for.
    others: Sequence[str] = ()
    left: Sequence[str] = ()
    unasked: Collection[str] = ()
    # The tests that its runner listed, and by runner how many each call left without a result.
    listed: Sequence[str] = ()
    unaccounted: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # How many tests its output speaks of, and whether it wrote a file of `results`.
    announced: int | None = None
    wrote_results: bool = False
    # Whether its exit code is a runner's word on its tests, and the runners with one process.
    is_a_runner: bool = False
    sharing: Collection[str] = ()
    # The cell's sanitizer, and the kinds of finding that it can report.
    sanitizer: str = "none"
    kinds: Collection[str] = ()
    # Whether a checked program of the project ran, and whether one is known to have ended.
    ran_a_program: bool = False
    one_ended: bool = True
    # Whether it is known that no program or library of the project ran.
    idle: bool = False
    # What kept its tests from being read or checked, and a compiler that took our flags amiss.
    obstacle: str | None = None
    wrong_compiler: str | None = None
    # Its earlier runs, under `--repeat`.
    earlier: tuple[StepAttempt, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ProbeAttempt(Attempt):
    seen: Observation
    lines: ProbeLines
    # What it was asked for.
    cycles: int
    duration: float
    lifecycles: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class WatchAttempt(Attempt):
    seen: Observation
    # Seconds from its start to the last sample and to its last work, and its longest pause.
    sampled: float
    worked: float
    longest_pause: float


@dataclass(frozen=True, kw_only=True)
class ResidentAttempt(Attempt):
    memory: Memory
    # Its bytes over the run, if no other resource would explain a steady rise.
    samples: Sequence[int] = ()
    # The finding that growth would be, but for its message.
    finding: Finding


@dataclass(frozen=True, kw_only=True)
class GrowthAttempt(Attempt):
    """The samples of one resource."""

    name: str
    samples: Sequence[int]
    in_bytes: bool = False
    duration: float = 0
    # The samples of the resources whose growth makes this one grow too.
    causes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # Why some processes were not measured, and the kind of descriptor that gained most.
    unread: str | None = None
    mostly: str | None = None
    finding: Finding

    @property
    def measured(self) -> bool:
        return not self.unread or any(self.samples[len(self.samples) // 2 :])


class Said(Enum):
    CORRECT = "correct"
    WRONG = "wrong"
    # Within the unroll bound, one side has no run that ends.
    CUT_OFF = "cut off"
    UNTRANSLATABLE = "untranslatable"
    INCONCLUSIVE = "inconclusive"
    TIMEOUT = "timeout"
    BROKEN = "broken"


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What alive-tv said of two cuts of a function, and what is known to limit that."""

    said: Said
    # The kind of error, in the tool's words. Unlike a counterexample, it is stable across solvers.
    reason: str = ""
    output: str = ""
    # What it did not compare, why any target would have been correct, and why a counterexample
    # may be false.
    caveats: tuple[str, ...] = ()
    vacuous: str = ""
    doubt: str = ""
    # Whether, in the counterexample, a callee returns the address of a local.
    local_result: bool = False
    # Some question ran out of time, so a quieter machine may do better.
    timed_out: bool = False
    # Whether some runs go round a loop more often than the bound.
    loops_cut: bool = False
    # What was stripped from both sides, if the target is wrong without that.
    relies_on: str = ""
    # How alive-tv was asked, for asking again.
    unroll: int = 0
    undef: bool = True
    sides: tuple[str, str] = ("", "")

    @property
    def refutes(self) -> bool:
        return self.said is Said.WRONG and not self.doubt

    @property
    def proves(self) -> bool:
        return self.said is Said.CORRECT and not (self.caveats or self.vacuous)

    def limited(self, *caveats: str) -> Answer:
        return replace(self, caveats=(*self.caveats, *caveats))


@dataclass(frozen=True, kw_only=True)
class Link:
    """The answer about one step of the pipeline."""

    name: str
    # Whether the pass may have known of other functions, and whether it inlined some.
    across: bool
    inlined: bool = False
    answer: Answer


@dataclass(frozen=True, kw_only=True)
class Proving:
    """The answers about the whole pipeline, and about those of its `steps` that were asked."""

    whole: Answer | None = None
    steps: int = 0
    chain: tuple[Link, ...] = ()
    # Whether no pass could have known of its callers, its callees or any global.
    alone: bool = False
    changed: bool = True


@dataclass(frozen=True, kw_only=True)
class BothSides:
    """What running both sides of a function showed."""

    agreed: int = 0
    # How many of the target's blocks those inputs reached, of how many.
    reached: int = 0
    blocks: int = 0
    # Why it was not run, or why most inputs were left out.
    obstacle: str = ""
    # What differs, and the input that shows it.
    difference: str = ""
    detail: str = ""
    guilty_pass: str | None = None
    # How many runs of a pass come before that one.
    passes_before: int = 0
    changed: bool = True


@dataclass(frozen=True, kw_only=True)
class FunctionAttempt(Attempt):
    proof: Proof = field(default_factory=lambda: Proof(file="", function=""))
    proving: Proving | None = None
    ran: BothSides | None = None
    # Whether it is gone after optimisation, and why it must not be.
    gone: bool = False
    needed: str | None = None
    # Why it could not be looked at, and what a tool said of that.
    obstacle: str | None = None
    undefined: bool = False
    # The few lines that show its failure, and whether to show all that alive-tv said instead.
    example: str = ""
    verbose: bool = False
    # For a kind of result, the subject of a suppression. For that, the entry to paste.
    subject_for: Callable[[str], str] = str
    entry_for: Callable[[str], str] = str
    # A hash of the callees and variables that it uses, and whether one of those variables changed.
    context: str = ""
    other_data: bool = False

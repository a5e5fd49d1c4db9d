"""What only some cases and records have. In JSON, these are the keys of `extra`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# The share of its target's blocks from which a function has been run thoroughly.
THOROUGH = 0.8


@dataclass(frozen=True, kw_only=True)
class Facts:
    pass


@dataclass(frozen=True, kw_only=True)
class Rejection(Facts):
    """The compiler refused the program, as was expected."""

    ran: bool = False


@dataclass(frozen=True, kw_only=True)
class Execution(Facts):
    """Something ran under the cell."""

    # Remarks of the sanitizer that fail nothing.
    notes: tuple[str, ...] = ()
    # Whether it ran to its end, with every process that it started.
    complete: bool = False


@dataclass(frozen=True, kw_only=True)
class ProgramRun(Execution):
    reused: bool
    # The kind of finding that the program asks for.
    expected: str | None = None
    runs: int = 1
    bad_runs: int = 0
    # Whether its output was compared with an expectation.
    compared: bool = False
    # A hash of its build and settings, and one for the other side's. An unknown one is empty.
    builds: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StepRun(Execution):
    command: tuple[str, ...]
    # How many tests its runner says that it ran.
    tests: int | None


@dataclass(frozen=True, kw_only=True)
class TestRun(Execution):
    """One test of a step."""

    runner: str
    # What its runner needs to run it alone. Empty if that cannot be done.
    selector: tuple[str, ...] = ()
    expected: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProbeRun(Execution):
    # One word for why it has its status, and one for what is wrong with its lines.
    reason: str
    fault: str | None
    last: dict[str, Any]
    measured_seconds: float


@dataclass(frozen=True, kw_only=True)
class Proof(Facts):
    file: str
    function: str
    # Its name as its source spells it, where that is another.
    plain: str | None = None
    # The start of the names of the two exported modules.
    pair: str | None = None
    # Whether the optimiser changed the function. Only then is its proof evidence.
    changed: bool = False
    reused: bool = False
    timed_out: bool = False
    guilty_pass: str | None = None
    # If it was proved pass by pass: its steps, those proved, and the others within the function.
    steps: int | None = None
    steps_proved: int | None = None
    local_steps_left: int | None = None
    # On how many inputs both sides agreed, and how many of the target's blocks those reached.
    agreed: int = 0
    blocks: int = 0
    blocks_reached: int = 0
    # Why they were not run, or hardly, and whether running showed a difference.
    not_run: str | None = None
    differs: bool = False
    alive2_output: str = ""
    alive2_output_hash: str | None = None
    suppression_category: str | None = None
    # The status that a suppression took the place of.
    unsuppressed: str | None = None

    @property
    def ran_thoroughly(self) -> bool:
        return self.agreed > 0 and self.blocks_reached >= THOROUGH * self.blocks > 0


@dataclass(frozen=True, kw_only=True)
class Profile:
    seconds: float
    cycles: int
    rounds: int


PROFILES = {
    "smoke": Profile(seconds=5, cycles=50, rounds=30),
    "ci": Profile(seconds=30, cycles=200, rounds=200),
    "soak": Profile(seconds=1800, cycles=1000, rounds=1000),
}


@dataclass(frozen=True, kw_only=True)
class AskedProfile(Profile):
    name: str
    shortened: bool = False


@dataclass(frozen=True, kw_only=True)
class Measured:
    seconds: float
    # None for a program that is only watched.
    cycles: int | None
    rounds: int | None


@dataclass(frozen=True, kw_only=True)
class Memory:
    growth_mib: float | None
    limit_mib: float | None
    count: int
    # Seconds and MiB.
    samples: tuple[tuple[float, float], ...]


@dataclass(frozen=True, kw_only=True)
class Sampled:
    """One resource over a run."""

    name: str
    # `bytes`, or empty for a count.
    unit: str
    # `steady`, `unsure` or `grows`.
    trend: str
    # Seconds and amounts.
    samples: tuple[tuple[float, float], ...]


@dataclass(frozen=True, kw_only=True)
class Endurance(Facts):
    """What a reliability cell was asked for, and what it reached."""

    profile: AskedProfile | None = None
    fingerprint: str | None = None
    measured: Measured | None = None
    memory: Memory | None = None
    resources: tuple[Sampled, ...] = ()
    qualifies_release: bool = False


@dataclass(frozen=True, kw_only=True)
class Pipeline(Facts):
    """How a cell of proofs made and optimised its IR."""

    passes: str
    # The front end's flags, by language.
    flags: dict[str, list[str]] = field(default_factory=dict)
    # The seed of the inputs on which both sides were run.
    seed: int | None = None
    unneeded_suppressions: tuple[str, ...] | None = None

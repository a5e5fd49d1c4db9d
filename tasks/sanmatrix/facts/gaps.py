"""A gap is something that a pass does not cover. The manual says what each kind means."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class GapKind(str, Enum):
    UNCHECKED_CODE = "unchecked-code"
    UNCHECKED_PROMISE = "unchecked-promise"
    OWN_ALLOCATOR = "own-allocator"
    NO_LEAK_CHECK = "no-leak-check"
    NO_RACE_CHECK = "no-race-check"
    WEAKENED = "weakened"
    NOT_OPTIMISED = "not-optimised"
    SUPPRESSED = "suppressed"
    OUTPUT_NOT_COMPARED = "output-not-compared"
    NOT_RUN = "not-run"
    NOT_TESTED = "not-tested"
    NO_TESTS = "no-tests"
    CUT_SHORT = "cut-short"
    HANDLED_FAULT = "handled-fault"
    NOT_JUDGED = "not-judged"
    UNWATCHED = "unwatched"
    MAYBE_STALE = "maybe-stale"
    NOT_MEASURED = "not-measured"
    NOT_PROVED = "not-proved"

    def __str__(self) -> str:
        return str(self.value)


CURES = {
    GapKind.UNCHECKED_CODE: "Build it with the cell's compiler, or list it in `uninstrumented`.",
    GapKind.UNCHECKED_PROMISE: (
        "Leave it out of sanitized builds, or compare opt levels with `same_output_as`."
    ),
    GapKind.OWN_ALLOCATOR: (
        "Describe it in [heaps.*], use the system's allocator in sanitized builds, or annotate "
        "yours and show that with a control."
    ),
    GapKind.NO_LEAK_CHECK: (
        "End by returning from main or by exit, with leak detection on. If a test kills the "
        "process on purpose, `allow` this gap."
    ),
    GapKind.NO_RACE_CHECK: 'Add "tsan" to the sanitizers of the task.',
    GapKind.WEAKENED: "Leave the flag, attribute, annotation or option out of sanitized builds.",
    GapKind.NOT_OPTIMISED: "Pass {opt} on, and emit IR without optnone.",
    GapKind.SUPPRESSED: "Mend the bug and remove the rule, or accept it more narrowly in `known`.",
    GapKind.OUTPUT_NOT_COMPARED: "Rename, move or remove the expectation.",
    GapKind.NOT_RUN: "Enable it, or check it in another cell.",
    GapKind.NOT_TESTED: "Have a step run it, leave it out of the build, or `allow` this gap.",
    GapKind.NO_TESTS: "Let the step run tests, or move it to `setup`.",
    GapKind.CUT_SHORT: "Let it run to its end, or `allow` this gap if a test stops it on purpose.",
    GapKind.HANDLED_FAULT: "Mend the fault, or `allow` this gap if it is caused on purpose.",
    GapKind.NOT_JUDGED: (
        "Let a step fail when a test does, run tests in `steps`, or give `compile-fail` its text. "
        "If failures are what it tests, `allow` this gap."
    ),
    GapKind.UNWATCHED: "Run it on Linux, linked dynamically, and with no sandbox of its own.",
    GapKind.MAYBE_STALE: "Build into {dir} with the provisioned LLVM, or rebuild all (make -B).",
    GapKind.NOT_MEASURED: "Measure it in a longer run or another cell.",
    GapKind.NOT_PROVED: "Check it by running the code.",
}


class Level(str, Enum):
    # It makes its cell an error.
    DENIED = "denied"
    SAID = "said"
    # It is only a remark.
    ALLOWED = "allowed"


# What one case can show for its whole cell, and so one shard for all. Records hold these words.
# A gap waits for one in its `unless`, and a control that was missed in its id.
A_TEST, A_PROGRAM, A_LEAK_CHECK = "evidence/tests", "program", "leak-check"
A_THREAD = "thread"


@dataclass(frozen=True)
class Unchecked:
    """A gap as it is found, at one place. The record has those that are alike as one `Gap`."""

    kind: GapKind
    what: str
    place: str | None = None
    # Its level, unless the task gives its kind another.
    level: Level = Level.SAID
    # It is not denied if another shard has shown this, or has run a test of this step.
    unless: str | None = None


@dataclass(frozen=True, kw_only=True)
class Gap:
    # A `GapKind`, or a kind of a later release.
    kind: str
    message: str
    level: Level
    # How many places it stands for.
    count: int = 1
    unless: str | None = None

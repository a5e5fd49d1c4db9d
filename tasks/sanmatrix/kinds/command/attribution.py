"""Gives each finding of a step to its test, and has each test classified. It needs no process."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from sanmatrix.cases import entries, known, names
from sanmatrix.cases.names import OF_STEP
from sanmatrix.kinds.command.runners import RUNNERS
from sanmatrix.kinds.command.runners.base import Test
from sanmatrix.matrix import Cell
from sanmatrix.matrix.settings import Known
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import TestRun
from sanmatrix.records.gaps import GapKind, Unchecked
from sanmatrix.records.uses import Uses
from sanmatrix.run.classify import Outcome, classify
from sanmatrix.run.launch import Expectation, Reported, Sighting, Trace
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import TOOLS

# A program goes on after these, and keeps its exit code.
_GO_ON = TOOLS["ubsan"].proving | TOOLS["irsan"].proving


@dataclass(frozen=True, kw_only=True)
class Rules:
    """What the task says of its tests."""

    cell: Cell
    # The kinds of finding that the cell can report.
    kinds: set[str]
    sanitizer: str


@dataclass
class Judged:
    cases: list[Case] = field(default_factory=list)
    # The findings of no test, and those that count against the step for a test's sake.
    loose: tuple[Finding, ...] = ()
    counted: list[Finding] = field(default_factory=list)
    gaps: list[Unchecked] = field(default_factory=list)
    # Whether the runner failed tests, and the task expects each of those failures.
    excused: bool = False
    # What the entries of `cases` were applied to, and the names of the tests that they skip.
    uses: Uses = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)


def _gravity(test: Test) -> int:
    return 2 if test.status.is_failure else test.status is Status.PASSED


def _merged(tests: Sequence[Test]) -> dict[str, Test]:
    """Tests with one name are one case, and the worst of them speaks for it."""
    merged: dict[str, Test] = {}
    for test in tests:
        merged[test.name] = max(merged.get(test.name, test), test, key=_gravity)
    return merged


def _case(
    name: str,
    test: Test,
    own: Sequence[Sighting],
    wanted: Expectation,
    rules: Rules,
    accepted: Sequence[Known],
) -> Case:
    found = known.mark(accepted, name, findings.distinct(each.finding for each in own))
    reportable = not wanted.finding or wanted.finding in rules.kinds
    reported = Reported(
        status=test.status,
        message=test.message.partition("\n")[0][:400],
        output=test.output,
        started=test.started,
        findings=found,
        fatal_to_it=frozenset(
            s.finding.identity for s in own if _explains(s, test, wanted.finding)
        ),
    )
    outcome = classify(reported, wanted)
    if wanted.skip:
        outcome, found = Outcome(Status.SKIPPED, wanted.skip), ()
    elif not reportable and outcome.status not in (Status.FINDING, Status.SKIPPED):
        outcome = Outcome(Status.SKIPPED, f"{rules.sanitizer} cannot report {wanted.finding}")
    ended = test.status in (Status.PASSED, Status.FAILED) and not any(each.fatal for each in own)
    ended &= test.started
    return Case(
        id=name,
        status=outcome.status,
        seconds=round(test.seconds, 3),
        message=outcome.message,
        detail=outcome.detail,
        findings=found,
        facts=TestRun(
            runner=test.runner, selector=test.selector, expected=wanted.finding, complete=ended
        ),
    )


def _explains(sighting: Sighting, test: Test, wanted: str | None) -> bool:
    """Whether a finding is why the runner failed the test."""
    # A finding that stopped a test inside a program left its runner no word.
    if test.status is Status.CRASH and sighting.fatal:
        return True
    changes_the_exit_code = sighting.fatal or wanted not in _GO_ON
    return test.status.is_failure and sighting.finding.kind == wanted and changes_the_exit_code


def _with_command(sighting: Sighting) -> Finding:
    process = sighting.process
    return replace(sighting.finding, command=shlex.join(process.argv) if process else None)


def owners(tests: Sequence[Test]) -> Callable[[Trace], str | None]:
    """Gives the name of the test in which something happened, if that is certain."""
    by_runner: dict[str, list[Test]] = {}
    for test in (each for each in tests if each.runner in RUNNERS):
        by_runner.setdefault(test.runner, []).append(test)
    every = {test.name for test in tests}

    def owner(trace: Trace) -> str | None:
        named = (RUNNERS[runner].owner(trace, some) for runner, some in by_runner.items())
        return next((name for name in named if name in every), None)

    return owner


def judge(
    step: str,
    tests: Sequence[Test],
    sightings: Sequence[Sighting],
    rules: Rules,
    elsewhere: Iterable[str] = (),
) -> Judged:
    """`elsewhere` are the ids of further tests that the step is known to have."""
    merged, result, owner = _merged(tests), Judged(), owners(tests)
    ids = [f"{step}{OF_STEP}{name}" for name in merged]
    every = [step, *ids, *elsewhere]
    accepted = known.resolved(known.entries(rules.cell), names.among(every))
    given = entries.Entries(rules.cell, names.among(every, loosely=True), loosely=True)
    result.uses = given.uses(ids)
    owned: dict[str | None, list[Sighting]] = {}
    for sighting in sightings:
        owned.setdefault(owner(sighting), []).append(sighting)
    loose = findings.distinct(map(_with_command, owned.get(None, ())))
    result.loose = known.mark(accepted, step, loose)
    failed: list[Case] = []
    for case_id, (name, test) in zip(ids, merged.items(), strict=True):
        wanted = Expectation(**given.settings_for(case_id))
        case = _case(case_id, test, owned.get(name, ()), wanted, rules, accepted)
        result.skipped.update([name] if wanted.skip else [])
        result.cases.append(case)
        result.counted += [f for f in case.findings if f.kind != wanted.finding]
        failed += [case] if test.status.is_failure else []
        if case.status is Status.SKIPPED and not test.excluded:
            ours = wanted.skip or test.status is not Status.SKIPPED
            why = case.message if ours else "its runner skipped it"
            result.gaps.append(Unchecked(GapKind.NOT_RUN, why, case_id))
        elif test.status.is_failure and not (case.is_red or wanted.exit):
            what = "the rest of the test, which its finding stopped or failed"
            result.gaps.append(Unchecked(GapKind.CUT_SHORT, what, case_id))
        shares = test.runner in RUNNERS and not RUNNERS[test.runner].isolates
        if shares and not case.is_red and any(each.fatal for each in owned.get(name, ())):
            what = "the later tests of its program, which its finding stopped"
            result.gaps.append(Unchecked(GapKind.CUT_SHORT, what, case_id))
    result.excused = bool(failed) and not any(case.is_red for case in failed)
    return result

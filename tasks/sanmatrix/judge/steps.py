"""Judges a step of a project: each of its tests, and then the step itself."""

from __future__ import annotations

import collections
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from sanmatrix.cases.names import OF_STEP, among
from sanmatrix.errors import some
from sanmatrix.facts import Finding
from sanmatrix.facts.extras import StepRun, TestRun
from sanmatrix.facts.gaps import A_TEST, GapKind, Unchecked
from sanmatrix.judge import known, runs
from sanmatrix.judge.attempts import ON_STDOUT, Result, StepAttempt, Test
from sanmatrix.judge.expected import Excuses
from sanmatrix.judge.runs import Outcome
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.matrix.settings import Known
from sanmatrix.run.launch import Expectation, Observation, Sighting
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import RECOVERABLE

_BY_ITS_RUNNER = "its runner skipped it, or expects it to fail"
_NO_TESTS = "its runner says that it ran no tests"


def _by_name(tests: Sequence[Test]) -> dict[str, Test]:
    """Return the worst of the tests with each name, which stands for them all."""
    ranked = sorted(tests, key=lambda t: (not t.result.is_failure, t.result is not Result.PASSED))
    worst = {test.name: test for test in reversed(ranked)}
    return {test.name: worst[test.name] for test in tests}


def _explains(sighting: Sighting, test: Test, wanted: str | None) -> bool:
    """Return whether a finding is why the runner failed the test."""
    # A finding that stopped a test inside a program left its runner no word.
    if test.result is Result.CRASH and sighting.fatal:
        return True
    changes_the_exit_code = sighting.fatal or wanted not in RECOVERABLE
    return test.result.is_failure and sighting.finding.kind == wanted and changes_the_exit_code


def _of_test(
    step: StepAttempt, test: Test, own: Sequence[Sighting], accepted: Sequence[Known]
) -> Case:
    name, wanted = f"{step.id}{OF_STEP}{test.name}", step.expectations.get(test.name, Expectation())
    found = known.mark(accepted, name, findings.distinct(each.finding for each in own))
    fatal = frozenset(s.finding.identity for s in own if _explains(s, test, wanted.finding))
    outcome = runs.classify(runs.Reported(test=test, findings=found, fatal_to_it=fatal), wanted)
    reportable = not wanted.finding or wanted.finding in step.kinds
    if wanted.skip:
        outcome, found = Outcome(Status.SKIPPED, wanted.skip), ()
    elif not reportable and outcome.status not in (Status.FINDING, Status.SKIPPED):
        outcome = Outcome(Status.SKIPPED, f"{step.sanitizer} cannot report {wanted.finding}")
    ended = test.result in (Result.PASSED, Result.FAILED) and not any(each.fatal for each in own)
    return Case(
        id=name,
        status=outcome.status,
        seconds=round(test.seconds, 3),
        message=outcome.message,
        detail=outcome.detail,
        findings=found,
        files=step.files,
        rerun=step.rerun_of(name),
        facts=TestRun(
            runner=test.runner,
            selector=test.selector,
            expected=wanted.finding,
            complete=ended and test.started,
        ),
    )


def _left_out(step: StepAttempt, test: Test, case: Case, stopped: bool) -> Iterator[Unchecked]:
    wanted = step.expectations.get(test.name, Expectation())
    if case.status is Status.SKIPPED and not test.excluded:
        ours = wanted.skip or test.result is not Result.SKIPPED
        yield Unchecked(GapKind.NOT_RUN, case.message if ours else _BY_ITS_RUNNER, case.id)
    elif test.result.is_failure and not (case.is_red or wanted.exit):
        what = "the rest of the test, which its finding stopped or failed"
        yield Unchecked(GapKind.CUT_SHORT, what, case.id)
    if test.result is Result.PASSED and case.status is Status.PASSED and not test.message:
        yield from runs.only_printed(case.id, [test.output.encode(errors="replace")])
    if test.retried and case.counts:
        what = "it failed, and passed only when its runner tried it again"
        yield Unchecked(GapKind.NOT_JUDGED, what, case.id)
    if stopped and test.runner in step.sharing and not case.is_red:
        what = "the later tests of its program, which its finding stopped"
        yield Unchecked(GapKind.CUT_SHORT, what, case.id)


def _without_a_result(step: StepAttempt) -> str | None:
    """Say what a runner listed or announced, and gave no result for."""
    reported = {test.name for test in step.tests}
    if reported and (lost := [name for name in dict.fromkeys(step.listed) if name not in reported]):
        return f"{some(lost, 5)} never ran. Does the runner stop at a failure, or at a time?"
    fatal = [
        (s, owner) for s, owner in zip(step.seen.sightings, step.owners, strict=True) if s.fatal
    ]
    for runner, calls in step.unaccounted.items():
        # A finding that stopped a test inside its program explains that one call. It is a gap.
        ended = {t.name for t in step.tests if t.runner == runner and t.result is Result.CRASH}
        stopped = {(owner, s.process and s.process.pid) for s, owner in fatal if owner in ended}
        if sum(map(bool, calls)) <= len(stopped):
            continue
        count = sum(calls)
        some_tests = f"up to {count} tests" if count > 1 else "a test"
        return (
            f"{runner} ended without a result for {some_tests}. Does a test end its program, or "
            "the runner stop at a failure?"
        )
    return None


def _of_itself(step: StepAttempt, seen: Observation, tests: Sequence[Case], excused: bool) -> Case:
    """Judge the step itself. It is `excused` if the task expects each failed test."""
    count = sum(test.status is not Status.SKIPPED for test in tests)
    if all(test.result is Result.SKIPPED for test in step.tests):
        count = step.announced or 0
    unknown = step.announced is None and not (step.tests or step.wrote_results)
    facts = StepRun(command=step.argv, tests=None if unknown else count)
    case = runs.case_of(step.id, seen, Expectation(), facts)
    if case.status is Status.WRONG_EXIT and step.wrong_compiler:
        return replace(case, status=Status.ERROR, message=step.wrong_compiler)
    if case.status is Status.WRONG_EXIT and excused:
        more = "Its tests failed as expected, but its command may have failed for more than that"
        return replace(case, message=f"{case.message}. {more}")
    if not case.is_red and (fault := step.obstacle or _without_a_result(step)):
        return replace(case, status=Status.ERROR, message=fault)
    if facts.tests == 0 and case.counts:
        by_us = any(each.skip for each in step.expectations.values())
        why = "all of its tests are skipped" if by_us else _NO_TESTS
        return replace(case, status=Status.SKIPPED, message=why)
    return case


def _with_command(sighting: Sighting) -> Finding:
    process = sighting.process
    return replace(sighting.finding, command=shlex.join(process.argv) if process else None)


def _once(step: StepAttempt, excuses: Excuses) -> Iterator[Case | Unchecked]:
    by_name, seen = _by_name(step.tests), step.seen
    ids = [step.id, *(f"{step.id}{OF_STEP}{name}" for name in by_name), *step.others]
    accepted = known.resolved(excuses.known, among(ids))
    owned: dict[str | None, list[Sighting]] = collections.defaultdict(list)
    for sighting, owner in zip(seen.sightings, step.owners, strict=True):
        owned[owner].append(sighting)
    tests = [_of_test(step, test, owned[name], accepted) for name, test in by_name.items()]
    for test, case in zip(by_name.values(), tests, strict=True):
        yield from _left_out(step, test, case, any(each.fatal for each in owned[test.name]))
    failed = [c for t, c in zip(by_name.values(), tests, strict=True) if t.result.is_failure]
    excused = bool(failed) and not any(case.is_red for case in failed)

    # The step is judged on its run, less what its tests are expected to do.
    loose = known.mark(accepted, step.id, findings.distinct(map(_with_command, owned[None])))
    counted = [*loose, *(f for case in tests for f in case.findings if f.kind != case.expected)]
    counted.sort(key=lambda finding: bool(finding.known))
    if excused and step.is_a_runner and not seen.finished.crashed:
        seen = replace(seen, finished=replace(seen.finished, code=0))
    fatal_to_it = seen.fatal_to_it & {finding.identity for finding in counted}
    seen = replace(seen, findings=findings.distinct(counted), fatal_to_it=fatal_to_it)
    own, command = _of_itself(step, seen, tests, excused), shlex.join(step.command)
    own = runs.unless_swallowed(own, seen, excuses.allow)
    own = replace(own, message=own.message or command, findings=loose)
    own = replace(own, replay=step.replay, rerun=step.rerun, files=step.files)
    # Printed TAP may be the log of an earlier run.
    only_printed = any(test.runner == ON_STDOUT for test in step.tests)
    untested = isinstance(own.facts, StepRun) and (only_printed or not own.facts.tests)
    if own.status is Status.SKIPPED:
        yield Unchecked(GapKind.NO_TESTS, own.message, step.id, unless=step.id)
    elif step.idle and own.counts and untested:
        yield Unchecked(GapKind.NO_TESTS, "it ran no program of the project", step.id)
    if not (own.is_red or failed):
        yield from runs.unheeded(
            replace(seen, processes=step.outside) if step.tests else seen, step.id
        )
    fatal = [f for f in seen.findings if f.known and f.identity in seen.fatal]
    for finding in fatal:
        what = f"what follows the known {finding.kind} at {finding.place}"
        yield Unchecked(GapKind.CUT_SHORT, what, step.id)

    # A test that ran without being asked for counts only if it has something to show.
    tests = [each for each in tests if each.id not in step.unasked or each.is_red or each.findings]
    if own.status is not Status.KNOWN:
        yield from (*tests, own)
    # A known finding ends its program with exit code 0, which alone shows nothing.
    elif seen.finished.ok and (step.one_ended or not fatal):
        yield from (*tests, replace(own, status=Status.PASSED, message=command, findings=()))
        yield from [replace(own, id=f"{step.id}/known", seconds=0.0)] if loose else ()
    else:
        yield from (*(replace(t, status=Status.KNOWN) if t.counts else t for t in tests), own)


def weigh(step: StepAttempt, excuses: Excuses) -> Iterator[Case | Unchecked]:
    by_id: dict[str, list[tuple[Case, int]]] = {}
    for each in (each for run in (*step.earlier, step) for each in _once(run, excuses)):
        if isinstance(each, Case):
            by_id.setdefault(each.id, []).append((each, 1))
        else:
            yield each
    yield from (runs.worst(every, counted=bool(step.earlier)) for every in by_id.values())


def ran_a_test(cases: Iterable[Case], with_programs: Collection[str]) -> bool:
    counts = ((case.id, case.facts.tests) for case in cases if isinstance(case.facts, StepRun))
    return any(name in with_programs if count is None else count for name, count in counts)


def without_a_test(cases: Sequence[Case], *, sanitized: bool) -> Iterator[Case | Unchecked]:
    """Fail a control, or yield a gap, for a cell in which no step shows that it ran a test."""
    counts = [case.facts.tests for case in cases if isinstance(case.facts, StepRun)]
    if not counts or any(case.findings for case in cases if case.fails):
        return
    if 0 in counts:
        message = "the test runner says that it ran no tests, or all are skipped"
        yield Case(id=A_TEST, status=Status.MISSED, message=message)
    elif not sanitized:
        what = "no summary of a known test runner shows it"
        yield Unchecked(GapKind.NO_TESTS, what, "that any test ran", unless=A_TEST)

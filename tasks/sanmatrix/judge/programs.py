"""Judges a program: its build, its runs, its compiler's runs and its other side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sanmatrix.facts.extras import ProgramRun, Rejection
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge import known, runs
from sanmatrix.judge.attempts import Attempt, BuildFailure, Comparison, ProgramAttempt, Role
from sanmatrix.judge.expected import Excuses
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.process import Ending, Finished
from sanmatrix.run.launch import Expectation, Observation
from sanmatrix.sanitizers import findings


def not_built(case: str, failure: BuildFailure) -> Case:
    broken = Status.TIMEOUT if failure.hung else Status.BUILD_ERROR
    return Case(
        id=case,
        status=Status.ERROR if failure.lack else broken,
        message=failure.lack or failure.message + failure.hint,
        detail=failure.detail,
        broke_down=failure.broke_down,
    )


def _settled(case: Case, excuses: Excuses) -> Case:
    return replace(case, tolerated=case.status.value in excuses.tolerate)


def of_run(case: str, seen: Observation, expected: Expectation, excuses: Excuses) -> Case:
    seen = replace(seen, findings=known.mark(excuses.known, case, seen.findings))
    facts = ProgramRun(reused=False, expected=expected.finding)
    judged = runs.case_of(case, seen, expected, facts)
    return _settled(runs.unless_swallowed(judged, seen, excuses.allow), excuses)


def _thrown(failure: BuildFailure) -> BuildFailure:
    """Take a rejection for a breakdown if it points into other code than the program."""
    if failure.names_the_source or not (failure.rejected and failure.place):
        return failure
    message = f"{failure.message}; it names {failure.place}, and not the program"
    return replace(failure, message=message, rejected=False, broke_down=True)


def unexplained(attempt: ProgramAttempt) -> Iterator[Unchecked]:
    """Yield a gap for a rejection without an expected text that may have another cause."""
    failure = None if attempt.expected.compile_fail else attempt.failure
    if failure and not failure.names_the_source:
        what = "its compiler failed without naming it, so that may have been a crash"
        yield Unchecked(GapKind.NOT_JUDGED, what, attempt.id)
    elif failure and failure.hint:
        what = "it was rejected for a header or a symbol that is missing"
        yield Unchecked(GapKind.NOT_JUDGED, what, attempt.id)


def _alone(attempt: ProgramAttempt, excuses: Excuses) -> Case:
    name, expected, unsaid = attempt.id, attempt.expected, attempt.unsaid
    if failure := attempt.failure:
        failure = failure if expected.compile_fail else _thrown(failure)
        if expected.compile_fail is None or not failure.rejected:
            return not_built(name, failure)
        if unsaid:
            wrong = replace(failure, message=f'it was rejected, but not with "{unsaid}"')
            return not_built(name, wrong)
        message = "it was rejected, as expected"
        return Case(id=name, status=Status.PASSED, message=message, facts=Rejection())
    if expected.compile_fail is not None:
        message = "it compiled, but compile-fail was expected"
        return Case(id=name, status=Status.MISSED, message=message)
    every = [(of_run(name, seen, expected, excuses), times) for seen, times in attempt.runs]
    case = runs.worst(every, counted=attempt.repeated)
    assert isinstance(case.facts, ProgramRun)
    case = replace(case, facts=replace(case.facts, reused=attempt.reused, builds=attempt.builds))
    # A finding is graver than a missing line of its compiler.
    milder = (Status.PASSED, Status.KNOWN, Status.WRONG_EXIT, Status.WRONG_OUTPUT)
    if unsaid and case.status in milder:
        message = f'its compiler did not print "{unsaid}"'
        return replace(case, status=Status.WRONG_OUTPUT, message=message)
    return case


def _with_its_compiler(case: Case, compilations: Sequence[Observation], excuses: Excuses) -> Case:
    """Add the findings in a case's compiler, which count whatever the program then does."""
    every = findings.distinct(each for seen in compilations for each in seen.findings)
    if found := known.mark(excuses.known, case.id, every):
        facts = case.facts or ProgramRun(reused=False)
        case = replace(case, findings=(*found, *case.findings), facts=facts)
    if new := next((each for each in found if not each.known), None):
        message = f"in its compiler: {new.kind} at {new.place}"
        return replace(case, status=Status.FINDING, message=message, detail="", broke_down=False)
    failures = [each for seen in compilations for each in seen.failures]
    if failures and not case.is_red:
        message = f"the sanitizer could not do its work in its compiler: {failures[0]}"
        return replace(case, status=Status.ERROR, message=message)
    stopped = case.broke_down and any(seen.fatal for seen in compilations)
    if found and (case.status is Status.PASSED or stopped):
        return replace(case, status=Status.KNOWN, message=found[0].known or "")
    return case


def behaviour(done: Finished) -> tuple[Ending, int, bytes]:
    return done.ending, done.code, done.stdout


def is_comparable(case: Case) -> bool:
    """Say whether a program ran to its end, so that its output can be compared."""
    return isinstance(case.facts, ProgramRun) and case.shows_something and not case.expected


def wants_another(rounds: Sequence[tuple[Finished, Finished]]) -> bool:
    """Say whether to run both sides again. A difference must repeat five times."""
    seen = {tuple(map(behaviour, sides)) for sides in rounds}
    differ = len(seen) == 1 and len({*min(seen)}) > 1 and rounds[0][1].ending is Ending.EXITED
    return not rounds or (differ and len(rounds) < 5)


def _compared(case: Case, other: Comparison) -> Case | str:
    """Return the case, or why the two sides cannot be compared."""
    there = other.there
    if not is_comparable(case):
        return "a known finding stops it" if case.status is Status.KNOWN else case
    if other.failure:
        message = f"it does not build at {there}: {other.failure.message}"
        return replace(
            case, status=Status.BUILD_ERROR, message=message, detail=other.failure.detail
        )
    if not other.rounds:
        return f"it does not run at {there}"
    ours, theirs = other.rounds[0]
    if theirs.ending is not Ending.EXITED:
        return f"at {there} it reaches a limit: {theirs.ending.value}"
    if len({tuple(map(behaviour, sides)) for sides in other.rounds}) > 1:
        return f"it differs from itself between runs, so {there} is no measure"
    assert isinstance(case.facts, ProgramRun)
    case = replace(case, facts=replace(case.facts, compared=True))
    if behaviour(ours) == behaviour(theirs):
        return case
    message, detail = f"{ours.how}, but {theirs.how} at {there}", ""
    if ours.stdout != theirs.stdout:
        message = message if ours.code != theirs.code else f"stdout is not as at {there}"
        detail = runs.difference(theirs.stdout, ours.stdout, (there, other.here))
    return replace(case, status=Status.WRONG_OUTPUT, message=message, detail=detail)


def weigh(attempt: ProgramAttempt, excuses: Excuses) -> Iterator[Case | Unchecked | Inventory]:
    if attempt.role is not Role.CASE:
        excuses = replace(excuses, tolerate=())
    alone = replace(_alone(attempt, excuses), tolerated=False)
    case = _with_its_compiler(alone, attempt.compilations, excuses)
    for seen in () if case.is_red else attempt.compilations:
        yield Inventory.of_run(f"the compiler of {case.id}", seen)
    yield from unexplained(attempt) if isinstance(case.facts, Rejection) else ()
    if attempt.expected.stdout is None and case.status is Status.PASSED:
        done = [seen.finished for seen, _ in attempt.runs]
        yield from runs.only_printed(case.id, (text for d in done for text in (d.stdout, d.stderr)))
    if case.status is Status.KNOWN and any(seen.fatal for seen, _ in attempt.runs):
        yield Unchecked(GapKind.CUT_SHORT, "what follows the known finding that stops it", case.id)
    compared = _compared(case, attempt.comparison) if attempt.comparison else case
    if isinstance(compared, str):
        yield Unchecked(GapKind.OUTPUT_NOT_COMPARED, compared, case.id)
    elif (other := attempt.comparison) and not (compared.is_red or compared.findings):
        for each in (f for f in known.mark(excuses.known, case.id, other.findings) if not f.known):
            what = f"at {other.there} it has a {each.kind} at {each.place}"
            yield Unchecked(GapKind.NOT_JUDGED, what, case.id)
    yield _settled(case if isinstance(compared, str) else compared, excuses)


def passed_over(attempt: Attempt, case: Case, there: Callable[[], Ending | None]) -> str | None:
    """Say why a generated program shows nothing.

    `there` says how it ends on the side that it is compared with, or None if it does not build.
    """
    # An optimiser may make anything of an endless loop.
    if case.is_red and case.facts and not case.findings:
        return None if there() in (Ending.EXITED, None) else "without an end"
    failure = attempt.failure if isinstance(attempt, ProgramAttempt) else None
    refused = failure and _thrown(failure).rejected and case.status is Status.BUILD_ERROR
    return "rejected by the compiler" if refused and there() is None else None

"""The judge of one run: each attempt is weighed, and then the rules of a cell apply."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.errors import some
from sanmatrix.facts import coverage, uses
from sanmatrix.facts.coverage import Coverage
from sanmatrix.facts.extras import Execution, Rejection, StepRun, TestRun
from sanmatrix.facts.gaps import A_LEAK_CHECK, A_PROGRAM, A_TEST, A_THREAD, GapKind, Unchecked
from sanmatrix.facts.uses import Uses
from sanmatrix.judge import controls, endurance, gaps, heaps, known, programs, proofs, runs, steps
from sanmatrix.judge.attempts import (
    Acceptance,
    Attempt,
    BuildAttempt,
    FunctionAttempt,
    Generation,
    GrowthAttempt,
    Halt,
    HeapsAttempt,
    Inapplicable,
    Inspection,
    Measurement,
    Obstructed,
    Offered,
    OwnBuildAttempt,
    ProbeAttempt,
    ProgramAttempt,
    ResidentAttempt,
    Role,
    StepAttempt,
    WatchAttempt,
)
from sanmatrix.judge.expected import Excuses, Expected
from sanmatrix.judge.inventory import Inventory, total
from sanmatrix.judge.verdict import Case, CellStatus, Record, Status, tally
from sanmatrix.sanitizers.table import FOR_RACES

# The case of a cell whose shared sources do not build.
SOURCES = "sources"
_Whole = Halt | Measurement | Generation | HeapsAttempt | Offered
_NOTHING_MEASURED = (
    "min_coverage is set, but no line was measured: the task needs `sources`, a `runtime`, a "
    "compiler's `link` or a build of its own, with files that `coverage` matches"
)


@dataclass(frozen=True)
class Reason:
    """Why a cell has not passed."""

    status: CellStatus
    text: str
    # What to say in its place below the entries of the cases, the controls and the gaps.
    brief: str | None = None


def _error(text: str, brief: str | None = None) -> Reason:
    return Reason(CellStatus.ERROR, text, brief)


@dataclass(frozen=True, kw_only=True)
class Weighed:
    """All that counts of an attempt. It is far smaller, so a long run keeps only these."""

    id: str
    cases: Sequence[Case]
    controls: Sequence[Case]
    gaps: Sequence[Unchecked]
    inventory: Inventory
    # An attempt that bears on the cell as a whole.
    whole: _Whole | None
    # Of a step: what `cases` was applied to, the tests of other shards, and whether a program ran.
    uses: Uses
    left: Sequence[str]
    ran_a_program: bool


def _parts(
    attempt: Attempt, expected: Expected, excuses: Excuses
) -> Iterable[Case | Unchecked | Inventory]:
    match attempt:
        case Inapplicable(id=name, why=why):
            gaps = [Unchecked(GapKind.NOT_RUN, why, name)] if attempt.role is Role.CASE else []
            return [Case(id=name, status=Status.SKIPPED, message=why), *gaps]
        case Obstructed(id=name, why=why, detail=detail):
            return [Case(id=name, status=Status.ERROR, message=why, detail=detail)]
        case BuildAttempt(id=name, failure=failure, made=made):
            built = Case(id=name, status=Status.PASSED, message=made)
            return [programs.not_built(name, failure) if failure else built]
        case ProgramAttempt():
            return programs.weigh(attempt, excuses)
        case StepAttempt():
            return steps.weigh(attempt, excuses)
        case FunctionAttempt():
            return proofs.weigh(attempt, expected, excuses)
        case ProbeAttempt():
            return [endurance.of_probe(attempt)]
        case WatchAttempt():
            case = endurance.of_watch(attempt, excuses.allow)
            return [
                case,
                *(() if case.is_red else runs.unheeded(attempt.seen, case.id, forked=True)),
            ]
        case ResidentAttempt():
            return endurance.of_resident(attempt)
        case GrowthAttempt():
            return endurance.of_growth(attempt)
        case Inspection():
            return controls.of_inspection(attempt)
        case Acceptance():
            return controls.of_acceptance(attempt)
        case OwnBuildAttempt():
            return controls.of_own_build(attempt)
        case HeapsAttempt():
            return heaps.weigh(attempt)
    return ()


def _dressed(case: Case, attempt: Attempt) -> Case:
    """Give a case its attempt's time, commands and files. A step's cases have their own."""
    return replace(
        case,
        seconds=round(attempt.seconds, 3) or case.seconds,
        caveats=(*case.caveats, *attempt.caveats),
        rerun=case.rerun or attempt.rerun,
        replay=case.replay if case.rerun else attempt.replay or attempt.rerun,
        files=case.files or attempt.files,
    )


def weigh(attempt: Attempt, expected: Expected, excuses: Excuses) -> Weighed:
    parts = [*attempt.gaps, attempt.inventory, *_parts(attempt, expected, excuses)]
    if is_control := attempt.role is not Role.CASE:
        judged = (controls.as_control(p, attempt) if isinstance(p, Case) else [p] for p in parts)
        parts = [each for some_parts in judged for each in some_parts]
    cases = [_dressed(each, attempt) for each in parts if isinstance(each, Case)]
    parts += () if is_control else (gap for case in cases for gap in known.all_expected(case))
    rounds = (*attempt.earlier, attempt) if isinstance(attempt, StepAttempt) else ()
    parts += [each.inventory for each in rounds[:-1]]
    return Weighed(
        id=attempt.id,
        cases=() if is_control else cases,
        controls=cases if is_control else (),
        gaps=[each for each in parts if isinstance(each, Unchecked)],
        inventory=total(each for each in parts if isinstance(each, Inventory)),
        whole=attempt if isinstance(attempt, _Whole) else None,
        uses=uses.total(each.uses for each in rounds),
        left=[name for each in rounds for name in each.left],
        ran_a_program=any(each.ran_a_program for each in rounds),
    )


def _one_passed(cases: Iterable[Case], sort: type) -> bool:
    return any(case.status.is_evidence and isinstance(case.facts, sort) for case in cases)


def _only_rejections_passed(cases: Sequence[Case]) -> bool:
    return _one_passed(cases, Rejection) and not _one_passed(cases, Execution)


def of_any_part(record: Record, *, halted: bool) -> Iterator[Reason]:
    """Yield what speaks against a run, whatever the other shards of its cell have."""
    if failing := [case for case in record.cases if case.fails]:
        yield Reason(CellStatus.FAILED, f"failing cases: {tally(failing)}")
    yield from (_error(f"control {c.id}: {c.message}", "") for c in record.controls if c.is_red)
    if erred := [case for case in record.cases if case.status is Status.ERROR]:
        yield _error(f"{len(erred)} erred, the first {erred[0].id}: {erred[0].message}", "")
    for gap in record.denied:
        denied = f"the gap {gap.kind} is denied"
        yield _error(f"{denied}: {gap.message}", denied)
    # If the set-up failed, it goes without saying that no case finished.
    never_began = (halted or failing) and all(case.id == SOURCES for case in record.cases)
    if (left := len(record.unfinished)) and not never_began:
        yield _error(f"{left} case{'s' * (left > 1)} did not finish")
    if record.coverage and not record.coverage.total and record.coverage.minimum is not None:
        yield _error(_NOTHING_MEASURED)


def of_the_whole(record: Record) -> Iterator[Reason]:
    """Yield what only all cases of a cell together can show."""
    if record.minimum and (achieved := record.achieved) < record.minimum:
        what = "cases passed, and min_passed"
        if record.cell.kind == "alive2":
            what = "changed functions were verified, and min_verified"
        yield Reason(CellStatus.FAILED, f"{achieved} {what} is {record.minimum}")
    if record.coverage and record.coverage.total and record.coverage.shortfall:
        yield Reason(CellStatus.FAILED, record.coverage.shortfall)
    for entry in (entry for entry, matched in record.known_matched.items() if not matched):
        yield Reason(CellStatus.FAILED, known.stale_entry(entry, "no shard matched it"))
    if not any(case.is_red for case in record.cases):
        tests = sum(isinstance(case.facts, TestRun) for case in record.cases)
        yield from map(_error, uses.remainder(record.uses, f"the {tests} tests"))
        yield from (_error(text) for text, is_averted in record.demands.items() if not is_averted)
    if record.left:
        cure = "Give the runner {shard} and {shards}."
        yield _error(f"no shard ran {some(record.left, 3)}. {cure}")


def lack_of_evidence(record: Record, *, otherwise_green: bool) -> Iterator[Reason]:
    cases = record.cases
    if otherwise_green and not any(case.shows_something for case in cases):
        unchanged = any(case.status.is_evidence for case in cases)
        what = "no function that the optimiser changed" if unchanged else "nothing"
        lack = f"{what} was shown to be right ({tally(cases) or 'no case ran'})"
        if cases and all(case.status is Status.KNOWN for case in cases):
            lack += ": a known finding ended every case. Add a program or a step without one"
        elif any(case.counts for case in cases):
            lack += ": no run was thorough. Add a function that inputs can cover, or more time"
        elif record.is_a_part:
            lack += ". Each shard needs evidence of its own: use fewer"
        yield _error(lack)
    meant_to_run = any(case.tolerated or case.status is Status.KNOWN for case in cases)
    if meant_to_run and _only_rejections_passed(cases):
        yield _error("no program ran and passed: only compile-fail cases did")


def lack_of_controls(record: Record) -> list[Reason]:
    shown = any(control.status.is_evidence for control in record.controls)
    return [] if shown else [_error("no control ran, so nothing shows that the cell could fail")]


def reasons_of(record: Record, given: Sequence[Reason] = (), halted: bool = False) -> list[Reason]:
    """Return every reason why a run has not passed. `given` are those that no case holds."""
    found = [*given, *of_any_part(record, halted=halted)]
    if not (record.is_a_part or record.partial or record.unfinished or halted):
        found += of_the_whole(record)
    found += lack_of_evidence(record, otherwise_green=not found)
    return sorted(found, key=lambda each: _rank(each.status)) or lack_of_controls(record)


_rank = list(CellStatus).index


def status_for(reasons: Iterable[Reason]) -> CellStatus:
    return min((each.status for each in reasons), key=_rank, default=CellStatus.PASSED)


def briefs_of(reasons: Iterable[Reason]) -> dict[str, str]:
    return {each.text: each.brief for each in reasons if each.brief is not None}


def so_far(expected: Expected, weighed: Sequence[Weighed]) -> Record:
    """Return the record of a run that is still going on."""
    done, by_id = {each.id for each in weighed}, operator.attrgetter("id")
    measured = [w.whole.coverage for w in weighed if isinstance(w.whole, Measurement)]
    covered = [Coverage(files=f, minimum=expected.min_coverage) for f in measured if f is not None]
    shared = expected.shard and expected.every is not None
    return Record(
        cell=expected.cell,
        shard=expected.shard,
        partial=expected.narrowed,
        cases=sorted((case for each in weighed for case in each.cases), key=by_id),
        controls=sorted((case for each in weighed for case in each.controls), key=by_id),
        unfinished=[name for name in expected.cases if name not in done],
        minimum=expected.minimum,
        coverage=coverage.merged(covered),
        dealt=files.digest(sorted(expected.every or ()))[:16] if shared else None,
        uses=uses.total(each.uses for each in weighed),
        left=sorted({name for each in weighed for name in each.left}),
    )


def _of_the_run(expected: Expected, weighed: Sequence[Weighed]) -> Iterator[Reason]:
    for each in (each.whole for each in weighed):
        if isinstance(each, Halt):
            yield _error(each.why)
        elif isinstance(each, Measurement) and each.seconds > (expected.budget or math.inf):
            overrun = f"the budget of {expected.budget:g} s was overrun: {each.seconds:.1f} s"
            yield Reason(CellStatus.FAILED, overrun)
        elif isinstance(each, Generation) and 2 * each.passed_over > each.made:
            yield _error(
                f"{each.passed_over} of the {each.made} generated programs were passed over, so "
                "too few remain. Does the task have the flags and the `timeout` that they need?"
            )
        elif isinstance(each, Generation) and not each.telling:
            none = "no program was generated. Raise `count` or `seconds`"
            yield _error(
                f"none of the {each.made} generated programs passed" if each.made else none
            )


def conclude(expected: Expected, weighed: Sequence[Weighed], excuses: Excuses) -> Record:
    record = so_far(expected, weighed)
    halts = [each.whole for each in weighed if isinstance(each.whole, Halt)]
    cases, found = record.cases, [gap for each in weighed for gap in each.gaps]
    given, checks = list(_of_the_run(expected, weighed)), record.controls
    if lost := sorted({*expected.controls} - {each.id for each in weighed}):
        given += [] if halts or record.unfinished else [_error(f"{some(lost)} did not finish")]
    has = {c.id: bool(c.facts.tests) for c in cases if isinstance(c.facts, StepRun)}
    has[A_PROGRAM] = _one_passed(cases, Execution)
    if terms := expected.terms:
        inventory, red = total(w.inventory for w in weighed), {c.id for c in cases if c.is_red}
        # The processes of a case that has failed add nothing to that.
        passing = tuple(each for each in inventory.processes if each[0] not in red)
        found += gaps.in_inventory(replace(inventory, processes=passing), terms, excuses)
        if terms.sanitizer.tools and expected.min_coverage and not record.coverage:
            given.append(_error(_NOTHING_MEASURED))
        has[A_LEAK_CHECK] = gaps.checked_leaks(passing)
        has[A_TEST] = steps.ran_a_test(cases, {each.id for each in weighed if each.ran_a_program})
        sanitized = bool(terms.sanitizer.tools)
        untested = [] if has[A_TEST] else list(steps.without_a_test(cases, sanitized=sanitized))
        checks = [*checks, *(each for each in untested if isinstance(each, Case))]
        found += (each for each in untested if isinstance(each, Unchecked))
    # A runtime's cell runs none of its code, and a case that fails may stop before a function.
    telling = not (expected.narrowed or any(case.is_red for case in cases))
    if terms and terms.sanitizer is FOR_RACES and not halts:
        own = [each for _, each in inventory.processes if each.sanitized]
        # A process tells of its threads only when it ends.
        has[A_THREAD] = any(each.threaded or not (each.ended or each.forked) for each in own)
        if telling and own and not has[A_THREAD]:
            what = "no program started one, so TSan could see no race"
            found.append(Unchecked(GapKind.NOT_RUN, what, "a second thread", unless=A_THREAD))
    for whole in (w.whole for w in weighed if expected.cell.kind != "runtime"):
        if isinstance(whole, HeapsAttempt):
            record.demands.update(heaps.demands(whole))
            idle = dict(heaps.idle_roles(whole))
            has |= {str(gap.unless): ran for gap, ran in idle.items()}
            found += (gap for gap, ran in idle.items() if telling and not ran)
        elif isinstance(whole, Offered) and record.is_a_part:
            record.demands.update(gaps.of_all_shards(whole.ran, excuses))
        elif isinstance(whole, Offered) and telling:
            found += (gaps.untested(name) for name, ran in whole.ran.items() if not ran)
    if _only_rejections_passed(cases):
        what = "only compile-fail cases passed"
        found.append(Unchecked(GapKind.NOT_RUN, what, "any program at run time", unless=A_PROGRAM))
    matched: dict[str, bool] = {}
    if expected.cases and not halts:
        stale, matched = known.review(excuses.known, record, expected)
        given += [Reason(CellStatus.FAILED, why) for why in stale]
    for cure, in_one_process in known.too_wide(excuses.known, cases):
        given += [Reason(CellStatus.FAILED, cure)] if in_one_process else []
        found += [] if in_one_process else [Unchecked(GapKind.SUPPRESSED, cure)]
    found = found if record.is_a_part else [replace(gap, unless=None) for gap in found]
    record = replace(record, controls=checks, gaps=gaps.settle(found, excuses))
    record = replace(record, known_matched=matched, left=record.left if record.is_a_part else [])
    record = replace(record, shown=[name for name in has if has[name] and record.is_a_part])
    reasons = reasons_of(record, given, bool(halts))
    status = status_for(reasons)
    if status is CellStatus.ERROR and halts and all(each.inapplicable for each in halts):
        status = CellStatus.SKIPPED
    texts, is_idle = [each.text for each in reasons], any(each.idle for each in halts)
    return replace(record, status=status, reasons=texts, briefs=briefs_of(reasons), idle=is_idle)

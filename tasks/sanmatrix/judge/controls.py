"""Judges the evidence that a cell could fail: planted bugs, and checks in the code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from sanmatrix.errors import some
from sanmatrix.facts.gaps import Unchecked
from sanmatrix.facts.units import Origin
from sanmatrix.judge import code, stale
from sanmatrix.judge.attempts import (
    Acceptance,
    Attempt,
    FunctionAttempt,
    Inspection,
    OwnBuildAttempt,
    ProgramAttempt,
    Role,
)
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.verdict import Case, Status

_HINT = "Check the task's flags, options and suppressions."


def _behaved(case: Case, hint: str = _HINT) -> Case:
    if not case.is_red:
        return case
    if case.status is Status.MISSED:
        return replace(case, message=f"the planted bug went unseen: {case.message}. {hint}")
    return replace(case, message=f"it misbehaved: {case.status}: {case.message}")


def _ends_as(case: Case, status: Status) -> Case:
    if case.status is status:
        return replace(case, status=Status.PASSED, message=f"{status}, as expected", detail="")
    message = f"it must be {status}, but was {case.status}. {case.message}".strip()
    return replace(case, status=Status.MISSED, message=message, tolerated=False)


def _caught_elsewhere(case: Case, search: Inspection) -> Case:
    """Judge a planted bug that was missed, or was caught outside generated code."""
    if code.vouching(search.units, search.tool):
        return _behaved(case, "Its code has checks, so the optimiser may have removed the bug.")
    cause = search.cause
    if unknown := [unit.name for unit in search.units if unit.origin is Origin.UNKNOWN]:
        cause = (
            f"Nothing says where {some(unknown)} came from. If the compiler generated them, "
            f"emit debug information, or name them in its `audit`. Otherwise: {cause}"
        )
    if case.status is Status.MISSED:
        return _behaved(case, cause)
    places = some([finding.place for finding in case.findings])
    where = f"it was caught at {places}, in a runtime or an intercepted call"
    return replace(case, status=Status.MISSED, message=f"{where}. {cause}")


def as_control(case: Case, attempt: Attempt) -> Iterator[Case | Inventory]:
    """Judge a control, which is `passed` if it did what its role demands."""
    program = attempt if isinstance(attempt, ProgramAttempt) else ProgramAttempt()
    if attempt.role in (Role.WRONG_EXIT, Role.WRONG_OUTPUT, Role.MISCOMPILE):
        yield _ends_as(case, Status(attempt.role.value))
    elif isinstance(attempt, FunctionAttempt):
        right = Status.VERIFIED if attempt.proving else Status.PASSED
        shallow = not attempt.proving and case.proof and not case.proof.ran_thoroughly
        yield _ends_as(replace(case, status=Status.SKIPPED) if shallow else case, right)
    elif program.blind_spot and case.status is Status.MISSED:
        yield replace(case, status=Status.SKIPPED, message="a read of a freed block went unseen")
        yield Inventory(unseen_rust_heaps=(program.blind_spot,))
    elif program.known_hang and case.status is Status.TIMEOUT:
        yield replace(case, message=program.known_hang)
    elif program.inspection and case.status in (Status.PASSED, Status.MISSED):
        yield _caught_elsewhere(case, program.inspection)
    else:
        yield _behaved(case) if isinstance(attempt, ProgramAttempt) else case


def of_inspection(search: Inspection) -> Iterator[Case | Unchecked]:
    if unit := code.vouching(search.units, search.tool):
        yield Case(id=search.id, status=Status.PASSED, message=f"{unit.name} {search.found}")
    elif search.needed:
        yield Case(id=search.id, status=Status.MISSED, message=search.cause)
    else:
        yield Case(id=search.id, status=Status.SKIPPED, message=search.cause)
        yield from filter(None, [search.otherwise])


def of_acceptance(attempt: Acceptance) -> Iterator[Case]:
    """Fail a compiler that accepted nothing, since a broken one passes each compile-fail."""
    if not attempt.answered:
        message = (
            f"{attempt.compiler} accepted no program and printed no expected message, so it may "
            "be broken. Add a program that compiles, or give `compile-fail` its text"
        )
        yield Case(id=attempt.id, status=Status.MISSED, message=message, detail=attempt.said)


def of_own_build(attempt: OwnBuildAttempt) -> Iterator[Case | Unchecked | Inventory]:
    """Judge a project's own build. Only the main tool's lack of checks is more than a gap."""
    held = attempt.stamps
    for name, found in held:
        if said := stale.stale(found, attempt.today):
            message = f"{name} ran, but {said}"
            yield Case(id=f"evidence/fresh{attempt.id}", status=Status.MISSED, message=message)
            return
    lacking = set()
    for search in attempt.inspections:
        case, *gaps = of_inspection(replace(search, id=search.id + attempt.id))
        assert isinstance(case, Case)
        yield from gaps or [case]
        if case.is_red:
            return
        lacking |= {search.tool.name} if gaps else set()
    yield from stale.doubts((found for _, found in held), attempt.today)
    yield from attempt.unread
    # Where a tool is missing throughout, that has been said once.
    units = (u if u.tools is None else replace(u, tools=u.tools | lacking) for u in attempt.units)
    yield Inventory(units=tuple(units))

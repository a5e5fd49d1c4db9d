"""Holds a program to what it does under other values of some axes: `same_output_as`."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BuildError
from sanmatrix.frontends.base import Product
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.matrix import axes
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import ProgramRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.classify import difference
from sanmatrix.run.launch import Launch

# How often each side must do the same before a difference between them counts.
_RUNS = 5

Behaviour = tuple[Ending, int, bytes]


def behaviour(done: Finished) -> Behaviour:
    return done.ending, done.code, done.stdout


def anonymous(done: Finished, launch: Launch) -> Finished:
    """A program may print where it is or how it was called, which is no doing of the optimiser."""
    stdout = done.stdout
    for text, name in ((launch.argv[0], b"{program}"), (str(launch.scratch), b"{scratch}")):
        stdout = stdout.replace(text.encode(errors="replace"), name)
    return replace(done, stdout=stdout)


def _run(harness: Harness, program: Program) -> Finished:
    launch = harness.launch(program, harness.build(program))
    done = harness.executor.execute(replace(launch, profiles=None, snapshots=False)).finished
    shutil.rmtree(launch.scratch, ignore_errors=True)
    return anonymous(done, launch)


@dataclass(frozen=True)
class Reference:
    """The other side of a comparison."""

    harness: Harness
    # The values in which it differs from the cell.
    point: axes.Point


def check(harness: Harness, reference: Reference, program: Program) -> Checked:
    done, expected = harness.check(program), program.expected
    runs = not expected.finding and expected.compile_fail is None
    if not runs or done.case.status not in (Status.PASSED, Status.KNOWN):
        return done
    if done.case.status is Status.KNOWN and not done.case.shows_something:
        why = "a known finding stops it"
        harness.space.not_checked(GapKind.OUTPUT_NOT_COMPARED, why, program.id)
        return done
    return replace(
        done, case=_compared(harness, reference, replace(program, product=done.product), done.case)
    )


def _compared(harness: Harness, reference: Reference, program: Program, case: Case) -> Case:
    there, other = axes.spelled(reference.point), reference.harness.program(program.id)
    here = axes.spelled({axis: harness.cell.point[axis] for axis in reference.point})

    def not_compared(why: str) -> Case:
        harness.space.not_checked(GapKind.OUTPUT_NOT_COMPARED, why, program.id)
        return case

    if reference.harness.skip_reason(other) or other.expected.compile_fail is not None:
        return not_compared(f"it does not run at {there}")
    try:
        both = (harness, program), (reference.harness, other)
        sides = [(each, replace(p, product=each.build(p))) for each, p in both]
    except BuildError as error:
        message = f"it does not build at {there}: {error}"
        kept = CaseFiles(harness.space.results, program.id)
        detail = error.kept(kept.path("build.log"), harness.space.root)
        return harness.settled(
            replace(
                case, status=Status.BUILD_ERROR, message=message, detail=detail, files=kept.name
            )
        )
    if isinstance(facts := case.facts, ProgramRun):
        theirs = reference.harness.identity(other, reference.harness.build(sides[1][1]))
        case = replace(case, facts=replace(facts, builds=(*facts.builds, theirs)))
    try:
        return _judged(sides, case, here, there, not_compared)
    finally:
        if program.transient:
            discard(sides[1][1].product)


def discard(product: Product | None) -> None:
    if product and product.folder:
        shutil.rmtree(product.folder, ignore_errors=True)


def ends(reference: Reference, case: str) -> bool:
    """Whether a program comes to an end on the other side. Its build is not kept."""
    program = reference.harness.program(case)
    product = reference.harness.build(program)
    try:
        return _run(reference.harness, replace(program, product=product)).ending is Ending.EXITED
    finally:
        discard(product)


def _judged(
    sides: Sequence[tuple[Harness, Program]],
    case: Case,
    here: str,
    there: str,
    not_compared: Callable[[str], Case],
) -> Case:
    harness = sides[0][0]
    first = ours, theirs = [_run(*side) for side in sides]
    if theirs.ending is not Ending.EXITED:
        return not_compared(f"at {there} it reaches a limit: {theirs.ending.value}")
    if behaviour(ours) == behaviour(theirs):
        return case.compared()
    for _ in range(_RUNS - 1):
        if [behaviour(_run(*side)) for side in sides] != list(map(behaviour, first)):
            return not_compared(f"it differs from itself between runs, so {there} is no measure")
    message, detail = f"{ours.how}, but {theirs.how} at {there}", ""
    if ours.stdout != theirs.stdout:
        message = message if ours.code != theirs.code else f"stdout is not as at {there}"
        detail = difference(theirs.stdout, ours.stdout, (there, here))
    wrong = replace(case, status=Status.WRONG_OUTPUT, message=message, detail=detail)
    return harness.settled(wrong.compared())

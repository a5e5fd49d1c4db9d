"""Holds a program to what it does at another opt level."""

from __future__ import annotations

import shutil
from dataclasses import replace

from sanmatrix.compile.build import BuildError
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Case, Status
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
    launch = harness.launch(program, [str(harness.build(program).path)])
    done = harness.executor.execute(replace(launch, profiles=None, snapshots=False)).finished
    shutil.rmtree(launch.scratch, ignore_errors=True)
    return anonymous(done, launch)


def check(harness: Harness, reference: Harness, program: Program) -> Case:
    """The program's case. `reference` builds at the other level."""
    case = harness.check(program)
    expected, level = program.expected, reference.target.opt
    if case.status is not Status.PASSED or expected.finding or expected.compile_fail is not None:
        return case
    other = replace(program, language=reference.builder.language_of(program.source))

    def not_compared(why: str) -> Case:
        harness.space.not_checked(GapKind.OUTPUT_NOT_COMPARED, why, program.id)
        return case

    try:
        sides = [
            (h, replace(p, built=h.build(p))) for h, p in ((harness, program), (reference, other))
        ]
    except BuildError as error:
        message = f"it does not build at {level}: {error}"
        kept = CaseFiles(harness.space.results, program.id)
        detail = error.kept(kept.path("build.log"), harness.space.root)
        return harness.settled(
            replace(
                case, status=Status.BUILD_ERROR, message=message, detail=detail, files=kept.name
            )
        )
    first = ours, theirs = [_run(*side) for side in sides]
    if theirs.ending is not Ending.EXITED:
        return not_compared(f"at {level} it reaches a limit: {theirs.ending.value}")
    if behaviour(ours) == behaviour(theirs):
        return case.compared()
    for _ in range(_RUNS - 1):
        if [behaviour(_run(*side)) for side in sides] != list(map(behaviour, first)):
            return not_compared(f"it differs from itself between runs, so {level} is no measure")
    message, detail = f"{ours.how}, but {theirs.how} at {level}", ""
    if ours.stdout != theirs.stdout:
        message = message if ours.code != theirs.code else f"stdout is not as at {level}"
        detail = difference(theirs.stdout, ours.stdout, (level, harness.target.opt))
    wrong = replace(case, status=Status.WRONG_OUTPUT, message=message, detail=detail)
    return harness.settled(wrong.compared())

"""The programs of a task as a whole: reading them, their controls, and what they left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sanmatrix.cases import discovery
from sanmatrix.cell import verdict
from sanmatrix.cell.running import AnyRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError, UnsupportedError
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.harness import acceptance, controls
from sanmatrix.harness.audits import Audit
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind


def program_ids(run: AnyRun, harness: Harness) -> list[str]:
    ids = discovery.program_ids(run.matrix, run.cell)
    outputs = harness.expectations.outputs_among(ids)
    return [case for case in ids if case not in outputs]


def read(harness: Harness, ids: Sequence[str]) -> tuple[list[Program], list[Case]]:
    """The programs, and an `error` for each file that cannot be read as one."""
    programs, broken = [], []
    for case in ids:
        try:
            programs.append(harness.program(case))
        except (ConfigError, OSError, UnicodeError) as error:
            broken.append(Case(id=case, status=Status.ERROR, message=str(error)))
    refusals = [each.unsupported for each in {program.front_end for program in programs}]
    if refusals and all(refusals) and not broken:
        raise UnsupportedError("; ".join(sorted(map(str, refusals))) + ".")
    return programs, broken


def prepare(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> list[Work] | None:
    """Get ready to run `programs`, and return the controls that they call for.

    If what all of them link does not build, that becomes the cell's one case, and None is returned.
    """
    try:
        return _prepare(run, harness, programs)
    except BuildError as error:
        message = f"what every program links did not build: {error}"
        detail = error.kept(run.space.results / "sources.log", run.space.root)
        case = Case(id=verdict.SOURCES, status=Status.BUILD_ERROR, message=message, detail=detail)
        run.journal.add(replace(case, replay=run.rerun(), rerun=run.rerun()))
        return None


def _of_the_task(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> Sequence[Program]:
    """Evidence of a compiler is of the whole task, also in a shard or a narrowed run."""
    in_part = run.request.narrowed or run.request.shard
    return read(harness, program_ids(run, harness))[0] if in_part else programs


def _prepare(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> list[Work]:
    key, cells = run.cell.key("controls"), run.matrix.siblings(run.cell)
    planted = controls.read_own(harness, run.settings.controls, key, cells)
    in_use = harness.prepare([*programs, *planted])
    supplied, audits = controls.supplied_by(harness, in_use), []
    for front_end, each in zip(in_use, supplied, strict=True):
        run.journal.take(Inventory.of_linkage(harness.front_ends.linkage_of(front_end)))
        own = controls.read_own(harness, each.own, each.key)
        if each.inspector:
            every = [p for p in _of_the_task(run, harness, programs) if p.front_end is front_end]
            audits += Audit(harness, each.inspector, front_end.name).work(own, every)
        else:
            planted += own
    further = [each for each in harness.prepare(planted) if each not in in_use]
    supplied += [each.controls(leak=False) for each in further]
    return [*controls.shipped(harness, supplied), *controls.own(harness, planted), *audits]


def review(run: AnyRun, harness: Harness, programs: Sequence[Program], ids: Sequence[str]) -> None:
    """Say what the finished cases leave out. `ids` are all programs of the task."""
    space, done = run.space, run.journal.cases

    def others() -> list[Program]:
        given = (each.controls(leak=False) for each in {p.front_end for p in programs})
        planted = [p for each in given for p in controls.read_own(harness, each.own, each.key)]
        return [*planted, *_of_the_task(run, harness, programs)]

    for control in list(acceptance.missed(harness, programs, done, others)):
        run.journal.add_control(control)
    shown, inventory = harness.compilations.evidence()
    run.journal.take(inventory)
    for control in shown:
        run.journal.add_control(control)
    for stray in harness.expectations.strays(ids):
        space.emit(stray)
    for program in programs:
        for what in program.expected.caveats:
            space.not_checked(GapKind.OUTPUT_NOT_COMPARED, what, program.id)
    for case in done:
        if case.status is Status.SKIPPED:
            kind = GapKind.NOT_RUN if case.id in ids else GapKind.NOT_MEASURED
            space.not_checked(kind, case.message, case.id)
    if verdict.only_rejections_passed(done):
        space.not_checked(
            GapKind.NOT_RUN, "only compile-fail cases passed", "any program at run time"
        )

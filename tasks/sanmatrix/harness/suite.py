"""Sets a cell up for running programs: its runtime, its sources, its languages and controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sanmatrix.cases import discovery, known, strays
from sanmatrix.cell import verdict
from sanmatrix.cell.running import AnyRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile import variables
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.builder import Builder
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.languages.described import Described
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.errors import ConfigError, UnsupportedError
from sanmatrix.harness import controls
from sanmatrix.harness.executables import ExecutableEvidence
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.execute import Executor
from sanmatrix.workspace import Workspace


def builder_for(
    run: AnyRun, runtime: Runtime | None = None, own_build: placeholders.Values | None = None
) -> Builder:
    """`own_build` holds the further placeholders of a project that builds itself."""
    linked = {"runtime": str(runtime.path)} if runtime else {}
    values = {**run.values, **linked, **(own_build or {})}
    if own_build is None:
        values["setup"] = str(run.space.lasting("work", run.cell.name))
    config = BuildConfig(
        cell=run.cell,
        target=run.target,
        space=run.space,
        cache=run.cache,
        values=variables.with_flags(run.cell, run.target, values),
        flags_from_env=own_build is not None,
    )
    return Builder(config, run.matrix.compilers.values(), runtime, run.request.jobs)


def harness_for(
    run: AnyRun,
    runtime: Runtime | None = None,
    own_build: placeholders.Values | None = None,
    *,
    leaks: bool = True,
) -> Harness:
    defaults = known.run_options(run.cell, under_a_runner=own_build is not None)
    executor = Executor(run.cell, run.target, run.space, defaults, leaks=leaks)
    return Harness(builder_for(run, runtime, own_build), executor, run.rerun)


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
        except (ConfigError, OSError) as error:
            broken.append(Case(id=case, status=Status.ERROR, message=str(error)))
    languages = {program.language for program in programs}
    refusals = [each.unsupported if isinstance(each, Described) else None for each in languages]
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


def _to_audit(
    run: AnyRun, harness: Harness, language: Described, programs: Sequence[Program]
) -> list[Program]:
    """The evidence is of the compiler, so a shard or a narrowed run looks at the whole task too."""
    if run.request.narrowed or run.request.shard:
        programs = read(harness, program_ids(run, harness))[0]
    return [program for program in programs if program.language is language]


def _prepare(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> list[Work]:
    builder = harness.builder
    builder.compile_sources()
    planted = controls.read_own(harness, run.settings.controls, run.cell.key("controls"))
    harness.prepare([*programs, *planted])
    work: list[Work] = []
    for language in [each for each in builder.in_use if isinstance(each, Described)]:
        if language.compiler.emits == "executable":
            work += ExecutableEvidence(harness, language).work(
                _to_audit(run, harness, language, programs)
            )
        else:
            planted += controls.read_own(
                harness, language.compiler.controls, f"{language.at}.controls"
            )
    harness.prepare(planted)
    return [*controls.shipped(harness), *controls.own(harness, planted), *work]


def say_what_was_not_run(
    space: Workspace, programs: Sequence[Program], done: Sequence[Case], ids: Sequence[str]
) -> None:
    """`ids` are all programs of the task, and `programs` those of this run."""
    for stray in strays.among(space.root, ids):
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

"""Runs a `programs` cell: its controls and its programs, on all cores."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cases import known
from sanmatrix.cell import accounts, schedule, selection
from sanmatrix.cell.running import AnyRun, CellRun
from sanmatrix.cell.schedule import Budget, Work
from sanmatrix.compile.build import BuildError
from sanmatrix.diagnose import programs as diagnosis
from sanmatrix.errors import EvidenceError, UnsupportedError, UsageError
from sanmatrix.harness import assembly, comparison, runtime, suite, task_setup
from sanmatrix.harness.comparison import Reference
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.kinds.programs import changes
from sanmatrix.kinds.programs.generated import Generated
from sanmatrix.kinds.programs.spec import NOTHING_CHANGED, ProgramsRequest, ProgramsSettings
from sanmatrix.matrix import axes
from sanmatrix.matrix.settings import calls_rust
from sanmatrix.records import Case

Run = CellRun[ProgramsSettings, ProgramsRequest]
_SETUP_TIMEOUT = 3600


def _set_up(run: AnyRun, harness: Harness) -> Case | None:
    """It makes tools and data, so its compilers have no sanitizer unless it passes `{cflags}`."""
    config = harness.front_ends.config
    folder = files.fresh_folder(Path(str(config.values["setup"])))
    files.marked(folder.parent)
    rust = calls_rust(None, run.settings.setup)
    env = run.target.tool_variables(run.space.env, rust=rust) | config.own_env
    return task_setup.run(run, {**config.values, "dir": str(folder)}, env, _SETUP_TIMEOUT)


def _reference(run: Run, harness: Harness) -> Reference | None:
    """The side that `same_output_as` names, unless that is this cell."""
    if not (point := run.cell.other_side):
        return None
    other = assembly.harness_at(run, harness, point)
    apart = other.cell.settings.setup and other.cell.name != run.cell.name
    if apart and (failed := _set_up(run.at(point), other)):
        raise EvidenceError(
            f"the set-up failed at {axes.spelled(point)}: {failed.message}\n{failed.detail}"
        )
    return Reference(other, point)


def _prepare(reference: Reference, programs: Sequence[Program]) -> None:
    front_ends = reference.harness.front_ends
    try:
        front_ends.in_use(front_ends.of(program.source.path) for program in programs)
    except BuildError as error:
        there = axes.spelled(reference.point)
        raise EvidenceError(f"what the programs link does not build at {there}: {error}") from None


def harness_of(run: Run) -> Harness:
    return assembly.harness(run, runtime.named_by(run), expect=run.settings.expect)


def _refuse_if_a_generated_one_was_red(run: AnyRun, included: Sequence[str]) -> None:
    cases = (case for each in selection.earlier(run.space, run.cell.name) for case in each.cases)
    if red := next((c for c in cases if c.is_red and c.rerun and c.id not in included), None):
        raise UsageError(f"{red.id} was red, and only its seed makes it again: {red.rerun}")


def run(run: Run) -> None:
    settings, request, journal, space = run.settings, run.request, run.journal, run.space
    journal.demand(settings.min_passed)
    if (request.seed or request.programs) and not settings.generate:
        raise UsageError("--seed and --programs are for a task with `generate`.")
    if settings.generate:
        # No generated program comes twice.
        run = replace(run, matrix=replace(run.matrix, cache_mib=0))
    harness = harness_of(run)
    if settings.setup:
        # Cells of the task may write to the same place outside their folders, and read from there.
        lock = space.locked(f"setup-task-{run.cell.task}", f"the set-up of {run.cell.task}")
        space.cleanup.enter_context(lock)
    reference = _reference(run, harness)
    if settings.setup and (failed := _set_up(run, harness)):
        journal.add(failed)
        return
    every = suite.program_ids(run, harness)
    harness.expectations.check(every)
    if settings.generate and (request.failed or request.changed):
        _refuse_if_a_generated_one_was_red(run, every)
    chosen = [] if request.programs else selection.select(run, every)
    journal.expect(() if request.changed else chosen)
    serial = set(globs.find(space.root, settings.serial, run.cell.key("serial")))
    programs, broken = suite.read(harness, chosen)
    generated, samples = None, []
    if settings.generate and not (request.only or request.changed):
        generated = Generated(run, settings.generate, harness, reference)
        samples.append(generated.program())
    for side in (*([reference.harness] if reference else []), harness):
        # A compiler's set-up may remove the output folder, so it runs before anything is built.
        for front_end in {side.front_ends.of(p.source.path): None for p in (*programs, *samples)}:
            if not front_end.unsupported:
                front_end.set_up()
    work = suite.prepare(run, harness, [*programs, *samples])
    if work is None:
        return
    work += [Work.done(case) for case in broken]
    if reference:
        _prepare(
            reference,
            [program for program in (*programs, *samples) if not harness.skip_reason(program)],
        )
    if request.changed:
        programs = changes.among(run, harness, reference, programs)
        if not (programs or broken):
            raise UnsupportedError(NOTHING_CHANGED)
    for program in programs:
        asked = replace(program, repeat=request.repeat, narrowing=("--only", program.id))
        check = functools.partial(harness.check, asked)
        if reference:
            check = functools.partial(comparison.check, harness, reference, asked)
        work.append(Work(program.id, check, serial=program.expected.serial or program.id in serial))
    budget = Budget(settings.budget and settings.budget * run.target.patience)
    schedule.run_all(journal, request, work, budget)
    if generated:
        generated.check_all()
    suite.review(run, harness, programs, every)
    linked = harness.front_ends.config.runtime
    accounts.close(run, harness.executor, linked)
    accounts.measure_coverage(run, linked, [harness.profiles])
    # Whether a generated program meets a bug is chance.
    entries = [] if settings.generate else known.entries(run.cell)
    journal.settle(known.review(entries, journal.cases, every, narrowed=request.narrowed))
    diagnosis.explain(run, harness, blame=request.blame)

"""Runs a `programs` cell: its controls and its programs, on all cores."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs, locks
from sanmatrix.cases import known
from sanmatrix.cases.expectations import Expectations
from sanmatrix.cell import schedule, selection
from sanmatrix.cell.running import AnyRun, CellRun
from sanmatrix.cell.schedule import Budget, Work
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import EvidenceError
from sanmatrix.harness import closing, levels, runtime, setup, suite
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.kinds.programs import inquiry
from sanmatrix.kinds.programs.spec import ProgramsRequest, ProgramsSettings
from sanmatrix.matrix.settings import calls_rust
from sanmatrix.records import Case

_SETUP_TIMEOUT = 3600


def _set_up(run: AnyRun, harness: Harness) -> Case | None:
    """It makes tools and data, so its compilers have no sanitizer unless it passes `{cflags}`."""
    space, config = run.space, harness.builder.config
    folder = Path(str(config.values["setup"]))
    rust = calls_rust(None, run.settings.setup)
    env = run.target.tool_variables(space.env, rust=rust) | config.own_env
    # Cells of the task may write to the same place outside their folders, and read from there.
    lock = locks.in_project(space.root, f"setup-task-{run.cell.task}")
    space.cleanup.enter_context(locks.held(lock, f"the set-up of {run.cell.task}", space.emit))
    files.fresh_folder(folder)
    return setup.run(run, {**config.values, "dir": str(folder)}, env, _SETUP_TIMEOUT)


def _at_the_other_level(
    run: CellRun[ProgramsSettings, ProgramsRequest], harness: Harness, programs: Sequence[Program]
) -> Harness | None:
    """It links this cell's runtime, so only the programs and their `sources` are at that level."""
    level = run.settings.same_output_as
    if level is None or level == run.cell.opt:
        return None
    other = replace(run, cell=replace(run.cell, opt=level), target=replace(run.target, opt=level))
    builder = suite.builder_for(other, harness.builder.runtime)
    try:
        builder.compile_sources()
        for program in programs:
            if harness.skip_reason(program) is None:
                builder.use(builder.language_of(program.source))
    except BuildError as error:
        raise EvidenceError(f"what the programs link does not build at {level}: {error}") from None
    return Harness(builder, harness.executor, run.rerun)


def run(run: CellRun[ProgramsSettings, ProgramsRequest]) -> None:
    settings, request, journal = run.settings, run.request, run.journal
    journal.demand(settings.min_passed)
    harness = suite.harness_for(run, runtime.named_by(run))
    if settings.setup and (failed := _set_up(run, harness)):
        journal.add(failed)
        return
    harness.expectations = stated = Expectations(run.cell, settings.expect, run.space.root)
    every = suite.program_ids(run, harness)
    stated.check(every)
    journal.expect(chosen := selection.select(run, every))
    serial = set(globs.find(run.space.root, settings.serial, run.cell.key("serial")))
    programs, broken = suite.read(harness, chosen)
    work = suite.prepare(run, harness, programs)
    if work is None:
        return
    work += [Work.done(case) for case in broken]
    reference = _at_the_other_level(run, harness, programs)
    for program in programs:
        asked = replace(program, repeat=request.repeat, narrowing=("--only", program.id))
        check = functools.partial(harness.check, asked)
        if reference:
            check = functools.partial(levels.check, harness, reference, asked)
        work.append(Work(program.id, check, serial=program.expected.serial or program.id in serial))
    budget = Budget(settings.budget and settings.budget * run.target.patience)
    schedule.run_all(journal, request, work, budget)
    suite.say_what_was_not_run(run.space, programs, journal.cases, every)
    closing.state_gaps(run, harness)
    closing.measure_coverage(run, harness)
    entries = known.entries(run.cell)
    journal.settle(known.review(entries, journal.cases, every, narrowed=request.narrowed))
    inquiry.look_into(run, harness, programs)

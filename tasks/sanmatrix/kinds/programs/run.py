"""Runs a `programs` cell: its controls and its programs, on all cores."""

from __future__ import annotations

import functools
from dataclasses import replace

from sanmatrix import globs
from sanmatrix.cases import discovery, known
from sanmatrix.cell import schedule, selection
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Budget, Work
from sanmatrix.harness import closing, runtime, suite
from sanmatrix.kinds.programs.spec import ProgramsRequest, ProgramsSettings


def run(run: CellRun[ProgramsSettings, ProgramsRequest]) -> None:
    settings, request, journal = run.settings, run.request, run.journal
    journal.demand(settings.min_passed)
    every = discovery.program_ids(run.matrix, run.cell)
    journal.expect(chosen := selection.select(run, every))
    serial = set(globs.find(run.space.root, settings.serial, run.cell.key("serial")))
    harness = suite.harness_for(run, runtime.named_by(run))
    programs, broken = suite.read(harness, chosen)
    work = suite.prepare(run, harness, programs)
    if work is None:
        return
    work += [Work.done(case) for case in broken]
    for program in programs:
        asked = replace(program, repeat=request.repeat, narrowing=("--only", program.id))
        check = functools.partial(harness.check, asked)
        work.append(Work(program.id, check, serial=program.expected.serial or program.id in serial))
    budget = Budget(settings.budget and settings.budget * run.target.patience)
    schedule.run_all(journal, request, work, budget)
    suite.say_what_was_not_run(run.space, programs, journal.cases, every)
    closing.state_gaps(run, harness)
    closing.measure_coverage(run, harness)
    entries = known.entries(run.cell)
    journal.settle(known.review(entries, journal.cases, every, narrowed=request.narrowed))

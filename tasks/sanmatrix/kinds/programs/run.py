"""Runs a `programs` cell: its controls and its programs, on all cores."""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness, globs, revision
from sanmatrix.cell import checking, runtime, selection, suite, task_setup
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.journal import Work
from sanmatrix.cell.running import AnyRun, CellRun
from sanmatrix.compile.build import BuildError, files_named
from sanmatrix.diagnose import programs as diagnosis
from sanmatrix.errors import (
    ConfigError,
    EvidenceError,
    NothingToRunError,
    UsageError,
)
from sanmatrix.facts.extras import ProgramRun, Rejection
from sanmatrix.facts.gaps import GapKind
from sanmatrix.judge.attempts import Attempt
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.kinds.programs.generated import Generated
from sanmatrix.kinds.programs.spec import ProgramsRequest, ProgramsSettings
from sanmatrix.matrix import axes, placeholders
from sanmatrix.matrix.settings import calls_rust
from sanmatrix.process import schedule

Run = CellRun[ProgramsSettings, ProgramsRequest]
_SETUP_TIMEOUT = 3600


def _set_up(run: AnyRun, harness: Harness) -> Attempt | None:
    """Run the task's `setup`, whose compilers have no sanitizer without `{cflags}`."""
    config = harness.front_ends.config
    folder = files.fresh_folder(Path(str(config.values["setup"])))
    files.marked(folder.parent)
    rust = calls_rust(None, run.settings.setup)
    env = run.target.tool_variables(run.space.env, rust=rust) | config.own_env
    return task_setup.run(run, {**config.values, "dir": str(folder)}, env, _SETUP_TIMEOUT)


def _with_its_other_side(run: Run, harness: Harness) -> Harness:
    """Add the side that `same_output_as` names, unless that is this cell."""
    if not (point := run.cell.other_side):
        return harness
    other = harness.at(run, point, whole=True)
    apart = other.cell.settings.setup and other.cell.name != run.cell.name
    if not apart and {"opt", "cflags"} & placeholders.names(itertools.chain(*run.settings.setup)):
        what = "both sides get what it built at this level. Put that code in `sources`"
        run.space.not_checked(GapKind.OUTPUT_NOT_COMPARED, what, "setup")
    if apart and (failed := _set_up(run.at(point), other)):
        case, there = harness.judged(failed), axes.spelled(point)
        raise EvidenceError(f"the set-up failed at {there}: {case.message}\n{case.detail}")
    return replace(harness, other=other, point=point)


@contextlib.contextmanager
def _sparing_the_other_side(run: Run, harness: Harness, began: int) -> Iterator[None]:
    """Raise if the set-up inside changes what the other side has set up since `began`."""
    root, compilers = run.space.root, run.matrix.compilers.values()
    if not (harness.other and (run.settings.setup or any(each.setup for each in compilers))):
        yield
        return
    words = (word for each in compilers for words in (*each.build, each.link) for word in words)
    named = {*map(str, files_named((word.replace("{root}/", "") for word in words), root))}
    fresh = (root / name for name, (*_, at) in freshness.tree(root).items() if at >= began)
    before = freshness.digests([*named, *fresh])
    yield
    for path in freshness.changed(before):
        what = "the set-ups of both sides write it. Write only to {setup}"
        if path in named:
            raise EvidenceError(
                f"{files.relative(path, root)} would be compared with itself: {what}."
            )
        run.space.not_checked(GapKind.OUTPUT_NOT_COMPARED, what, files.relative(path, root))


def _set_up_compilers(side: Harness, programs: Sequence[Program]) -> None:
    for front_end in {side.front_ends.of(each.source.path): None for each in programs}:
        if not front_end.unsupported:
            front_end.set_up()


def _prepare(run: Run, harness: Harness, programs: Sequence[Program]) -> list[Work] | None:
    """Set up both sides' compilers before any build, as that may clean the output folder."""
    began = time.time_ns()
    if harness.other:
        _set_up_compilers(harness.other, programs)
    with _sparing_the_other_side(run, harness, began):
        _set_up_compilers(harness, programs)
    if (work := suite.prepare(run, harness, programs)) is not None and (other := harness.other):
        wanted = (each.source.path for each in programs if not harness.skip_reason(each))
        try:
            other.front_ends.in_use(map(other.front_ends.of, wanted))
        except BuildError as error:
            there = axes.spelled(harness.point)
            raise EvidenceError(
                f"what the programs link does not build at {there}: {error}"
            ) from None
    return work


def harness_of(run: Run) -> Harness:
    return Harness.of(run, runtime.named_by(run), expect=run.settings.expect)


def _refuse_if_a_generated_one_was_red(run: AnyRun, included: Sequence[str]) -> None:
    cases = (case for each in selection.earlier(run.space, run.cell.name) for case in each.cases)
    if red := next((c for c in cases if c.is_red and c.rerun and c.id not in included), None):
        raise UsageError(f"{red.id} was red, and only its seed makes it again: {red.rerun}")


def _if_changed(harness: Harness, before: Case | None, program: Program) -> Program | None:
    """Return the program with its build, or None if it would only do what it did `before`."""
    if before is None or program.front_end.under_test:
        return program
    if harness.skip_reason(program):
        return None if before.status is Status.SKIPPED else program
    builds = before.facts.builds if isinstance(before.facts, ProgramRun) else ()
    try:
        if isinstance(before.facts, Rejection):
            again = harness.judged(checking.check(harness, program))
            return None if isinstance(again.facts, Rejection) else program
        program = replace(program, product=harness.build(program))
        sides = [(harness, program)]
        sides += (
            [(harness.other, harness.other.program(program.id))]
            if harness.other and builds[1:]
            else []
        )
        now = tuple(side.identity(each, side.build(each)) for side, each in sides)
    except (BuildError, ConfigError, UnicodeError):
        # Its case meets the same error, and says so.
        return program
    return None if all(now) and now == builds else program


def _changed(run: Run, harness: Harness, programs: Sequence[Program]) -> list[Program]:
    """Build every program, since only that tells, and return those that are to run."""
    settled = selection.settled(selection.earlier(run.space, run.cell.name))
    each = schedule.mapped(
        lambda p: _if_changed(harness, settled.get(p.id), p), programs, run.request.jobs
    )
    return list(filter(None, each))


def run(run: Run) -> None:
    settings, request, journal, space = run.settings, run.request, run.journal, run.space
    journal.expect(minimum=settings.min_passed)
    if (request.seed or request.programs) and not settings.generate:
        raise UsageError("--seed and --programs are for a task with `generate`.")
    if settings.generate:
        # No generated program comes twice.
        run = replace(run, matrix=replace(run.matrix, cache_mib=0))
        # Whether a generated program meets a bug is chance.
        flaky = [replace(entry, flaky=True) for entry in journal.excuses.known]
        journal.excuses = replace(journal.excuses, known=flaky)
    harness = harness_of(run)
    if settings.setup:
        # Cells of the task may write to the same place outside their folders, and read from there.
        lock = space.locked(f"setup-task-{run.cell.task}", f"the set-up of {run.cell.task}")
        space.cleanup.enter_context(lock)
    began = freshness.now()
    harness = _with_its_other_side(run, harness)
    apart = harness.other and harness.other.cell.name != run.cell.name
    with _sparing_the_other_side(run, harness, began) if apart else contextlib.nullcontext():
        if settings.setup and (failed := _set_up(run, harness)):
            journal.add(failed)
            return
    every = suite.program_ids(run, harness)
    harness.expectations.check(every)
    if settings.generate and (request.failed or request.changed):
        _refuse_if_a_generated_one_was_red(run, every)
    chosen = [] if request.programs else selection.select(run, every)
    journal.expect(cases=() if request.changed else tuple(chosen))
    serial = set(globs.find(space.root, settings.serial, run.cell.key("serial")))
    programs, broken = suite.read(harness, chosen)
    generated, samples = None, []
    if settings.generate and not (request.only or request.changed):
        generated = Generated(run, settings.generate, harness)
        samples.append(generated.program())
    if (work := _prepare(run, harness, [*programs, *samples])) is None:
        return
    if request.changed and not ((programs := _changed(run, harness, programs)) or broken):
        raise NothingToRunError(
            "--changed: no program was red or has changed since the last full run."
        )
    for attempt in broken:
        journal.add(attempt)
    for program in programs:
        asked = replace(program, repeat=request.repeat, narrowing=("--only", program.id))
        alone = program.expected.serial or program.id in serial
        work.append(
            Work(program.id, functools.partial(checking.check, harness, asked), serial=alone)
        )
    journal.run(work, settings.budget and settings.budget * run.target.patience)
    if generated:
        generated.check_all()
    used = (program.source.path for program in programs)
    for gap in revision.left_over(space.root, used, began) if settings.setup else ():
        space.emit(gap)
    suite.review(run, harness, programs, every)
    suite.close(run, harness)
    diagnosis.explain(run, harness, blame=request.blame)

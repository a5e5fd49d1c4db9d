"""`--changed`: finds the programs whose case may differ from that of the last full run."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent import futures
from dataclasses import replace

from sanmatrix import process
from sanmatrix.cell import selection
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.harness.comparison import Reference
from sanmatrix.harness.programs import Harness, Program, is_rejected_as_expected
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import ProgramRun


def _if_changed(
    harness: Harness, reference: Reference | None, program: Program, before: Case | None
) -> Program | None:
    """The program with its build, or None if it would only do what it did `before`."""
    if before is None or program.front_end.under_test:
        return program
    if harness.skip_reason(program):
        return None if before.status is Status.SKIPPED else program
    try:
        program = replace(program, product=harness.build(program))
    except BuildError as error:
        return None if is_rejected_as_expected(program, error) else program
    builds = before.facts.builds if isinstance(before.facts, ProgramRun) else ()
    sides = [(harness, program)]
    if reference and len(builds) > 1:
        sides.append((reference.harness, reference.harness.program(program.id)))
    now = tuple(side.identity(each, side.build(each)) for side, each in sides)
    return None if all(now) and now == builds else program


def among(
    run: AnyRun, harness: Harness, reference: Reference | None, programs: Sequence[Program]
) -> list[Program]:
    """Build every program, since only that tells, and return those that are to run."""
    settled = selection.settled(selection.earlier(run.space, run.cell.name))

    def one(program: Program) -> Program | None:
        try:
            return _if_changed(harness, reference, program, settled.get(program.id))
        except (BuildError, ConfigError, UnicodeError):
            # Its case meets the same error, and says so.
            return program

    with futures.ThreadPoolExecutor(run.request.jobs) as pool:
        try:
            return list(filter(None, pool.map(one, programs)))
        except BaseException:
            with process.stopped():
                pool.shutdown(cancel_futures=True)
            raise

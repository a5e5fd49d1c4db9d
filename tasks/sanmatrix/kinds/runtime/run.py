"""Runs a `runtime` cell: the build is its one case, and the controls link the result."""

from __future__ import annotations

import time
from dataclasses import replace

from sanmatrix.cell import accounts, schedule
from sanmatrix.cell.running import AnyRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import EvidenceError
from sanmatrix.harness import assembly, controls, runtime
from sanmatrix.records import Case, Status


def run(run: AnyRun) -> None:
    start, built = time.monotonic(), None
    case = Case(id=run.cell.task, status=Status.PASSED, replay=run.rerun(), rerun=run.rerun())
    try:
        built = runtime.build(run, run.cell)
    except BuildError as error:
        detail = error.kept(run.space.results / "runtime.log", run.space.root)
        case = replace(case, status=Status.BUILD_ERROR, message=str(error), detail=detail)
    except EvidenceError as error:
        case = replace(case, status=Status.ERROR, message=str(error))
    else:
        facts = run.target.tools.used["runtime"]
        checks = f": {facts['members_with_checks']} of {facts['members']} members have checks"
        instrumented = any(tool.checks for tool in run.target.sanitizer.tools)
        case = replace(case, message=facts["archive"] + (checks if instrumented else ""))
    case = replace(case, seconds=round(time.monotonic() - start, 3))
    if built is None:
        run.journal.add(case)
        return
    harness = assembly.harness(run, built)
    schedule.run_all(run.journal, run.request, [*controls.shipped(harness), Work.done(case)])
    accounts.close(run, harness.executor, built)

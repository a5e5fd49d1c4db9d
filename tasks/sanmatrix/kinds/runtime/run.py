"""Runs a `runtime` cell: the build is its one case, and the controls link the result."""

from __future__ import annotations

import time
from dataclasses import replace

from sanmatrix.cell import checking, controls, runtime, suite
from sanmatrix.cell.harness import Harness
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import EvidenceError
from sanmatrix.judge.attempts import Attempt, BuildAttempt, Obstructed


def run(run: AnyRun) -> None:
    start, built, journal = time.monotonic(), None, run.journal
    attempt: Attempt
    try:
        built = runtime.build(run, run.cell)
    except BuildError as error:
        attempt = BuildAttempt(
            failure=checking.failure_of(error, run.space.results / "runtime.log", run.space.root)
        )
    except EvidenceError as error:
        attempt = Obstructed(why=str(error))
    else:
        facts = run.target.tools.used["runtime"]
        checks = f": {facts['members_with_checks']} of {facts['members']} members have checks"
        instrumented = any(tool.checks for tool in run.target.sanitizer.tools)
        attempt = BuildAttempt(made=facts["archive"] + (checks if instrumented else ""))
    journal.add(
        replace(attempt, id=run.cell.task, seconds=time.monotonic() - start, rerun=run.rerun())
    )
    if built:
        harness = Harness.of(run, built)
        journal.run(controls.shipped(harness))
        suite.close(run, harness)

"""Runs the program of `watch`, which works until we stop it."""

from __future__ import annotations

from dataclasses import replace

from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.harness import trial as trials
from sanmatrix.kinds.reliability.meter import Mode
from sanmatrix.kinds.reliability.sampling import Sampler, interval_for
from sanmatrix.kinds.reliability.subject import Subject
from sanmatrix.kinds.reliability.trend import Trend
from sanmatrix.process import Ending
from sanmatrix.records import Status
from sanmatrix.records.facts import ProbeRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.classify import Outcome
from sanmatrix.run.launch import Expectation

_MOST_OVERTIME = 60


def run(subject: Subject, seconds: float, kept: CaseFiles) -> tuple[Checked, Sampler | None]:
    """If something still rises at the end, the run goes on, so that a cache has time to fill."""
    harness, longest = subject.harness, seconds + min(seconds, _MOST_OVERTIME)
    try:
        launch, product = subject.launch(0, longest, kept)
    except (BuildError, ConfigError) as error:
        return Checked(subject.not_launched(error, kept)), None
    ends = [seconds, longest]

    def enough(sampler: Sampler) -> bool:
        if sampler.seconds < ends[0]:
            return False
        ends.pop(0)
        return not ends or {*sampler.trends().values()} <= {Trend.STEADY}

    replay = kept.replay(harness.executor, launch, product)
    with kept.path("samples.csv").open("w") as log:
        launch, sampler = subject.sampled(launch, Mode.COUNT, interval_for(seconds), enough, log)
        seen = harness.executor.execute(launch)
    if stopped := seen.finished.ending is Ending.STOPPED:
        seen = replace(seen, finished=replace(seen.finished, code=0, ending=Ending.EXITED))
    trial = trials.judge(subject.id, launch, seen, Expectation())
    trial.keep(kept)
    if trial.outcome.status is Status.PASSED:
        trial = replace(trial, outcome=_outcome(sampler, stopped=stopped))
    reason, measured = trial.outcome.status.value, round(sampler.seconds, 3)
    case = replace(
        trial.case(ProbeRun(reason=reason, fault=None, last={}, measured_seconds=measured)),
        caveats=harness.caveats(product),
        rerun=harness.rerun(),
        replay=replay,
        files=kept.name,
    )
    return Checked(case, subject.inventory(trial, product)), sampler


def _outcome(sampler: Sampler, *, stopped: bool) -> Outcome:
    if not stopped:
        lasted = f"it ended after {sampler.seconds:.1f} s"
        return Outcome(Status.ERROR, f"{lasted}, and must keep working until it is stopped")
    # It may be in one of its usual pauses when it is stopped.
    if sampler.seconds - sampler.worked > min(2 * sampler.longest_pause + 1, sampler.worked):
        since = f"it did no work after {sampler.worked:.1f} of {sampler.seconds:.1f} s"
        return Outcome(Status.ERROR, f"{since}. Does it hang, or wait for input?")
    return Outcome(Status.PASSED, f"it worked for {sampler.seconds:.1f} s")

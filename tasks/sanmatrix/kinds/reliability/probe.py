"""Runs the user's probe, keeps all that it gave, and then judges it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.cases import controls
from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.kinds.reliability import ledger
from sanmatrix.kinds.reliability.ledger import Fault, Ledger
from sanmatrix.kinds.reliability.meter import Mode
from sanmatrix.kinds.reliability.sampling import Sampler, interval_for
from sanmatrix.kinds.reliability.subject import Subject
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import ProbeRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.classify import Outcome
from sanmatrix.run.launch import Expectation

_CONTROL_CYCLES = 20
CONTROL = "control/leak"


@dataclass(frozen=True)
class Demand:
    cycles: int
    seconds: float


def decide(
    trial: Trial, book: Ledger, demand: Demand, lifecycles: tuple[str, ...]
) -> tuple[Outcome, str]:
    """The probe's outcome, and one word for the reason."""
    outcome, spoke_for = trial.outcome, trial.seen.spoke_for
    # A killed probe leaves half a line, which is not its fault.
    cut = outcome.status is not Status.PASSED and book.fault and book.fault.reason == "malformed"
    outranks = outcome.status in (Status.FINDING, Status.ERROR) or cut or not book.fault
    if outranks and outcome.status is not Status.PASSED:
        return outcome, outcome.status.value
    fault = book.fault or ledger.at_the_end(book, demand.cycles, lifecycles)
    if fault is None and spoke_for < demand.seconds:
        fault = Fault("early", f"the probe ended after {spoke_for:.2f} of {demand.seconds:g} s")
    if fault:
        return Outcome(Status.WRONG_OUTPUT, fault.message), fault.reason
    return Outcome(Status.PASSED, f"{book.last['cycles']} cycles in {spoke_for:.1f} s"), "passed"


def run(
    subject: Subject, demand: Demand, kept: CaseFiles, *, control: bool = False
) -> tuple[Checked, Sampler | None]:
    harness, settings = subject.harness, subject.settings
    try:
        env = {"SANMATRIX_CONTROL": "leak"} if control else {}
        launch, product = subject.launch(demand.cycles, demand.seconds, kept, env)
    except (BuildError, ConfigError) as error:
        return Checked(subject.not_launched(error, kept)), None
    replay, interval = kept.replay(harness.executor, launch, product), interval_for(demand.seconds)
    with kept.path("samples.csv").open("w") as log:
        launch, sampler = subject.sampled(launch, Mode.COUNT, interval, lambda _: False, log)
        trial = attempt(harness.executor, subject.id, launch, Expectation())
    trial.keep(kept)
    book = ledger.read(files.lines(kept.path("lines.jsonl")), settings.fields)
    outcome, reason = decide(trial, book, demand, settings.lifecycles)
    facts = ProbeRun(
        reason=reason,
        fault=book.fault.reason if book.fault else None,
        last=book.last,
        measured_seconds=round(trial.seen.spoke_for, 3),
    )
    case = replace(
        replace(trial, outcome=outcome).case(facts),
        caveats=harness.caveats(product),
        rerun=harness.rerun(),
        replay=replay,
        files=kept.name,
    )
    return Checked(case) if control else Checked(case, subject.inventory(trial, product)), sampler


def control(subject: Subject, demand: Demand) -> Case:
    """With SANMATRIX_CONTROL=leak it must be rejected, and for the leak."""
    short = Demand(min(demand.cycles, _CONTROL_CYCLES), 1)
    kept = CaseFiles(subject.harness.space.results, "leak", "controls")
    case = replace(run(subject, short, kept, control=True)[0].case, id=CONTROL)
    if isinstance(ran := case.facts, ProbeRun) and (
        ran.fault == "leak"
        or (ran.fault == "unbalanced" and ran.last["allocations"] > ran.last["releases"])
    ):
        message = f"rejected, as expected: {case.message}"
        return replace(case, status=Status.PASSED, message=message, detail="")
    if case.status is Status.PASSED:
        message = "the probe passed although SANMATRIX_CONTROL=leak asks it to keep an allocation"
        return replace(case, status=Status.MISSED, message=message)
    return controls.verdict(
        replace(case, message=f"it was rejected, but not for a leak: {case.message}")
    )

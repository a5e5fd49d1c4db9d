"""Runs the user's probe, keeps all that it gave, and then judges it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.cases import controls
from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.evidence.inventory import Inventory, total
from sanmatrix.frontends.base import Product
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness import project_binaries
from sanmatrix.harness.programs import Harness, Program, inventory_of
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.kinds.reliability import ledger, memory
from sanmatrix.kinds.reliability.ledger import Fault, Ledger
from sanmatrix.kinds.reliability.spec import ReliabilitySettings
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import ProbeRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.classify import Outcome
from sanmatrix.run.launch import Expectation, Launch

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


class Probe:
    """A source file that is built like any program, or a command that builds what it needs."""

    def __init__(self, harness: Harness, program: Program | None) -> None:
        self._harness, self._program = harness, program
        cell, space = harness.cell, harness.space
        self._settings = settings = cell.settings_as(ReliabilitySettings)
        self.id = program.id if program else "probe"
        self.own_build: OwnBuild | None = None
        # What its command ran of the project.
        self.samples: list[project_binaries.Sample] = []
        self.command: Sequence[str] = ()
        if program is None:
            work, config = (
                files.fresh_folder(space.lasting("work", cell.name)),
                harness.front_ends.config,
            )
            values = {**config.values, "dir": str(work)}
            own_build = OwnBuild(replace(config, values=values), rust=settings.uses_rust)
            own_build.wrapper.install(space)
            self._product = own_build.command(settings.probe)
            self._cwd = space.root / placeholders.fill(settings.cwd or "", values)
            self.command, self.own_build = self._product.argv, own_build

    def _launch(self, demand: Demand, env: dict[str, str]) -> tuple[Launch, Product]:
        harness = self._harness
        args = [str(demand.cycles), f"{demand.seconds:f}".rstrip("0").removesuffix(".")]
        if self._program:
            product = harness.build(self._program)
            launch = harness.launch(replace(self._program, args=args), product)
        else:
            product = self._product
            launch = Launch(
                argv=[*product.argv, *args],
                cwd=self._cwd,
                scratch=harness.space.new_scratch(),
                timeout=0,
                env=product.env,
                audited=True,
            )
        limit = round(1.1 * demand.seconds + self._settings.timeout, 3)
        return replace(launch, timeout=limit, env={**launch.env, **env}), product

    def run(self, demand: Demand, kept: CaseFiles, env: dict[str, str] | None = None) -> Checked:
        harness, rerun = self._harness, self._harness.rerun()
        case = Case(id=self.id, status=Status.ERROR, rerun=rerun, replay=rerun)
        try:
            launch, product = self._launch(demand, env or {})
        except BuildError as error:
            detail = error.kept(kept.path("build.log"), harness.space.root)
            return Checked(
                replace(case, status=Status.BUILD_ERROR, message=str(error), detail=detail)
            )
        except ConfigError as error:
            return Checked(replace(case, message=str(error)))
        replay = kept.replay(harness.executor, launch, product)
        streams = kept.path("lines.jsonl"), kept.path("stderr")
        with kept.path("samples.csv").open("w") as samples:
            launch = replace(launch, streams=streams, watch=memory.Sampler(samples))
            trial = attempt(harness.executor, self.id, launch, Expectation())
        trial.keep(kept)
        seen = trial.seen
        if self.own_build and not env:
            self.samples.append(project_binaries.sample(self.own_build, launch, seen))
            seen = self.samples[-1].seen
        inventory = total([inventory_of(product), Inventory.of_run(self.id, seen)])
        book = ledger.read(files.lines(streams[0]), self._settings.fields)
        outcome, reason = decide(trial, book, demand, self._settings.lifecycles)
        facts = ProbeRun(
            reason=reason,
            fault=book.fault.reason if book.fault else None,
            last=book.last,
            measured_seconds=round(trial.seen.spoke_for, 3),
        )
        case = replace(
            replace(trial, outcome=outcome).case(facts),
            caveats=harness.caveats(product),
            rerun=rerun,
            replay=replay,
            files=kept.name,
        )
        return Checked(case, inventory)

    def control(self, demand: Demand) -> Case:
        """With SANMATRIX_CONTROL=leak it must be rejected, and for the leak."""
        short = Demand(min(demand.cycles, _CONTROL_CYCLES), 1)
        kept = CaseFiles(self._harness.space.results, "leak", "controls")
        case = replace(self.run(short, kept, {"SANMATRIX_CONTROL": "leak"}).case, id=CONTROL)
        if isinstance(ran := case.facts, ProbeRun) and (
            ran.fault == "leak"
            or (ran.fault == "unbalanced" and ran.last["allocations"] > ran.last["releases"])
        ):
            return replace(
                case,
                status=Status.PASSED,
                message=f"rejected, as expected: {case.message}",
                detail="",
            )
        if case.status is Status.PASSED:
            message = (
                "the probe passed although SANMATRIX_CONTROL=leak asks it to keep an allocation"
            )
            return replace(case, status=Status.MISSED, message=message)
        return controls.verdict(
            replace(case, message=f"it was rejected, but not for a leak: {case.message}")
        )

"""The program that a task keeps running: its probe, or what it names in `watch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TextIO

from sanmatrix import files
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.evidence.inventory import Inventory, total
from sanmatrix.frontends.base import Product
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness import project_binaries
from sanmatrix.harness.programs import Harness, Program, inventory_of
from sanmatrix.harness.trial import Trial
from sanmatrix.kinds.reliability import meter
from sanmatrix.kinds.reliability.sampling import Sampler
from sanmatrix.kinds.reliability.spec import ReliabilitySettings
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Launch


class Subject:
    """A source file that is built like any program, or a command that builds what it needs."""

    def __init__(self, harness: Harness, program: Program | None) -> None:
        self.harness, self._program = harness, program
        cell, space = harness.cell, harness.space
        self.settings = settings = cell.settings_as(ReliabilitySettings)
        self.id = program.id if program else settings.subject_key
        self.meter = meter.library(harness.target)
        self.own_build: OwnBuild | None = None
        # What its command ran of the project.
        self.samples: list[project_binaries.Sample] = []
        self.command: Sequence[str] = ()
        if program is None:
            work = files.fresh_folder(space.folders.working / "work" / cell.name)
            config = harness.front_ends.config
            values = {**config.values, "dir": str(work)}
            own_build = OwnBuild(replace(config, values=values), rust=settings.uses_rust)
            own_build.wrapper.install(space)
            self._product = own_build.command(settings.subject)
            self._cwd = space.root / placeholders.fill(settings.cwd or "", values)
            self.command, self.own_build = self._product.argv, own_build

    def launch(
        self, cycles: int, seconds: float, kept: CaseFiles, env: Mapping[str, str] | None = None
    ) -> tuple[Launch, Product]:
        """Only a probe is told its cycles and seconds. Raises `BuildError` or `ConfigError`."""
        args = [str(cycles), f"{seconds:f}".rstrip("0").removesuffix(".")]
        args, harness = args if self.settings.probe else [], self.harness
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
        return replace(
            launch,
            timeout=round(1.1 * seconds + self.settings.timeout, 3),
            env={**launch.env, **(env or {})},
            streams=(kept.path("lines.jsonl" if args else "stdout"), kept.path("stderr")),
        ), product

    def not_launched(self, error: BuildError | ConfigError, kept: CaseFiles) -> Case:
        rerun = self.harness.rerun()
        case = Case(id=self.id, status=Status.ERROR, message=str(error), rerun=rerun, replay=rerun)
        if isinstance(error, ConfigError):
            return case
        detail = error.kept(kept.path("build.log"), self.harness.space.root)
        return replace(case, status=Status.BUILD_ERROR, detail=detail)

    def sampled(
        self,
        launch: Launch,
        mode: meter.Mode,
        interval: float,
        enough: Callable[[Sampler], bool],
        log: TextIO | None = None,
    ) -> tuple[Launch, Sampler]:
        shared = None
        if self.meter:
            shared = meter.Meter(launch.scratch, mode)
            inherited = self.harness.space.env.get("LD_PRELOAD", "")
            launch = shared.added_to(launch, self.meter, inherited)
        own = meter.has_a_sanitizers_heap(self.harness.target)
        sampler = Sampler(shared, interval, own_mappings=own, enough=enough, log=log)
        return replace(launch, watch=sampler), sampler

    def inventory(self, trial: Trial, product: Product) -> Inventory:
        """Of the run that counts."""
        seen = trial.seen
        if self.own_build:
            self.samples.append(project_binaries.sample(self.own_build, trial.launch, seen))
            seen = self.samples[-1].seen
        return total([inventory_of(product), Inventory.of_run(self.id, seen)])

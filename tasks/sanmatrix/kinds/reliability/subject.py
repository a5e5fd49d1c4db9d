"""The program that a task keeps running: its probe, or what it names in `watch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TextIO

from sanmatrix import files
from sanmatrix.cell import checking
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError
from sanmatrix.frontends.base import Product
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.judge import probe_lines
from sanmatrix.judge.attempts import (
    Attempt,
    BuildAttempt,
    Obstructed,
    ProbeAttempt,
    Role,
    WatchAttempt,
)
from sanmatrix.judge.inventory import Inventory, total
from sanmatrix.judge.trend import Trend, fills
from sanmatrix.kinds.reliability import meter
from sanmatrix.kinds.reliability.sampling import Sampler, interval_for
from sanmatrix.kinds.reliability.spec import ReliabilitySettings
from sanmatrix.matrix import placeholders
from sanmatrix.run import samples
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Launch
from sanmatrix.run.samples import Sample

_CONTROL_CYCLES, _MOST_OVERTIME = 20, 60
CONTROL = "control/leak"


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
        self.samples: list[Sample] = []
        self.command: Sequence[str] = ()
        # The samples of the run that counts.
        self.sampler: Sampler | None = None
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
        """Build it and describe a run. Raises `BuildError` or `ConfigError`."""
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

    def run(self, cycles: int, seconds: float, *, control: bool = False) -> Attempt:
        """Run it and sample it. As a `control`, a probe is asked to leak.

        If something in a watched program still rises at the end, it goes on, so a cache can fill.
        """
        harness, settings = self.harness, self.settings
        cycles, seconds = (min(cycles, _CONTROL_CYCLES), 1) if control else (cycles, seconds)
        ends = [seconds, seconds + min(seconds, _MOST_OVERTIME)] if settings.watch else []
        name, role = (CONTROL, Role.LEAK) if control else (self.id, Role.CASE)
        place = ("leak", "controls") if control else (settings.subject_key,)
        kept, rerun = CaseFiles(harness.space.results, *place), harness.rerun()
        try:
            env = {"SANMATRIX_CONTROL": "leak"} if control else {}
            launch, product = self.launch(cycles, max([seconds, *ends]), kept, env)
        except BuildError as error:
            failure = checking.failure_of(error, kept.path("build.log"), harness.space.root)
            return BuildAttempt(id=name, role=role, failure=failure, rerun=rerun)
        except ConfigError as error:
            return Obstructed(id=name, role=role, why=str(error), rerun=rerun)

        def enough(sampler: Sampler) -> bool:
            if not ends or sampler.seconds < ends[0]:
                return False
            ends.pop(0)
            steady = {*sampler.trends().values()} <= {Trend.STEADY}
            filling = not harness.target.sanitizer.tools and fills(sampler.series["resident"])
            return not ends or (steady and not filling)

        replay = kept.replay(harness.executor, launch, product)
        with kept.path("samples.csv").open("w") as log:
            launch, sampler = self.sampled(
                launch, meter.Mode.COUNT, interval_for(seconds), enough, log
            )
            seen = harness.executor.execute(launch)
        kept.logs(launch)
        done: Attempt
        if settings.watch:
            worked, pause = sampler.worked, sampler.longest_pause
            done = WatchAttempt(
                seen=seen, sampled=sampler.seconds, worked=worked, longest_pause=pause
            )
        else:
            lines = probe_lines.read(files.lines(kept.path("lines.jsonl")), settings.fields)
            done = ProbeAttempt(
                seen=seen,
                lines=lines,
                cycles=cycles,
                duration=seconds,
                lifecycles=settings.lifecycles,
            )
        done = replace(done, id=name, role=role, files=kept.name)
        done = replace(done, caveats=harness.caveats(product), rerun=rerun, replay=replay)
        if control:
            return done
        self.sampler = sampler
        if self.own_build:
            self.samples.append(samples.sample(self.own_build, launch, seen))
            seen = self.samples[-1].seen
        return replace(
            done, inventory=total([Inventory.of_product(product), Inventory.of_run(name, seen)])
        )

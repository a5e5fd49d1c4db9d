"""Builds and runs one program under other values of the axes, apart from the record and cache."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.cases import known
from sanmatrix.cell.running import AnyRun
from sanmatrix.errors import UnsupportedError
from sanmatrix.frontends.base import Product, Source
from sanmatrix.harness import assembly, comparison, runtime
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.matrix.axes import Point


@dataclass(frozen=True)
class Variant:
    """The program at one point of the axes."""

    harness: Harness
    program: Program

    def source(self, candidate: Path, *, generated: bool = False, strict: bool = False) -> Source:
        """A reducer's candidate in place of the source or, if `generated`, of the IR of that."""
        own = self.program.source
        return replace(own, path=candidate, stands_for=own.path, generated=generated, strict=strict)

    def build(self, instead: Source | None = None) -> Product:
        return self.harness.build(replace(self.program, source=instead or self.program.source))

    def run(
        self,
        product: Product | None = None,
        timeout: float | None = None,
        options: Mapping[str, str] | None = None,
    ) -> Trial:
        harness, program = self.harness, self.program
        launch = harness.launch(program, product or self.build())
        limit = min(launch.timeout, timeout or launch.timeout)
        launch = replace(launch, snapshots=False, profiles=None, timeout=limit)
        launch = replace(launch, options={**launch.options, **(options or {})})
        try:
            trial = attempt(
                harness.executor,
                program.id,
                launch,
                program.expected,
                known.of_programs(harness.cell, harness.space.root),
            )
        finally:
            shutil.rmtree(launch.scratch, ignore_errors=True)
        done = comparison.anonymous(trial.seen.finished, launch)
        return replace(trial, seen=replace(trial.seen, finished=done))


class Variants:
    """The variants of one case. Each is made once, and several threads may ask for it."""

    def __init__(self, run: AnyRun, own: Harness, case: str) -> None:
        self.run, self.program, self._own = run, own.program(case), own
        self._uncached = replace(run, matrix=replace(run.matrix, cache_mib=0))
        self._made: dict[object, Variant] = {}
        self._lock = threading.Lock()

    def at(self, point: Point | None = None) -> Variant:
        """Without a point, the cell's own."""
        whole = {**self.run.cell.point, **(point or {})}
        return self._once(
            tuple(whole.items()), lambda: assembly.harness_at(self._uncached, self._own, whole)
        )

    def checked_by(self, sanitizer: str) -> Variant:
        """Unoptimised, to look for undefined behaviour. Nothing that the task says excuses that."""

        def make() -> Harness:
            cell, run = self.run.cell, assembly.without_gaps(self._uncached)
            settings = replace(cell.settings, known=(), suppressions=())
            run = run.under(replace(cell, sanitizer=sanitizer, opt="O0", settings=settings))
            run.target.tools.llvm.require_runtimes(run.target.sanitizer)
            harness = assembly.harness(run, runtime.named_by(run), leaks=False)
            return replace(harness, expectations=self._own.expectations)

        return self._once(sanitizer, make)

    def _once(self, key: object, make: Callable[[], Harness]) -> Variant:
        with self._lock:
            if key not in self._made:
                harness = make()
                program = harness.program(self.program.id)
                if obstacle := harness.front_ends.obstacle(program.front_end):
                    raise UnsupportedError(obstacle)
                harness.front_ends.in_use([program.front_end])
                self._made[key] = Variant(harness, program)
        return self._made[key]

"""Builds and runs one program under other values of the axes, apart from the record and cache."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.cell import runtime
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import Build
from sanmatrix.errors import UnsupportedError
from sanmatrix.frontends.base import Product, Source
from sanmatrix.judge import programs
from sanmatrix.judge.verdict import Case
from sanmatrix.matrix.axes import Point
from sanmatrix.run.launch import Observation
from sanmatrix.sanitizers.table import Sanitizer

# Whether a run shows the failure that is to be explained.
Fails = Callable[[Observation], bool]


@dataclass(frozen=True)
class Variant:
    """The program at one point of the axes."""

    harness: Harness
    program: Program

    def source(self, candidate: Path, *, generated: bool = False, strict: bool = False) -> Source:
        """Return the source with a candidate in its place or, if `generated`, in its IR's."""
        own = self.program.source
        return replace(own, path=candidate, stands_for=own.path, generated=generated, strict=strict)

    def build(self, instead: Source | None = None) -> Product:
        return self.harness.build(replace(self.program, source=instead or self.program.source))

    def run(self, product: Product | None = None, **changes: Any) -> Observation:
        return self.harness.observe(
            replace(self.program, product=product or self.build()), **changes
        )

    def scratch_build(self) -> Build:
        config = self.program.front_end.config
        return Build(config.space.new_scratch(), config.space.root, config.env)

    def whole_ir(self, source: Source) -> Path:
        """Link all of a program's IR into one module in text, and return its path."""
        front_end, build = self.program.front_end, self.scratch_build()
        modules = front_end.emit(build, source) if front_end.generates_ir else [source.path]
        texts = [build.folder / f"part{number}.ll" for number in range(len(modules))]
        for module, text in zip(modules, texts, strict=True):
            text.write_bytes(files.as_ir(module.read_bytes()))
        whole = build.folder / "whole.ll"
        build.run([front_end.target.tools.llvm.tool("llvm-link"), "-S", *texts, "-o", whole])
        return whole

    def judged(self, seen: Observation) -> Case:
        return programs.of_run(self.program.id, seen, self.program.expected, self.harness.excuses)


class Variants:
    """The variants of one case. Each is made once, and several threads may ask for it."""

    def __init__(self, run: AnyRun, own: Harness, case: str) -> None:
        self.run, self.program, self._own = run, own.program(case), own
        self._uncached = replace(run, matrix=replace(run.matrix, cache_mib=0))
        self._made: dict[object, Variant] = {}
        self._lock = threading.Lock()

    def at(self, point: Point | None = None) -> Variant:
        """Return the variant at a point of the axes, or the cell's own."""
        whole = {**self.run.cell.point, **(point or {})}
        return self._once(tuple(whole.items()), lambda: self._own.at(self._uncached, whole))

    def checked_by(self, sanitizer: Sanitizer) -> Variant:
        """Return the unoptimised variant under a sanitizer, with none of the task's excuses."""

        def make() -> Harness:
            cell, run = self.run.cell, self._uncached.without_gaps()
            settings = replace(cell.settings, known=(), suppressions=())
            run = run.under(replace(cell, sanitizer=sanitizer.name, opt="O0", settings=settings))
            run.target.tools.llvm.require_runtimes(run.target.sanitizer)
            harness = Harness.of(run, runtime.named_by(run), leaks=False)
            return replace(harness, expectations=self._own.expectations)

        return self._once(sanitizer.name, make)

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

"""Builds and runs a failing program in further ways, apart from the record and the cache."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.cases import known
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.clang import Clang
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import UnsupportedError
from sanmatrix.events import Event
from sanmatrix.harness import levels, runtime, suite
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.records.gaps import Unchecked
from sanmatrix.sanitizers.table import SANITIZERS


@dataclass(frozen=True)
class Variant:
    """The program under one sanitizer, at one level."""

    harness: Harness
    program: Program

    def build(
        self, candidate: Path | None = None, *, generated: bool = False, flags: Sequence[str] = ()
    ) -> Built:
        """A `candidate` stands in for the source or, if `generated`, for the IR made of that.

        Only a candidate in C or C++ gets the `flags`.
        """
        program, builder = self.program, self.harness.builder
        if candidate is None:
            return self.harness.build(program)
        language, expected = program.language, program.expected
        if generated:
            assert isinstance(language, Described)
            linkage = language.with_link(builder.linkage)
            return builder.build(builder.builtin["ir"], candidate, linkage, (), expected.sources)
        if isinstance(language, Clang):
            more = (f"-iquote{program.source.parent}", *flags)
            program = replace(program, expected=replace(expected, flags=(*expected.flags, *more)))
        return self.harness.build(program, candidate)

    def run(self, built: Built, timeout: float | None = None) -> Trial:
        harness, program = self.harness, self.program
        launch = harness.launch(program, [str(built.path)])
        launch = replace(launch, snapshots=False, timeout=min(launch.timeout, timeout or 1e9))
        try:
            trial = attempt(
                harness.executor, program.id, launch, program.expected, known.entries(harness.cell)
            )
        finally:
            shutil.rmtree(launch.scratch, ignore_errors=True)
        done = levels.anonymous(trial.seen.finished, launch)
        return replace(trial, seen=replace(trial.seen, finished=done))


class Bench:
    """`own` is the cell's harness, whose runtime its other levels link too."""

    def __init__(self, run: AnyRun, own: Harness, program: Program) -> None:
        self.run, self.program, self.own = run, program, own
        self._variants: dict[tuple[str, str], Variant] = {}
        self._lock = threading.Lock()

    def _emit(self, event: Event) -> None:
        if not isinstance(event, Unchecked):
            self.run.space.emit(event)

    def variant(self, opt: str | None = None, sanitizer: str | None = None) -> Variant:
        """With a `sanitizer`, it looks for undefined behaviour, and nothing excuses that."""
        key = opt or self.run.cell.opt, sanitizer or ""
        with self._lock:
            if key not in self._variants:
                self._variants[key] = self._make(*key)
        return self._variants[key]

    def _make(self, opt: str, sanitizer: str) -> Variant:
        run = self.run
        cell, target = replace(run.cell, opt=opt), replace(run.target, opt=opt, coverage=False)
        if sanitizer:
            settings = replace(cell.settings, known=(), suppressions=())
            cell = replace(cell, sanitizer=sanitizer, settings=settings)
            target = replace(target, sanitizer=SANITIZERS[sanitizer])
            target.tools.llvm.require_runtimes(target.sanitizer)
        space = replace(run.space, results=run.space.new_scratch(), emit=self._emit)
        other = replace(run, cell=cell, settings=cell.settings, target=target, space=space)
        linked = runtime.named_by(other) if sanitizer else self.own.builder.runtime
        uncached = replace(other, matrix=replace(run.matrix, cache_mib=0))
        harness = suite.harness_for(uncached, linked, leaks=not sanitizer)
        harness.builder.compile_sources()
        language = harness.builder.language_of(self.program.source)
        if obstacle := harness.builder.obstacle(language):
            raise UnsupportedError(obstacle)
        harness.builder.use(language)
        return Variant(harness, replace(self.program, language=language))

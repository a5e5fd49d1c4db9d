"""How one cell reads, builds and launches its programs."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.cases import diagnostics, directives, discovery
from sanmatrix.cases.expectations import Expectations
from sanmatrix.cell import runtime
from sanmatrix.cell.journal import excuses_of
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile import variables
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.runtime import Runtime
from sanmatrix.compile.target import Target
from sanmatrix.errors import ConfigError
from sanmatrix.frontends.base import FrontEnd, Product, Source
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.judge import code
from sanmatrix.judge.attempts import (
    Attempt,
    Role,
)
from sanmatrix.judge.cell import weigh
from sanmatrix.judge.expected import Excuses, Expected
from sanmatrix.judge.verdict import Case
from sanmatrix.matrix import Cell, axes, placeholders
from sanmatrix.matrix.entries import Expect
from sanmatrix.run.compilations import Compilation, SanitizedCompiler
from sanmatrix.run.execute import ACCEPTING, Executor, accepting
from sanmatrix.run.launch import Expectation, Launch, Observation
from sanmatrix.sanitizers import options
from sanmatrix.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Program:
    id: str
    source: Source
    front_end: FrontEnd
    expected: Expectation
    role: Role = Role.CASE
    # What it links, in place of all that its front end's programs do.
    linkage: Linkage | None = None
    # Its build, if that has been made.
    product: Product | None = None
    # Arguments after its own.
    args: Sequence[str] = ()
    repeat: int = 1
    until_failure: bool = False
    # Keep its files even if it passes.
    keep: bool = False
    # Whether its builds are of no use afterwards.
    transient: bool = False
    # The session's options that run it alone.
    narrowing: Sequence[str] = ()

    @property
    def control(self) -> bool:
        return self.role is not Role.CASE


@dataclass(frozen=True, kw_only=True)
class Harness:
    """How one cell builds and runs. While cases run, only `compilers` and `ran` change."""

    front_ends: FrontEnds
    executor: Executor
    expectations: Expectations
    # Gives the command that runs the cell again, with some options.
    rerun: Callable[..., str]
    # The folder for the counts of the lines that its programs reach.
    profiles: Path
    compilers: dict[FrontEnd, SanitizedCompiler] = field(default_factory=dict)
    # The programs that have run, with their builds.
    ran: list[Program] = field(default_factory=list)
    # The side that `same_output_as` names, and the values in which that differs from the cell.
    other: Harness | None = None
    point: axes.Point = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        run: AnyRun,
        linked: Runtime | None = None,
        own_build: placeholders.Values | None = None,
        *,
        expect: Expect | None = None,
        leaks: bool = True,
    ) -> Harness:
        defaults = accepting(run.cell, under_a_runner=own_build is not None)
        return cls(
            front_ends=front_ends(run, linked, own_build),
            executor=Executor(run.cell, run.target, run.space, defaults, leaks=leaks),
            expectations=Expectations(run.cell, expect or Expect(), run.space.root),
            rerun=run.rerun,
            profiles=run.space.new_scratch(),
        )

    def at(self, run: AnyRun, point: axes.Point, *, whole: bool = False) -> Harness:
        """Return the harness of the run's cell under other values of some axes.

        Another opt level reaches the programs and what is compiled with them, and the runtime only
        if `whole` and no rule excludes it there. The entries of `cases` keep the cell's level.
        """
        run = run.without_gaps()
        level, other = run.at({**point, "opt": run.cell.opt}), run.at(point)
        other.target.tools.llvm.require_runtimes(other.target.sanitizer)
        linked = self.front_ends.config.runtime
        there = runtime.cell_for(other) if whole else None
        if (side := other if there and not there.absent else level).cell != run.cell:
            linked = runtime.named_by(side)
            if whole:
                # Both may be installed in one place, where the cell's own must lie.
                runtime.named_by(run)
        expectations = Expectations(level.cell, self.expectations.expect, run.space.root)
        return replace(Harness.of(other, linked), expectations=expectations)

    @functools.cached_property
    def excuses(self) -> Excuses:
        return excuses_of(self.cell, self.space.root)

    @property
    def cell(self) -> Cell:
        return self.front_ends.config.cell

    @property
    def target(self) -> Target:
        return self.front_ends.config.target

    @property
    def space(self) -> Workspace:
        return self.front_ends.config.space

    def program(self, case: str, *, control: bool = False) -> Program:
        """Read a program. Raises `ConfigError` if it has no compiler or a bad directive."""
        path = self.space.root / case
        front_end = self.front_ends.of(path)
        expected = directives.read(path, case) if control else self.expectations.of(case)
        flags = placeholders.fill_words(expected.flags, self._values(path, case))
        source = Source(path, tuple(flags), expected.sources)
        return Program(id=case, source=source, front_end=front_end, expected=expected)

    def skip_reason(self, program: Program) -> str | None:
        if reason := program.expected.skip or self.front_ends.obstacle(program.front_end):
            return reason
        kind, tools = program.expected.finding, program.front_end.tools
        # A tool whose own control is switched off must be seen to miss it.
        reportable = self.executor.kinds(tools) | {t.control for t in tools if program.control}
        if kind and kind not in reportable:
            return f"{self.target.sanitizer.name} cannot report {kind} for this program"
        for tool in tools:
            option = tool.only_with.get(program.front_end.name) if kind in tool.proving else None
            if option and not (
                program.control or options.is_on(self.executor.options.get(option, "0"))
            ):
                return f"in this language, {kind} is a finding only with the option {option}"
        return None

    def caveats(self, product: Product) -> tuple[str, ...]:
        """Return what the cell does not check in one program."""
        target = self.target
        gaps = (
            gap for unit in product.units for gap in code.gaps(unit, target.sanitizer, target.opt)
        )
        return tuple(dict.fromkeys(gap.what for gap in gaps))

    def prepare(self, programs: Iterable[Program]) -> list[FrontEnd]:
        """Set up the front ends of the programs that will run, and return all that are in use."""
        return self.front_ends.in_use(p.front_end for p in programs if not self.skip_reason(p))

    def build(self, program: Program) -> Product:
        return program.product or self.front_ends.build(
            program.front_end, program.source, program.linkage
        )

    @functools.cached_property
    def _settings(self) -> str:
        return files.digest(repr(self.cell.settings), self.executor.rules)

    def identity(self, program: Program, product: Product) -> str:
        """Return a hash of all that decides the program's case, or nothing if unknown."""
        if product.identity is None or program.front_end.under_test:
            return ""
        unsaid = diagnostics.unsaid(program.expected, product.log, program.source.path)
        return files.digest(product.identity, program.expected, unsaid, self._settings)[:16]

    def _values(self, path: Path, case: str) -> placeholders.Values:
        return {**self.front_ends.config.values, **placeholders.of_a_file(path, case)}

    def compilation(self, front_end: FrontEnd, profiles: Path | None = None) -> Compilation | None:
        """Return what runs the front end on one program, if it is a sanitized compiler."""
        if not (sanitized := front_end.under_test):
            return None
        made = self.compilers.get(front_end) or SanitizedCompiler(front_end.name, *sanitized)
        return Compilation(self.compilers.setdefault(front_end, made), profiles)

    def judged(self, attempt: Attempt) -> Case:
        """Return the case that a program's attempt would be."""
        weighed = weigh(attempt, Expected(cell=self.cell), self.excuses)
        return [*weighed.cases, *weighed.controls][0]

    def launch(self, program: Program, product: Product) -> Launch:
        """Describe a run of the product, in a new scratch folder."""
        settings, expected = self.cell.settings, program.expected
        scratch = self.space.new_scratch()
        work = scratch / "work"
        work.mkdir()
        values = {**self._values(program.source.path, program.id), "dir": str(work)}
        cwd = work
        if expected.cwd:
            cwd = program.source.path.parent / placeholders.fill(expected.cwd, values)
        elif settings.cwd:
            cwd = self.space.root / placeholders.fill(settings.cwd, values)
            # A folder that is named after each program does not exist for a control.
            if program.control and placeholders.names([settings.cwd]) & placeholders.OF_A_FILE:
                cwd = work
        if not cwd.is_dir():
            raise ConfigError(f"{program.id}: its working folder {cwd} does not exist.")
        if expected.stdin is not None:
            (scratch / "stdin").write_bytes(expected.stdin)
        env = {name: placeholders.fill(value, values) for name, value in settings.env.items()}
        args = [placeholders.fill(word, values) for word in expected.args]
        return Launch(
            argv=[*product.argv, *args, *program.args],
            cwd=cwd,
            scratch=scratch,
            timeout=(expected.timeout or settings.timeout) * self.target.patience,
            env={**product.env, **env},
            profiles=None if program.control else self.profiles,
            options=ACCEPTING if expected.finding and not expected.only_finding else {},
            expected=expected.finding,
            planted=program.control,
            built_from=[unit.name for unit in (*product.units, *product.linkage.units)]
            + [program.source.path.name],
            stdin=scratch / "stdin" if expected.stdin is not None else None,
            merged=expected.merge_stderr,
            reports_on=()
            if expected.ignore_stderr
            else ("stdout" if expected.merge_stderr else "stderr",),
        )

    def observe(self, program: Program, **changes: Any) -> Observation:
        """Run a program once, for no record. `changes` are to its launch."""
        launch = replace(self.launch(program, self.build(program)), profiles=None, snapshots=False)
        changes["options"] = {**launch.options, **changes.get("options", {})}
        changes["timeout"] = min(launch.timeout, changes.get("timeout") or launch.timeout)
        try:
            seen = self.executor.execute(replace(launch, **changes))
        finally:
            shutil.rmtree(launch.scratch, ignore_errors=True)
        # It may print where it is or how it was called, which is no doing of the optimiser.
        stdout = seen.finished.stdout
        for text, name in ((launch.argv[0], b"{program}"), (str(launch.scratch), b"{scratch}")):
            stdout = stdout.replace(text.encode(errors="replace"), name)
        return replace(seen, finished=replace(seen.finished, stdout=stdout))


def front_ends(
    run: AnyRun, linked: Runtime | None = None, own_build: placeholders.Values | None = None
) -> FrontEnds:
    """Return the cell's front ends. `own_build` holds a project's further placeholders."""
    values = {
        **run.values,
        **({"runtime": str(linked.path)} if linked else {}),
        **(own_build or {}),
    }
    if own_build is None:
        values["setup"] = str(discovery.setup_folder(run.matrix, run.cell))
    config = BuildConfig(
        cell=run.cell,
        target=run.target,
        space=run.space,
        cache=run.cache,
        values=variables.with_flags(run.cell, run.target, values),
        runtime=linked,
    )
    return FrontEnds(config, run.matrix.compilers.values())

"""Takes one program through its build and its runs. Cases and controls both go through here."""

from __future__ import annotations

import functools
import os
import re
import shutil
import time
from collections import Counter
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
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.runtime import Runtime
from sanmatrix.compile.target import Target
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.facts import Finding
from sanmatrix.facts.gaps import GapKind
from sanmatrix.frontends.base import FrontEnd, Product, Source
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.judge import code, known, programs, runs
from sanmatrix.judge.attempts import (
    Attempt,
    BuildFailure,
    Comparison,
    Inapplicable,
    Obstructed,
    ProgramAttempt,
    Role,
)
from sanmatrix.judge.cell import weigh
from sanmatrix.judge.expected import Excuses, Expected
from sanmatrix.judge.inventory import Inventory, total
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.matrix import Cell, axes, placeholders
from sanmatrix.matrix.entries import Expect
from sanmatrix.process import Finished
from sanmatrix.run import compilations, reach
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.compilations import Compilation, SanitizedCompiler
from sanmatrix.run.execute import ACCEPTING, Executor, accepting
from sanmatrix.run.launch import Expectation, Launch, Observation
from sanmatrix.sanitizers import options
from sanmatrix.workspace import Workspace

_HINTS = {
    r'(?m)undefined (symbol: main$|reference to `main.)|"_main", referenced': (
        ". It has no main: list it in the task's `sources` or `exclude`"
    ),
    "file not found": '. A folder of headers goes in the task\'s flags, as "-Iinclude"',
    "undefined symbol": ". What the programs share goes in the task's sources, and -l in its flags",
}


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


def failure_of(error: BuildError, log: Path, root: Path) -> BuildFailure:
    """Keep the log of a build that failed, and return its facts."""
    return BuildFailure(
        message=str(error),
        detail=error.kept(log, root),
        rejected=error.rejected,
        hung=error.hung,
        broke_down=error.broke_down,
    )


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

    def check(self, program: Program) -> Attempt:
        if reason := self.skip_reason(program):
            return Inapplicable(id=program.id, role=program.role, why=reason)
        start = time.monotonic()
        kept = CaseFiles(self.space.results, program.id, "controls" if program.control else "cases")
        through = None if program.control else self.compilation(program.front_end, self.profiles)
        try:
            attempt: Attempt = self._attempt(program, through, kept)
        except (ConfigError, UnicodeError) as error:
            attempt = Obstructed(why=str(error))
        for launch, seen in through.runs if through else ():
            if through and any(
                not f.known for f in known.mark(self.excuses.known, program.id, seen.findings)
            ):
                kept.logs(launch)
                attempt = replace(attempt, replay=kept.replay(through.compiler.executor, launch))
                break
        if through:
            through.clear()
        return replace(
            attempt,
            id=program.id,
            role=program.role,
            seconds=time.monotonic() - start,
            rerun=self.rerun(*program.narrowing),
            files=kept.if_any,
        )

    def _attempt(self, program: Program, through: Compilation | None, kept: CaseFiles) -> Attempt:
        expected, source = program.expected, replace(program.source, through=through)
        # With no text to expect, any orderly failure of its compiler would be a rejection.
        if (
            not through
            and self.target.witness
            and (expected.compile_fail == "" or program.transient)
        ):
            watched = functools.partial(compilations.watched, self.target.witness, self.space)
            source = replace(source, through=watched)
        try:
            built: Product | BuildError = self.build(replace(program, source=source))
        except BuildError as error:
            built = error
        attempt = ProgramAttempt(
            id=program.id,
            expected=expected,
            unsaid=diagnostics.unsaid(expected, built.log, source.path),
            compilations=tuple(seen for _, seen in through.runs) if through else (),
        )
        if isinstance(built, BuildError):
            failure = failure_of(built, kept.path("build.log"), self.space.root)
            hints = (hint for sign, hint in _HINTS.items() if re.search(sign, built.tail))
            named, place = diagnostics.places(built.last_words, source.path)
            failure = replace(failure, names_the_source=named, place=place)
            hint = "" if program.control else next(hints, "")
            return replace(attempt, failure=replace(failure, hint=hint))
        if attempt.unsaid:
            kept.write({"build.log": built.log.encode(errors="replace")})
        program = replace(program, product=built)
        try:
            if expected.compile_fail is None:
                if program.front_end.compiler and not (program.control or program.transient):
                    self.ran.append(program)
                attempt = self._compared(self._run(attempt, program, built, kept), program, kept)
        except ToolError as error:
            return Obstructed(why=str(error))
        finally:
            if program.transient:
                built.discard()
        return attempt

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

    def _located(self, program: Program, finding: Finding) -> Finding:
        """Tie a finding that has no source line to its program, since all have a `main`."""
        own = next((frame for frame in finding.frames if not frame.inlined), None)
        in_ir = own is not None and own.in_ir and not own.unit
        function = own.function if own else finding.function
        if (finding.file and not in_ir) or self.front_ends.is_shared(function):
            return finding
        narrower, file = files.digest(finding.identity, program.id)[:16], finding.file or program.id
        if finding.likeness:
            return replace(finding, file=file, likeness=narrower)
        broader = finding.broader and files.digest(finding.broader, program.id)[:16]
        narrower = finding.fingerprint if finding.cause else narrower
        return replace(finding, file=file, fingerprint=narrower, broader=broader)

    def _run(
        self, attempt: ProgramAttempt, program: Program, product: Product, kept: CaseFiles
    ) -> ProgramAttempt:
        """Run the program as often as asked, and keep the first run of each outcome."""
        first: dict[object, tuple[Case, Launch, Observation]] = {}
        times: Counter[object] = Counter()
        inventory = Inventory() if program.control else Inventory.of_product(product)
        for _ in range(program.repeat):
            seen = self.executor.execute(launch := self.launch(program, product))
            notes = tuple(note.replace(f"{self.space.root}/", "") for note in seen.notes)
            found = tuple(self._located(program, each) for each in seen.findings)
            seen = replace(seen, findings=found, notes=notes)
            ran = (
                Inventory.of_control(seen, program.expected.finding)
                if program.control
                else Inventory.of_run(program.id, seen)
            )
            if not program.control:
                plain = reach.plain(seen.processes, program.id, self.target, self.space.root)
                ran = replace(ran, units=plain)
            inventory = total([inventory, ran])
            case = programs.of_run(program.id, seen, program.expected, self.excuses)
            times[like := (case.status, notes, *(each.identity for each in found))] += 1
            if first.setdefault(like, (case, launch, seen))[1] is not launch:
                shutil.rmtree(launch.scratch, ignore_errors=True)
            if program.until_failure and case.status is not Status.PASSED:
                break
        case, launch, seen = min(first.values(), key=lambda each: runs.gravity(each[0]))
        replay, homes = None, (self.space.root, program.source.path.parent)
        for name in {name for each in seen.processes for name in each.missed}:
            if launch.cwd not in homes and any(os.path.isfile(home / name) for home in homes):
                what = f"it did not find {name} in its working folder. Set `cwd`"
                self.space.not_checked(GapKind.NOT_RUN, what, program.id)
        if program.keep or case.status is not Status.PASSED:
            kept.logs(launch, seen.finished)
            replay = kept.replay(self.executor, launch, product)
        held = []
        for key, (_, launch, seen) in first.items():
            shutil.rmtree(launch.scratch, ignore_errors=True)
            found = (
                kept.renamed(seen.findings, product, self.space.root) if replay else seen.findings
            )
            held.append((replace(seen, findings=found), times[key]))
        return replace(
            attempt,
            runs=tuple(held),
            repeated=program.repeat > 1,
            reused=product.reused,
            builds=() if program.control else (self.identity(program, product),),
            inventory=inventory,
            caveats=(*self.caveats(product), *program.expected.caveats),
            replay=replay,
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

    def _compared(self, attempt: ProgramAttempt, own: Program, kept: CaseFiles) -> ProgramAttempt:
        if not (side := self.other) or own.control or own.expected.finding:
            return attempt
        here = axes.spelled({axis: self.cell.point[axis] for axis in self.point})
        comparison = Comparison(here=here, there=axes.spelled(self.point))
        other = side.program(own.id)
        runs_there = not side.skip_reason(other) and other.expected.compile_fail is None
        if not (runs_there and programs.is_comparable(self.judged(attempt))):
            return replace(attempt, comparison=comparison)
        try:
            other = replace(other, product=(product := side.build(other)))
        except BuildError as error:
            failure = failure_of(error, kept.path("build.log"), self.space.root)
            return replace(attempt, comparison=replace(comparison, failure=failure))
        rounds: list[tuple[Finished, Finished]] = []
        while programs.wants_another(rounds):
            ours, theirs = self.observe(own), side.observe(other)
            rounds.append((ours.finished, theirs.finished))
            comparison = replace(comparison, findings=theirs.findings)
        builds = (*attempt.builds, side.identity(other, product))
        if own.transient:
            product.discard()
        return replace(attempt, builds=builds, comparison=replace(comparison, rounds=tuple(rounds)))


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
        flags_from_env=own_build is not None,
    )
    return FrontEnds(config, run.matrix.compilers.values())

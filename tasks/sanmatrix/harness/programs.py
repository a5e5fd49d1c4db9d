"""Builds, runs and judges one program. Cases and controls both go through here."""

from __future__ import annotations

import functools
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases import diagnostics, directives, known
from sanmatrix.cases.expectations import Expectations
from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.target import Target
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.evidence import rules
from sanmatrix.evidence.inventory import Inventory, total
from sanmatrix.frontends.base import FrontEnd, Product, Source
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.harness.compilations import Compilations
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import ProgramRun, Rejection
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Expectation, Launch
from sanmatrix.sanitizers import findings, options
from sanmatrix.workspace import Workspace

# Of several runs, the one with the first of these statuses speaks for the case.
_GRAVITY = (
    Status.FINDING,
    Status.TIMEOUT,
    Status.ERROR,
    Status.MISSED,
    Status.CRASH,
    Status.WRONG_EXIT,
    Status.WRONG_OUTPUT,
    Status.KNOWN,
    Status.PASSED,
)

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
    control: bool = False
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


@dataclass(frozen=True, kw_only=True)
class Harness:
    """How one cell builds, runs and judges. While cases run, only `compilations` changes."""

    front_ends: FrontEnds
    executor: Executor
    expectations: Expectations
    # Gives the command that runs the cell again, with some options.
    rerun: Callable[..., str]
    # The folder for the counts of the lines that its programs reach.
    profiles: Path
    compilations: Compilations = field(default_factory=Compilations)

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
        """What the cell does not check in one program."""
        target = self.target
        gaps = (
            gap for unit in product.units for gap in rules.gaps(unit, target.sanitizer, target.opt)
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
        """A hash of all that decides the program's case. It is empty if that is not known."""
        if product.identity is None or program.front_end.under_test:
            return ""
        unsaid = diagnostics.unsaid(program.expected, product.log, program.source.path)
        return files.digest(product.identity, program.expected, unsaid, self._settings)[:16]

    def _values(self, path: Path, case: str) -> placeholders.Values:
        return {**self.front_ends.config.values, **placeholders.of_a_file(path, case)}

    def check(self, program: Program) -> Checked:
        if reason := self.skip_reason(program):
            return Checked(Case(id=program.id, status=Status.SKIPPED, message=reason))
        start = time.monotonic()
        kept = CaseFiles(self.space.results, program.id, "controls" if program.control else "cases")
        watch = (
            None if program.control else self.compilations.watch(program.front_end, self.profiles)
        )
        try:
            product = self.build(replace(program, source=replace(program.source, through=watch)))
            done = replace(self._built(program, product, kept), product=product)
        except BuildError as error:
            done = Checked(self._not_built(program, error, kept), rejected=error.rejected)
        except (ConfigError, UnicodeError) as error:
            done = Checked(Case(id=program.id, status=Status.ERROR, message=str(error)))
        done = watch.added_to(done, kept) if watch else done
        rerun = self.rerun(*program.narrowing)
        case = replace(
            done.case if program.control else self.settled(done.case),
            seconds=round(time.monotonic() - start, 3),
            rerun=rerun,
            replay=done.case.replay or rerun,
            files=kept.if_any,
        )
        return replace(done, case=case)

    def _built(self, program: Program, product: Product, kept: CaseFiles) -> Checked:
        if program.expected.compile_fail is not None:
            message = "it compiled, but compile-fail was expected"
            return Checked(Case(id=program.id, status=Status.MISSED, message=message))
        # Its run may show a finding, which is graver than a missing line of its compiler.
        done = self._run(program, product, kept)
        if unsaid := diagnostics.unsaid(program.expected, product.log, program.source.path):
            kept.write({"build.log": product.log.encode(errors="replace")})
            if not done.case.is_red or done.case.status in (Status.WRONG_EXIT, Status.WRONG_OUTPUT):
                message = f'its compiler did not print "{unsaid}"'
                case = replace(done.case, status=Status.WRONG_OUTPUT, message=message)
                return replace(done, case=case)
        return done

    def settled(self, case: Case) -> Case:
        return replace(case, tolerated=case.status.value in self.cell.settings.tolerate)

    def _rank(self, status: Status) -> tuple[bool, bool, int]:
        """The lowest speaks for a repeated case. What is tolerated hides no other failure."""
        sound = status in (Status.PASSED, Status.KNOWN)
        return sound, status.value in self.cell.settings.tolerate, _GRAVITY.index(status)

    def _not_built(self, program: Program, error: BuildError, kept: CaseFiles) -> Case:
        wanted = program.expected.compile_fail
        unsaid = diagnostics.unsaid(program.expected, error.log, program.source.path)
        if is_rejected_as_expected(program, error):
            return Case(
                id=program.id,
                status=Status.PASSED,
                message="it was rejected, as expected",
                facts=Rejection(),
            )
        detail = error.kept(kept.path("build.log"), self.space.root)
        message = (
            f'it was rejected, but not with "{unsaid}"'
            if wanted is not None and error.rejected
            else str(error)
        )
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, error.tail))
        message += "" if program.control else next(hints, "")
        status = Status.TIMEOUT if error.hung else Status.BUILD_ERROR
        return Case(
            id=program.id,
            status=status,
            message=message,
            detail=detail,
            broke_down=error.broke_down,
        )

    def launch(self, program: Program, product: Product) -> Launch:
        """A run of the product with the program's settings, in a new scratch folder."""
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
            options=known.ACCEPTING if expected.finding and not expected.only_finding else {},
            expected=expected.finding,
            built_from=[unit.name for unit in (*product.units, *product.linkage.units)]
            + [program.source.path.name],
            stdin=scratch / "stdin" if expected.stdin is not None else None,
            merged=expected.merge_stderr,
            reports_on=()
            if expected.ignore_stderr
            else ("stdout" if expected.merge_stderr else "stderr",),
        )

    def _located(self, program: Program, finding: Finding) -> Finding:
        """Without debug information, the bugs in every program's `main` would look like one."""
        own = next((frame for frame in finding.frames if not frame.inlined), None)
        in_ir = own is not None and own.in_ir and not own.unit
        function = own.function if own else finding.function
        if (finding.file and not in_ir) or self.front_ends.is_shared(function):
            return finding
        narrower, file = files.digest(finding.identity, program.id)[:16], finding.file or program.id
        if finding.likeness:
            return replace(finding, file=file, likeness=narrower)
        return replace(finding, file=file, fingerprint=narrower)

    def _run(self, program: Program, product: Product, kept: CaseFiles) -> Checked:
        worst: Trial | None = None
        found: tuple[Finding, ...] = ()
        notes: dict[str, None] = {}
        replay = None
        runs = bad_runs = 0
        locate = functools.partial(self._located, program)
        entries = known.of_programs(self.cell, self.space.root)
        inventory = Inventory() if program.control else inventory_of(product)
        while runs < program.repeat and not (bad_runs and program.until_failure):
            runs += 1
            try:
                launch = self.launch(program, product)
                trial = attempt(
                    self.executor, program.id, launch, program.expected, entries, locate
                )
            except (ConfigError, ToolError) as error:
                return Checked(Case(id=program.id, status=Status.ERROR, message=str(error)))
            ran = (
                Inventory.of_control(program.id, trial.seen, program.expected.finding)
                if program.control
                else Inventory.of_run(program.id, trial.seen)
            )
            inventory, status = total([inventory, ran]), trial.outcome.status
            bad_runs += status is not Status.PASSED
            found = findings.distinct([*found, *trial.seen.findings])
            notes |= dict.fromkeys(n.replace(f"{self.space.root}/", "") for n in trial.seen.notes)
            if worst is None or self._rank(status) < self._rank(worst.outcome.status):
                worst = trial
                if program.keep or status is not Status.PASSED:
                    trial.keep(kept)
                    replay = kept.replay(self.executor, launch, product)
            shutil.rmtree(launch.scratch, ignore_errors=True)
        assert worst is not None
        case = worst.case(
            ProgramRun(
                reused=product.reused,
                notes=tuple(notes),
                expected=program.expected.finding,
                runs=runs,
                bad_runs=bad_runs,
                compared=worst.outcome.compared,
                builds=() if program.control else (self.identity(program, product),),
            )
        )
        if program.repeat > 1:
            count = f"{bad_runs or runs} of {runs} runs"
            case = replace(case, message=f"{case.message} ({count})" if case.message else count)
        caveats = (*self.caveats(product), *program.expected.caveats)
        case = replace(case, findings=found, caveats=caveats, replay=replay)
        return Checked(
            kept.renamed_in(case, product, self.space.root) if replay else case, inventory
        )


def is_rejected_as_expected(program: Program, error: BuildError) -> bool:
    unsaid = diagnostics.unsaid(program.expected, error.log, program.source.path)
    return program.expected.compile_fail is not None and error.rejected and not unsaid


def inventory_of(product: Product) -> Inventory:
    return total([Inventory(units=product.units), Inventory.of_linkage(product.linkage)])

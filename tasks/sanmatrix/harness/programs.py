"""Builds, runs and judges one program. Cases and controls both go through here."""

from __future__ import annotations

import functools
import re
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases import controls, diagnostics, directives, known
from sanmatrix.cases.expectations import Expectations
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.builder import Builder
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.base import Language
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.evidence import rules
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.harness.trial import Trial, attempt
from sanmatrix.matrix import placeholders
from sanmatrix.matrix.entries import Expect
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import ProgramRun, Rejection
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Expectation, Launch
from sanmatrix.sanitizers import findings, options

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
    source: Path
    language: Language
    expected: Expectation
    control: bool = False
    linkage: Linkage | None = None
    # Its build, if that has been made.
    built: Built | None = None
    # Arguments after its own.
    args: Sequence[str] = ()
    repeat: int = 1
    until_failure: bool = False
    # Keep its files even if it passes.
    keep: bool = False
    # The session's options that run it alone.
    narrowing: Sequence[str] = ()


class Harness:
    def __init__(self, builder: Builder, executor: Executor, rerun: Callable[..., str]) -> None:
        self.builder, self.executor, self.rerun = builder, executor, rerun
        config = builder.config
        self.cell, self.target, self.space = config.cell, config.target, config.space
        self._known = known.entries(config.cell)
        self.expectations = Expectations(self.cell, Expect(), self.space.root)
        self.inventory = Inventory()
        self.profiles = config.space.new_scratch()

    def program(self, case: str, *, control: bool = False) -> Program:
        """Read a program. Raises `ConfigError` if it has no compiler or a bad directive."""
        source = self.space.root / case
        language = self.builder.language_of(source)
        expected = directives.read(source, case) if control else self.expectations.of(case)
        return Program(id=case, source=source, language=language, expected=expected)

    def skip_reason(self, program: Program) -> str | None:
        if reason := program.expected.skip or self.builder.obstacle(program.language):
            return reason
        kind = program.expected.finding
        tools = self.builder.tools_for(program.language)
        # A tool whose own control is switched off must be seen to miss it.
        reportable = self.executor.kinds(tools) | {t.control for t in tools if program.control}
        if kind and kind not in reportable:
            return f"{self.target.sanitizer.name} cannot report {kind} for this program"
        for tool in tools:
            option = tool.only_with.get(program.language.name) if kind in tool.proving else None
            if option and not (
                program.control or options.is_on(self.executor.options.get(option, "0"))
            ):
                return f"in this language, {kind} is a finding only with the option {option}"
        return None

    def caveats(self, built: Built) -> tuple[str, ...]:
        """What the cell does not check in one program."""
        target = self.target
        gaps = (
            gap for unit in built.units for gap in rules.gaps(unit, target.sanitizer, target.opt)
        )
        return tuple(dict.fromkeys(gap.what for gap in gaps))

    def prepare(self, programs: Iterable[Program]) -> None:
        """Set up the languages of the programs that will run."""
        for program in programs:
            if self.skip_reason(program) is None:
                self.builder.use(program.language)

    def build(self, program: Program, instead: Path | None = None) -> Built:
        """`instead` is a file that takes the place of its source."""
        if program.built:
            return program.built
        expected, builder = program.expected, self.builder
        flags = self.flags_of(program)
        linkage = program.linkage or builder.linkage
        source = instead or program.source
        return builder.build(program.language, source, linkage, flags, expected.sources)

    def flags_of(self, program: Program) -> list[str]:
        return placeholders.fill_words(program.expected.flags, self._values(program))

    def _values(self, program: Program) -> placeholders.Values:
        return {**self.builder.config.values, **placeholders.of_a_file(program.source, program.id)}

    def check(self, program: Program) -> Case:
        if reason := self.skip_reason(program):
            return Case(id=program.id, status=Status.SKIPPED, message=reason)
        start = time.monotonic()
        kept = CaseFiles(self.space.results, program.id, "controls" if program.control else "cases")
        try:
            built = self.build(program)
        except BuildError as error:
            case = self._not_built(program, error, kept)
        except ConfigError as error:
            case = Case(id=program.id, status=Status.ERROR, message=str(error))
        else:
            if program.expected.compile_fail is not None:
                message = "it compiled, but compile-fail was expected"
                case = Case(id=program.id, status=Status.MISSED, message=message)
            elif unsaid := diagnostics.unsaid(program.expected, built.log, program.source):
                kept.write({"build.log": built.log.encode(errors="replace")})
                # Its run may still show a finding, which is the graver news.
                case = self._run(program, built, kept)
                if not case.is_red or case.status in (Status.WRONG_EXIT, Status.WRONG_OUTPUT):
                    message = f'its compiler did not print "{unsaid}"'
                    case = replace(case, status=Status.WRONG_OUTPUT, message=message)
            else:
                case = self._run(program, built, kept)
        rerun = self.rerun(*program.narrowing)
        return replace(
            case if program.control else self.settled(case),
            seconds=round(time.monotonic() - start, 3),
            rerun=rerun,
            replay=case.replay or rerun,
            files=kept.if_any,
        )

    def settled(self, case: Case) -> Case:
        return replace(case, tolerated=case.status.value in self.cell.settings.tolerate)

    def _rank(self, status: Status) -> tuple[bool, bool, int]:
        """The lowest speaks for a repeated case. What is tolerated hides no other failure."""
        sound = status in (Status.PASSED, Status.KNOWN)
        return sound, status.value in self.cell.settings.tolerate, _GRAVITY.index(status)

    def _not_built(self, program: Program, error: BuildError, kept: CaseFiles) -> Case:
        wanted = program.expected.compile_fail
        unsaid = diagnostics.unsaid(program.expected, error.log, program.source)
        if wanted is not None and error.rejected and not unsaid:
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
        return Case(id=program.id, status=status, message=message, detail=detail)

    def launch(self, program: Program, argv: Sequence[str]) -> Launch:
        """A run of `argv` with the program's settings, in a new scratch folder."""
        settings, expected = self.cell.settings, program.expected
        scratch = self.space.new_scratch()
        work = scratch / "work"
        work.mkdir()
        values = {**self._values(program), "dir": str(work)}
        cwd = work
        if expected.cwd:
            cwd = program.source.parent / placeholders.fill(expected.cwd, values)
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
        return Launch(
            argv=[*argv, *(placeholders.fill(w, values) for w in expected.args), *program.args],
            cwd=cwd,
            scratch=scratch,
            timeout=(expected.timeout or settings.timeout) * self.target.patience,
            env=env,
            profiles=None if program.control else self.profiles,
            options=known.ACCEPTING if expected.finding and not expected.only_finding else {},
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
        if (finding.file and not in_ir) or function in self.builder.shared_functions:
            return finding
        narrower, file = files.digest(finding.identity, program.id)[:16], finding.file or program.id
        if finding.likeness:
            return replace(finding, file=file, likeness=narrower)
        return replace(finding, file=file, fingerprint=narrower)

    def _kept_folders(self, built: Built, kept: CaseFiles) -> tuple[str, str]:
        root = self.space.root
        return files.relative(built.path.parent, root), files.relative(
            kept.folder / "program", root
        )

    def _in_kept_files(self, finding: Finding, built: Built, kept: CaseFiles) -> Finding:
        """A file that the compiler generated is gone after the cell, but for its kept copy."""
        made, copy = self._kept_folders(built, kept)

        def moved(file: str | None) -> str | None:
            return copy + file.removeprefix(made) if file and file.startswith(f"{made}/") else file

        frames = tuple(replace(frame, file=moved(frame.file)) for frame in finding.frames)
        message = finding.message.replace(f"{made}/", f"{copy}/")
        stacks = tuple(
            replace(stack, frames=tuple(replace(f, file=moved(f.file)) for f in stack.frames))
            for stack in finding.stacks
        )
        excerpt = finding.excerpt
        return replace(
            finding,
            file=moved(finding.file),
            frames=frames,
            message=message,
            stacks=stacks,
            excerpt=excerpt and replace(excerpt, file=moved(excerpt.file) or ""),
        )

    def _run(self, program: Program, built: Built, kept: CaseFiles) -> Case:
        worst: Trial | None = None
        found: tuple[Finding, ...] = ()
        notes: dict[str, None] = {}
        replay = None
        runs = bad_runs = 0
        locate = functools.partial(self._located, program)
        while runs < program.repeat and not (bad_runs and program.until_failure):
            runs += 1
            try:
                launch = self.launch(program, [str(built.path)])
                trial = attempt(
                    self.executor, program.id, launch, program.expected, self._known, locate
                )
            except (ConfigError, ToolError) as error:
                return Case(id=program.id, status=Status.ERROR, message=str(error))
            if not program.control:
                self.inventory.add(built.units)
                self.inventory.add_run(program.id, trial.seen)
            elif not controls.is_shipped(program.source):
                self.inventory.add_control(trial.seen, program.expected.finding)
            status = trial.outcome.status
            bad_runs += status is not Status.PASSED
            found = findings.distinct([*found, *trial.seen.findings])
            notes |= dict.fromkeys(n.replace(f"{self.space.root}/", "") for n in trial.seen.notes)
            if worst is None or self._rank(status) < self._rank(worst.outcome.status):
                worst = trial
                if program.keep or status is not Status.PASSED:
                    trial.keep(kept)
                    replay = kept.replay(self.executor, launch, built)
            shutil.rmtree(launch.scratch, ignore_errors=True)
        assert worst is not None
        case = worst.case(
            ProgramRun(
                reused=built.reused,
                notes=tuple(notes),
                expected=program.expected.finding,
                runs=runs,
                bad_runs=bad_runs,
                compared=worst.outcome.compared,
            )
        )
        if program.repeat > 1:
            count = f"{bad_runs or runs} of {runs} runs"
            case = replace(case, message=f"{case.message} ({count})" if case.message else count)
        return replace(
            case,
            message=case.message.replace(*self._kept_folders(built, kept)),
            findings=tuple(self._in_kept_files(f, built, kept) for f in found) if replay else found,
            caveats=(*self.caveats(built), *program.expected.caveats),
            replay=replay,
        )

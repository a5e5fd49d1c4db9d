"""The evidence that a described compiler works, and that its own checks are in its code.

A planted bug must be caught in the code that it generated, or check sites must be found there.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cases import diagnostics
from sanmatrix.cell import checking
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.journal import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.contents import ContentsReader
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.errors import ToolError
from sanmatrix.facts import Frame
from sanmatrix.facts.extras import ProgramRun, Rejection
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.judge import code
from sanmatrix.judge.attempts import (
    Acceptance,
    Attempt,
    Inspection,
    Obstructed,
    ProgramAttempt,
    Role,
)
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.matrix import Compiler
from sanmatrix.sanitizers import audit, findings, symbols
from sanmatrix.sanitizers.table import Tool

# A program may have no memory access, or may be rejected, so several are tried.
_TRIED_PROGRAMS = 12
# LLVM's pass adds this function to each module, even to one that needs no check.
_CONSTRUCTOR = rb"san\.module_ctor"


class Executable:
    """A built program, whose checked functions can be traced to their origins.

    Its sanitizer runtime can be linked while no code of its own is checked.
    """

    def __init__(self, harness: Harness, compiler: Compiler, program: Program) -> None:
        self.compiler, self.source = compiler, program.source.path
        self.path = harness.build(program).path
        self.root, self.llvm = harness.space.root, harness.target.tools.llvm
        linked = harness.front_ends.config.runtime
        # The functions of the task's `runtime`.
        self.runtime = harness.front_ends.functions_in(str(linked.path)) if linked else ()

    def is_audited(self, function: str | None) -> bool:
        patterns = (each for glob in self.compiler.audit for each in (glob, f"_{glob}"))
        return globs.matches([function or ""], patterns)

    def origin(self, frame: Frame, symbol: str | None = None) -> Origin:
        """Say whose code a frame is, from its debug information or else from `audit`."""
        if frame.function in self.runtime or symbol in self.runtime:
            return Origin.RUNTIME
        if findings.is_tool_frame(frame):
            return Origin.SYSTEM
        file = self.root / frame.file if frame.file else None
        # A compiler that takes over `.c` may well have a runtime in C.
        own = tuple(suffix for suffix in self.compiler.suffixes if suffix not in SUFFIXES)
        if file and (file == self.source or file.name.endswith(own)):
            return Origin.GENERATED
        # One that goes through C leaves that in the build's folder.
        if file and file.is_relative_to(self.path.parent):
            return Origin.GENERATED
        if file and file.is_file():
            return Origin.RUNTIME
        return Origin.GENERATED if self.is_audited(symbol or frame.function) else Origin.UNKNOWN

    def is_the_programs(self, caught_in: Frame) -> bool:
        """Return whether a planted bug was caught in generated code, or in `main`."""
        origin = self.origin(caught_in)
        in_main = origin is Origin.UNKNOWN and caught_in.function == "main"
        return in_main or origin is Origin.GENERATED

    def sites(self, tool: Tool) -> list[tuple[str, Frame]]:
        """Return the name and the place of each function that calls the tool's checks."""
        find = self.llvm.tool
        sites = audit.check_sites(find("llvm-nm"), find("llvm-objdump"), self.path, tool)
        addresses = [hex(address) for _, address in sites]
        places = symbols.locate(find("llvm-symbolizer"), str(self.path), addresses)
        return [(name, (at or [Frame()])[-1]) for (name, _), at in zip(sites, places, strict=True)]

    def checked_functions(self, tool: Tool) -> list[Unit]:
        checks = frozenset({tool.name})
        return [
            Unit(name=n, origin=self.origin(at, n), checks=checks) for n, at in self.sites(tool)
        ]

    def why_unchecked(self, tool: Tool) -> str:
        """Return the likely cause and its cure, given that its generated code has no checks."""
        name = self.compiler.name
        if not audit.links(self.path, tool):
            return (
                f"{name} did not link the {tool.title} runtime. Pass it {{fsanitize}} in its "
                '`build` or `env`, or let it emit IR and set emits = "llvm-ir".'
            )
        if not audit.members(self.llvm.tool("llvm-nm"), self.path)[0].functions:
            return (
                f"{name} strips its programs, so their checks cannot be counted. Keep the symbols."
            )
        cause = f"The {tool.title} runtime is linked, but the code from {name} has no checks"
        if tool.attribute is None:
            return f"{cause}: only a C or C++ front end adds them. Limit its `sanitizers`."
        return (
            f"{cause}: clang -fsanitize={tool.clang} adds none to IR functions without the "
            f'{tool.attribute} attribute. Emit that attribute, or set emits = "llvm-ir" and '
            "sanmatrix adds it."
        )


@dataclass(frozen=True)
class Audit:
    """The controls of a front end that adds the sanitizer's checks by itself."""

    harness: Harness
    compiler: Compiler

    def work(self, planted: Sequence[Program], programs: Sequence[Program]) -> list[Work]:
        """Return the work of checking its `planted` bugs, and of auditing its `programs`."""
        work = [Work(p.id, functools.partial(self._control, p), control=True) for p in planted]
        kinds, own = {program.expected.finding for program in planted}, self.compiler.name
        for index, tool in enumerate(self.harness.target.sanitizer.standing_alone):
            name, what = f"audit/{own}/{tool.name}", f"nothing shows that {tool.title} checks"
            gap = Unchecked(GapKind.UNCHECKED_CODE, f"{what} its code", own)
            unshown = None if kinds & tool.proving else gap
            if self.compiler.audit and tool.marker:
                search = Inspection(
                    id=name, role=Role.CONTROL, tool=tool, needed=index == 0, otherwise=unshown
                )
                work.append(Work(name, functools.partial(self._audit, search, programs), True))
            elif unshown and index == 0:
                useless = " Its controls are of kinds that are reported even without checks."
                why = (
                    f"{what} what {own} emits.{useless * bool(kinds)} Add a program with "
                    f'"sanmatrix: finding {tool.control}" to its `controls`'
                    f"{', or set `audit`' if tool.marker else ''}."
                )
                none = functools.partial(Obstructed, id=name, role=Role.CONTROL, why=why)
                work.append(Work(name, none, control=True))
            elif unshown:
                self.harness.space.emit(unshown)
        return work

    def _executables(self, programs: Sequence[Program]) -> Iterator[Executable]:
        """Build the programs and yield their executables, the largest source first."""
        runnable = [p for p in programs if p.expected.compile_fail is None and not p.expected.skip]
        for program in sorted(runnable, key=lambda program: -program.source.path.stat().st_size):
            with contextlib.suppress(BuildError):
                yield Executable(self.harness, self.compiler, program)

    def unchecked_programs(
        self, programs: Sequence[Program], planted: Sequence[Program]
    ) -> Iterator[Unchecked]:
        """Yield the programs that LLVM's pass of the sanitizer left out, if it saw another."""
        if not (tool := self.harness.target.sanitizer.instrumenting):
            return
        paths = {program.id: self.harness.build(program).path for program in programs}
        bare = [name for name, path in paths.items() if not files.find_all(path, _CONSTRUCTOR)]
        controls = (files.find_all(each.path, _CONSTRUCTOR) for each in self._executables(planted))
        for name in bare if bare and (len(bare) < len(paths) or any(controls)) else ():
            what = f"{self.compiler.name} built it without the checks that it gives others"
            # One without the sanitizer's runtime has a gap already.
            if audit.links(paths[name], tool):
                yield Unchecked(GapKind.UNCHECKED_CODE, what, name)

    def unchecked_sources(self, programs: Sequence[Program]) -> Iterator[Unchecked]:
        """Yield the project's C and C++ that these built programs hold without checks."""
        harness, tool = self.harness, self.harness.target.sanitizer.instrumenting
        if tool is None:
            return
        linked, root = harness.front_ends.config.runtime, harness.space.root
        reader = ContentsReader(harness.target, harness.space, linked.path if linked else None)
        every = map(Path, files.walk(root, root))
        left = {path for path in every if SUFFIXES.get(path.suffix) in ("c", "c++")}
        for executable in (Executable(harness, self.compiler, p) for p in programs if left):
            held = {*(reader.read(executable.path, "").unstamped or ())} - {executable.source.name}
            left -= (own := {path for path in left if path.name in held})
            sites = executable.sites(tool) if own else []
            what = f"{self.compiler.name} links it, and it has no checks of {tool.title}"
            # A checked function with no debug information may be from any of them.
            if any(executable.origin(at, name) is Origin.UNKNOWN for name, at in sites):
                what += ", or no -g to show them"
            checked = {Path(at.file or "").name for _, at in sites}
            for path in sorted(path for path in own if path.name not in checked):
                yield Unchecked(GapKind.UNCHECKED_CODE, what, files.relative(path, root))

    def _control(self, program: Program) -> Attempt:
        with contextlib.suppress(BuildError):
            # A second build would be in another folder than the one that the frames name.
            program = replace(program, product=self.harness.build(program))
        attempt, tools = checking.check(self.harness, program), self.harness.target.sanitizer.tools
        tool = next((t for t in tools if program.expected.finding in t.proving and t.checks), None)
        if not (tool and program.product and isinstance(attempt, ProgramAttempt)):
            return attempt
        executable = Executable(self.harness, self.compiler, program)
        found = (each for seen, _ in attempt.runs for each in seen.findings)
        if any(
            executable.is_the_programs(f.frames[0]) for f in found if f.frames and not f.intercepted
        ):
            return attempt
        try:
            units, cause = executable.checked_functions(tool), executable.why_unchecked(tool)
        except ToolError as error:
            units, cause = [], f"Its checks cannot be counted: {error}"
        return replace(attempt, inspection=Inspection(tool=tool, units=tuple(units), cause=cause))

    def _audit(self, search: Inspection, programs: Sequence[Program]) -> Inspection:
        tool, why = search.tool, ""
        for executable in itertools.islice(self._executables(programs), _TRIED_PROGRAMS):
            source = files.relative(executable.source, self.harness.space.root)
            if tool.checks is None and audit.links(executable.path, tool):
                whole = Unit(name=tool.title, origin=Origin.GENERATED, tools=frozenset({tool.name}))
                return replace(search, units=(whole,), found=f"is linked into {source}")
            units = executable.checked_functions(tool) if tool.checks else []
            if code.vouching(named := [u for u in units if executable.is_audited(u.name)], tool):
                return replace(search, units=tuple(named), found=f"of {source} has checks")
            if not why and any(unit.origin in (Origin.GENERATED, Origin.UNKNOWN) for unit in units):
                why = "Other functions have some: `audit` must match the names that llvm-nm prints."
            why = why or executable.why_unchecked(tool)
        cause = f"no {tool.title} checks in the functions {', '.join(self.compiler.audit)}."
        why = why or "No program could be built."
        return replace(search, cause=f"{cause} {why}" if search.needed else cause)


def _expects_words(program: Program) -> bool:
    return bool(program.expected.compile_fail or program.expected.compile_output.strip())


def _has_answered(program: Program, case: Case) -> bool:
    matched = isinstance(case.facts, Rejection) and _expects_words(program)
    return matched or isinstance(case.facts, ProgramRun)


def _refusal(harness: Harness, program: Program) -> str | None:
    """Return the compiler's error, or None if it accepted or printed the expected words."""
    try:
        harness.build(program)
    except BuildError as error:
        unsaid = diagnostics.unsaid(program.expected, error.log, program.source.path)
        return error.tail if unsaid or not _expects_words(program) else None
    return None


def acceptances(
    harness: Harness,
    programs: Sequence[Program],
    done: Iterable[Case],
    others: Callable[[], Sequence[Program]],
) -> Iterator[Acceptance]:
    """Try each compiler again that has accepted no program and matched no message.

    A shard or a narrowed run may hold only rejections, so some `others` of the task are tried.
    """
    cases = {case.id: case for case in done}
    ran = [p for p in programs if p.id in cases and cases[p.id].status is not Status.SKIPPED]
    for front_end in dict.fromkeys(program.front_end for program in ran):
        own = [program for program in ran if program.front_end is front_end]
        planted = (p for p in front_end.controls(leak=False) if p.front_end is front_end)
        if any(not each.source.generated for each in planted):
            continue
        if any(cases[p.id].is_red or _has_answered(p, cases[p.id]) for p in own):
            continue
        further = [p for p in others() if p.front_end is front_end and p.id not in cases]
        further.sort(key=lambda p: p.expected.compile_fail is not None and not _expects_words(p))
        tried = itertools.islice((p for p in further if not p.expected.skip), _TRIED_PROGRAMS)
        answered = any(_refusal(harness, program) is None for program in tried)
        yield Acceptance(
            id=f"control/{front_end.name}/accepts",
            role=Role.CONTROL,
            compiler=front_end.name,
            answered=answered,
            said="" if answered else _refusal(harness, own[0]) or "",
        )

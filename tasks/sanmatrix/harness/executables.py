"""Evidence for a compiler that emits executables, where sanmatrix instruments nothing itself.

Its sanitizer runtime can be linked while no code of its own is checked. So a control must be
caught in the code that it generated, or check sites must be found there.
"""

from __future__ import annotations

import collections
import fnmatch
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix.cases.controls import verdict
from sanmatrix.cell.schedule import Work
from sanmatrix.compile import cache
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import ToolError
from sanmatrix.harness import controls
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Frame, Status
from sanmatrix.sanitizers import audit, findings, symbols
from sanmatrix.sanitizers.table import LEAK, Tool

# A program with no memory access rightly has no checks, so several are tried, largest first.
_AUDITED_PROGRAMS = 12


class ExecutableEvidence:
    def __init__(self, harness: Harness, language: Described) -> None:
        self._harness = harness
        self._target, self._space = harness.target, harness.space
        self._language = language
        runtime, nm = harness.builder.runtime, harness.target.tools.llvm.tool("llvm-nm")
        self._runtime_functions = audit.functions(nm, runtime.path) if runtime else set()
        # Controls and the audit ask about the same binaries, and a build never changes in place.
        self._disassembled: dict[tuple[Path, str], collections.Counter[audit.Site]] = {}

    def work(self, programs: Sequence[Program]) -> list[Work]:
        """Its controls and its audit. `programs` are all of the task's that it compiles."""
        compiler, harness = self._language.compiler, self._harness
        planted = controls.read_own(harness, compiler.controls, f"{self._language.at}.controls")
        planted = [p for p in planted if harness.skip_reason(p) is None]
        work = [
            Work(p.id, functools.partial(self._control, p, programs), control=True) for p in planted
        ]
        kinds = {program.expected.finding for program in planted}
        for index, tool in enumerate(self._target.sanitizer.tools):
            name = f"audit/{compiler.name}/{tool.name}"
            if compiler.audit and tool.marker:
                needed = index == 0
                run = functools.partial(
                    self._audit, name, tool, programs, needed, bool(kinds & tool.proving)
                )
                work.append(Work(name, run, control=True))
            elif kinds & tool.proving:
                continue
            elif index == 0:
                case = Case(
                    id=name, status=Status.ERROR, message=self._no_evidence(tool, bool(kinds))
                )
                work.append(Work.done(case, control=True))
            else:
                self._unshown(tool)
        return work

    def _unshown(self, tool: Tool) -> None:
        self._space.not_checked(
            f"{self._language.name}: nothing shows that {tool.title} checks its code"
        )

    def _no_evidence(self, tool: Tool, has_others: bool) -> str:
        useless = (
            " Its controls are of kinds that are reported even without checks."
            if has_others
            else ""
        )
        or_audit = ", or set `audit`" if tool.marker else ""
        return (
            f"nothing shows that {tool.title} checks what {self._language.name} emits.{useless} "
            f'Add a program with "sanmatrix: finding {tool.control}" to its `controls`{or_audit}.'
        )

    def _is_surely_generated(self, frame: Frame, program: Program) -> bool:
        if frame.file is None or not self._may_be_generated(frame):
            return False
        # A compiler that goes through C leaves that file's name, in a scratch folder or by its own.
        path = self._space.root / frame.file
        scratch = (self._space.scratch, self._space.results, cache.folder_of(self._space.root))
        return (
            frame.file.endswith(self._language.compiler.suffixes)
            or path.name.startswith(f"{program.source.stem}.")
            or any(map(path.is_relative_to, scratch))
        )

    def _may_be_generated(self, frame: Frame) -> bool:
        return not (frame.function in self._runtime_functions or findings.is_tool_frame(frame))

    def _is_generated(self, frame: Frame, program: Program) -> bool:
        """Whether nothing shows it to be a runtime's code, linked beside the compiler's own."""
        unplaced = frame.file is None or not (self._space.root / frame.file).is_file()
        return self._is_surely_generated(frame, program) or (
            unplaced and self._may_be_generated(frame)
        )

    def _check_sites(self, binary: Path, tool: Tool) -> collections.Counter[audit.Site]:
        if (binary, tool.name) not in self._disassembled:
            nm, objdump = map(self._target.tools.llvm.tool, ("llvm-nm", "llvm-objdump"))
            self._disassembled[binary, tool.name] = audit.check_sites(nm, objdump, binary, tool)
        return self._disassembled[binary, tool.name]

    def _checked(
        self, binary: Path, tool: Tool, patterns: Sequence[str] = ("*",)
    ) -> collections.Counter[Frame]:
        """The number of check sites in each function."""
        llvm = self._target.tools.llvm
        counted = self._check_sites(binary, tool)
        sites = [
            site
            for site in counted
            if site.function not in self._runtime_functions
            and any(
                fnmatch.fnmatchcase(site.function, glob)
                or fnmatch.fnmatchcase(site.function, f"_{glob}")
                for glob in patterns
            )
        ]
        places = symbols.locate(
            llvm.tool("llvm-symbolizer"), str(binary), [hex(s.address) for s in sites]
        )
        found: collections.Counter[Frame] = collections.Counter()
        for site, frames in zip(sites, places, strict=True):
            found[frames[-1] if frames else Frame()] += counted[site]
        return found

    def _sites(
        self, binary: Path, tool: Tool, program: Program, patterns: Sequence[str] = ("*",)
    ) -> int:
        counted = self._checked(binary, tool, patterns).items()
        return sum(count for place, count in counted if self._is_generated(place, program))

    def _linked(self, binary: Path, tool: Tool) -> bool:
        nm = self._target.tools.llvm.tool("llvm-nm")
        listings = (audit.members(nm, binary, dynamic=dynamic) for dynamic in (False, True))
        return any(listing[0].has(tool.marker) for listing in listings)

    def _diagnosis(self, binary: Path, tool: Tool) -> str:
        name = self._language.name
        if not self._linked(binary, tool):
            return (
                f"{name} did not link the {tool.title} runtime. Pass it {{fsanitize}} in its "
                '`build` or `env`, or let it emit IR and set emits = "llvm-ir".'
            )
        if not audit.members(self._target.tools.llvm.tool("llvm-nm"), binary)[0].functions:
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

    def _binaries(self, programs: Sequence[Program]) -> Iterator[tuple[Path, Program]]:
        """The largest of the programs that build."""
        runnable = [p for p in programs if p.expected.compile_fail is None and not p.expected.skip]
        runnable.sort(key=lambda program: -program.source.stat().st_size)
        left = _AUDITED_PROGRAMS
        for program in runnable:
            try:
                binary = self._harness.build(program).path
            except BuildError:
                continue
            yield binary, program
            if not (left := left - 1):
                return

    def _varying_code_is_checked(
        self, binary: Path, tool: Tool, programs: Sequence[Program]
    ) -> bool:
        """Tell generated code from a runtime's where debug information does not.

        A function whose size differs between two programs is generated. Any other may be a
        runtime's, even one that only `binary` holds: linkers drop what a program does not call.
        """
        nm = self._target.tools.llvm.tool("llvm-nm")
        own = audit.sizes(nm, binary)
        for other, _ in self._binaries(programs):
            sizes = audit.sizes(nm, other)
            varying = {name for name in own.keys() & sizes if own[name].isdisjoint(sizes[name])}
            sites = (site for path in (binary, other) for site in self._check_sites(path, tool))
            if varying and any(site.function in varying for site in sites):
                return True
        return False

    def _control(self, program: Program, programs: Sequence[Program]) -> Case:
        case = self._harness.check(program)
        kind = program.expected.finding
        tool = next(
            (t for t in self._target.sanitizer.tools if kind in t.proving and t.checks), None
        )
        caught = [f.frames[0] for f in case.findings if f.frames and not f.intercepted]
        surely = any(
            self._is_surely_generated(top, program)
            or (top.function == "main" and self._is_generated(top, program))
            for top in caught
        )
        if (
            tool is None
            or kind == LEAK
            or surely
            or case.status not in (Status.PASSED, Status.MISSED)
        ):
            return verdict(case)
        try:
            binary = self._harness.build(program).path
            places = [*caught, *self._checked(binary, tool)]
            likely = any(self._is_generated(place, program) for place in places)
            audited = self._language.compiler.audit
            if any(self._is_surely_generated(place, program) for place in places) or (
                likely and (audited or self._varying_code_is_checked(binary, tool, programs))
            ):
                hint = "Its code has checks, so the optimiser may have removed the bug."
                return verdict(case, hint)
            diagnosis = self._diagnosis(binary, tool)
            if likely:
                diagnosis = (
                    "If the checked functions are its own, show it: emit debug information, put "
                    f"the faulty access in main, or name them in `audit`. Otherwise: {diagnosis}"
                )
        except (ToolError, BuildError) as error:
            diagnosis = f"Its checks cannot be counted: {error}"
        if case.status is Status.MISSED:
            return verdict(case, diagnosis)
        where = "it was caught only inside a runtime or an intercepted call, as far as can be told"
        return replace(case, status=Status.MISSED, message=f"{where}. {diagnosis}")

    def _audit(
        self, name: str, tool: Tool, programs: Sequence[Program], needed: bool, controlled: bool
    ) -> Case:
        patterns = self._language.compiler.audit
        binaries: list[tuple[Path, Program]] = []
        for binary, program in self._binaries(programs):
            binaries.append((binary, program))
            if tool.checks is None and self._linked(binary, tool):
                return Case(
                    id=name,
                    status=Status.PASSED,
                    message=f"{tool.title} is linked into {program.id}",
                )
            if tool.checks and (count := self._sites(binary, tool, program, patterns)):
                message = f"{count} check sites in {', '.join(patterns)} of {program.id}"
                return Case(id=name, status=Status.PASSED, message=message)
        message = f"no {tool.title} checks in the functions {', '.join(patterns)}."
        if not needed:
            if not controlled:
                self._unshown(tool)
            return Case(id=name, status=Status.SKIPPED, message=message)
        if not binaries:
            why = "No program could be built."
        elif tool.checks and self._sites(binaries[0][0], tool, binaries[0][1]):
            why = "Other functions have some: `audit` must match the names that llvm-nm prints."
        else:
            why = self._diagnosis(binaries[0][0], tool)
        return Case(id=name, status=Status.MISSED, message=f"{message} {why}")

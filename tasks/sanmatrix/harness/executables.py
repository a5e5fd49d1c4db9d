"""Evidence for a compiler that emits executables, where sanmatrix instruments nothing itself.

Its sanitizer runtime can be linked while no code of its own is checked. So a control must be
caught in the code that it generated, or check sites must be found there.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases.controls import verdict
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import ToolError, some
from sanmatrix.evidence import rules
from sanmatrix.evidence.functions import Executable
from sanmatrix.harness import controls
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind
from sanmatrix.records.inventory import Origin
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool

# A program with no memory access rightly has no checks, so several are tried, largest first.
_AUDITED_PROGRAMS = 12


class ExecutableEvidence:
    def __init__(self, harness: Harness, language: Described) -> None:
        self._harness = harness
        self._target, self._space = harness.target, harness.space
        self._language = language
        runtime, nm = harness.builder.runtime, harness.target.tools.llvm.tool("llvm-nm")
        self._runtime_functions = audit.functions(nm, runtime.path) if runtime else set()

    def work(self, programs: Sequence[Program]) -> list[Work]:
        """Its controls and its audit. `programs` are all of the task's that it compiles."""
        compiler, harness = self._language.compiler, self._harness
        planted = controls.read_own(harness, compiler.controls, f"{self._language.at}.controls")
        planted = [p for p in planted if harness.skip_reason(p) is None]
        work = [Work(p.id, functools.partial(self._control, p), control=True) for p in planted]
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
        what = f"nothing shows that {tool.title} checks its code"
        self._space.not_checked(GapKind.UNCHECKED_CODE, what, self._language.name)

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

    def _executable(self, program: Program) -> Executable:
        return Executable(
            path=self._harness.build(program).path,
            source=program.source,
            compiler=self._language.compiler,
            root=self._space.root,
            runtime=self._runtime_functions,
        )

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

    def _executables(self, programs: Sequence[Program]) -> Iterator[Executable]:
        """The largest of the programs that build."""
        runnable = [p for p in programs if p.expected.compile_fail is None and not p.expected.skip]
        for program in sorted(runnable, key=lambda program: -program.source.stat().st_size):
            with contextlib.suppress(BuildError):
                yield self._executable(program)

    def _control(self, program: Program) -> Case:
        kind = program.expected.finding
        tool = next(
            (t for t in self._target.sanitizer.tools if kind in t.proving and t.checks), None
        )
        try:
            # A second build would be in another folder than the one that the frames name.
            built = self._harness.build(program)
        except BuildError:
            return verdict(self._harness.check(program))
        case = self._harness.check(replace(program, built=built))
        if tool is None or case.status not in (Status.PASSED, Status.MISSED):
            return verdict(case)
        executable = self._executable(replace(program, built=built))
        tops = [f.frames[0] for f in case.findings if f.frames and not f.intercepted]
        if any(map(executable.is_the_programs, tops)):
            return verdict(case)
        try:
            units = executable.checked_functions(self._target.tools.llvm, tool)
            if rules.vouching(units, tool, [Origin.GENERATED]):
                return verdict(
                    case, "Its code has checks, so the optimiser may have removed the bug."
                )
            diagnosis = self._diagnosis(executable.path, tool)
        except ToolError as error:
            units, diagnosis = [], f"Its checks cannot be counted: {error}"
        if unknown := [unit.name for unit in units if unit.origin is Origin.UNKNOWN]:
            diagnosis = (
                f"Nothing says where {some(unknown)} came from. If the compiler generated them, "
                f"emit debug information, or name them in its `audit`. Otherwise: {diagnosis}"
            )
        if case.status is Status.MISSED:
            return verdict(case, diagnosis)
        places = some([finding.place for finding in case.findings])
        where = f"it was caught at {places}, in a runtime or an intercepted call"
        return replace(case, status=Status.MISSED, message=f"{where}. {diagnosis}")

    def _audit(
        self, name: str, tool: Tool, programs: Sequence[Program], needed: bool, controlled: bool
    ) -> Case:
        patterns, why = ", ".join(self._language.compiler.audit), ""
        for executable in itertools.islice(self._executables(programs), _AUDITED_PROGRAMS):
            source = files.relative(executable.source, self._space.root)
            if tool.checks is None and self._linked(executable.path, tool):
                return Case(
                    id=name, status=Status.PASSED, message=f"{tool.title} is linked into {source}"
                )
            units = (
                executable.checked_functions(self._target.tools.llvm, tool) if tool.checks else []
            )
            audited = [unit for unit in units if executable.is_audited(unit.name)]
            if unit := rules.vouching(audited, tool, [Origin.GENERATED]):
                return Case(
                    id=name, status=Status.PASSED, message=f"{unit.name} of {source} has checks"
                )
            if not why and any(unit.origin in (Origin.GENERATED, Origin.UNKNOWN) for unit in units):
                why = "Other functions have some: `audit` must match the names that llvm-nm prints."
            why = why or self._diagnosis(executable.path, tool)
        message = f"no {tool.title} checks in the functions {patterns}."
        if needed:
            why = why or "No program could be built."
            return Case(id=name, status=Status.MISSED, message=f"{message} {why}")
        if not controlled:
            self._unshown(tool)
        return Case(id=name, status=Status.SKIPPED, message=message)

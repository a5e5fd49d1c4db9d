"""The controls of a front end that adds the sanitizer's checks by itself.

A planted bug must be caught in the code that it generated, or check sites must be found there.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.cases.controls import verdict
from sanmatrix.cell.schedule import Checked, Work
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ToolError
from sanmatrix.evidence import generated
from sanmatrix.frontends.executables import Executable, Inspector
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind
from sanmatrix.sanitizers.table import Tool

# A program with no memory access rightly has no checks, so several are tried, largest first.
_AUDITED_PROGRAMS = 12


@dataclass(frozen=True)
class Audit:
    harness: Harness
    inspector: Inspector
    # The front end's name.
    name: str

    def work(self, planted: Sequence[Program], programs: Sequence[Program]) -> list[Work]:
        """For its `planted` bugs and its audit. `programs` are all of the task's that it builds."""
        work = [Work(p.id, functools.partial(self._control, p), control=True) for p in planted]
        kinds = {program.expected.finding for program in planted}
        for index, tool in enumerate(self.harness.target.sanitizer.standing_alone):
            name, controlled = f"audit/{self.name}/{tool.name}", bool(kinds & tool.proving)
            if self.inspector.audited and tool.marker:
                run = functools.partial(self._audit, name, tool, programs, index == 0, controlled)
                work.append(Work(name, run, control=True))
            elif not controlled and index == 0:
                message = generated.no_evidence(self.name, tool, has_controls=bool(kinds))
                case = Case(id=name, status=Status.ERROR, message=message)
                work.append(Work.done(case, control=True))
            elif not controlled:
                self._unshown(tool)
        return work

    def _unshown(self, tool: Tool) -> None:
        what = f"nothing shows that {tool.title} checks its code"
        self.harness.space.not_checked(GapKind.UNCHECKED_CODE, what, self.name)

    def _executables(self, programs: Sequence[Program]) -> Iterator[Executable]:
        """The largest of the programs that build."""
        runnable = [p for p in programs if p.expected.compile_fail is None and not p.expected.skip]
        for program in sorted(runnable, key=lambda program: -program.source.path.stat().st_size):
            with contextlib.suppress(BuildError):
                yield self.inspector.open(self.harness.build(program), program.source.path)

    def _control(self, program: Program) -> Checked:
        with contextlib.suppress(BuildError):
            # A second build would be in another folder than the one that the frames name.
            program = replace(program, product=self.harness.build(program))
        done = self.harness.check(program)
        return replace(done, case=self._placed(program, done.case))

    def _placed(self, program: Program, case: Case) -> Case:
        """The verdict on a control, by where it was caught."""
        kind, tools = program.expected.finding, self.harness.target.sanitizer.tools
        tool = next((tool for tool in tools if kind in tool.proving and tool.checks), None)
        if not (tool and program.product) or case.status not in (Status.PASSED, Status.MISSED):
            return verdict(case)
        executable = self.inspector.open(program.product, program.source.path)
        tops = [f.frames[0] for f in case.findings if f.frames and not f.intercepted]
        if any(map(executable.is_the_programs, tops)):
            return verdict(case)
        try:
            units, cause = executable.checked_functions(tool), executable.why_unchecked(tool)
        except ToolError as error:
            units, cause = [], f"Its checks cannot be counted: {error}"
        return generated.caught_elsewhere(case, tool, units, cause)

    def _audit(
        self, name: str, tool: Tool, programs: Sequence[Program], needed: bool, controlled: bool
    ) -> Case:
        passed, why = Case(id=name, status=Status.PASSED), ""
        for executable in itertools.islice(self._executables(programs), _AUDITED_PROGRAMS):
            source = files.relative(executable.source, self.harness.space.root)
            if tool.checks is None and executable.links(tool):
                return replace(passed, message=f"{tool.title} is linked into {source}")
            units = executable.checked_functions(tool) if tool.checks else []
            if unit := generated.checked([u for u in units if executable.is_audited(u.name)], tool):
                return replace(passed, message=f"{unit.name} of {source} has checks")
            why = why or generated.missed_by_the_audit(units) or executable.why_unchecked(tool)
        message = f"no {tool.title} checks in the functions {', '.join(self.inspector.audited)}."
        if needed:
            why = why or "No program could be built."
            return Case(id=name, status=Status.MISSED, message=f"{message} {why}")
        if not controlled:
            self._unshown(tool)
        return Case(id=name, status=Status.SKIPPED, message=message)

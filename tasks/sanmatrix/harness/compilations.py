"""Judges the runs of a compiler that has the cell's sanitizer itself."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanmatrix.cases import known
from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BUILD_OUTPUT_LIMIT, BUILD_TIMEOUT
from sanmatrix.evidence.inventory import Inventory, total
from sanmatrix.frontends.base import FrontEnd
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness import project_binaries, project_coverage
from sanmatrix.harness.project_evidence import ProjectEvidence
from sanmatrix.process import Finished
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import ProgramRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.sanitizers import findings


class _Compiler:
    """One sanitized compiler, and a sample of each set of programs that it has started."""

    def __init__(self, name: str, build: OwnBuild, options: Mapping[str, str]) -> None:
        cell = build.config.cell
        cell = replace(cell, settings=replace(cell.settings, options=options))
        self.name, self.build = name, build
        # A leak must not look like a rejection of the program.
        self.executor = Executor(cell, build.target, build.space, known.ACCEPTING)
        self.samples: dict[frozenset[str], project_binaries.Sample] = {}


@dataclass
class Watch:
    """Runs the commands that compile one program."""

    compiler: _Compiler
    profiles: Path | None
    runs: list[tuple[Launch, Observation]] = field(default_factory=list)

    def __call__(self, argv: Sequence[str], env: Mapping[str, str]) -> Finished:
        build = self.compiler.build
        launch = Launch(
            argv=argv,
            cwd=build.space.root,
            scratch=build.space.new_scratch(),
            timeout=BUILD_TIMEOUT,
            env={name: text for name, text in env.items() if build.space.env.get(name) != text},
            profiles=self.profiles,
            most_output=BUILD_OUTPUT_LIMIT,
            audited=not self.compiler.samples,
        )
        seen = self.compiler.executor.execute(launch)
        programs = frozenset(each.program for each in seen.processes if each.sanitized)
        if programs not in self.compiler.samples:
            self.compiler.samples[programs] = project_binaries.sample(build, launch, seen)
        self.runs.append((launch, seen))
        return seen.finished

    @property
    def findings(self) -> tuple[Finding, ...]:
        every = (each for _, seen in self.runs for each in seen.findings)
        return findings.distinct(replace(each, compiler=self.compiler.name) for each in every)

    def added_to(self, done: Checked, kept: CaseFiles) -> Checked:
        """A bug in its compiler counts, whatever the program then does."""
        case, space = done.case, self.compiler.build.space
        entries = known.of_programs(self.compiler.build.config.cell, space.root)
        found = known.mark(entries, case.id, self.findings)
        failures = [each for _, seen in self.runs for each in seen.failures]
        stopped = any(seen.fatal for _, seen in self.runs)
        if found:
            facts = case.facts or ProgramRun(reused=False)
            case = replace(case, findings=(*found, *case.findings), facts=facts)
        if new := next((each for each in found if not each.known), None):
            launch = next(launch for launch, seen in self.runs if seen.findings)
            kept.logs(launch)
            message = f"in its compiler: {new.kind} at {new.place}"
            case = replace(
                case, status=Status.FINDING, message=message, detail="", broke_down=False
            )
            case = replace(case, replay=kept.replay(self.compiler.executor, launch))
        elif failures and not case.is_red:
            message = f"the sanitizer could not do its work in its compiler: {failures[0]}"
            case = replace(case, status=Status.ERROR, message=message)
        elif found and (case.status is Status.PASSED or (stopped and case.broke_down)):
            case = replace(case, status=Status.KNOWN, message=found[0].known or "")
        ran = [Inventory.of_run(f"the compiler of {case.id}", seen) for _, seen in self.runs]
        self.clear()
        return replace(done, case=case, inventory=total([done.inventory, *ran * (not case.is_red)]))

    def clear(self) -> None:
        # A sample may be of a copy that is kept there.
        for launch in (launch for launch, _ in self.runs if not launch.audited):
            shutil.rmtree(launch.scratch, ignore_errors=True)


class Compilations:
    def __init__(self) -> None:
        self._compilers: dict[FrontEnd, _Compiler] = {}
        self._lock = threading.Lock()

    def watch(self, front_end: FrontEnd, profiles: Path | None = None) -> Watch | None:
        """None unless the front end is a sanitized compiler."""
        if not (sanitized := front_end.under_test):
            return None
        with self._lock:
            if front_end not in self._compilers:
                self._compilers[front_end] = _Compiler(front_end.name, *sanitized)
        return Watch(self._compilers[front_end], profiles)

    def evidence(self) -> tuple[list[Case], Inventory]:
        """The controls that show that each compiler ran with checks, and what it is made of."""
        cases, parts = [], []
        for each in (each for each in self._compilers.values() if each.samples):
            shown = ProjectEvidence(each.build, list(each.samples.values()))
            controls, inventory = shown.controls()
            cases += [replace(case, id=f"{case.id}/{each.name}") for case in controls]
            parts.append(inventory)
            if each.build.target.coverage:
                objects = project_coverage.objects(each.build, shown.binaries)
                parts.append(Inventory(objects=tuple(objects)))
        return cases, total(parts)

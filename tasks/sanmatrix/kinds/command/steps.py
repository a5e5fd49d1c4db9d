"""Runs one step, and turns it into cases: its own, and one for each of its tests."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cases import entries, known
from sanmatrix.errors import EvidenceError
from sanmatrix.events import Note
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.project import wrong_compiler
from sanmatrix.harness import project_binaries
from sanmatrix.harness import trial as trials
from sanmatrix.kinds.command import attribution, counts, runners
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project
from sanmatrix.kinds.command.runners import formats
from sanmatrix.kinds.command.runners.base import Invocation, Ran, Test
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import StepRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation, Observation
from sanmatrix.sanitizers import findings

_NO_TESTS = "its runner says that it ran no tests"


class Steps:
    def __init__(self, project: Project, narrowing: Narrowing | None) -> None:
        self._project, self._narrowing = project, narrowing
        self._run = run = project.run
        self._space, self._executor = run.space, project.harness.executor
        self.rules = attribution.Rules(
            known=known.entries(run.cell),
            entries=entries.of(run.cell),
            kinds=self._executor.kinds(run.target.sanitizer.tools),
            sanitizer=run.target.sanitizer.name,
        )
        # The steps in which a sanitized program of the project ran.
        self.with_programs: set[str] = set()
        self.samples: list[project_binaries.Sample] = []
        # The patterns of `results` that no step has written a file for.
        self.unwritten = list(run.settings.results)

    def run(self, name: str, command: Sequence[str]) -> list[Case]:
        space, project = self._space, self._project
        launch = project.launch(command)
        call = Invocation(
            argv=list(launch.argv),
            inherited={**space.env, **launch.env},
            root=space.root,
            work=project.work,
            reports=space.new_scratch(),
        )
        if self._narrowing and not self._narrowing.apply(name, call):
            return []
        launch = replace(launch, argv=list(call.argv), env={**launch.env, **call.env})
        space.emit(Note(f"{name}: {shlex.join(launch.argv)}"))
        kept, began = CaseFiles(space.results, name), call.reports.stat().st_mtime_ns
        replay = kept.replay(self._executor, launch)
        facts = StepRun(command=tuple(launch.argv), tests=None)
        for runner in runners.RUNNERS.values():
            runner.prepare(call)
        streams = (kept.path("stdout"), kept.path("stderr"))
        # A report on stderr could fail a test for a finding that is accepted.
        echo = not self.rules.known or any("finding" in e.settings for e in self.rules.entries)
        launch = replace(
            launch,
            argv=call.argv,
            env={**launch.env, **call.env},
            streams=streams,
            profiles=project.harness.profiles,
            echo=echo,
        )
        seen = self._executor.execute(launch)
        self.samples.append(sample := project_binaries.sample(project.build, launch, seen))
        self._run.journal.take(Inventory.of_run(name, sample.seen))
        own = sample.processes
        self.with_programs.update([name] if own else [])
        one_ended = any(each.ended for each in own) or not self._run.target.watched
        if seen.left_processes:
            what = f"it left processes running; they were stopped after {launch.grace:g} s"
            space.not_checked(GapKind.CUT_SHORT, what, name)
        ran = Ran(call=call, seen=seen, streams=streams, began=began)
        written = self._results(ran)
        tests, unreadable = _tests(ran, written)
        judged = attribution.judge(name, tests, seen.sightings, self.rules)
        for gap in judged.gaps:
            space.emit(gap)
        by_runner = any(runner.is_step(call) for runner in runners.RUNNERS.values())
        trial = trials.judge(name, launch, _for_the_step(seen, judged, by_runner), Expectation())
        counted = sum(test.status is not Status.SKIPPED for test in tests)
        count = counted or counts.tests_run(ran.lines())
        if count is None and (tests or written):
            count = 0
        facts = replace(facts, tests=count, notes=seen.notes)
        case = self._explained(trial.case(facts), judged, unreadable)
        if case.status is not Status.PASSED or any(test.is_red for test in judged.cases):
            trial.keep(kept)
        case = replace(
            case,
            message=case.message or shlex.join(command),
            replay=replay,
            rerun=self._run.rerun(),
            files=kept.name,
        )
        return self._with_tests(case, shlex.join(command), trial.seen, judged, one_ended)

    def _results(self, ran: Ran) -> list[Path]:
        """The files of `results` that the step wrote."""
        literal = {"dir": globs.escape(ran.call.work), "root": globs.escape(ran.call.root)}
        written: set[Path] = set()
        for pattern in self._run.settings.results:
            filled = placeholders.fill(pattern, {**self._project.values, **literal})
            if fresh := list(filter(ran.wrote, globs.expand(filled, ran.call.root))):
                written.update(fresh)
                self.unwritten = [each for each in self.unwritten if each != pattern]
        return sorted(written)

    def _explained(self, case: Case, judged: attribution.Judged, unreadable: str | None) -> Case:
        if case.status is Status.WRONG_EXIT and (cure := wrong_compiler(case.detail)):
            return replace(case, status=Status.ERROR, message=cure, findings=judged.loose)
        if case.status is Status.WRONG_EXIT and judged.excused:
            more = (
                "Its tests failed as expected, but its command may have failed for more than that"
            )
            case = replace(case, message=f"{case.message}. {more}")
        if unreadable and not case.is_red:
            case = replace(case, status=Status.ERROR, message=unreadable)
        if isinstance(case.facts, StepRun) and case.facts.tests == 0 and case.counts:
            self._space.not_checked(GapKind.NO_TESTS, _NO_TESTS, case.id)
            case = replace(case, status=Status.SKIPPED, message=_NO_TESTS)
        return replace(case, findings=judged.loose)

    def _with_tests(
        self,
        step: Case,
        command: str,
        seen: Observation,
        judged: attribution.Judged,
        one_ended: bool,
    ) -> list[Case]:
        """Accepted findings of no test are a further case, so that the step can still pass."""
        fatal = [f for f in seen.findings if f.known and f.identity in seen.fatal]
        for finding in fatal:
            what = f"what follows the known {finding.kind} at {finding.place}"
            self._space.not_checked(GapKind.CUT_SHORT, what, step.id)
        # Such a finding ends its program with exit code 0, which alone shows nothing.
        shown = seen.finished.ok and (one_ended or not fatal)
        tests = [
            replace(test, files=step.files, rerun=self._run.rerun("--only", test.id))
            for test in (
                self._narrowing.keep(step.id, judged.cases) if self._narrowing else judged.cases
            )
        ]
        if step.status is not Status.KNOWN:
            return [*tests, step]
        if shown:
            return [*tests, *known.apart(step, command)]
        unsure = [replace(t, status=step.status) if t.counts else t for t in tests]
        return [*unsure, step]


def _tests(ran: Ran, written: list[Path]) -> tuple[list[Test], str | None]:
    """With what is wrong with a report, if one cannot be read."""
    try:
        return runners.collect(ran, formats.read(written)), None
    except (EvidenceError, ValueError, LookupError, OSError) as error:
        return [], f"the report of its tests cannot be read: {error}"


def _for_the_step(seen: Observation, judged: attribution.Judged, by_runner: bool) -> Observation:
    """The run, less what its tests are expected to do."""
    new_first = sorted([*judged.loose, *judged.counted], key=lambda finding: bool(finding.known))
    done = seen.finished
    if judged.excused and by_runner and not done.crashed:
        done = replace(done, code=0)
    fatal = seen.fatal_to_it & {finding.identity for finding in new_first}
    return replace(seen, findings=findings.distinct(new_first), finished=done, fatal_to_it=fatal)

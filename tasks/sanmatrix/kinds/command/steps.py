"""Runs one step, and turns it into cases: its own, and one for each of its tests."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cases import entries, known
from sanmatrix.cases.names import OF_STEP
from sanmatrix.errors import EvidenceError
from sanmatrix.events import Note
from sanmatrix.evidence import tests as account
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.project import wrong_compiler
from sanmatrix.harness import project_binaries
from sanmatrix.harness import trial as trials
from sanmatrix.kinds.command import attribution, counts, runners
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project
from sanmatrix.kinds.command.runners.base import Invocation, Ran, Test
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import StepRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.records.uses import Uses
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation, Launch, Observation, Trace
from sanmatrix.sanitizers import findings

_NO_TESTS = "its runner says that it ran no tests"


class Steps:
    def __init__(self, project: Project, narrowing: Narrowing | None) -> None:
        self._project, self._narrowing = project, narrowing
        self._run = run = project.run
        self._space, self._executor = run.space, project.harness.executor
        self._rules = attribution.Rules(
            cell=run.cell,
            kinds=self._executor.kinds(run.target.sanitizer.tools),
            sanitizer=run.target.sanitizer.name,
        )
        # The steps in which a sanitized program of the project ran.
        self.with_programs: set[str] = set()
        self.samples: list[project_binaries.Sample] = []
        # The patterns of `results` that no step has written a file for.
        self.unwritten = list(run.settings.results)
        # What each step applied the entries of `cases` to, and the tests left to other shards.
        self.uses: list[Uses] = []
        self.left: list[str] = []

    def _call(self, launch: Launch) -> Invocation:
        return Invocation(
            argv=list(launch.argv),
            inherited={**self._space.env, **launch.env},
            root=self._space.root,
            work=self._project.work,
            reports=self._space.new_scratch(),
        )

    def _of_all_shards(self, command: Sequence[str]) -> list[str]:
        """The tests that the step has when it is not split, if its runner can list them."""
        shard = self._run.request.shard
        if not shard or shard.total == 1:
            return []
        whole = [re.sub(r"(?<![{$])\{shards?\}", "1", word) for word in command]
        return [each.name for each in runners.listing(self._call(self._project.launch(whole)))]

    def run(self, name: str, command: Sequence[str], repeat: int = 0) -> list[Case]:
        """`repeat` counts the runs of the step that came before."""
        space, project = self._space, self._project
        launch = project.launch(command)
        call = self._call(launch)
        if self._narrowing and not self._narrowing.apply(name, call):
            return []
        launch = replace(launch, argv=list(call.argv), env={**launch.env, **call.env})
        space.emit(Note(f"{name}: {shlex.join(launch.argv)}"))
        kept = CaseFiles(space.results, f"{name}-run-{repeat + 1}" if repeat else name)
        began = call.reports.stat().st_mtime_ns
        plain = launch
        facts = StepRun(command=tuple(launch.argv), tests=None)
        whole, listed = self._of_all_shards(command), runners.listing(call)
        for runner in runners.RUNNERS.values():
            runner.prepare(call)
        streams = (kept.path("stdout"), kept.path("stderr"))
        # A report on stderr could fail a test for a finding that is accepted.
        given = {key for entry in entries.of(self._run.cell) for key in entry.settings}
        echo = not known.entries(self._run.cell) or "finding" in given
        launch = replace(
            launch,
            argv=call.argv,
            env={**launch.env, **call.env},
            streams=streams,
            profiles=project.harness.profiles,
            profile_each="skip" in given,
            echo=echo,
        )
        seen = self._executor.execute(launch)
        replay = kept.replay(self._executor, plain)
        self.samples.append(sample := project_binaries.sample(project.build, launch, seen))
        self._run.journal.take(Inventory.of_run(name, sample.seen))
        own = sample.processes
        self.with_programs.update([name] if own else [])
        one_ended = any(each.ended for each in own) or not self._run.target.watched
        if seen.left_processes:
            what = f"it left processes running; they were stopped after {launch.grace:g} s"
            space.not_checked(GapKind.CUT_SHORT, what, name)
        ran = Ran(call=call, seen=seen, streams=streams, began=began, listed=listed)
        written = self._results(ran)
        results, fault = _read(ran, written)
        tests, reported = results.tests, {test.name for test in results.tests}
        elsewhere = [f"{name}{OF_STEP}{test}" for test in whole if test not in reported]
        earlier = self._narrowing.ids if self._narrowing else ()
        judged = attribution.judge(name, tests, seen.sightings, self._rules, [*elsewhere, *earlier])
        self.uses.append(judged.uses)
        self.left += elsewhere
        if _splits(command):
            self.left += [f"{name}{OF_STEP}{test.name}" for test in tests if test.excluded]
        for gap in judged.gaps:
            space.emit(gap)
        for each in results.replaced:
            what = f"it calls {each} several times, and only the tests of the last are judged"
            space.not_checked(GapKind.NO_TESTS, f"{what}. Give each call a step", name)
        # That a finding ended a program early is a gap of its own, if it is not red.
        unaccounted = {} if seen.fatal else results.unaccounted
        names = [each.name for each in listed if tests]
        fault = (
            project.jit.take_failure() or fault or account.remainder(names, reported, unaccounted)
        )
        self._drop_profiles(name, ran, tests, judged.skipped)
        by_runner = any(runner.is_step(call) for runner in runners.RUNNERS.values())
        trial = trials.judge(name, launch, _for_the_step(seen, judged, by_runner), Expectation())
        counted = sum(test.status is not Status.SKIPPED for test in judged.cases)
        by_us = any(test.status is not Status.SKIPPED for test in tests)
        count = counted if by_us else counts.tests_run(ran.lines())
        if count is None and (tests or written):
            count = 0
        facts = replace(facts, tests=count, notes=seen.notes)
        case = self._explained(trial.case(facts), judged, fault)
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

    def _drop_profiles(self, step: str, ran: Ran, tests: Sequence[Test], skipped: set[str]) -> None:
        """A test that `cases` skips still runs, but what it reached was not checked."""
        if not (skipped and self._run.target.coverage):
            return
        owner, folder = attribution.owners(tests), self._project.harness.profiles
        owned = {p.pid: owner(Trace(process=p)) for p in ran.seen.processes if p.sanitized}
        for path in folder.glob("*-*.profraw"):
            if ran.wrote(path) and owned.get(int(path.name.partition("-")[0])) in skipped:
                path.unlink()
        for name in skipped - {*owned.values()} if None in owned.values() else ():
            what = "coverage may count what it reached, since it has no process of its own"
            self._space.not_checked(GapKind.NOT_MEASURED, what, f"{step}{OF_STEP}{name}")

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

    def _explained(self, case: Case, judged: attribution.Judged, fault: str | None) -> Case:
        if case.status is Status.WRONG_EXIT and (cure := wrong_compiler(case.detail)):
            return replace(case, status=Status.ERROR, message=cure, findings=judged.loose)
        if case.status is Status.WRONG_EXIT and judged.excused:
            more = (
                "Its tests failed as expected, but its command may have failed for more than that"
            )
            case = replace(case, message=f"{case.message}. {more}")
        if fault and not case.is_red:
            case = replace(case, status=Status.ERROR, message=fault)
        if isinstance(case.facts, StepRun) and case.facts.tests == 0 and case.counts:
            why = "all of its tests are skipped" if judged.skipped else _NO_TESTS
            self._space.not_checked(GapKind.NO_TESTS, why, case.id)
            case = replace(case, status=Status.SKIPPED, message=why)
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


def _splits(command: Sequence[str]) -> bool:
    """Whether tests that it leaves out can only be those of other shards."""
    return "shard" in placeholders.names(command) and not any("--filter" in w for w in command)


def _read(ran: Ran, written: list[Path]) -> tuple[runners.Results, str | None]:
    """With what is wrong with a report, if one cannot be read."""
    try:
        return runners.collect(ran, written), None
    except (EvidenceError, ValueError, LookupError, OSError) as error:
        return runners.Results(), f"the report of its tests cannot be read: {error}"


def _for_the_step(seen: Observation, judged: attribution.Judged, by_runner: bool) -> Observation:
    """The run, less what its tests are expected to do."""
    new_first = sorted([*judged.loose, *judged.counted], key=lambda finding: bool(finding.known))
    done = seen.finished
    if judged.excused and by_runner and not done.crashed:
        done = replace(done, code=0)
    fatal = seen.fatal_to_it & {finding.identity for finding in new_first}
    return replace(seen, findings=findings.distinct(new_first), finished=done, fatal_to_it=fatal)

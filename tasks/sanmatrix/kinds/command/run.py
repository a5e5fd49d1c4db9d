"""Runs the set-up and the steps, and judges each step like a program."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sanmatrix import files
from sanmatrix.cases import known
from sanmatrix.cases.controls import verdict
from sanmatrix.cell import schedule
from sanmatrix.cell.request import Request
from sanmatrix.cell.running import CellRun
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.errors import EvidenceError, ToolError
from sanmatrix.events import Note
from sanmatrix.harness import closing, controls, runtime, suite
from sanmatrix.harness.own_build import OwnBuild, wrong_compiler
from sanmatrix.harness.trial import attempt
from sanmatrix.kinds.command import counts
from sanmatrix.kinds.command.spec import CommandSettings, PlantedCommand
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Shard, Status
from sanmatrix.records.facts import StepRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation, Launch
from sanmatrix.sanitizers import options

Run = CellRun[CommandSettings, Request]

# A build daemon may stay for hours; a test's forgotten child gets this long to report.
_GRACE = 3
_NO_TESTS = "its runner says that it ran no tests"
_LACKS = re.compile(r"Could NOT find|file not found|unable to find library|cannot find -l")
_OWN_SYSROOT = (
    ". The provisioned clang has its own sysroot: for headers and libraries under /usr, add "
    'flags = ["--sysroot=/"]'
)


class _Suite:
    def __init__(self, run: Run) -> None:
        self._run, self._space = run, run.space
        shard = run.request.shard or Shard(1, 1)
        # A build system keeps the flags of its first run, so the folder starts empty.
        self.work = files.fresh_folder(run.space.lasting("work", run.space.results.name))
        self.rust = run.settings.uses_rust(run.space.root)
        linked = runtime.named_by(run)
        own = {"dir": str(self.work), "shard": str(shard.index), "shards": str(shard.total)}
        self.harness = suite.harness_for(run, linked, own)
        self.values = self.harness.builder.config.values
        self.build = OwnBuild(self.harness, self.values, rust=self.rust, audited=run.settings.audit)
        self.env = {
            "TEST_SHARD": str(shard.index),
            "TEST_TOTAL_SHARDS": str(shard.total),
            "SANMATRIX_DIR": str(self.work),
            "SANMATRIX_SANITIZER": run.target.sanitizer.name,
            **({"SANMATRIX_RUNTIME": str(linked.path)} if linked else {}),
            **self.build.env,
        }
        # The steps in which a sanitized program of the project ran, and whether one ran to its end.
        self._with_programs: set[str] = set()
        self._one_ended = False

    def control_work(self) -> list[schedule.Work]:
        """The controls that are source files."""
        harness, run = self.harness, self._run
        for name in ["c", *(["rust"] if self.rust else [])]:
            harness.builder.use(harness.builder.builtin[name])
        patterns = [each for each in run.settings.controls if isinstance(each, str)]
        planted = controls.read_own(harness, patterns, run.cell.key("controls"))
        harness.prepare(planted)
        return [*controls.shipped(harness), *controls.own(harness, planted)]

    def planted_commands(self) -> Iterator[Case]:
        """The controls that the project builds itself, of the kinds that this cell can report."""
        executor, run = self.harness.executor, self._run
        for index, planted in enumerate(run.settings.controls, 1):
            if not isinstance(planted, PlantedCommand):
                continue
            if planted.finding not in executor.kinds(run.target.sanitizer.tools):
                continue
            name, launch = f"control/command-{index}", self._launch(planted.run)
            expected = Expectation(finding=planted.finding, only_finding=True)
            try:
                trial = attempt(executor, name, launch, expected)
            except ToolError as error:
                yield Case(id=name, status=Status.ERROR, message=str(error))
                continue
            self.harness.inventory.add_control(trial.seen, planted.finding)
            trial.keep(kept := CaseFiles(self._space.results, name, "controls"))
            case = trial.case(StepRun(command=tuple(launch.argv), tests=None))
            replay = kept.replay(executor, launch)
            yield verdict(replace(case, replay=replay, rerun=run.rerun(), files=kept.name))

    def _launch(self, command: Sequence[str]) -> Launch:
        return Launch(
            argv=placeholders.fill_words(command, self.values),
            cwd=self._space.root,
            scratch=self._space.new_scratch(),
            timeout=self._run.settings.timeout,
            env=self.env,
            reports_on=("stdout", "stderr"),
            grace=_GRACE,
            audited=True,
        )

    def set_up(self) -> Case | None:
        """Run the set-up, and return the case of a command that failed."""
        space, launch = self._space, self._launch([])
        # A generator that the build compiles and runs must not fail it by a leak or a race.
        quiet = {"detect_leaks": "0", "report_bugs": "0", "log_path": str(launch.scratch / "log")}
        env = self.harness.executor.environment(launch) | options.environment(quiet, {})
        build = Build(self.work, space.root, {**space.env, **env})
        try:
            for number, command in enumerate(self._run.settings.setup, 1):
                argv = placeholders.fill_words(command, self.values)
                space.emit(Note(f"setup-{number}: {shlex.join(argv)}"))
                try:
                    build.run(argv, timeout=launch.timeout)
                except BuildError as error:
                    if cure := wrong_compiler(error.log):
                        raise EvidenceError(f"setup-{number}: {cure}.") from None
                    return Case(
                        id=f"setup-{number}",
                        status=Status.TIMEOUT if error.hung else Status.BUILD_ERROR,
                        message=str(error) + (_OWN_SYSROOT if _LACKS.search(error.log) else ""),
                        detail=error.tail,
                        replay=self._run.rerun(),
                        rerun=self._run.rerun(),
                    )
        finally:
            files.write_atomic(space.results / "setup.log", build.log)
            shutil.rmtree(self.build.wrapper.profiles, ignore_errors=True)
        return None

    def step(self, name: str, command: Sequence[str]) -> list[Case]:
        """The step's case. Its accepted findings are a second one, so that it can still pass."""
        space, executor = self._space, self.harness.executor
        kept = CaseFiles(space.results, name)
        streams = (kept.path("stdout"), kept.path("stderr"))
        launch = replace(self._launch(command), streams=streams, profiles=self.harness.profiles)
        space.emit(Note(f"{name}: {shlex.join(launch.argv)}"))
        trial = attempt(executor, name, launch, Expectation(), known.entries(self._run.cell))
        seen = trial.seen
        own = self.build.evidence.take(name, launch, seen)
        self._with_programs.update([name] if own else [])
        self._one_ended |= any(each.ended for each in own) or not self._run.target.witness
        if seen.left_processes:
            what = f"it left processes running; they were stopped after {_GRACE} s"
            space.not_checked(GapKind.CUT_SHORT, what, name)
        tests = counts.tests_run(line for stream in streams for line in files.lines(stream))
        case = trial.case(StepRun(command=tuple(launch.argv), tests=tests, notes=seen.notes))
        if case.status is Status.WRONG_EXIT and (cure := wrong_compiler(case.detail)):
            case = replace(case, status=Status.ERROR, message=cure)
        if tests == 0 and case.status is Status.PASSED:
            space.not_checked(GapKind.NO_TESTS, _NO_TESTS, name)
            case = replace(case, status=Status.SKIPPED, message=_NO_TESTS)
        if case.status is not Status.PASSED:
            trial.keep(kept)
        case = replace(
            case,
            message=case.message or shlex.join(command),
            replay=kept.replay(executor, launch),
            rerun=self._run.rerun(),
            files=kept.name,
        )
        fatal = [f for f in case.findings if f.known and f.identity in seen.fatal]
        for finding in fatal:
            what = f"what follows the known {finding.kind} at {finding.place}"
            space.not_checked(GapKind.CUT_SHORT, what, name)
        # Such a finding ends its program with exit code 0, which alone shows nothing.
        shown = seen.finished.ok and (self._one_ended or not fatal)
        accepted = case.status is Status.KNOWN and shown
        return known.apart(case, shlex.join(command)) if accepted else [case]

    def tests_ran(self, cases: Sequence[Case]) -> Iterator[Case]:
        """A control that fails if a step ran no test, and no other step shows that it ran any."""
        counts = {c.id: c.facts.tests for c in cases if isinstance(c.facts, StepRun)}
        unread = {name for name, count in counts.items() if count is None}
        if any(counts.values()) or unread & self._with_programs:
            return
        if 0 in counts.values():
            message = "the test runner says that it ran no tests"
            yield Case(id="evidence/tests", status=Status.MISSED, message=message)
        elif not self._run.target.sanitizer.tools:
            what = "no summary of a known test runner shows it"
            self._space.not_checked(GapKind.NO_TESTS, what, "that any test ran")


def run(run: Run) -> None:
    journal, shard = run.journal, run.request.shard
    steps = {f"step-{number}": command for number, command in enumerate(run.settings.steps, 1)}
    tested = _Suite(run)
    schedule.run_all(journal, run.request, tested.control_work())
    journal.expect(steps)
    if broken := tested.set_up():
        journal.add(broken)
        return
    budget = schedule.Budget(run.settings.budget)
    for name, command in steps.items():
        for case in tested.step(name, command):
            journal.add(case)
    journal.fail(budget.overrun())
    every = [case.id for case in journal.cases]
    if shard and shard.total > 1:
        # Each step runs other tests in the other shards.
        every += [f"{name}/other shards" for name in steps]
    journal.settle(known.review(known.entries(run.cell), journal.cases, every, narrowed=False))
    evidence, harness = tested.build.evidence, tested.harness
    closing.measure_coverage(run, harness, evidence.binaries, [tested.build.wrapper.profiles])
    for control in evidence.controls(with_runtime=bool(run.settings.runtime)):
        journal.add_control(control)
    for control in [*tested.planted_commands(), *tested.tests_ran(journal.cases)]:
        journal.add_control(control)
    closing.state_gaps(run, harness)

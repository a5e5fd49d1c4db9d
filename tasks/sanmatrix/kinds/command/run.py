"""Runs the set-up and the steps, and judges each step like a program."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases import known
from sanmatrix.cell import schedule
from sanmatrix.cell.request import Request
from sanmatrix.cell.running import CellRun
from sanmatrix.compile import variables
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.events import Note
from sanmatrix.evidence.witness import Witness
from sanmatrix.harness import controls, runtime, suite
from sanmatrix.harness.trial import attempt
from sanmatrix.kinds.command import counts
from sanmatrix.kinds.command.spec import CommandSettings
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Finding, Shard, Status
from sanmatrix.records.facts import StepRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation, Launch
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import TOOLS

Run = CellRun[CommandSettings, Request]

# A build daemon may stay for hours; a test's forgotten child gets this long to report.
_GRACE = 3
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
        # Cargo reads its configuration from where it starts, which is the root.
        cargo_folder = run.space.root if self.rust else None
        self.env = {
            "TEST_SHARD": str(shard.index),
            "TEST_TOTAL_SHARDS": str(shard.total),
            "SANMATRIX_DIR": str(self.work),
            "SANMATRIX_SANITIZER": run.target.sanitizer.name,
            **({"SANMATRIX_RUNTIME": str(linked.path)} if linked else {}),
            **variables.instrumented(run.cell, run.target, run.space, self.values, cargo_folder),
        }
        self.witness = Witness(
            run.target, run.space, self.work, run.settings.audit, with_runtime=linked is not None
        )
        self.harness.executor.options |= self.witness.options

    def control_work(self) -> list[schedule.Work]:
        builder = self.harness.builder
        for name in ["c", *(["rust"] if self.rust else [])]:
            builder.use(builder.builtin[name])
        return controls.shipped(self.harness)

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
        return None

    def _may_be_false(self, found: Sequence[Finding]) -> str | None:
        """Why, if all new findings are in C++ that their tool cannot check."""
        flags = self.harness.builder.config.own_flags("c++")
        # These flags bring a standard library of the project's own, which may be instrumented.
        if any(flag.startswith(("-stdlib", "-nostdinc++")) for flag in flags):
            return None
        gaps = [
            TOOLS[finding.tool].gap("c++")
            if finding.kind in TOOLS[finding.tool].proving
            and any(
                SUFFIXES.get(Path(frame.file or "").suffix) == "c++" for frame in finding.frames
            )
            else None
            for finding in found
            if not finding.known
        ]
        return gaps[0] if all(gaps) else None

    def step(self, name: str, command: Sequence[str]) -> list[Case]:
        """The step's case. Its accepted findings are a second one, so that it can still pass."""
        space, executor = self._space, self.harness.executor
        kept = CaseFiles(space.results, name)
        streams = (kept.path("stdout"), kept.path("stderr"))
        launch = replace(self._launch(command), streams=streams)
        space.emit(Note(f"{name}: {shlex.join(launch.argv)}"))
        trial = attempt(executor, name, launch, Expectation(), known.entries(self._run.cell))
        seen = trial.seen
        self.witness.take(launch, seen)
        if seen.left_processes:
            space.not_checked(f"{name} left processes running; they were stopped after {_GRACE} s")
        tests = counts.tests_run(line for stream in streams for line in files.lines(stream))
        case = trial.case(StepRun(command=tuple(launch.argv), tests=tests, notes=seen.notes))
        if case.status is Status.FINDING and (gap := self._may_be_false(case.findings)):
            message = f"{case.message} may be a false report: {gap}"
            report = case.findings[0].report
            case = replace(case, status=Status.ERROR, message=message, detail=report, findings=())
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
            space.not_checked(f"{name}: what follows the known {finding.kind} at {finding.place}")
        # Such a finding ends its program with exit code 0, which alone shows nothing.
        shown = seen.finished.ok and not (fatal and self.witness.saw_none_end)
        accepted = case.status is Status.KNOWN and shown
        return known.apart(case, shlex.join(command)) if accepted else [case]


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
    for control in tested.witness.controls():
        journal.add_control(control)
    journal.settle(known.review(known.entries(run.cell), journal.cases, every, narrowed=False))
    ran = (case.facts for case in journal.cases)
    tests = [f.tests for f in ran if isinstance(f, StepRun) and f.tests is not None]
    if not (tests or run.target.sanitizer.tools):
        run.space.not_checked("that any test ran: no summary of a known test runner shows it")
    if tests and not any(tests):
        message = "the test runner says that it ran no tests"
        journal.add_control(Case(id="evidence/tests", status=Status.MISSED, message=message))

"""Runs one step, and gathers what its runners say of its tests."""

from __future__ import annotations

import collections
import functools
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cases import entries
from sanmatrix.cases.entries import Entries
from sanmatrix.cases.names import OF_STEP, among
from sanmatrix.compile import stamps
from sanmatrix.errors import EvidenceError
from sanmatrix.events import Note
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Process
from sanmatrix.frontends.project import wrong_compiler
from sanmatrix.judge.attempts import ON_STDOUT, Attempt, Result, StepAttempt, Test
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.runs import only_printed
from sanmatrix.kinds.command import origins, runners
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project
from sanmatrix.kinds.command.runners import googletest, tap
from sanmatrix.kinds.command.runners.base import Ran, StepCall
from sanmatrix.matrix import placeholders
from sanmatrix.run import samples
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation, Launch, Trace
from sanmatrix.sanitizers.table import Trait


class Steps:
    def __init__(self, project: Project, narrowing: Narrowing | None) -> None:
        self._project, self._narrowing = project, narrowing
        self._run = run = project.run
        self._space, self._executor = run.space, project.harness.executor
        # The patterns of `results` that no step has written a file for.
        self.unwritten = list(run.settings.results)
        # The tests that the project has, and whether a step took each up.
        self.defined: dict[str, bool] = collections.defaultdict(bool)

    def _call(self, launch: Launch) -> StepCall:
        return StepCall(
            argv=list(launch.argv),
            inherited={**self._space.env, **launch.env},
            root=self._space.root,
            work=self._project.work,
            reports=self._space.new_scratch(),
        )

    def _of_all_shards(self, command: Sequence[str]) -> list[str]:
        """Return the tests that the step has when it is not split, if its runner can list them."""
        shard = self._run.request.shard
        if not shard or shard.total == 1:
            return []
        whole = [re.sub(r"(?<![{$])\{shards?\}", "1", word) for word in command]
        return [each.name for each in runners.listing(self._call(self._project.launch(whole)))]

    def run(self, name: str, command: Sequence[str], times: int = 1) -> Attempt:
        every = [self._once(name, command, repeat) for repeat in range(times)]
        ran = [each for each in every if each]
        return replace(ran[-1], earlier=tuple(ran[:-1])) if ran else Attempt(id=name)

    def _once(self, name: str, command: Sequence[str], repeat: int) -> StepAttempt | None:
        """Run a step once. `repeat` counts its runs that came before."""
        space, project = self._space, self._project
        launch = project.launch(command)
        call = self._call(launch)
        if self._narrowing and not self._narrowing.apply(name, call):
            return None
        launch = replace(launch, argv=list(call.argv), env={**launch.env, **call.env})
        space.emit(Note(f"{name}: {shlex.join(launch.argv)}"))
        kept = CaseFiles(space.results, f"{name}-run-{repeat + 1}" if repeat else name)
        began = call.reports.stat().st_mtime_ns
        plain = launch
        whole, listed = self._of_all_shards(command), runners.listing(call)
        for runner in runners.RUNNERS.values():
            runner.prepare(call)
        streams = (kept.path("stdout"), kept.path("stderr"))
        # A report on stderr could fail a test for a finding that is accepted.
        given = {key for entry in entries.of(self._run.cell) for key in entry.settings}
        echo = not self._run.cell.known or "finding" in given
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
        project.samples.append(sample := samples.sample(project.build, launch, seen))
        ran = Ran(call=call, seen=seen, streams=streams, began=began, listed=listed)
        attempt = self._gathered(name, command, ran, whole)
        if seen.left_processes:
            what = f"it left processes running; they were stopped after {launch.grace:g} s"
            space.not_checked(GapKind.CUT_SHORT, what, name)
        attempt = replace(
            attempt,
            argv=tuple(plain.argv),
            inventory=Inventory.of_run(name, sample.seen),
            ran_a_program=bool(sample.processes),
            idle=self._run.target.watched
            and not (sample.processes or sample.binaries or sample.lost),
            one_ended=any(each.ended for each in sample.processes) or not self._run.target.watched,
            replay=kept.replay(self._executor, plain),
            rerun=self._run.rerun(),
            files=kept.name,
        )
        if seen.findings or seen.failures or not seen.finished.ok:
            kept.logs(launch)
        return attempt

    def _gathered(
        self, name: str, command: Sequence[str], ran: Ran, whole: Sequence[str]
    ) -> StepAttempt:
        """Return the attempt of a step that ran. `whole` are its tests in all shards."""
        run, narrowing, seen = self._run, self._narrowing, ran.seen
        written, fault = self._results(ran), None
        try:
            results = runners.collect(ran, written)
        except (EvidenceError, ValueError, LookupError, OSError) as error:
            results, fault = runners.Results(), f"the report of its tests cannot be read: {error}"
        tests, owner = results.tests, runners.owners(results.tests)
        printed = [] if tests or fault else [t for each in ran.streams for t in tap.printed(each)]
        if printed or (self._project.catching.ways and not (tests or fault)):
            wrapper = self._project.build.wrapper
            compiled = {each.source for each in stamps.read(wrapper.log).objects if not each.facts}
            tests, owner = origins.tests(ran, printed, wrapper.folder, compiled)
            seen = origins.named_by_tests(seen, owner, wrapper.folder, self._space)
        ids = {test.name: f"{name}{OF_STEP}{test.name}" for test in tests}
        taken = {test.name for test in tests if not test.excluded}
        for test in (*results.defined, *ids):
            self.defined[f"the test {test}"] |= test in taken
        left = [f"{name}{OF_STEP}{test}" for test in whole if test not in ids]
        others = [*left, *(narrowing.ids if narrowing else ())]
        given = Entries(run.cell, among([name, *ids.values(), *others], loosely=True), loosely=True)
        wanted = {test: Expectation(**given.settings_for(case)) for test, case in ids.items()}
        self._drop_profiles(name, ran, tests, {test for test in wanted if wanted[test].skip})
        self._say_remarks(name, ran, has_tests=bool(tests))
        for each in results.replaced:
            what = f"it calls {each} several times, and only the last call's tests are cases"
            self._space.not_checked(GapKind.NO_TESTS, f"{what}. Give each call a step", name)

        def judged(process: Process) -> bool:
            """Say whether a runner judges the process's exit code."""
            runner = tests[0].runner if tests else origins.OF_A_SOURCE
            if runner in runners.RUNNERS and runners.RUNNERS[runner].isolates:
                return bool(owner(Trace(process=process)))
            return runner != origins.OF_A_SOURCE and not written

        any_ran = any(test.result is not Result.SKIPPED for test in tests)
        return StepAttempt(
            id=name,
            command=tuple(command),
            seen=seen,
            tests=tests,
            owners=list(map(owner, seen.sightings)),
            outside=[p for p in seen.processes if p.code and not judged(p)],
            expectations=wanted,
            rerun_of=functools.partial(run.rerun, "--only"),
            uses=given.uses(ids.values()),
            others=others,
            left=left + [ids[test.name] for test in tests if test.excluded and _splits(command)],
            unasked=narrowing.unasked(name, ids.values()) if narrowing else (),
            listed=[each.name for each in ran.listed],
            unaccounted=results.unaccounted,
            announced=None if any_ran else runners.tests_run(ran.lines()),
            wrote_results=bool(written),
            is_a_runner=any(runner.is_step(ran.call) for runner in runners.RUNNERS.values())
            or any(test.runner == ON_STDOUT for test in tests),
            sharing=[each.name for each in runners.RUNNERS.values() if not each.isolates],
            sanitizer=run.target.sanitizer.name,
            kinds=self._executor.kinds(run.target.sanitizer.tools),
            obstacle=self._project.catching.take_failure() or fault,
            wrong_compiler=wrong_compiler(seen.last_lines),
        )

    def _say_remarks(self, step: str, ran: Ran, *, has_tests: bool) -> None:
        is_whole = not (self._narrowing or self._run.request.shard)
        for program in googletest.idle(ran) if is_whole and has_tests else ():
            what = "GoogleTest ran no test in it, as when a filter matches none"
            self._space.not_checked(GapKind.NOT_RUN, what, f"{program} in {step}")
        in_python = any(Path(each.program).name.startswith("python") for each in ran.seen.processes)
        if in_python and self._run.settings.preload and "PYTHONMALLOC" not in ran.call.environment:
            what = 'its allocator hides small objects. Set env.PYTHONMALLOC = "malloc"'
            if self._run.target.sanitizer.having(Trait.ADDRESSES):
                self._space.not_checked(GapKind.OWN_ALLOCATOR, what, "Python")
        for line in ran.lines():
            if runners.LEFT_OUT.match(line) or (is_whole and runners.DESELECTED.match(line)):
                self._space.not_checked(GapKind.NOT_RUN, "its runner skipped some tests", step)
            elif "PytestUnhandledThreadExceptionWarning: " in line:
                what = "pytest only warned of an exception in a thread"
                self._space.not_checked(GapKind.NOT_JUDGED, what, step)
        if ran.seen.finished.ok and not has_tests:
            for gap in only_printed(step, map(str.encode, ran.lines())):
                self._space.emit(gap)

    def _drop_profiles(self, step: str, ran: Ran, tests: Sequence[Test], skipped: set[str]) -> None:
        """Delete the coverage of tests that `cases` skips, since they were not checked."""
        if not (skipped and self._run.target.coverage):
            return
        owner, folder = runners.owners(tests), self._project.harness.profiles
        owned = {p.pid: owner(Trace(process=p)) for p in ran.seen.processes if p.sanitized}
        for path in folder.glob("*-*.profraw"):
            if ran.wrote(path) and owned.get(int(path.name.partition("-")[0])) in skipped:
                path.unlink()
        for name in skipped - {*owned.values()} if None in owned.values() else ():
            what = "coverage may count what it reached, since it has no process of its own"
            self._space.not_checked(GapKind.NOT_MEASURED, what, f"{step}{OF_STEP}{name}")

    def _results(self, ran: Ran) -> list[Path]:
        """Return the files of `results` that the step wrote."""
        literal = {"dir": globs.escape(ran.call.work), "root": globs.escape(ran.call.root)}
        written: set[Path] = set()
        for pattern in self._run.settings.results:
            filled = placeholders.fill(pattern, {**self._project.values, **literal})
            if fresh := list(filter(ran.wrote, globs.expand(filled, ran.call.root))):
                written.update(fresh)
                self.unwritten = [each for each in self.unwritten if each != pattern]
        return sorted(written)


def _splits(command: Sequence[str]) -> bool:
    """Return whether tests that it leaves out can only be those of other shards."""
    return "shard" in placeholders.names(command) and not any("--filter" in w for w in command)

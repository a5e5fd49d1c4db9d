"""Runs a `command` cell: its controls, its set-up and its steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sanmatrix.cases import known
from sanmatrix.cases.controls import verdict
from sanmatrix.cell import accounts, schedule, selection
from sanmatrix.errors import ConfigError, EvidenceError, ToolError, UnsupportedError
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.base import Controls
from sanmatrix.harness import controls, project_coverage
from sanmatrix.harness.project_evidence import ProjectEvidence
from sanmatrix.harness.trial import attempt
from sanmatrix.kinds.command import again
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project, Run
from sanmatrix.kinds.command.spec import PlantedCommand
from sanmatrix.kinds.command.steps import Steps
from sanmatrix.records import Case, Status, uses
from sanmatrix.records.facts import StepRun, TestRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation


def _control_work(project: Project) -> list[schedule.Work]:
    """The controls that are source files."""
    harness, run = project.harness, project.run
    patterns = [each for each in run.settings.controls if isinstance(each, str)]
    key, cells = run.cell.key("controls"), run.matrix.siblings(run.cell)
    planted = controls.read_own(harness, patterns, key, cells)
    for each in (each for each in run.settings.controls if isinstance(each, PlantedCommand)):
        controls.demand_reportable([each.finding], cells, key)
    # The project's build has controls of its own in C and in Rust.
    further = [
        each for each in harness.prepare(planted) if each.name not in project.build.languages
    ]
    supplied = controls.supplied_by(harness, [project.build, *further])
    return [*controls.shipped(harness, supplied), *controls.own(harness, planted)]


def _planted_commands(project: Project) -> Iterator[Case]:
    """The controls that the project builds itself, of the kinds that this cell can report."""
    executor, run = project.harness.executor, project.run
    for index, planted in enumerate(run.settings.controls, 1):
        if not isinstance(planted, PlantedCommand):
            continue
        if planted.finding not in executor.kinds(run.target.sanitizer.tools):
            continue
        name, launch = f"control/command-{index}", project.launch(planted.run)
        expected = Expectation(finding=planted.finding, only_finding=True)
        try:
            trial = attempt(executor, name, launch, expected)
        except ToolError as error:
            yield Case(id=name, status=Status.ERROR, message=str(error))
            continue
        run.journal.take(Inventory.of_control(name, trial.seen, planted.finding))
        trial.keep(kept := CaseFiles(run.space.results, name, "controls"))
        case = trial.case(StepRun(command=tuple(launch.argv), tests=None))
        replay = kept.replay(executor, launch)
        yield verdict(replace(case, replay=replay, rerun=run.rerun(), files=kept.name))


def _tests_ran(run: Run, with_programs: set[str]) -> Iterator[Case]:
    """A control that fails if a step ran no test, and no other step shows that it ran any."""
    counts = {c.id: c.facts.tests for c in run.journal.cases if isinstance(c.facts, StepRun)}
    unread = {name for name, count in counts.items() if count is None}
    if (
        any(counts.values())
        or unread & with_programs
        or any(c.findings for c in run.journal.cases if c.fails)
    ):
        return
    if 0 in counts.values():
        message = "the test runner says that it ran no tests, or all are skipped"
        yield Case(id="evidence/tests", status=Status.MISSED, message=message)
    elif not run.target.sanitizer.tools:
        what = "no summary of a known test runner shows it"
        run.space.not_checked(GapKind.NO_TESTS, what, "that any test ran")


def _review(run: Run, steps: Steps, names: Sequence[str]) -> None:
    """Hold the task's `known`, `cases` and `results` to what the steps turned out to have."""
    cases, shard, narrowed = run.journal.cases, run.request.shard, run.request.narrowed
    in_parts = shard is not None and shard.total > 1
    whole = {case.id for case in cases if isinstance(case.facts, StepRun) and case.facts.complete}
    every = [case.id for case in cases]
    # Each step runs other tests in the other shards.
    every += [f"{name}/other shards" for name in names if in_parts]
    accepted = known.entries(run.cell)
    for name in names:
        if in_parts or name not in whole:
            every += {*known.tests_named(accepted, name)}.difference(every)
    run.journal.settle(known.review(accepted, cases, every, narrowed=narrowed))
    if narrowed or any(case.is_red for case in cases):
        return
    for pattern in steps.unwritten:
        raise EvidenceError(f'{run.cell.key("results")}: no step wrote a file "{pattern}".')
    applied, tests = uses.total(steps.uses), sum(isinstance(c.facts, TestRun) for c in cases)
    if in_parts:
        run.journal.leave(applied, steps.left)
        return
    for why in uses.remainder(applied, f"the {tests} tests"):
        raise ConfigError(f"{run.cell.file}: {why}")


def run(run: Run) -> None:
    journal, request = run.journal, run.request
    commands = {f"step-{number}": each for number, each in enumerate(run.settings.steps, 1)}
    narrowing = None
    if request.narrowed and commands:
        narrowing = Narrowing(request, list(selection.earlier(run.space, run.cell.name)))
        commands = {name: each for name, each in commands.items() if not narrowing.may_skip(name)}
        if not commands:
            raise UnsupportedError(selection.NOTHING_FAILED)
    project = Project(run)
    schedule.run_all(journal, request, _control_work(project))
    if broken := project.set_up():
        journal.add(broken)
        again.explain(project, commands)
        return
    if not commands:
        raise ConfigError(
            f"{run.cell.key('steps')}: the project builds, but the command that runs its tests is "
            "missing. Fill it in."
        )
    steps, budget = Steps(project, narrowing), schedule.Budget(run.settings.budget)
    waiting = list(commands)
    for name, command in commands.items():
        journal.expect(waiting)
        cases = again.merged([steps.run(name, command, each) for each in range(request.repeat)])
        waiting.remove(name)
        journal.expect([*(case.id for case in cases), *waiting])
        for case in cases:
            journal.add(case)
    journal.fail(budget.overrun())
    if narrowing:
        narrowing.check()
    evidence = ProjectEvidence(project.build, steps.samples, run.settings.audit)
    harness, linked = project.harness, project.build.config.runtime
    if run.target.coverage:
        found = project_coverage.objects(project.build, evidence.binaries)
        journal.take(Inventory(objects=tuple(found)))
    accounts.measure_coverage(run, linked, [harness.profiles, project.build.wrapper.profiles])
    shown, inventory = evidence.controls()
    journal.take(inventory)
    for control in shown:
        journal.add_control(control)
    if any(unit.language == "c++" for unit in inventory.units):
        planted = project.build.container_controls()
        work = controls.shipped(harness, [Controls(planted=planted)]) if planted else []
        schedule.run_all(journal, request, work)
    for control in [*_planted_commands(project), *_tests_ran(run, steps.with_programs)]:
        journal.add_control(control)
    accounts.close(run, harness.executor, linked)
    _review(run, steps, list(commands))
    again.explain(project, commands)

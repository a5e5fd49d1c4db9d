"""Runs a `command` cell: its controls, its set-up and its steps."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sanmatrix.cases.names import OF_STEP
from sanmatrix.cell import controls, own_build, selection, suite
from sanmatrix.cell.journal import Work
from sanmatrix.diagnose import conflicts
from sanmatrix.diagnose.conflicts import Again
from sanmatrix.errors import EvidenceError, ToolError, UnsupportedError
from sanmatrix.facts.units import Unit
from sanmatrix.judge.attempts import (
    Attempt,
    Measurement,
    Obstructed,
    Offered,
    ProgramAttempt,
    Role,
)
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.verdict import Case
from sanmatrix.kinds.command import leftovers
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project, Run
from sanmatrix.kinds.command.spec import PlantedCommand
from sanmatrix.kinds.command.steps import Steps
from sanmatrix.matrix import placeholders
from sanmatrix.run import reach, samples
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Expectation
from sanmatrix.sanitizers.table import Trait


def _control_work(project: Project) -> list[Work]:
    """Return the controls that are source files."""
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


def _planted_command(project: Project, name: str, planted: PlantedCommand) -> Attempt:
    # Our own controls link the runtime, and would refuse a second one.
    launch = project.launch(planted.run, preload=planted in project.run.settings.controls)
    executor, launch = project.harness.executor, replace(launch, planted=True)
    try:
        seen = executor.execute(launch)
    except ToolError as error:
        return Obstructed(id=name, role=Role.CONTROL, why=str(error))
    project.samples.append(samples.sample(project.build, launch, seen))
    (kept := CaseFiles(project.run.space.results, name, "controls")).logs(launch, seen.finished)
    return ProgramAttempt(
        id=name,
        role=Role.CONTROL,
        expected=Expectation(finding=planted.finding, only_finding=True),
        runs=((seen, 1),),
        inventory=Inventory.of_control(seen, planted.finding),
        replay=kept.replay(executor, launch),
        rerun=project.run.rerun(),
        files=kept.name,
    )


def _later_controls(project: Project, units: Iterable[Unit]) -> Iterator[Work]:
    """Yield the controls that depend on what was built, if this cell can report them."""
    harness = project.harness
    if any(unit.language == "c++" for unit in units) and (
        more := project.build.container_controls()
    ):
        yield from controls.shipped(harness, [more])
    kinds = harness.executor.kinds(harness.target.sanitizer.tools)
    given = enumerate(project.run.settings.controls, 1)
    ways = project.catching.controls() if harness.target.sanitizer.having(Trait.ADDRESSES) else ()
    for name, planted in (*((f"control/command-{index}", each) for index, each in given), *ways):
        if isinstance(planted, PlantedCommand) and planted.finding in kinds:
            check = functools.partial(_planted_command, project, name)
            yield Work(name, functools.partial(check, planted), control=True, serial=True)


def _explain(project: Project, commands: Mapping[str, Sequence[str]]) -> None:
    """Give hints. A step may have side effects, so it runs again only under `--blame`."""
    run = project.run
    record = run.journal.record

    def once(built: Project, case: Case) -> Case | None:
        step = case.id.partition(OF_STEP)[0]
        only = replace(run.request, only=(case.id,), failed=False)
        attempt = Steps(built, Narrowing(only, [record])).run(step, commands[step])
        return next((c for c in built.run.journal.weigh(attempt).cases if c.id == case.id), None)

    @functools.cache
    def plain() -> Project | None:
        other: Run = run.aside().at({"sanitizer": "none"})
        built = Project(other, work=run.space.new_scratch() / "work")
        return None if built.set_up() else built

    def unsanitized(case: Case) -> Case | None:
        return once(built, case) if (built := plain()) else None

    # A build among the sources would be replaced by the other one.
    apart = "dir" in placeholders.names(word for each in run.settings.setup for word in each)
    again = Again(
        lambda case, options: once(project.aside(options), case), unsanitized if apart else None
    )
    # A step that only repeats the failures of its tests needs no run of its own.
    told = {c.id.partition(OF_STEP)[0] for c in record.cases if c.is_red and OF_STEP in c.id}
    cases = [case for case in record.cases if case.id not in told]
    conflicts.explain(run, again if run.request.blame else None, cases)


def run(run: Run) -> None:
    journal, request = run.journal, run.request
    commands = {f"step-{number}": each for number, each in enumerate(run.settings.steps, 1)}
    narrowing = None
    if request.narrowed:
        narrowing = Narrowing(request, list(selection.earlier(run.space, run.cell.name)))
        commands = {name: each for name, each in commands.items() if not narrowing.may_skip(name)}
        if not commands:
            raise UnsupportedError(selection.NOTHING_FAILED)
    project = Project(run)
    journal.run(_control_work(project))
    if broken := project.set_up():
        journal.add(broken)
        _explain(project, commands)
        return
    steps, start = Steps(project, narrowing), time.monotonic()
    journal.expect(cases=tuple(commands), budget=run.settings.budget)
    with leftovers.noticing(project):
        for name, command in commands.items():
            journal.add(steps.run(name, command, request.repeat))
    journal.add(Measurement(seconds=time.monotonic() - start))
    if narrowing:
        narrowing.check()
    journal.add(own_build.attempt(project.build, project.samples, run.settings.audit))
    if lack := project.catching.lack(project.samples):
        journal.add(Obstructed(id="evidence/ir", role=Role.CONTROL, why=lack))
    tasks = run.matrix.tasks.values()
    if any(getattr(each.settings, "modules_of", None) == run.cell.task for each in tasks):
        project.catching.keep_modules()
    journal.run(list(_later_controls(project, journal.inventory.units)))
    if run.target.watched:
        journal.add(Offered(ran=reach.of_build(project.build, project.samples) | steps.defined))
    suite.close(run, project.harness, project.build.wrapper.profiles)
    sound = not (request.narrowed or any(case.is_red for case in journal.cases))
    for pattern in steps.unwritten if sound else ():
        raise EvidenceError(f'{run.cell.key("results")}: no step wrote a file "{pattern}".')
    _explain(project, commands)

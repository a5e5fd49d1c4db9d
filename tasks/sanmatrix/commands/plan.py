"""`plan`: writes the jobs of one event for GitHub Actions. It provisions nothing."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.cell.request import count
from sanmatrix.commands import jobs
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import ToolError, UsageError, plural, unknown
from sanmatrix.judge import gate
from sanmatrix.judge.verdict import CellStatus
from sanmatrix.matrix import Matrix
from sanmatrix.matrix.settings import EVENTS
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.stored import ownership, reading
from sanmatrix.stored.plan import load_plan


def _tell_github(**outputs: str) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with open(path, "ab") as stream:
            stream.writelines(f"{name}={value}\n".encode() for name, value in outputs.items())


def _show(terminal: Terminal, matrix: Matrix, planned: Sequence[jobs.Job]) -> None:
    tasks = {cell.name: cell.task for cell in matrix.cells}
    groups = collections.defaultdict(list)
    for job in planned:
        groups[str(job["stage"]), tasks[job["cell"]], job["runner"]].append(job["timeout"])
    rows = [(*group, str(len(limits)), f"{max(limits)} min") for group, limits in groups.items()]
    terminal.table([("stage", "task", "runner", "jobs", "limit"), *rows])


def _needed_by(matrix: Matrix, task: str) -> Iterator[str]:
    for need in matrix.tasks[task].settings.needs:
        yield need
        yield from _needed_by(matrix, need)


def _start_stage(terminal: Terminal, matrix: Matrix, plan: Path, stage: int, results: Path) -> None:
    """Tell GitHub the jobs of a stage whose needed tasks have passed in every planned cell."""
    owed = load_plan(plan, matrix.cells, host_name())
    cells = gate.judge(reading.read([results], matrix.root), owed).cells
    not_passed = {c.cell.task for c in cells if c.planned and c.state is not CellStatus.PASSED}
    tasks = {cell.name: cell.task for cell in matrix.cells}
    ready, blocked = [], {}
    for job in json.loads(files.read_text(plan))["include"]:
        if job.get("stage") != stage:
            continue
        task = tasks.get(job["session"])
        if task and (causes := sorted(not_passed.intersection(_needed_by(matrix, task)))):
            blocked[task] = ", ".join(causes)
        else:
            ready.append(job)
    for task, needs in blocked.items():
        terminal.say(f"{task} does not run: it needs {needs}, which did not pass.", "yellow")
    terminal.say(f"{plural(len(ready), 'job')} of stage {stage} may start")
    _tell_github(jobs=json.dumps(ready))


def main(call: Invocation) -> None:
    parser = Parser("nox -s plan --")
    parser.option("--event", f"one of {', '.join(EVENTS)}")
    parser.option("--profile", "the reliability profile of a manual run; the default is soak")
    parser.flag("--checkout", "only say whether a checkout needs its submodules")
    parser.option("--stage", "only say which jobs of this stage may start", type=count, metavar="N")
    parser.option(
        "--after", "the records that decide that; default: build/results", metavar="FOLDER"
    )
    options, matrix, terminal = parser.read(call.words), call.matrix, Terminal()
    if options.checkout:
        terminal.say(f"submodules={jobs.submodules(matrix)}")
        _tell_github(submodules=jobs.submodules(matrix))
        return
    path = matrix.folders.output / "plan.json"
    if options.stage:
        results = call.path(options.after) if options.after else matrix.folders.results
        _start_stage(terminal, matrix, path, options.stage, results)
        return
    event = options.event
    if event is None:
        raise UsageError(f"--event is needed. Choose from: {', '.join(EVENTS)}.")
    if event not in EVENTS:
        raise UsageError(f"--event: {unknown('event', event, EVENTS)}")
    try:
        # After a refusal, the gate must not be held to an earlier plan.
        ownership.claim(path, matrix.root).unlink(missing_ok=True)
        planned, notes = jobs.plan(matrix, event, options.profile)
        files.write_json(path, {"version": 1, "event": event, "include": planned})
        # The workflow skips a stage whose list is `[]`.
        stages = {
            f"stage{number}": json.dumps([job for job in planned if job["stage"] == number])
            for number in range(1, jobs.STAGES + 1)
        }
        _tell_github(event=event, **stages, output=files.relative(path.parent, matrix.root))
    except OSError as error:
        raise ToolError(f"cannot write {error.filename or path}: {error.strerror}.") from error
    if planned:
        _show(terminal, matrix, planned)
    else:
        notes.append(
            f"No task is on {event}, so the report will fail: nothing is checked. Add the event "
            "to a task's `on`, or remove its trigger from the workflow."
        )
    for note in notes:
        terminal.say(note, "yellow")
    terminal.say(f"{plural(len(planned), 'job')} for {event}: {path}")

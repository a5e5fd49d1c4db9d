"""`plan`: writes the jobs of one event for GitHub Actions. It provisions nothing."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from sanmatrix import files
from sanmatrix.cell.kind import Tools
from sanmatrix.cell.request import count
from sanmatrix.commands import caches, jobs, stages
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import ConfigError, ToolError, UsageError, unknown
from sanmatrix.kinds import KINDS
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.matrix.settings import EVENTS
from sanmatrix.reports.terminal import Terminal
from sanmatrix.stored import ownership


def _load(matrix: Matrix, cell: Cell, notes: list[str]) -> jobs.Load:
    kind = KINDS[cell.kind]
    try:
        cases, needed = kind.files(matrix, cell), kind.tools(matrix, cell, kind.request())
    except ConfigError as error:
        if cell.settings.shards > 1:
            raise
        # The job's record will say the same, and the other tasks still get their verdicts.
        notes.append(f"The jobs of {cell.task} will fail: {error}")
        cases, needed = [], Tools()
    return jobs.Load(cases=len(cases) or None, caches=caches.entries(matrix, cell, needed))


def _outputs(event: str, planned: Sequence[jobs.Job]) -> str:
    """The lines for `$GITHUB_OUTPUT`. The workflow skips a stage whose list is `[]`."""
    lists = {
        f"stage{n}": [job for job in planned if job.stage == n] for n in range(1, jobs.STAGES + 1)
    }
    lines = [f"{name}={json.dumps([asdict(job) for job in some])}" for name, some in lists.items()]
    return "\n".join([f"event={event}", *lines, ""])


def _write(path: Path, event: str, planned: Sequence[jobs.Job]) -> None:
    files.write_json(path, {"version": 1, "event": event, "include": list(map(asdict, planned))})
    _tell_github(_outputs(event, planned))


def _tell_github(lines: str) -> None:
    if output := os.environ.get("GITHUB_OUTPUT"):
        with open(output, "ab") as stream:
            stream.write(lines.encode())


def _show(terminal: Terminal, matrix: Matrix, planned: Sequence[jobs.Job]) -> None:
    tasks = {cell.name: cell.task for cell in matrix.cells}
    groups = collections.defaultdict(list)
    for job in planned:
        groups[str(job.stage), tasks[job.cell], job.runner].append(job.timeout)
    rows = [(*group, str(len(limits)), f"{max(limits)} min") for group, limits in groups.items()]
    terminal.table([("stage", "task", "runner", "jobs", "limit"), *rows])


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
        terminal.say(line := f"submodules={jobs.submodules(matrix)}")
        _tell_github(f"{line}\n")
        return
    path = matrix.folders.output / "plan.json"
    if options.stage:
        results = call.path(options.after) if options.after else matrix.folders.results
        ready, blocked = stages.ready(matrix, path, options.stage, results)
        for line in blocked:
            terminal.say(line, "yellow")
        terminal.say(
            f"{len(ready)} job{'s' * (len(ready) != 1)} of stage {options.stage} may start"
        )
        _tell_github(f"jobs={json.dumps(ready)}\n")
        return
    event = options.event
    if event is None:
        raise UsageError(f"--event is needed. Choose from: {', '.join(EVENTS)}.")
    if event not in EVENTS:
        raise UsageError(f"--event: {unknown('event', event, EVENTS)}")
    profile = jobs.profile_for(event, options.profile)
    notes = [
        f"{task} needs {need}, which is not on {event}, and runs without it."
        for task, need in jobs.unmet_needs(matrix, event)
    ]
    if options.profile and options.profile != profile:
        notes.append(f"--profile is for manual runs; {event} always takes {profile}.")
    try:
        # After a refusal, the gate must not be held to an earlier plan.
        ownership.claim(path, matrix.root).unlink(missing_ok=True)
        planned = jobs.plan(matrix, event, profile, lambda cell: _load(matrix, cell, notes))
        _write(path, event, planned)
        _tell_github(f"output={files.relative(path.parent, matrix.root)}\n")
    except OSError as error:
        raise ToolError(f"cannot write {error.filename or path}: {error.strerror}.") from error
    if planned:
        _show(terminal, matrix, planned)
    else:
        notes.append(
            f"No task is on {event}, so the report will fail: nothing is checked. Add the event "
            "to a task's `on`, or remove its trigger from the workflow."
        )
    for note in dict.fromkeys(notes):
        terminal.say(note, "yellow")
    terminal.say(f"{len(planned)} job{'s' * (len(planned) != 1)} for {event}: {path}")

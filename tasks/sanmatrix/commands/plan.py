"""`plan`: writes the jobs of one event for GitHub Actions. It provisions nothing."""

from __future__ import annotations

import collections
import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cell.kind import Tools
from sanmatrix.cell.request import count
from sanmatrix.commands import jobs, stages
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import ConfigError, ToolError, UsageError, unknown
from sanmatrix.kinds import KINDS
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.matrix.settings import EVENTS
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain import native


def _tools(matrix: Matrix, cell: Cell, needed: Tools) -> dict[str, object]:
    """A cache entry never changes, so cells share one only if they fill it alike."""
    pins, sanitizer = matrix.pins_of(cell), SANITIZERS[cell.sanitizer or "none"]
    # Another sanmatrix may install the same pins under other names.
    installers = sorted((files.PACKAGE / "toolchain").glob("*.py"))
    for helper in (native.WITNESS, native.WRAPPER, native.FORK_SERVER):
        installers += sorted(helper.folder.glob("*.[ch]"))
    installers += (
        sorted((files.PACKAGE / "sanitizers" / "union").iterdir()) if sanitizer.has("union") else []
    )
    installers += sorted((files.PACKAGE / "llvm").glob("*/*.[ch]*"))
    tools: dict[str, object] = {"llvm": [pins.llvm, *map(files.file_digest, installers)]}
    tools |= {tool.name: None for tool in sanitizer.tools if not tool.clang}
    # Whether the plugin for IR is among them.
    tools["llvm"] = [tools["llvm"], needed.wrapper or (bool(sanitizer.tools) and needed.ir)]
    if other := {k: v for k, v in cell.other_side.items() if k in ("llvm", "sanitizer")}:
        tools["llvm"] = [tools["llvm"], other]
    if needed.rust:
        std = needed.rust_std and sanitizer.rust
        tools[f"rust-{std}" if std and pins.rust.build_std else "rust"] = pins.rust
    if needed.alive2:
        key = f"{matrix.path.name}: tools.alive2.inputs"
        tools["alive2"] = [pins.alive2, globs.digest(matrix.root, pins.alive2.inputs, key)]
    return tools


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
    return jobs.Load(cases=len(cases) or None, tools=_tools(matrix, cell, needed))


def _outputs(event: str, planned: Sequence[jobs.Job]) -> str:
    """The lines for `$GITHUB_OUTPUT`. The workflow skips a stage whose list is `[]`."""
    lists = {"include": planned}
    for stage in range(1, jobs.STAGES + 1):
        lists[f"stage{stage}"] = [job for job in planned if job.stage == stage]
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
    path = matrix.root / "build" / "plan.json"
    if options.stage:
        results = call.path(options.after) if options.after else path.with_name("results")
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
        path.unlink(missing_ok=True)
        planned = jobs.plan(matrix, event, profile, lambda cell: _load(matrix, cell, notes))
        _write(path, event, planned)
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

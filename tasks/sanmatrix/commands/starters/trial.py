"""Runs a proposal in the copy of the project, and mends what that run shows."""

from __future__ import annotations

import json
import shutil
from dataclasses import replace

from sanmatrix import files
from sanmatrix.commands import lifecycle
from sanmatrix.commands.starters.scratch import Scratch
from sanmatrix.commands.starters.task import COMPILERS, Proposal
from sanmatrix.diagnose.conflicts import FAKE_STACK, OF_A_LOST_ROOT
from sanmatrix.errors import SanmatrixError
from sanmatrix.events import Event, Progress, Uncaught
from sanmatrix.judge.verdict import Case, Record, Status
from sanmatrix.kinds import KINDS, load
from sanmatrix.reports.terminal import Terminal

# A suite that is still running by then has started its tests.
_SECONDS = 180


def _run(scratch: Scratch, task: Proposal) -> tuple[Record, Proposal]:
    """Return its record, and the task as it must be to check the IR that the run made."""
    path, terminal, ways = scratch.copy / "matrix.toml", Terminal(), set[str]()

    def listen(event: Event) -> None:
        ways.update(event.ways if isinstance(event, Uncaught) else ())
        if isinstance(event, Progress):
            terminal(event)

    files.write_atomic(path, f'[tasks.t]\nsanitizer = "{task.sanitizer}"\n{task.text}')
    (cell,) = (matrix := load(path)).cells
    limit = min(cell.settings.timeout, _SECONDS, scratch.left)
    cell, kind = replace(cell, settings=replace(cell.settings, timeout=limit)), KINDS[cell.kind]
    try:
        record = lifecycle.run_cell(matrix, cell, kind, kind.request(), listen)
    finally:
        shutil.rmtree(matrix.folders.working, ignore_errors=True)
    listed = matrix.folders.results.glob(f"{cell.name}/inventory.json")
    units = (unit for each in listed for unit in json.loads(each.read_bytes())["units"])
    if ways:
        task = replace(task, intercept=(*COMPILERS, *sorted(ways)))
    has_ir = ways or any(unit["language"] == "ir" for unit in units)
    return record, replace(task, sanitizer="irsan") if has_ir else task


def _ran(case: Case) -> bool:
    return case.status not in (Status.BUILD_ERROR, Status.ERROR, Status.SKIPPED)


def _doubtful(record: Record) -> int:
    """Return how many of its cases a collector that scans the stack may have failed."""
    red = (case for case in record.cases if case.is_red and case.status is not Status.TIMEOUT)
    return sum({each.kind for each in case.findings} <= {*OF_A_LOST_ROOT, "segv"} for case in red)


def tried(scratch: Scratch, task: Proposal) -> tuple[Proposal, bool]:
    """Return the task, mended or with what went wrong, and whether it ran checked tests."""
    print(f"Trying {task.found} in the copy.", flush=True)
    try:
        record, mended = _run(scratch, task)
        if mended.intercept != task.intercept:
            record, mended = _run(scratch, mended)
        ran = any(map(_ran, record.cases))
        works = ran and not any(control.is_red for control in record.controls)
        if works and _doubtful(record) and "\noptions" not in task.toml:
            more = f"# {FAKE_STACK.meaning}.\n{FAKE_STACK.setting}\n"
            other, _ = _run(scratch, without := replace(mended, toml=mended.toml + more))
            mended = without if _doubtful(other) < _doubtful(record) else mended
        red = (case.message for case in (*record.cases, *record.controls) if case.is_red)
        why = next(red, None) or "; ".join(record.reasons)
    except SanmatrixError as error:
        mended, works, why = task, False, str(error)
    said = "".join(filter(str.isprintable, " ".join(why.split())))
    guess = f"{task.guess} In a trial it ran no checked test: {said}".strip()
    return mended if works else replace(mended, guess=guess), works

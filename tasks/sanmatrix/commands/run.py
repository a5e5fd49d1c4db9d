"""Runs the cells behind one session name."""

from __future__ import annotations

import itertools
import os
import secrets
import sys
from dataclasses import replace
from pathlib import Path

import psutil

from sanmatrix import files, process
from sanmatrix.cell.kind import Kind
from sanmatrix.cell.request import Request
from sanmatrix.commands import arguments
from sanmatrix.commands.invocation import Invocation
from sanmatrix.commands.lifecycle import claim, host_gap, run_cell
from sanmatrix.errors import EvidenceError, UsageError, unknown
from sanmatrix.judge.verdict import CellStatus, Record
from sanmatrix.kinds import KINDS
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.reports import annotations as workflow_commands
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.stored.record import FILE_NAME

# The workers of `nox -j` know their run by their parent.
_RUN = secrets.token_hex()


def cells_named(matrix: Matrix, name: str, emulate: bool) -> list[Cell]:
    """Return the one cell of that name, or this host's cells under a shorter name."""
    named = [cell for cell in matrix.grid if name in (cell.name, cell.group, cell.task)]
    if not named:
        names = {n for cell in matrix.cells for n in (cell.name, cell.group, cell.task) if n}
        raise UsageError(unknown("session", name, names))
    here = [
        c
        for c in named
        if not c.absent and (c.name == name or not host_gap(c, KINDS[c.kind], emulate))
    ]
    if not here:
        reasons = dict.fromkeys(c.absent or f"its cells are for {c.platform}" for c in named)
        raise UsageError(f"{name} has no cell for this host, {host_name()}: {'; '.join(reasons)}.")
    return here


def _request(call: Invocation, kind: Kind) -> Request:
    try:
        request = arguments.request_for(kind, call.words, call.cwd)
        outputs = [request.output] if request.output else []
    except UsageError as error:
        if "output" not in kind.options or {"-h", "--help"} & set(call.words):
            raise
        # A release gate must not find an earlier pass where this call's result belongs.
        words = [part for word in call.words for part in word.split("=", 1)]
        outputs = [b for a, b in itertools.pairwise(words) if a == "--output" and b[:1] != "-"]
        request = kind.request(rejected=str(error))
    return replace(
        request,
        run=f"{call.parent}-{psutil.Process(call.parent).create_time()}" if call.parent else _RUN,
        copies=tuple(str(call.path(output)) for output in outputs if output),
    )


def _for_cell(request: Request, cell: Cell, name: str, alone: bool) -> Request:
    rejected = request.rejected
    if not alone and any(copy.endswith(".json") for copy in request.copies):
        rejected = f"{name} has several cells, and --output names one file. Name a folder."
    copies = tuple(
        copy if copy.endswith(".json") else os.path.join(copy, cell.name, FILE_NAME)
        for copy in request.copies
    )
    return replace(request, outright=cell.name == name, copies=copies, rejected=rejected)


def _annotate(record: Record, root: Path) -> None:
    # GitHub takes paths from the top of the repository, and the root may lie below that.
    under = files.relative(root, Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve())
    encoding = sys.stdout.encoding or "utf-8"
    for command in workflow_commands.for_record(record, "." if os.path.isabs(under) else under):
        print(command.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _debug(folder: Path, record: Record, terminal: Terminal) -> None:
    for case in record.cases:
        script = folder / (case.files or "") / "replay.py"
        if case.is_red and script.is_file():
            terminal.say(f"debugging {case.id}", "bold")
            process.hand_over([sys.executable, script, "--debug"])
            return
    terminal.say("--debug: no case that failed left a program to start.", "yellow")


def main(call: Invocation, name: str) -> None:
    kind = KINDS[cells_named(call.matrix, name, "--emulate" in call.words)[0].kind]
    request = _request(call, kind)
    cells = cells_named(call.matrix, name, request.emulate)
    paths = [claim(call.matrix, cell, kind, request) for cell in cells]
    terminal = Terminal(request.verbose)
    done: list[Record] = []
    with process.supervised(call.parent):
        for cell in cells:
            asked = _for_cell(request, cell, name, alone=len(cells) == 1)
            done.append(run_cell(call.matrix, cell, kind, asked, terminal))
            if os.environ.get("GITHUB_ACTIONS") == "true":
                _annotate(done[-1], call.matrix.root)
            if (request.fail_fast or request.debug) and done[-1].status is CellStatus.FAILED:
                break
    if request.debug:
        _debug(paths[len(done) - 1].parent, done[-1], terminal)
    if red := [r for r in done if r.status in (CellStatus.FAILED, CellStatus.ERROR)]:
        raise EvidenceError(", ".join(f"{record.label} {record.status}" for record in red))
    if not any(r.status is CellStatus.PASSED or r.idle for r in done):
        raise EvidenceError("every cell was skipped, so nothing was checked")
    kind.check_session(request, done)

"""`provision`: installs ahead of time what this host's cells need."""

from __future__ import annotations

from sanmatrix import process
from sanmatrix.cell.kind import Tools
from sanmatrix.commands import lifecycle
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.commands.run import cells_named
from sanmatrix.errors import SanmatrixError, ToolError, plural
from sanmatrix.events import Event, Note
from sanmatrix.folders import cache_folder
from sanmatrix.kinds import KINDS
from sanmatrix.reports.terminal import Terminal


def main(call: Invocation) -> None:
    parser = Parser("nox -s provision --")
    parser.add_argument("sessions", nargs="*", metavar="SESSION", help="only what these need")
    parser.flag("--emulate", "also what emulated cells need")
    options, matrix, terminal = parser.read(call.words), call.matrix, Terminal()
    named = [c for name in options.sessions for c in cells_named(matrix, name, options.emulate)]
    asked = named or matrix.cells
    cells = [c for c in asked if not lifecycle.host_gap(c, KINDS[c.kind], options.emulate)]
    said: set[Note] = set()

    def emit(event: Event) -> None:
        if not (isinstance(event, Note) and event in said):
            terminal(event)
        said.update([event] if isinstance(event, Note) else [])

    problems: dict[str, list[str]] = {}
    with process.supervised(call.parent):
        for cell in {(c.task, c.sanitizer, c.llvm, c.platform): c for c in cells}.values():
            kind = KINDS[cell.kind]
            with lifecycle.unrecorded(matrix, cell, kind.request(), emit) as run:
                try:
                    # What the sanitizer needs is worth having, even if the task's files are wrong.
                    run.provision(Tools())
                    run.provision(kind.tools(matrix, cell, run.request))
                except SanmatrixError as error:
                    # Without LLVM no other cell can do better, and one message will do.
                    if "llvm" not in run.target.tools.used:
                        raise
                    problems.setdefault(str(error), []).append(cell.task)
    if problems:
        lines = [
            f"{', '.join(dict.fromkeys(tasks))}: {problem}" for problem, tasks in problems.items()
        ]
        raise ToolError("\n".join(lines))
    terminal.say(f"The tools for {plural(len(cells), 'cell')} are in {cache_folder()}.")

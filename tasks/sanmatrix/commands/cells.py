"""`cells`: the grid, and why a cell is absent. It provisions nothing."""

from __future__ import annotations

from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import UsageError, plural, unknown
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import host_name


def main(call: Invocation) -> None:
    parser = Parser("nox -s cells --")
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="show only these tasks")
    matrix, terminal, host = call.matrix, Terminal(), host_name()
    chosen = parser.read(call.words).tasks or list(matrix.tasks)
    reasons: dict[str, int] = {}
    for name in chosen:
        if name not in matrix.tasks:
            raise UsageError(unknown("task", name, matrix.tasks))
        platforms = list(map(str, matrix.tasks[name].axes["platform"]))
        rows: dict[str, dict[str, str]] = {}
        for cell in (cell for cell in matrix.grid if cell.task == name):
            mark = "here" if cell.platform == host else "yes"
            if cell.absent:
                mark = f"no [{reasons.setdefault(cell.absent, len(reasons) + 1)}]"
            rows.setdefault(cell.name.removesuffix(f"-{cell.platform}"), {})[cell.platform] = mark
        heads = [f"{name} ({matrix.tasks[name].kind})", *platforms]
        terminal.table(
            [heads, *([row, *map(marks.__getitem__, platforms)] for row, marks in rows.items())]
        )
        terminal.say()
    for reason, number in reasons.items():
        terminal.say(f"[{number}] {reason}")
    cells = [cell for cell in matrix.cells if cell.task in chosen]
    here = sum(cell.platform == host for cell in cells)
    terminal.say(
        f"{plural(len(cells), 'cell')}, {here} for this host ({host}). "
        f"A session is a row with its platform{f', as in {cells[0].name}' if cells else ''}; "
        "a task's name runs all of its cells for this host."
    )

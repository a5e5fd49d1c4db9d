"""Turns cells into Nox sessions. Listing them loads none of the code that runs them."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import nox
import nox.registry

from sanmatrix.errors import ConfigError, SanmatrixError
from sanmatrix.kinds import load
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.matrix.expand import COMMANDS
from sanmatrix.reports.text import for_log
from sanmatrix.sanitizers.platforms import host_name

# SIGTERM to a `nox -j` parent orphans its workers, so a worker watches for the parent's end.
_PARENT = os.getppid() if "--parallel-worker" in sys.argv else None


def _not_about_uv(entry: logging.LogRecord) -> bool:
    return entry.msg != "uv binary not found."


def register(path: str | os.PathLike[str]) -> None:
    # Nox looks for uv before every session, also one with no environment, and says so.
    logging.getLogger("nox").addFilter(_not_about_uv)
    try:
        _register(load(path))
    except ConfigError as error:
        print(for_log(str(error)), file=sys.stderr)
        raise SystemExit(2) from None


def _register(matrix: Matrix) -> None:
    taken = set(nox.registry.get())

    def add(
        name: str, doc: str, command: str = "run", tags: Sequence[str] = (), default: bool = False
    ) -> None:
        def session(session: nox.Session) -> None:
            _call(session, matrix, command, [name] if command == "run" else [])

        if name in taken:
            raise ConfigError(
                f'{matrix.path.name}: duplicate session name "{name}": the noxfile has one '
                "already. Rename the task or that session."
            )
        session.__doc__ = doc
        nox.session(
            name=name,
            venv_backend="none",
            tags=tags,
            default=default,
            allow_parallel=command == "run",
        )(session)

    for name, doc in COMMANDS.items():
        add(name, doc, command=name)
    host = host_name()
    by_task: dict[str, list[Cell]] = {name: [] for name in matrix.tasks}
    for cell in matrix.cells:
        by_task[cell.task].append(cell)
    for task, cells in by_task.items():
        add(task, f"Run this host's {task} cells.")
        for group in dict.fromkeys(cell.group for cell in cells if cell.group):
            add(group, "Run this host's cells under this name.")
        for cell in cells:
            here = cell.platform == host
            doc = f"One {cell.kind} cell" + ("." if here else ", for another host.")
            # `nox -t asan` must not pick cells that cannot run here.
            add(cell.name, doc, tags=_tags(cell) if here else [cell.platform], default=here)


def _tags(cell: Cell) -> list[str]:
    """Return a cell's tags. An own axis also gets `name=value`, as two may share a value."""
    return [cell.task, *cell.words.values(), *(f"{k}={value}" for k, value in cell.axes.items())]


def _call(session: nox.Session, matrix: Matrix, command: str, names: Sequence[str]) -> None:
    from sanmatrix.commands.invocation import Invocation

    call = Invocation(
        matrix=matrix, words=session.posargs, cwd=Path(session.invoked_from), parent=_PARENT
    )
    try:
        call.run(command, names)
    except (SanmatrixError, OSError) as error:
        session.error(for_log(str(error).removesuffix(".")))

"""Which files and functions a task asks for."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from sanmatrix import files
from sanmatrix.cases import discovery
from sanmatrix.errors import ConfigError, UsageError, unknown
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.stored.suppressions import file_id

if TYPE_CHECKING:
    from sanmatrix.kinds.alive2.spec import Alive2Settings

# For each file its functions; None among them stands for all.
Targets = dict[str, set[str | None]]


def _entry(line: str, root: Path) -> tuple[str, str | None] | None:
    """Split a line into its longest start that names a file, and a function."""
    ends = [len(line), *reversed([gap.start() for gap in re.finditer(r"\s+", line)])]
    splits = [(line[:end], line[end:].strip()) for end in ends]
    if line[0] in "\"'" and line.count(line[0]) >= 2:
        path, _, rest = line[1:].partition(line[0])
        splits.append((path, rest.strip()))
    for path, function in splits:
        if len(path) < 1000 and (root / path.replace("\\", "/")).is_file():
            name = function.removeprefix("@")
            quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "\"'"
            return file_id(path.replace("\\", "/"), root), (name[1:-1] if quoted else name) or None
    return None


def read_list(text: str, name: str, root: Path) -> Targets:
    """Parse a list, whose lines are `<path> [function]` with `#` comments."""
    targets: Targets = {}
    for number, whole in enumerate(text.splitlines(), 1):
        if line := re.sub(r"(^|\s)#.*", "", whole).strip():
            entry = _entry(line, root)
            if entry is None:
                raise ConfigError(
                    f"{name}:{number}: {shlex.quote(line)} does not start with a file under "
                    f"{root}. A line is `<path> [function]`."
                )
            targets.setdefault(entry[0], set()).add(entry[1])
    if not targets:
        raise ConfigError(f"{name}: the list has no entries.")
    return targets


def _caught(matrix: Matrix, cell: Cell, task: str) -> list[Path]:
    """Return the modules that one cell of the task has left, and at best one of the same level."""
    suites = {each.task for each in matrix.cells if each.kind == "command"}
    if task not in suites:
        raise ConfigError(f"{cell.key('modules_of')}: {unknown('command task', task, suites)}")
    cells = [each for each in matrix.cells if each.task == task]
    cells.sort(key=lambda each: (each.platform != cell.platform, each.opt != cell.opt))
    results = matrix.folders.results
    for each in cells:
        folders = [results / each.name, *sorted(results.glob(f"{each.name}.shard-*"))]
        paths = (path for folder in folders for path in folder.glob("caught/*"))
        if modules := {path.name: path for path in paths if path.suffix in (".bc", ".ll")}:
            return sorted(modules.values())
    raise ConfigError(
        f"{cell.key('modules_of')}: {task} has left no modules. Run `nox -s {cells[0].name}` "
        "first. Its `intercept` must name the tools to which the compiler hands its IR."
    )


def of(matrix: Matrix, cell: Cell, settings: Alive2Settings, file: Path | None = None) -> Targets:
    """Return what the command line's `file` asks for, or else what the task does."""
    root, listed = matrix.root, settings.list
    if file:
        if not file.is_file():
            raise UsageError(f"there is no file {file}.")
        return {file_id(file.parent.resolve() / file.name, root): {None}}
    if listed:
        if not (root / listed).is_file():
            raise ConfigError(f"{cell.key('list')}: there is no file {root / listed}.")
        return read_list(files.read_text(root / listed), listed, root)
    task = settings.modules_of
    names = _caught(matrix, cell, task) if task else discovery.program_ids(matrix, cell)
    return {file_id(name, root): {None} for name in names}

"""Which files and functions a task asks for."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases import discovery
from sanmatrix.errors import ConfigError, UsageError
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.stored.suppressions import file_id

# For each file its functions; None among them stands for all.
Targets = dict[str, set[str | None]]


def _entry(line: str, root: Path) -> tuple[str, str | None] | None:
    """A path may hold spaces, so the longest start of the line that is a file is the path."""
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
    """Lines of `<path> [function]`, with `#` comments."""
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


def of(matrix: Matrix, cell: Cell, listed: str | None, file: Path | None = None) -> Targets:
    """What the command line's `file` asks for, or else the task's `list`, or else its globs."""
    root = matrix.root
    if file:
        if not file.is_file():
            raise UsageError(f"there is no file {file}.")
        return {file_id(file.parent.resolve() / file.name, root): {None}}
    if listed:
        if not (root / listed).is_file():
            raise ConfigError(f"{cell.key('list')}: there is no file {root / listed}.")
        return read_list(files.read_text(root / listed), listed, root)
    return {file_id(name, root): {None} for name in discovery.program_ids(matrix, cell)}

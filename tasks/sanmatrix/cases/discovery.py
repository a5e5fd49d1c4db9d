"""Which programs a task has."""

from __future__ import annotations

from pathlib import Path

from sanmatrix import globs
from sanmatrix.compile.suffixes import HEADERS
from sanmatrix.errors import ConfigError
from sanmatrix.matrix import Cell, Matrix

# The files beside a program that hold its expected output and its input.
SIBLINGS = (".expected", ".stdin")


def setup_folder(matrix: Matrix, cell: Cell) -> Path:
    has_programs = any("{setup}" in pattern for pattern in cell.settings.include)
    return matrix.folders.setup_of(cell.name, has_programs=has_programs)


def program_ids(matrix: Matrix, cell: Cell) -> list[str]:
    """Return the programs that `include` names, without headers and expected outputs."""
    root, settings = matrix.root, cell.settings
    own = tuple(suffix for compiler in matrix.compilers.values() for suffix in compiler.suffixes)
    dropped = set(globs.find(root, settings.sources, cell.key("sources")))
    dropped.update(globs.find(root, settings.exclude, cell.key("exclude")))
    made = globs.escape(setup_folder(matrix, cell))
    include = [pattern.replace("{setup}", made) for pattern in settings.include]
    ids = [
        case
        for case in globs.find(root, include, cell.key("include"))
        if case not in dropped and (case.endswith(own) or not case.endswith(SIBLINGS + HEADERS))
    ]
    if settings.include and not ids:
        raise ConfigError(
            f"{cell.key('include')}: no program is left after `exclude` and `sources`."
        )
    return ids

"""Which programs a task has."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable

from sanmatrix import globs
from sanmatrix.compile.suffixes import HEADERS
from sanmatrix.errors import ConfigError
from sanmatrix.matrix import Cell, Matrix

# The files beside a program that hold its expected output and its input.
SIBLINGS = (".expected", ".stdin")
# What stands between a step's id and the name of one of its tests.
OF_STEP = "::"


def program_ids(matrix: Matrix, cell: Cell) -> list[str]:
    """A wide glob also finds what only goes with the programs, which is left out."""
    root, settings = matrix.root, cell.settings
    own = tuple(suffix for compiler in matrix.compilers.values() for suffix in compiler.suffixes)
    dropped = set(globs.find(root, settings.sources, cell.key("sources")))
    dropped.update(globs.find(root, settings.exclude, cell.key("exclude")))
    ids = [
        case
        for case in globs.find(root, settings.include, cell.key("include"))
        if case not in dropped and (case.endswith(own) or not case.endswith(SIBLINGS + HEADERS))
    ]
    if settings.include and not ids:
        raise ConfigError(
            f"{cell.key('include')}: no program is left after `exclude` and `sources`."
        )
    return ids


@functools.cache
def _matcher(pattern: str) -> Callable[[str], bool]:
    plain = pattern.replace("\\", "/").removeprefix("./").rstrip("/")
    spellings = {plain, plain.replace("**/", "")}
    # A name may hold braces itself, and a folder names all that is in it.
    tests = [globs.matcher(each, braces=braces) for each in spellings for braces in (False, True)]
    tests.append(globs.matcher(re.sub(r"[*?[]", r"[\g<0>]", plain) + "{,/*}", braces=True))
    return lambda name: name == plain or name.startswith(f"{plain}/") or any(t(name) for t in tests)


def id_matches(case: str, pattern: str) -> bool:
    """Whether a path, a folder or a glob names the case. What names a step names its tests."""
    return case == pattern or any(map(_matcher(pattern), {case, case.partition(OF_STEP)[0]}))


def asked_for(case: str, pattern: str) -> bool:
    """The same, where a file's or a test's own name will do too."""
    parts = case.split(OF_STEP)
    names = [OF_STEP.join(parts[start:]).strip() for start in range(len(parts))]
    return any(id_matches(name, pattern) for name in (*names, os.path.basename(case)))

"""Test programs that no build system runs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from sanmatrix import globs
from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import Task, array, word

_PROGRAMS = """\
# Each file is built and run. It passes if it exits 0 with no sanitizer report, and prints
# what <file>.expected holds, if there is one.
kind = "programs"
"""


def _literal(path: PurePosixPath) -> str:
    """A glob for this path. TOML cannot spell a byte that is not UTF-8."""
    return re.sub(r"[\ud800-\udfff]", "?", globs.escape(str(path)))


def _patterns(root: Path, paths: Sequence[PurePosixPath]) -> list[str]:
    """A wildcard wherever it matches only wanted files, so that new files are picked up."""
    groups: dict[str, list[PurePosixPath]] = {}
    for path in paths:
        wildcard = str(PurePosixPath(_literal(path.parent), f"*{path.suffix}"))
        groups.setdefault(wildcard, []).append(path)
    patterns: list[str] = []
    for wildcard, group in groups.items():
        exact = len(globs.expand(wildcard, root)) == len(group)
        patterns += [wildcard] if exact else map(_literal, group)
    return patterns


def propose(root: Path) -> Task:
    seen = survey.survey(root)
    if not seen.programs:
        return Task(
            found="no build system and no program with a `main`",
            toml=f'{_PROGRAMS}include = ["tests/*.c"]\n',
            guess="Edit `include` in matrix.toml so that it names your test programs.",
        )
    toml = _PROGRAMS + array("include", _patterns(root, seen.programs))
    if seen.sources:
        toml += "# Built once a cell, and linked into each program.\n"
        toml += array("sources", _patterns(root, seen.sources))
    flags = [f"-I{PurePosixPath('{root}', word(folder))}" for folder in seen.header_folders]
    flags += ["-lm"] if seen.needs_libm else []
    toml += array("flags", flags) if flags else ""
    toml += 'timeout = 10  # seconds a program\n# cwd = "{root}"  # default: a scratch folder\n'
    count = len(seen.programs)
    # UBSan is a part of clang's C and C++ front end.
    only_others = all(path.suffix in (".rs", ".ll") for path in seen.programs)
    return Task(
        found=f"{count} program{'s' * (count != 1)} with a `main`",
        toml=toml,
        sanitizer="asan" if only_others else "asan+ubsan",
        guess="Nothing says how they are built: check `include`, `sources` and `flags`.",
    )

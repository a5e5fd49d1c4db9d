"""Reads a project's files, and guesses from their names which are tests."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from sanmatrix import files

_NOT_THE_PROJECT = re.compile(r"\..*|build|target|node_modules|CMakeFiles|site-packages|venv")
TEST = re.compile(r"(?<![a-z])(unit)?(test(s|suite|ing)?|specs?|checks?)(?![a-z])|(^|/)t/", re.I)
ASIDE = re.compile(r"(^|/)(examples?|samples?|demos?|bench\w*|fuzz\w*|docs?|tools)/", re.I)
_THREADS = re.compile(
    r"\b(pthread_create|thrd_create|std::(j?thread|async)|thread::(spawn|scope))\b|pragma\s+omp"
)

Texts = Mapping[PurePosixPath, str]


def read(path: Path) -> str:
    """Return a regular file's text, or nothing if it is absent, unreadable or a pipe."""
    try:
        return files.read_text(path) if path.is_file() else ""
    except OSError:
        return ""


def texts_named(root: Path, pattern: str) -> Texts:
    """Return the project's files whose names match, in any folder."""
    found = []
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if not _NOT_THE_PROJECT.fullmatch(name)]
        wanted = (name for name in names if name[0] != "." and re.fullmatch(pattern, name))
        found += [PurePosixPath(Path(folder, name).relative_to(root).as_posix()) for name in wanted]
    return {path: read(root / path) for path in sorted(found)}


def starts_threads(root: Path) -> bool:
    code = texts_named(root, r"(?s).*\.(c|cc|cpp|cxx|h|hpp|rs)")
    return any(_THREADS.search(text) for path, text in code.items() if not ASIDE.search(str(path)))


def looks_like_a_test(path: str) -> bool:
    return bool(TEST.search(path)) and not ASIDE.search(path) and "bench" not in path.lower()

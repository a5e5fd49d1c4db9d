"""Globs: the files that one names, and whether one matches a name. wcmatch does the work.

It is imported where it is used, since listing sessions does not need it.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from sanmatrix import files
from sanmatrix.errors import ConfigError

_Result = TypeVar("_Result")


def escape(text: str | Path) -> str:
    """Return a glob for this very path. A backslash becomes `?`, as it means a slash."""
    return re.sub(r"[*?[{]", r"[\g<0>]", str(text).replace(os.sep, "/")).replace("\\", "?")


def _spelled(pattern: str) -> str:
    """Translate our glob, in which a backslash escapes nothing and only `!` negates."""
    return pattern.replace("\\", "\\\\").replace("[^", "[\\^")


def _within_limits(pattern: str, call: Callable[[], _Result]) -> _Result:
    from wcmatch._wcparse import PatternLimitException

    try:
        return call()
    except PatternLimitException:
        raise ConfigError(f'"{pattern}" has too many alternatives. Use a wildcard.') from None


@functools.cache
def matcher(pattern: str, *, braces: bool = False) -> Callable[[str], bool]:
    """Return a test of whole names, in which a wildcard matches slashes and dots too."""
    from wcmatch import fnmatch

    flags = fnmatch.DOTMATCH | fnmatch.FORCEUNIX | (fnmatch.BRACE if braces else 0)
    return _within_limits(pattern, lambda: fnmatch.compile(_spelled(pattern), flags=flags).match)


def matches(names: Iterable[str], patterns: Iterable[str]) -> bool:
    """Say whether any name matches any pattern. Braces are plain text here."""
    tests = [matcher(pattern) for pattern in patterns]
    return any(test(name) for name in names for test in tests)


def expand(pattern: str, root: Path, *, hidden: bool = False) -> list[Path]:
    """Return the paths that match, first taking braces as a part of the name."""
    from wcmatch import glob

    def found(more: int) -> list[str]:
        flags = glob.GLOBSTAR | glob.FOLLOW | (glob.DOTGLOB if hidden else 0) | more
        return glob.glob(_spelled(pattern.replace("\\", "/")), flags=flags, root_dir=root)

    names = found(0) or _within_limits(pattern, lambda: found(glob.BRACE))
    named = set(re.split(r"[/\\{,}]", pattern))
    is_passed_over = functools.cache(
        lambda folder: (
            folder.name.startswith(".")
            and folder.name not in named
            and files.is_a_tools_own(root / folder)
        )
    )
    return [
        root / name
        for name in names
        if not (hidden and any(map(is_passed_over, Path(name, "_").parents)))
    ]


def _files(root: Path, pattern: str, hidden: bool) -> list[Path]:
    pattern = pattern.replace("\\", "/").replace("{root}/", "").removeprefix("./")
    found = []
    exact = root / pattern
    for path in [exact] if exact.exists() else expand(pattern, root, hidden=hidden):
        if not path.is_dir():
            found.append(path)
        elif "**" not in pattern:
            found += _files(root, f"{escape(files.relative(path, root))}/**", hidden)

    @functools.cache
    def is_input(folder: Path) -> bool:
        """Say whether a folder counts. An output folder does if the pattern starts there."""
        if not (output := files.output_around(folder, root)):
            return True
        names = (files.relative(output, root), output.as_posix())
        start = "|".join(re.escape(each) for name in names for each in (name, escape(name)))
        return bool(re.match(rf"({{([^}}]*,)?)?({start})([/,}}]|$)", pattern))

    return [path for path in found if is_input(path.parent)]


def find(root: Path, patterns: Iterable[str], key: str, *, hidden: bool = False) -> list[str]:
    """Return the sorted ids of the matching files. Raises if a pattern matches none."""
    ids: set[str] = set()
    for pattern in patterns:
        if not (found := _files(root, pattern, hidden)):
            raise ConfigError(f'{key}: "{pattern}" matches no file under {root}.')
        ids.update(files.relative(path, root) for path in found)
    return sorted(ids)


def find_paths(root: Path, patterns: Iterable[str], key: str) -> list[Path]:
    return [root / name for name in find(root, patterns, key)]


def inputs(root: Path, patterns: Iterable[str], key: str) -> list[str]:
    """Return the files that a build may read. Wildcards match leading dots here."""
    return find(root, patterns, key, hidden=True)


def digest(root: Path, patterns: Iterable[str], key: str) -> str:
    """Return a hash that changes when a matching input is edited, added or removed."""
    found = inputs(root, patterns, key)
    return files.digest([(name, files.file_digest(root / name)) for name in found])

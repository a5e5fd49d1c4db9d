"""The files that a key's globs name."""

from __future__ import annotations

import functools
import glob
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files
from sanmatrix.errors import ConfigError


def _expand(pattern: str, root: Path, hidden: bool) -> list[str]:
    if not hidden:
        return glob.glob(pattern, root_dir=root, recursive=True)
    # Python 3.10's glob cannot include dot files. The import is slow, and so is made here.
    from wcmatch import glob as wide

    flags = wide.GLOBSTAR | wide.DOTGLOB | wide.FOLLOW | wide.FORCEUNIX
    named = set(pattern.split("/"))
    is_passed_over = functools.cache(
        lambda folder: (
            folder.name.startswith(".")
            and folder.name not in named
            and files.is_a_tools_own(root / folder)
        )
    )
    found = wide.glob(pattern, flags=flags, root_dir=root)
    return [name for name in found if not any(map(is_passed_over, Path(name, "_").parents))]


def _matches(root: Path, pattern: str, hidden: bool) -> list[Path]:
    pattern = pattern.replace("\\", "/").replace("{root}/", "").removeprefix("./")
    found = []
    for name in [pattern] if (root / pattern).exists() else _expand(pattern, root, hidden):
        if not (root / name).is_dir():
            found.append(root / name)
        elif "**" not in pattern:
            found += _matches(root, f"{glob.escape(name)}/**", hidden)
    # What we write ourselves is never an input, unless the pattern asks for that folder.
    ours = root / "build"
    asked = pattern.startswith(("build/", ours.as_posix()))
    return [path for path in found if asked or not path.is_relative_to(ours)]


def alternatives(pattern: str) -> list[str]:
    """What `a.{c,h}` stands for."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern.replace("\\", "/"))
    except bracex.ExpansionLimitException:
        raise ConfigError(f'"{pattern}" has too many alternatives. Use a wildcard.') from None


def find(root: Path, patterns: Iterable[str], key: str, *, hidden: bool = False) -> list[str]:
    """The sorted ids of the files that match. A pattern that matches nothing is an error."""
    ids: set[str] = set()
    for pattern in patterns:
        # A file's name may hold braces itself.
        found = _matches(root, pattern, hidden) or [
            path for each in alternatives(pattern) for path in _matches(root, each, hidden)
        ]
        if not found:
            raise ConfigError(f'{key}: "{pattern}" matches no file under {root}.')
        ids.update(files.relative(path, root) for path in found)
    return sorted(ids)


def find_paths(root: Path, patterns: Iterable[str], key: str) -> list[Path]:
    return [root / name for name in find(root, patterns, key)]


def inputs(root: Path, patterns: Iterable[str], key: str) -> list[str]:
    """What a build may read, so wildcards match dot files and dot folders too."""
    return find(root, patterns, key, hidden=True)


def digest(root: Path, patterns: Iterable[str], key: str) -> str:
    """Changes when a matching input is edited, added or removed."""
    found = inputs(root, patterns, key)
    return files.digest([(name, files.file_digest(root / name)) for name in found])

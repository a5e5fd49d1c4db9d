"""The files that a key's globs name."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files
from sanmatrix.errors import ConfigError


def _matches(root: Path, pattern: str) -> list[Path]:
    pattern = pattern.replace("\\", "/").replace("{root}/", "").removeprefix("./")
    if (root / pattern).exists():
        names = [pattern]
    else:
        names = glob.glob(pattern, root_dir=root, recursive=True)
    found = []
    for name in names:
        if not (root / name).is_dir():
            found.append(root / name)
        elif "**" not in pattern:
            found += _matches(root, f"{glob.escape(name)}/**")
    # What we write ourselves is never an input, unless the pattern asks for that folder.
    ours = root / "build"
    asked = pattern.startswith(("build/", ours.as_posix()))
    return [path for path in found if asked or not path.is_relative_to(ours)]


def find(root: Path, patterns: Iterable[str], key: str) -> list[str]:
    """The sorted ids of the files that match. A pattern that matches nothing is an error."""
    ids: set[str] = set()
    for pattern in patterns:
        found = _matches(root, pattern)
        if not found:
            raise ConfigError(f'{key}: "{pattern}" matches no file under {root}.')
        ids.update(files.relative(path, root) for path in found)
    return sorted(ids)


def find_paths(root: Path, patterns: Iterable[str], key: str) -> list[Path]:
    return [root / name for name in find(root, patterns, key)]


def digest(root: Path, patterns: Iterable[str], key: str) -> str:
    """Changes when a matching file is edited, added or removed."""
    return files.digest(
        [(name, files.file_digest(root / name)) for name in find(root, patterns, key)]
    )

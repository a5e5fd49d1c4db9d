"""The one answer to whether files are as they were: by their content, or by their clocks."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from sanmatrix import files

# The digest of each file by its path. A folder or an absent file has none.
Digests = Mapping[str, str | None]
# The size of each file, and the times at which it was written and at which it last changed.
Tree = dict[str, list[int]]
# File times come from a coarser clock than ours.
TICK = 0.01


def digests(paths: Iterable[str | Path]) -> dict[str, str | None]:
    return {str(path): files.file_digest(path) for path in paths}


def now() -> int:
    """Return a time that is after every write so far, and before every later one."""
    moment = time.time_ns()
    time.sleep(TICK)
    return moment


def written_since(path: str | Path, moment: int) -> bool:
    """Say whether a file changed since then, by its ctime, which no tool can restore."""
    return os.path.exists(path) and os.stat(path).st_ctime_ns >= moment


def changed(before: Digests, since: int | None = None) -> list[str]:
    """Return the files that differ and, with `since`, those that were written at all."""
    return [
        path
        for path, digest in before.items()
        if files.file_digest(path) != digest or (since and written_since(path, since))
    ]


def tree(root: Path, more: Iterable[Path] = ()) -> Tree:
    """Return the size and the times of each file of the project, and of those in `more`."""
    found: Tree = {}
    for path in (*files.walk(root, root), *map(str, more)):
        with contextlib.suppress(OSError):
            stat = os.stat(path)
            found[files.relative(path, root)] = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return found

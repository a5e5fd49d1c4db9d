"""What git knows of a project."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sanmatrix import files, freshness, process
from sanmatrix.errors import ToolError
from sanmatrix.facts.gaps import GapKind, Unchecked


def of(root: Path) -> str | None:
    """Return the commit that is checked out, with `-dirty` if tracked files differ from it."""
    with contextlib.suppress(ToolError):
        argv = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
        done = process.run(argv, cwd=root, timeout=60)
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.ok and lines and len(commit := lines[0].removeprefix("# branch.oid ")) >= 40:
            return commit + ("-dirty" if any(not line.startswith("#") for line in lines) else "")
    return None


def listed(root: Path, *options: str) -> set[str]:
    """Return the files that git tracks, or those that these options of `ls-files` select."""
    with contextlib.suppress(ToolError):
        # A repository that ignores the whole project tells nothing about it.
        if not process.run(["git", "check-ignore", "-q", root], cwd=root, timeout=60).ok:
            argv = ["git", "--no-optional-locks", "ls-files", "-z", *options]
            done = process.run(argv, cwd=root, timeout=60, output_limit=1 << 30)
            return {*os.fsdecode(done.stdout).split("\0")}
    return set()


def left_over(root: Path, used: Iterable[Path], began: int) -> Iterator[Unchecked]:
    """Yield a gap for each used file that git ignores and nothing has written since `began`."""
    for path in sorted({root / n for n in listed(root, "-oi", "--exclude-standard")} & {*used}):
        if not freshness.written_since(path, began):
            what = "git ignores it, and this run did not make it again"
            yield Unchecked(GapKind.MAYBE_STALE, what, files.relative(path, root))

"""What git knows of a project."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import ToolError


def of(root: Path) -> str | None:
    """Return the commit that is checked out, with `-dirty` if tracked files differ from it."""
    with contextlib.suppress(ToolError):
        argv = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
        done = process.run(argv, cwd=root, timeout=60)
        lines = done.stdout.decode(errors="replace").splitlines()
        if done.ok and lines and len(commit := lines[0].removeprefix("# branch.oid ")) >= 40:
            return commit + ("-dirty" if any(not line.startswith("#") for line in lines) else "")
    return None


def ignored(root: Path) -> set[Path]:
    """Return the files that git ignores, which some build has made."""
    with contextlib.suppress(ToolError):
        argv = ["git", "--no-optional-locks", "ls-files", "-zoi", "--exclude-standard"]
        done = process.run(argv, cwd=root, timeout=60, output_limit=1 << 30)
        return {root / name for name in os.fsdecode(done.stdout).split("\0") if name}
    return set()

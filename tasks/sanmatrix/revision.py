"""The commit that a result is about."""

from __future__ import annotations

import contextlib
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

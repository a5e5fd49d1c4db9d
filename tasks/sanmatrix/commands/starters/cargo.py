"""Cargo."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from sanmatrix.commands.starters.task import Proposal, commands


def propose(root: Path) -> Proposal | None:
    if not (root / "Cargo.toml").is_file():
        return None
    test = ["cargo", "test", "--workspace"]
    task = commands("a Cargo project", [[*test, "--no-run"]], [[*test, "--no-fail-fast"]])
    return replace(task, sanitizer="asan")

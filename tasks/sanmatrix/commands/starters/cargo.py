"""Cargo."""

from __future__ import annotations

from pathlib import Path

from sanmatrix.commands.starters.task import Proposal, commands


def propose(root: Path) -> Proposal | None:
    if not (root / "Cargo.toml").is_file():
        return None
    test = ["cargo", "test", "--workspace"]
    toml = commands([[*test, "--no-run"]], [[*test, "--no-fail-fast"]])
    return Proposal(found="a Cargo project", toml=toml, sanitizer="asan")

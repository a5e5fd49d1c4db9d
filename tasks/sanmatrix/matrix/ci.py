"""Reads `[ci]`: what a runner needs before it can build the project."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sanmatrix.matrix import axes, settings
from sanmatrix.matrix.keys import Commands
from sanmatrix.matrix.model import Ci
from sanmatrix.sanitizers.platforms import PLATFORMS


def _platforms(name: str) -> list[str]:
    """A system stands for all of its platforms."""
    named = [each.name for each in PLATFORMS.values() if name.lower() in (each.system, "all")]
    return named or [str(axes.read("platform", name, f"ci.setup.{name}")[0])]


def read(table: Mapping[str, Any]) -> Ci:
    given = table.get("setup", {})
    setup: dict[str, Commands] = {}
    for name, commands in (given if isinstance(given, dict) else {"all": given}).items():
        for platform in _platforms(name):
            setup[platform] = (*setup.get(platform, ()), *settings.frozen(commands))
    return Ci(submodules=table.get("submodules", False), setup=setup)

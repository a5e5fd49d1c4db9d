"""The keys, options and tools of `command`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.cell.kind import Kind, Tools, Workload, tools_for
from sanmatrix.cell.request import Request
from sanmatrix.matrix import Cell, Matrix, placeholders
from sanmatrix.matrix.keys import Commands, Words, key
from sanmatrix.matrix.settings import Settings, calls_rust, environment

_PLACEHOLDERS = placeholders.CELL | {"dir", "shard", "shards"}


@dataclass(frozen=True, kw_only=True)
class CommandSettings(Settings):
    timeout: float = key(3600, "seconds")
    env: Mapping[str, str] = key({}, "env", placeholders=_PLACEHOLDERS, read=environment)
    setup: Commands = key((), "commands", placeholders=_PLACEHOLDERS)
    steps: Commands = key((), "commands", placeholders=_PLACEHOLDERS, minItems=1)
    rust: bool | None = key(None, type="boolean")
    audit: Words = key((), "names")

    def uses_rust(self, root: Path) -> bool:
        if self.rust is None and (root / "Cargo.toml").is_file():
            return True
        return calls_rust(self.rust, [*self.setup, *self.steps])


class Command(Kind):
    name = "command"
    settings = CommandSettings
    shared_keys = (
        *("runtime", "budget", "shards", "memory_mib"),
        *("threads_env", "options", "suppressions", "known"),
    )
    required_keys = ("steps",)
    shared_options = ("shard",)

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        cargo = cell.settings_as(CommandSettings).uses_rust(matrix.root)
        return tools_for(matrix, cell, (), cargo=cargo)

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        settings = cell.settings_as(CommandSettings)
        return Workload(seconds=(len(settings.setup) + len(settings.steps)) * settings.timeout)

"""The keys, options and tools of `command`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sanmatrix import globs
from sanmatrix.cell.kind import Kind, Tools, Workload, tools_for
from sanmatrix.cell.request import Request, count, option
from sanmatrix.errors import ConfigError, unknown
from sanmatrix.matrix import Cell, Matrix, axes, entries, placeholders
from sanmatrix.matrix.keys import Commands, Words, key
from sanmatrix.matrix.settings import Settings, calls_rust, check_placeholders, environment
from sanmatrix.sanitizers.table import KINDS

_PLACEHOLDERS = placeholders.CELL | {"dir", "shard", "shards"}


_CONTROL = {
    "type": ["string", "object"],
    "minLength": 1,
    "additionalProperties": False,
    "required": ["run", "finding"],
    "properties": {
        "run": {"$ref": "#/$defs/words", "minItems": 1},
        "finding": {"$ref": "#/$defs/text"},
    },
}


@dataclass(frozen=True)
class PlantedCommand:
    """A control that the project builds itself."""

    run: Words
    finding: str


def _controls(raw: Any, at: str) -> tuple[str | PlantedCommand, ...]:
    def one(entry: Any, where: str) -> str | PlantedCommand:
        if isinstance(entry, str):
            return entry
        check_placeholders(entry, {"run": _PLACEHOLDERS}, where)
        if entry["finding"] not in KINDS:
            raise ConfigError(
                f"{where}.finding: {unknown('kind of finding', entry['finding'], KINDS)}"
            )
        return PlantedCommand(tuple(entry["run"]), entry["finding"])

    return tuple(one(entry, f"{at}[{index}]") for index, entry in enumerate(axes.listed(raw)))


@dataclass(frozen=True, kw_only=True)
class CommandSettings(Settings):
    timeout: float = key(3600, "seconds", title="The time limit of a command.")
    env: Mapping[str, str] = key({}, "env", placeholders=_PLACEHOLDERS, read=environment)
    setup: Commands = key((), "commands", placeholders=_PLACEHOLDERS)
    steps: Commands = key(
        (), "commands", placeholders=_PLACEHOLDERS, title="Commands that are judged."
    )
    results: Words = key(
        (), "texts", placeholders=_PLACEHOLDERS, title="The JUnit or TAP files of the steps."
    )
    cases: tuple[entries.CaseEntry, ...] = entries.cases_key("finding", "skip", "exit")
    incremental: bool = key(False, type="boolean", title="Whether `{dir}` is kept between runs.")
    preload: bool = key(False, type="boolean", title="Whether to preload the sanitizer's runtime.")
    rust: bool | None = key(None, type="boolean")
    audit: Words = key((), "names", title="Globs of functions that must hold checks.")
    controls: tuple[Any, ...] = key((), type=["string", "array"], items=_CONTROL, read=_controls)

    def uses_rust(self, root: Path) -> bool:
        if self.rust is None and (root / "Cargo.toml").is_file():
            return True
        return calls_rust(self.rust, [*self.setup, *self.steps])


@dataclass(frozen=True, kw_only=True)
class CommandRequest(Request):
    repeat: int = option(1, "run each step N times", type=count, metavar="N")
    blame: bool = option(
        False, "run a failing step again, to see whether the sanitizer is its cause"
    )


class CommandKind(Kind):
    name = "command"
    settings = CommandSettings
    shared_keys = (
        *("runtime", "budget", "shards", "memory_mib"),
        *("threads_env", "options", "suppressions", "known"),
        *("intercept", "coverage", "min_coverage", "pass_over", "heaps", "collect_every"),
    )
    required_keys = ("steps",)
    request = CommandRequest
    shared_options = ("shard", "only", "failed")

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        if not cell.settings_as(CommandSettings).steps:
            raise ConfigError(
                f"{cell.key('steps')}: the command that runs its tests is missing. Fill it in."
            )
        cargo = cell.settings_as(CommandSettings).uses_rust(matrix.root)
        patterns = [each for each in cell.settings.controls if isinstance(each, str)]
        planted = globs.find(matrix.root, patterns, cell.key("controls"))
        return tools_for(matrix, cell, planted, cargo=cargo)

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        settings = cell.settings_as(CommandSettings)
        return Workload(seconds=(len(settings.setup) + len(settings.steps)) * settings.timeout)

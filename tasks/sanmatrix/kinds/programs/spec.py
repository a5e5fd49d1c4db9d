"""The keys and options of `programs`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sanmatrix.cell.kind import Kind, Workload
from sanmatrix.cell.request import Request, count, option
from sanmatrix.errors import ConfigError
from sanmatrix.matrix import Cell, Matrix, axes, entries, placeholders
from sanmatrix.matrix.keys import Commands, Words, key
from sanmatrix.matrix.schema import AXES, OWN_AXIS
from sanmatrix.matrix.settings import Settings, check_placeholders, environment

if TYPE_CHECKING:
    from sanmatrix.cell.running import CellRun

_PROGRAM = placeholders.PROGRAM | {"setup"}


def _other_side(raw: Any, at: str) -> axes.Point:
    if not isinstance(raw, dict):
        return {"opt": axes.read("opt", raw, at)[0]}
    values = axes.selector(raw, at, besides=())
    for axis in (axis for axis in values if len(values[axis]) > 1):
        raise ConfigError(f"{at}.{axis}: a program is compared with one side. Give one value.")
    return {axis: value for axis, (value,) in values.items()}


@dataclass(frozen=True, kw_only=True)
class Generate:
    command: Words
    suffix: str
    count: int | None = None
    seconds: float | None = None


def _generate(table: Mapping[str, Any], at: str) -> Generate:
    check_placeholders(table, {"command": placeholders.CELL | {"setup", "seed", "out"}}, at)
    if "seed" not in placeholders.names(table["command"]):
        raise ConfigError(f"{at}.command: without {{seed}}, no program could be made again.")
    if not {"count", "seconds"} & table.keys():
        raise ConfigError(f"{at}: give `count` or `seconds`.")
    limits = {name: table[name] for name in ("count", "seconds") if name in table}
    suffix = "." + table["suffix"].lstrip("*.")
    return Generate(command=tuple(table["command"]), suffix=suffix, **limits)


@dataclass(frozen=True, kw_only=True)
class ProgramsSettings(Settings):
    flags: Words = key((), "words", placeholders=placeholders.IN_FLAGS | {"setup"})
    cwd: str | None = key(None, "text", placeholders=_PROGRAM)
    env: Mapping[str, str] = key({}, "env", placeholders=_PROGRAM, read=environment)
    setup: Commands = key(
        (),
        "commands",
        placeholders=placeholders.CELL | {"setup", "dir"},
        title="Commands that must succeed first.",
    )
    expect: entries.Expect = entries.expect_key()
    cases: tuple[entries.CaseEntry, ...] = entries.cases_key()
    same_output_as: axes.Point | None = key(
        None,
        type=["string", "integer", "object"],
        minProperties=1,
        properties={axis: {"$ref": f"#/$defs/{AXES[axis]}"} for axis in AXES if axis != "platform"},
        additionalProperties=OWN_AXIS,
        read=_other_side,
        title="The level, or axis values, to compare with.",
    )
    generate: Generate | None = key(
        None,
        type="object",
        additionalProperties=False,
        required=["command", "suffix"],
        properties={
            "command": {"$ref": "#/$defs/words", "minItems": 1},
            "suffix": {"$ref": "#/$defs/text"},
            **{name: {"$ref": f"#/$defs/{name}"} for name in ("count", "seconds")},
        },
        read=_generate,
        title="How to make random programs.",
    )
    serial: Words = key((), "texts", title="Globs of programs that run alone.")
    min_passed: int | None = key(
        None, type="integer", minimum=0, title="The fewest cases that must pass."
    )

    @property
    def compared_with(self) -> axes.Point:
        return self.same_output_as or {}


@dataclass(frozen=True, kw_only=True)
class ProgramsRequest(Request):
    repeat: int = option(1, "run each program N times", type=count, metavar="N")
    changed: bool = option(False, "run the programs that were red or whose build has changed")
    blame: bool = option(False, "find out why a case fails only when it is optimised")
    seed: int | None = option(None, "the first seed of `generate`", type=count, metavar="N")
    programs: int | None = option(
        None, "run only so many generated programs", type=count, metavar="N"
    )

    @property
    def narrowed(self) -> bool:
        return super().narrowed or self.changed or self.programs is not None


class ProgramsKind(Kind):
    name = "programs"
    settings = ProgramsSettings
    shared_keys = (
        *("include", "exclude", "sources", "runtime", "controls", "budget", "shards", "memory_mib"),
        *("cwd", "env", "threads_env", "options", "suppressions", "known", "tolerate"),
        *("coverage", "min_coverage", "pass_over", "heaps", "collect_every"),
    )
    required_keys = ("include",)
    instead = "generate"
    request = ProgramsRequest
    shared_options = ("shard", "only", "failed", "fail_fast", "debug", "reduce", "reduce_seconds")
    emulated = True

    def files(self, matrix: Matrix, cell: Cell) -> Sequence[str]:
        settings = cell.settings_as(ProgramsSettings)
        # One name stands for all that a shard generates.
        made = range(settings.shards if settings.generate else 0)
        generated = [f"generated{n}{settings.generate and settings.generate.suffix}" for n in made]
        try:
            return [*super().files(matrix, cell), *generated]
        except ConfigError:
            # The set-up may write the programs.
            if cell.settings.setup:
                return generated
            raise

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        how = cell.settings_as(ProgramsSettings).generate
        more = (how.count or 0) if how and not how.seconds else 0
        own = super().workload(matrix, cell, files + more, event, profile)
        return replace(own, seconds=own.seconds + ((how and how.seconds) or 0))

    def has_the_bug(self, run: CellRun[Any, Any], about: object, candidate: Path) -> bool:
        from sanmatrix.diagnose import programs
        from sanmatrix.kinds.programs.run import harness_of

        return programs.has_the_bug(run, harness_of(run), about, candidate)

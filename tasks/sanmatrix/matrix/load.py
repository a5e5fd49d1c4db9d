"""Reads a matrix file. Every fault becomes a `ConfigError` that names the file and the key."""

from __future__ import annotations

import datetime
import graphlib
import math
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli
from packaging.specifiers import InvalidSpecifier

from sanmatrix import files, validation
from sanmatrix.errors import ConfigError, unknown
from sanmatrix.folders import Folders
from sanmatrix.matrix import (
    axes,
    compilers,
    expand,
    heaps,
    own_axes,
    placeholders,
    schema,
    settings,
)
from sanmatrix.matrix.keys import Commands, TaskKind
from sanmatrix.matrix.model import Ci, Matrix, Rule, Task
from sanmatrix.pins import Alive2Pin, LlvmPin, Pins, RustPin, version_range
from sanmatrix.sanitizers.platforms import PLATFORMS, host_name

MAX_BYTES = 1 << 20
_CACHE_MIB = 2048
_NOT_FOR_OVERRIDES = ("kind", "needs", "axes", *axes.AXES)


Kinds = Mapping[str, TaskKind]


def load(path: str | os.PathLike[str], kinds: Kinds) -> Matrix:
    given = Path(path)
    try:
        return _matrix(given.absolute().parent.resolve() / given.name, _parse(given, kinds), kinds)
    except ConfigError as error:
        raise ConfigError(f"{files.relative(given, Path.cwd())}: {error}") from None


def _parse(path: Path, kinds: Kinds) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError("the file is over 1 MiB. List files with globs, not one by one.")
        parsed: dict[str, Any] = _plain(tomli.loads(files.decode(data, "strict")), [])
    except FileNotFoundError:
        raise ConfigError("no such file. `python -m sanmatrix init` writes one.") from None
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}.") from None
    except UnicodeError as error:
        raise ConfigError(f"it is not UTF-8 ({error}). Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        at = error.doc[error.pos :][:1] if isinstance(error, tomli.TOMLDecodeError) else ""
        odd = "" if at.isascii() else f" That is a {unicodedata.name(at, ascii(at)).lower()}."
        raise ConfigError(f"not valid TOML: {error}.{odd}") from None
    names = own_axes.declared(parsed)
    if problem := validation.first_problem(
        parsed, schema.with_axes(schema.for_kinds(kinds.values()), names)
    ):
        misplaced = re.fullmatch(r'tasks\.[^:]*\.([\w-]+): unknown key "\1".*', problem)
        if misplaced and misplaced[1] in names and problem.count(".", 0, problem.index(":")) == 2:
            problem = f"{problem.partition(':')[0]}: write axes.{misplaced[1]} to set an axis."
        raise ConfigError(problem)
    return parsed


def _plain(value: Any, at: list[str | int]) -> Any:
    """Convert TOML's values to JSON's, which the schema speaks of."""
    if isinstance(value, dict):
        return {key: _plain(item, [*at, key]) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, [*at, index]) for index, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        raise ConfigError(f"{validation.key_path(at)}: expected a finite number, got {value}.")
    if isinstance(value, str) and "\0" in value:
        raise ConfigError(f"{validation.key_path(at)}: text cannot hold a NUL character.")
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else value


def _matrix(path: Path, data: Mapping[str, Any], kinds: Kinds) -> Matrix:
    shared = data.get("matrix", {})
    defaults = _axes(shared, "matrix")
    tasks = {n: _task(n, t, kinds[t["kind"]], defaults) for n, t in data["tasks"].items()}
    definitions, names = files.schema("matrix")["$defs"], own_axes.declared(data)
    on_any_host = {n for n, t in data["tasks"].items() if "platform" not in {**shared, **t}}
    excludes = []
    for index, table in enumerate(shared.get("exclude", ())):
        at = f"matrix.exclude[{index}]"
        excludes.append(Rule(key=at, where=_where(table, at, tasks), reason=table["reason"]))
        if not excludes[-1].where:
            raise ConfigError(f"{at}: this rule would drop every cell. Give it a task or an axis.")
        expand.matched_tasks(excludes[-1], tasks, on_any_host)
    matrix = Matrix(
        path=path,
        pins=_pins(data.get("tools", {})),
        cache_mib=int(data.get("cache", {}).get("max_mib", _CACHE_MIB)),
        folders=_folders(path.parent, data.get("output", {}).get("dir", "build")),
        ci=_ci(data.get("ci", {})),
        compilers=compilers.read(data.get("compilers", {})),
        heaps={name: heaps.read(name, table) for name, table in data.get("heaps", {}).items()},
        tasks=tasks,
        excludes=tuple(excludes),
        overrides=tuple(
            override
            for index, table in enumerate(shared.get("override", ()))
            for override in _overrides(
                table, f"matrix.override[{index}]", tasks, on_any_host, kinds, definitions, names
            )
        ),
    )
    matrix = replace(matrix, grid=expand.expand(matrix))
    _check_references(matrix)
    own_axes.check(matrix, data)
    return matrix


def _folders(root: Path, given: str) -> Folders:
    name = os.path.expanduser(given.replace("\\", "/").removeprefix("{root}/"))
    output = Path(os.path.normpath(root / name))
    if root.is_relative_to(output) or not given.isprintable() or placeholders.names([name]):
        raise ConfigError(
            f'output.dir: expected a folder for sanmatrix, such as "sanmatrix-out", got "{given}".'
        )
    return Folders(root, output)


def _ci(table: Mapping[str, Any]) -> Ci:
    given = table.get("setup", {})
    setup: dict[str, Commands] = {}
    for name, commands in (given if isinstance(given, dict) else {"all": given}).items():
        # A system stands for all of its platforms.
        named = [each.name for each in PLATFORMS.values() if name.lower() in (each.system, "all")]
        for platform in named or map(str, axes.read("platform", name, f"ci.setup.{name}")):
            setup[platform] = (*setup.get(platform, ()), *settings.frozen(commands))
    return Ci(submodules=table.get("submodules", False), setup=setup)


def _axes(table: Mapping[str, Any], at: str) -> dict[str, tuple[axes.Value, ...]]:
    chosen = axes.selector(table, at) | axes.selector(
        table.get("axes", {}), f"{at}.axes", besides=()
    )
    for axis, values in chosen.items():
        key = f"{at}.{axis}" if axis in axes.AXES else f"{at}.axes.{axis}"
        seen: set[axes.Value] = set()
        for index, value in enumerate(values):
            if value in seen:
                raise ConfigError(
                    f'{key}[{index}]: "{value}" is listed twice, which would give '
                    "duplicate session names. Remove one."
                )
            seen.add(value)
    return chosen


def _task(name: str, table: Mapping[str, Any], kind: TaskKind, shared: axes.Selector) -> Task:
    at = f"tasks.{name}"
    chosen: dict[str, tuple[axes.Value, ...]] = {
        "sanitizer": ("asan",),
        "opt": ("O0",),
        "threads": (1,),
        "platform": (host_name(),),
        **shared,
        **kind.default_axes,
        **_axes(table, at),
    }
    if not set(chosen["platform"]) <= PLATFORMS.keys():
        raise ConfigError(
            f"{at}.platform: this host has an {unknown('platform', host_name(), PLATFORMS)}"
        )
    further = [axis for axis in chosen if axis == "llvm" or axis not in axes.AXES]
    return Task(
        name=name,
        kind=kind.name,
        axes={axis: chosen[axis] for axis in (*kind.axes, *sorted(further, key="llvm".__ne__))},
        settings=kind.settings(**settings.read(kind, table, at)),
    )


def _where(table: Mapping[str, Any], at: str, tasks: Mapping[str, Task]) -> axes.Selector:
    where = axes.selector(table, at, besides=("task", "reason", "set"))
    if "task" in table:
        where["task"] = tuple(axes.listed(table["task"]))
        for name in axes.listed(table["task"]):
            if name not in tasks:
                raise ConfigError(f"{at}.task: {unknown('task', name, tasks)}")
    return where


def _overrides(
    table: Mapping[str, Any],
    at: str,
    tasks: Mapping[str, Task],
    on_any_host: set[str],
    kinds: Kinds,
    definitions: Mapping[str, Any],
    axis_names: Collection[str],
) -> Iterator[Rule]:
    """Yield an override for each kind of task that the rule matches.

    A rule that names no task gives each kind those of its keys that the kind has.
    """
    rule = Rule(key=at, where=_where(table, at, tasks))
    matched = expand.matched_tasks(rule, tasks, on_any_host)
    keys = {
        task.kind: {
            name: key.schema
            for name, key in kinds[task.kind].keys.items()
            if name not in _NOT_FOR_OVERRIDES
        }
        for task in matched
    }
    for key in table["set"]:
        if key in _NOT_FOR_OVERRIDES:
            raise ConfigError(
                f"{at}.set.{key}: an override cannot change this. Set it in the task."
            )
        if not any(key in allowed for allowed in keys.values()):
            raise ConfigError(f"{at}.set.{key}: {unknown('key', key, set().union(*keys.values()))}")
    for kind, allowed in keys.items():
        names = tuple(task.name for task in matched if task.kind == kind)
        given = {k: v for k, v in table["set"].items() if k in allowed or "task" in table}
        rules = {"$defs": definitions, "properties": allowed, "additionalProperties": False}
        if problem := validation.first_problem(
            given, schema.with_axes(rules, axis_names), f"{at}.set"
        ):
            raise ConfigError(f"{problem} (for the {kind} task {names[0]})")
        values = settings.read(kinds[kind], given, f"{at}.set")
        yield Rule(key=at, where={**rule.where, "task": names}, settings=values)


def _version(table: Mapping[str, Any], key: str, at: str) -> dict[str, str]:
    if key not in table:
        return {}
    text = str(table[key]).strip()
    try:
        if not text or not version_range(text):
            raise InvalidSpecifier
    except InvalidSpecifier:
        raise ConfigError(
            f'{at}.{key}: expected a version such as "21.1.8" or a range such as ">=21", '
            f'got "{text}".'
        ) from None
    return {key: text}


def _pins(tools: Mapping[str, Any]) -> Pins:
    rust = dict(tools.get("rust", {}))
    if "nightly" in rust:
        rust["nightly"] = rust["nightly"].removeprefix("nightly-")
        try:
            datetime.date.fromisoformat(rust["nightly"])
        except ValueError:
            # rustup would fail on it, and the fallback would hide the slip.
            raise ConfigError(
                f'tools.rust.nightly: "{rust["nightly"]}" is no date. Write year-month-day.'
            ) from None
    if isinstance(rust.get("fallback"), bool):
        rust["fallback"] = RustPin.fallback if rust["fallback"] else None
    alive2 = dict(tools.get("alive2", {}))
    allowed = placeholders.TOOL - {"cargo", "rustc", "jobs"} | {"root", "dir", "out", "version"}
    settings.check_placeholders(alive2, {"install": allowed}, "tools.alive2")
    alive2 |= _version(alive2, "llvm", "tools.alive2")
    alive2["install"] = settings.frozen(alive2.get("install", []))
    alive2["inputs"] = tuple(axes.listed(alive2.get("inputs", [])))
    alive2["archives"] = {
        axes.read("platform", name, f"tools.alive2.archives.{name}")[0]: archive
        for name, archive in alive2.get("archives", {}).items()
    }
    return Pins(
        llvm=LlvmPin(**_version(tools.get("llvm", {}), "version", "tools.llvm")),
        rust=RustPin(**rust),
        alive2=Alive2Pin(**alive2),
    )


def _check_references(matrix: Matrix) -> None:
    runtimes = [
        task.name
        for task in matrix.tasks.values()
        if isinstance(task.settings, settings.RuntimeSettings)
    ]
    for cell in matrix.grid:
        at, runtime = f"tasks.{cell.task}", cell.settings.runtime
        if both := sorted({*cell.settings.deny} & {*cell.settings.allow}):
            raise ConfigError(f'{at}: "{both[0]}" is in both `deny` and `allow`. Keep one.')
        if problem := cell.settings.problem():
            raise ConfigError(f"{at}: {problem}")
        for name in sorted({*(cell.settings.heaps or ())} - matrix.heaps.keys()):
            raise ConfigError(f"{at}.heaps: {unknown('heap', name, matrix.heaps)}")
        if cell.settings.collect_every and not any(each.has("collect") for each in cell.heaps):
            raise ConfigError(f"{at}.collect_every: no heap of the task has `collect`.")
        if runtime and runtime not in runtimes:
            raise ConfigError(
                f"{at}.runtime: {unknown('runtime task', runtime, runtimes)} "
                'It must name a task with kind = "runtime".'
            )
    needs = {task.name: task.settings.needs for task in matrix.tasks.values()}
    for name, needed in needs.items():
        for other in needed:
            if other not in needs:
                raise ConfigError(f"tasks.{name}.needs: {unknown('task', other, needs)}")
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise ConfigError(f"tasks.{cycle[0]}.needs: {' -> '.join(cycle)} is a cycle.") from None

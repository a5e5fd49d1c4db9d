"""Checks a matrix's own axes: their names, that each is used, and that each use names one."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sanmatrix import files
from sanmatrix.errors import ConfigError, unknown
from sanmatrix.matrix import axes, placeholders, settings
from sanmatrix.matrix.model import Matrix, Task


def _tables(data: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the tables that may declare axes, which are not validated yet."""
    tasks = data.get("tasks")
    yield "matrix", data.get("matrix")
    yield from ((f"tasks.{n}", t) for n, t in (tasks.items() if isinstance(tasks, dict) else ()))


def _taken() -> set[str]:
    """Return the other keys of the tables in which an axis picks cells."""
    schema = files.schema("matrix")
    rules, kinds = schema["properties"]["matrix"]["properties"], schema["$defs"]
    lists = [rules["exclude"], rules["override"], kinds["compiler"]["properties"]["when"]]
    tables = [
        kinds["known"],
        *(each["items"] for each in [*lists, kinds["programs"]["properties"]["cases"]]),
    ]
    return {key for table in tables for key in table["properties"]}


def declared(data: Mapping[str, Any]) -> list[str]:
    """Return the names of all own axes in the file."""
    names: dict[str, None] = {}
    for at, table in _tables(data):
        given = table.get("axes") if isinstance(table, dict) else None
        for name in given if isinstance(given, dict) else ():
            if name in axes.AXES:
                raise ConfigError(f"{at}.axes.{name}: this axis is built in. Write {at}.{name}.")
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", name):
                raise ConfigError(
                    f'{at}.axes: "{name}" is no name for an axis. Start with a letter, and use up '
                    'to 32 letters, digits, "_" and "-".'
                )
            if name in _taken():
                raise ConfigError(
                    f'{at}.axes.{name}: "{name}" is a key of the tables in which axes pick cells. '
                    "Give the axis another name."
                )
            names[name] = None
    return list(names)


def _placed(table: Any, at: str, known: Collection[str]) -> set[str]:
    """Return the axes whose placeholders the table holds."""
    found: set[str] = set()
    for text, key in settings.texts(table, at):
        for name in () if key.endswith(".reason") else sorted(placeholders.axes_named([text])):
            if name not in known:
                cure = "" if known else " Declare it in [matrix.axes]."
                raise ConfigError(f"{key}: {unknown('axis', name, known)}{cure}")
            found.add(name)
    return found


def _check_values(where: axes.Selector, at: str, having: axes.Selector) -> None:
    """Refuse an entry for a value that no cell has, since it would silently apply nowhere."""
    for axis in (axis for axis in where if axis == "llvm" or axis not in axes.AXES):
        if axis not in having:
            raise ConfigError(f'{at}.{axis}: no cell that it is for has the axis "{axis}".')
        for value in (value for value in where[axis] if value not in having[axis]):
            raise ConfigError(
                f"{at}.{axis}: {unknown('value', str(value), map(str, having[axis]))}"
            )


def check(matrix: Matrix, data: Mapping[str, Any]) -> None:
    every: dict[str, tuple[axes.Value, ...]] = {}
    shared = data.get("matrix", {})
    compared = [
        {axis: (value,) for axis, value in each.compared_with.items() if axis == "llvm"}
        for each in {id(cell.settings): cell.settings for cell in matrix.grid}.values()
    ]
    given = axes.selector(shared.get("axes", {}), "matrix.axes", besides=())
    for some in (given, *(task.axes for task in matrix.tasks.values()), *compared):
        every |= {axis: (*every.get(axis, ()), *values) for axis, values in some.items()}
    own = {name for name in every if name == "llvm" or name not in axes.AXES}
    # What a compiler uses, any task may.
    common = _placed(data.get("compilers", {}), "compilers", own)
    for compiler in matrix.compilers.values():
        for index, variant in enumerate(compiler.when):
            _check_values(variant.where, f"compilers.{compiler.name}.when[{index}]", every)
            common |= variant.where.keys()
    used = {
        name: common | _placed(data["tasks"][name], f"tasks.{name}", own & task.axes.keys())
        for name, task in matrix.tasks.items()
    }
    rules = {f"matrix.override[{i}]": rule for i, rule in enumerate(shared.get("override", ()))}
    for override in matrix.overrides:
        for name in map(str, override.where["task"]):
            has = own & matrix.tasks[name].axes.keys()
            used[name] |= {*override.where, *_placed(rules[override.key], override.key, has)}
    cells = {(cell.task, id(cell.settings)): cell for cell in matrix.grid}.values()
    for cell in cells:
        having = {axis: every[axis] for axis in matrix.tasks[cell.task].axes}
        for entry in (*cell.settings.known, *cell.settings.cases):
            _check_values(entry.where, entry.key, having)
        point = {axis: (value,) for axis, value in cell.settings.compared_with.items()}
        _check_values(point, f"tasks.{cell.task}.same_output_as", having)
        used[cell.task] |= {axis for entry in cell.settings.cases for axis in entry.where}
    for cell in (cell for cell in cells if cell.settings.runtime):
        runtime = matrix.tasks[str(cell.settings.runtime)]
        _check_runtime(matrix.tasks[cell.task], runtime)
        used[cell.task] |= used[runtime.name]
    for axis in given.keys() - set().union(*used.values()):
        raise _unused(f"matrix.axes.{axis}", axis)
    for cell in cells:
        asked = {*data["tasks"][cell.task].get("axes", {})} - given.keys()
        for axis in sorted({*asked, *cell.settings.compared_with} - used[cell.task] - {*axes.AXES}):
            key = f"axes.{axis}" if axis in asked else "same_output_as"
            raise _unused(f"tasks.{cell.task}.{key}", axis)


def _check_runtime(task: Task, runtime: Task) -> None:
    for axis, values in runtime.axes.items():
        if axis not in {*axes.AXES, *task.axes} and len(values) > 1:
            raise ConfigError(
                f'tasks.{task.name}.runtime: {runtime.name} has several values of "{axis}". Give '
                "this task that axis too."
            )


def _unused(key: str, axis: str) -> ConfigError:
    return ConfigError(
        f'{key}: nothing uses the axis "{axis}", so its cells would all check the same. Write '
        f"{{axis.{axis}}} in a command, a flag or a variable, or name it in `override`, `when` "
        "or `cases`."
    )

"""Multiplies the axes out into cells, and applies excludes and overrides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes
from sanmatrix.matrix.heaps import with_boehm
from sanmatrix.matrix.model import Cell, Matrix, Rule, Task
from sanmatrix.matrix.settings import Settings
from sanmatrix.sanitizers.platforms import PLATFORMS
from sanmatrix.sanitizers.table import SANITIZERS

MAX_CELLS = 10_000
# Sessions that are no cells, and so names that no task may take.
COMMANDS = {
    "cells": "Show the grid, and why a cell is absent.",
    "provision": "Install the tools that this host's cells need.",
    "doctor": "Try each sanitizer on this host.",
    "plan": "Write the jobs for GitHub Actions.",
    "report": "Merge the records into one report and one verdict.",
    "clear-cache": "Remove the cached builds and proofs of this project.",
}


def _overridden(settings: Settings, overrides: Iterable[Rule]) -> Settings:
    changes: dict[str, Any] = {}
    for rule in overrides:
        for key, value in rule.settings.items():
            if key in ("env", "options"):
                changes.setdefault(key, dict(getattr(settings, key))).update(value)
            else:
                changes[key] = value
    return replace(settings, **changes) if changes else settings


def _cells(matrix: Matrix, task: Task, points: Iterable[Mapping[str, Any]]) -> Iterator[Cell]:
    """Yield a cell for each point. Cells with the same overrides share their settings."""
    shared: dict[tuple[int, ...], Settings] = {}
    for point in points:
        cell = Cell(
            name="",
            task=task.name,
            kind=task.kind,
            settings=task.settings,
            file=matrix.path.name,
            axes={axis: value for axis, value in point.items() if axis not in axes.AXES},
            **{axis: value for axis, value in point.items() if axis in axes.AXES},
        )
        own = {**cell.point, "task": task.name}
        numbers = tuple(n for n, rule in enumerate(matrix.overrides) if axes.holds(rule.where, own))
        if numbers not in shared:
            shared[numbers] = _overridden(task.settings, (matrix.overrides[n] for n in numbers))
        gap = PLATFORMS[cell.platform].gap(SANITIZERS[cell.sanitizer or "none"])
        absent = next((rule.reason for rule in matrix.excludes if axes.holds(rule.where, own)), gap)
        name = "-".join([task.name, *cell.words.values()])
        picked = shared[numbers].heaps
        heaps = tuple(h for h in matrix.heaps.values() if picked is None or h.name in picked)
        if picked is None and cell.platform.startswith("linux"):
            words = [*shared[numbers].flags, *shared[numbers].intercept]
            words += [word for each in matrix.compilers.values() for word in each.link]
            heaps = with_boehm(heaps, words)
        yield replace(cell, name=name, settings=shared[numbers], absent=absent, heaps=heaps)


def cell_at(matrix: Matrix, task: Task, point: Mapping[str, Any]) -> Cell:
    """Return the cell of a task at one point, which need not be among the task's own axes."""
    return next(_cells(matrix, task, [point]))


def expand(matrix: Matrix) -> tuple[Cell, ...]:
    size = sum(math.prod(map(len, task.axes.values())) for task in matrix.tasks.values())
    if size > MAX_CELLS:
        raise ConfigError(
            f"matrix: the axes multiply to {size:,} cells, and the limit is {MAX_CELLS:,}. "
            "Give each task only the axis values that it needs."
        )
    grid: list[Cell] = []
    for task in matrix.tasks.values():
        rows = itertools.product(*task.axes.values())
        grid += _cells(matrix, task, (dict(zip(task.axes, row, strict=True)) for row in rows))
    _check_names(matrix, grid)
    return tuple(grid)


def _check_names(matrix: Matrix, grid: Sequence[Cell]) -> None:
    first: dict[tuple[str, str], Cell] = {}
    for cell in grid:
        if (other := first.setdefault((cell.task, cell.name.lower()), cell)) is not cell:
            raise ConfigError(
                f'tasks.{cell.task}: duplicate session name "{cell.name}", for '
                f"{axes.spelled(other.axes)} and for {axes.spelled(cell.axes)}. Rename a value."
            )
    owners = dict.fromkeys(COMMANDS, "sanmatrix itself")
    named = [(task, task) for task in matrix.tasks]
    named += [(name, cell.task) for cell in grid for name in (cell.group, cell.name) if name]
    for name, task in named:
        # Records are folders, and macOS and Windows do not tell folders apart by case.
        owner = owners.setdefault(name.lower(), f"tasks.{task}")
        if owner != f"tasks.{task}":
            raise ConfigError(
                f'tasks.{task}: duplicate session name "{name}", which {owner} has too. '
                "Rename the task."
            )


def matched_tasks(rule: Rule, tasks: Mapping[str, Task], on_any_host: Container[str]) -> list[Task]:
    """Return the tasks that have a cell which the rule matches.

    A task that is `on_any_host` has this host as its platform, so a rule for another may be right.
    """
    hit = []
    for task in (tasks[str(name)] for name in rule.where.get("task", tasks)):
        has = {**task.axes, "task": (task.name,)}
        if task.name in on_any_host:
            has["platform"] = tuple(PLATFORMS)
        if all(
            any(value in has.get(key, ()) for value in values) for key, values in rule.where.items()
        ):
            hit.append(task)
    if not hit:
        asked = ", ".join(f"{k} = {' or '.join(map(str, v))}" for k, v in rule.where.items())
        raise ConfigError(
            f"{rule.key}: this rule matches no cell ({asked}). Remove it, or add its values to "
            "the axes."
        )
    return hit

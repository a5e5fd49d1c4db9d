"""Multiplies the axes out into cells, and applies excludes and overrides."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes
from sanmatrix.matrix.model import Cell, Exclude, Matrix, Override, Task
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


def _bare(matrix: Matrix, task: Task, point: Mapping[str, Any]) -> Cell:
    cell = Cell(
        name="",
        task=task.name,
        kind=task.kind,
        settings=task.settings,
        file=matrix.path.name,
        axes={axis: value for axis, value in point.items() if axis not in axes.AXES},
        **{axis: value for axis, value in point.items() if axis in axes.AXES},
    )
    return replace(cell, name="-".join([task.name, *cell.words.values()]))


class _Index:
    """Finds the rules that match a cell, without trying each. A set of rules is a bit mask."""

    def __init__(self, rules: Sequence[Exclude | Override]) -> None:
        self._all = (1 << len(rules)) - 1
        self._limited: dict[str, int] = collections.defaultdict(int)
        self._allowing: dict[tuple[str, axes.Value | None], int] = collections.defaultdict(int)
        for number, rule in enumerate(rules):
            for key, values in rule.where.items():
                self._limited[key] |= 1 << number
                for value in values:
                    self._allowing[key, value] |= 1 << number

    def matching(self, cell: Cell) -> int:
        found, values = self._all, {**cell.point, "task": cell.task}
        for key, limited in self._limited.items():
            found &= ~limited | self._allowing[key, values.get(key)]
        return found


def _numbers(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class _Rules:
    def __init__(self, matrix: Matrix) -> None:
        self._matrix = matrix
        self._overrides, self._excludes = _Index(matrix.overrides), _Index(matrix.excludes)
        self._settings = functools.cache(self._overridden)

    def _overridden(self, task: str, matching: int) -> Settings:
        settings = self._matrix.tasks[task].settings
        changes: dict[str, Any] = {}
        for number in _numbers(matching):
            for key, value in self._matrix.overrides[number].settings.items():
                if key in ("env", "options"):
                    changes.setdefault(key, dict(getattr(settings, key))).update(value)
                else:
                    changes[key] = value
        return replace(settings, **changes) if changes else settings

    def cell_at(self, task: Task, point: Mapping[str, Any]) -> Cell:
        cell = _bare(self._matrix, task, point)
        excluding = (self._matrix.excludes[n] for n in _numbers(self._excludes.matching(cell)))
        gap = PLATFORMS[cell.platform].gap(SANITIZERS[cell.sanitizer or "none"])
        return replace(
            cell,
            settings=self._settings(task.name, self._overrides.matching(cell)),
            absent=next((rule.reason for rule in excluding), gap),
        )


def cell_at(matrix: Matrix, task: Task, point: Mapping[str, Any]) -> Cell:
    """The cell of a task at one point, which need not be among the task's own axes."""
    return _Rules(matrix).cell_at(task, point)


def expand(matrix: Matrix) -> tuple[Cell, ...]:
    size = sum(math.prod(map(len, task.axes.values())) for task in matrix.tasks.values())
    if size > MAX_CELLS:
        raise ConfigError(
            f"matrix: the axes multiply to {size:,} cells, and the limit is {MAX_CELLS:,}. "
            "Give each task only the axis values that it needs."
        )
    rules = _Rules(matrix)
    grid = tuple(
        rules.cell_at(task, dict(zip(task.axes, values, strict=True)))
        for task in matrix.tasks.values()
        for values in itertools.product(*task.axes.values())
    )
    _check_names(matrix, grid)
    return grid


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


def matched_tasks(
    rule: Exclude | Override, tasks: Mapping[str, Task], on_any_host: Container[str]
) -> list[Task]:
    """The tasks that have a cell which the rule matches.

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

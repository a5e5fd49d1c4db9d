"""Multiplies the axes out into cells, and applies excludes and overrides."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes
from sanmatrix.matrix.model import Cell, Exclude, Matrix, Override, Task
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
    words = [f"t{point[a]}" if a == "threads" else point[a] for a in axes.AXES if a in point]
    name = "-".join([task.name, *words])
    return Cell(
        name=name,
        task=task.name,
        kind=task.kind,
        settings=task.settings,
        file=matrix.path.name,
        **point,
    )


def cell_at(matrix: Matrix, task: Task, point: Mapping[str, Any]) -> Cell:
    """The cell of a task at one point, which need not be among the task's own axes."""
    cell = _bare(matrix, task, point)
    settings = cell.settings
    for override in matrix.overrides:
        if axes.matches(override.where, cell):
            changes: dict[str, Any] = dict(override.settings)
            for table in changes.keys() & {"env", "options"}:
                changes[table] = {**getattr(settings, table), **changes[table]}
            settings = replace(settings, **changes)
    reasons = (rule.reason for rule in matrix.excludes if axes.matches(rule.where, cell))
    gap = PLATFORMS[cell.platform].gap(SANITIZERS[cell.sanitizer or "none"])
    absent = next(reasons, gap)
    return (
        cell
        if settings is cell.settings and not absent
        else replace(cell, settings=settings, absent=absent)
    )


def expand(matrix: Matrix) -> tuple[Cell, ...]:
    size = sum(math.prod(map(len, task.axes.values())) for task in matrix.tasks.values())
    if size > MAX_CELLS:
        raise ConfigError(
            f"matrix: the axes multiply to {size:,} cells, and the limit is {MAX_CELLS:,}. "
            "Give each task only the axis values that it needs."
        )
    grid = tuple(
        cell_at(matrix, task, dict(zip(task.axes, values, strict=True)))
        for task in matrix.tasks.values()
        for values in itertools.product(*task.axes.values())
    )
    _check_names(matrix, grid)
    return grid


def _check_names(matrix: Matrix, grid: Iterable[Cell]) -> None:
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
    rule: Exclude | Override, tasks: Iterable[Task], on_any_host: Iterable[str]
) -> list[Task]:
    """The tasks that have a cell which the rule matches.

    A task that is `on_any_host` has this host as its platform, so a rule for another may be right.
    """
    hit = []
    for task in tasks:
        has = {**task.axes, "task": (task.name,)}
        if task.name in on_any_host:
            has["platform"] = tuple(PLATFORMS)
        if all(set(values) & set(has.get(key, ())) for key, values in rule.where.items()):
            hit.append(task)
    if not hit:
        asked = ", ".join(f"{k} = {' or '.join(map(str, v))}" for k, v in rule.where.items())
        raise ConfigError(
            f"{rule.key}: this rule matches no cell ({asked}). Remove it, or add its values to "
            "the axes."
        )
    return hit

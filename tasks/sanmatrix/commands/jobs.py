"""Decides which jobs an event gets: their stages, shards, options, time limits and cache keys."""

from __future__ import annotations

import graphlib
import math
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from sanmatrix.cell.kind import Workload
from sanmatrix.commands.caches import Entry
from sanmatrix.errors import ConfigError
from sanmatrix.facts import Shard, folder_name
from sanmatrix.kinds import KINDS
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.sanitizers.platforms import PLATFORMS

# GitHub's limits.
MAX_JOBS = 256
MAX_MINUTES = 360
# A workflow cannot make jobs that wait for each other at run time, so it has this many ready.
STAGES = 3

# With a cold cache: the tools, Rust's standard library, the runtime and the controls.
_SETUP_MINUTES = 30


@dataclass(frozen=True, kw_only=True)
class Load:
    """What a look at a cell's files tells."""

    # How many files it checks, if that is known.
    cases: int | None
    # The entries that hold its tools.
    caches: list[Entry]


@dataclass(frozen=True, kw_only=True)
class Job:
    session: str
    args: str
    runner: str
    timeout: int
    caches: list[Entry]
    artifact: str
    stage: int
    cell: str
    kind: str
    platform: str
    shard: Shard | None
    profile: str | None
    # As actions/checkout takes it, and as a script for bash.
    submodules: str
    setup: str


def cells_on(matrix: Matrix, event: str) -> list[Cell]:
    return [cell for cell in matrix.cells if event in cell.settings.on]


def submodules(matrix: Matrix) -> str:
    return "recursive" if matrix.ci.submodules else "false"


def profile_for(event: str, chosen: str | None) -> str:
    return {"manual": chosen or "soak", "release": "soak"}.get(event, "ci")


def unmet_needs(matrix: Matrix, event: str) -> list[tuple[str, str]]:
    """Each task of the event, with a task that it needs and that the event does not run."""
    tasks = dict.fromkeys(cell.task for cell in cells_on(matrix, event))
    return [
        (t, need) for t in tasks for need in matrix.tasks[t].settings.needs if need not in tasks
    ]


def _stages(matrix: Matrix, planned: set[str]) -> dict[str, int]:
    """A task that is not planned takes no stage, but hands on what it needs itself."""
    needs = {name: task.settings.needs for name, task in matrix.tasks.items()}
    chains: dict[str, list[str]] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        before = max((chains[need] for need in needs[name]), key=len, default=[])
        chains[name] = [*before, name] if name in planned else before
        if len(chains[name]) > STAGES:
            raise ConfigError(
                f"{matrix.path.name}: tasks.{name}.needs: {' -> '.join(chains[name])} takes "
                f"{len(chains[name])} stages, and the workflow has {STAGES}. Let {name} need an "
                "earlier task, or move one of them to another event with `on`."
            )
    return {name: len(chains[name]) for name in planned}


def _check_size(count: int, event: str) -> None:
    if count > MAX_JOBS:
        raise ConfigError(
            f"{event} needs at least {count} jobs, and GitHub allows {MAX_JOBS}. Lower `shards`, "
            "give tasks fewer axis values, drop cells with [[matrix.exclude]], or move tasks to "
            "other events with `on`."
        )


def _minutes(cell: Cell, workload: Workload) -> int:
    key, given = f"{cell.file}: tasks.{cell.task}", cell.settings.job_minutes
    if given and given > MAX_MINUTES:
        raise ConfigError(
            f"{key}.job_minutes: GitHub ends a job after {MAX_MINUTES} minutes. "
            "Lower it, and split the work with `shards`."
        )
    probe = math.ceil(workload.duration / 60)
    if probe + _SETUP_MINUTES > MAX_MINUTES:
        raise ConfigError(
            f"{key}.profiles: the probe would run for {probe} minutes, and GitHub ends a job after "
            f"{MAX_MINUTES}. Keep `seconds` to {(MAX_MINUTES - _SETUP_MINUTES) * 60}."
        )
    work = max(workload.seconds, cell.settings.budget or 0)
    estimate = _SETUP_MINUTES + probe + math.ceil(work / 60)
    return min(MAX_MINUTES, int(given) + probe if given else estimate)


def _jobs_of(
    matrix: Matrix, cell: Cell, load: Load, event: str, profile: str, stage: int
) -> Iterator[Job]:
    total = int(min(cell.settings.shards, load.cases or cell.settings.shards))
    _check_size(total, event)
    cases = math.ceil((load.cases or 0) / total)
    workload = KINDS[cell.kind].workload(matrix, cell, cases, event, profile)
    options = ["--profile", workload.profile] if workload.profile else []
    options += ["--release"] if workload.release else []
    for index in range(1, total + 1):
        shard = Shard(index, total) if total > 1 else None
        yield Job(
            session=cell.name,
            args=" ".join([*options, *(["--shard", str(shard)] if shard else [])]),
            runner=PLATFORMS[cell.platform].runner,
            timeout=_minutes(cell, workload),
            caches=load.caches,
            artifact=f"results-{folder_name(cell.name, shard)}",
            stage=stage,
            cell=cell.name,
            kind=cell.kind,
            platform=cell.platform,
            shard=shard,
            profile=workload.profile,
            submodules=submodules(matrix),
            setup="\n".join(map(shlex.join, matrix.ci.setup.get(cell.platform, ()))),
        )


def plan(matrix: Matrix, event: str, profile: str, load_of: Callable[[Cell], Load]) -> list[Job]:
    cells = cells_on(matrix, event)
    _check_size(len(cells), event)
    for kind in KINDS.values():
        kind.check_plan(matrix, [cell for cell in cells if cell.kind == kind.name], event)
    stages = _stages(matrix, {cell.task for cell in cells})
    jobs = [
        job
        for cell in cells
        for job in _jobs_of(matrix, cell, load_of(cell), event, profile, stages[cell.task])
    ]
    _check_size(len(jobs), event)
    return sorted(jobs, key=lambda job: job.stage)

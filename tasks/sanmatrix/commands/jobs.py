"""Decides which jobs an event gets: their stages, shards, options, time limits and cache keys."""

from __future__ import annotations

import graphlib
import math
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sanmatrix import files, globs
from sanmatrix.cell.kind import Tools, Workload
from sanmatrix.errors import ConfigError
from sanmatrix.facts import Shard, folder_name
from sanmatrix.kinds import KINDS
from sanmatrix.matrix import Cell, Matrix, expand
from sanmatrix.sanitizers.platforms import PLATFORMS
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain import store

# GitHub's limits.
MAX_JOBS = 256
MAX_MINUTES = 360
# A workflow cannot make jobs that wait for each other at run time, so it has this many ready.
STAGES = 3
# A workflow cannot repeat a step, so it has this many ready: two LLVMs, Rust, its standard
# library or alive-tv, and the rest.
CACHE_SLOTS = 5
# The workflow's SANMATRIX_CACHE.
CACHE_FOLDER = "~/.sanmatrix"

# With a cold cache: the tools, Rust's standard library, the runtime and the controls.
_SETUP_MINUTES = 30

# One entry of a plan's `include`.
Job = dict[str, Any]


def submodules(matrix: Matrix) -> str:
    return "recursive" if matrix.ci.submodules else "false"


def _stages(matrix: Matrix, planned: list[str]) -> dict[str, int]:
    """Return each planned task's stage. Needs also count through tasks that are not planned."""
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


def _large_tools(matrix: Matrix, cell: Cell, needed: Tools) -> Iterator[tuple[str, object]]:
    """Yield each large tool's folder prefix, with what else decides its content."""
    pins, sanitizer = matrix.pins_of(cell), SANITIZERS[cell.sanitizer or "none"]
    other = expand.cell_at(matrix, matrix.tasks[cell.task], {**cell.point, **cell.other_side})
    for version in sorted({pins.llvm.version, matrix.pins_of(other).llvm.version}):
        yield f"llvm-{version}-", version
    if needed.rust:
        yield f"rust-nightly-{pins.rust.nightly}", None
        if needed.rust_std and sanitizer.rust and pins.rust.build_std:
            yield f"rust-std-{sanitizer.rust}-", pins.rust
    if needed.alive2:
        key = f"{matrix.path.name}: tools.alive2.inputs"
        inputs = globs.digest(matrix.root, pins.alive2.inputs, key)
        yield f"alive2-{pins.alive2.version}-", [pins.alive2, pins.llvm, inputs]


def _caches(matrix: Matrix, cell: Cell, needed: Tools) -> list[dict[str, str]]:
    """Return the entries of GitHub's cache that hold a job's tools. They never change.

    There is one for each large tool, which all jobs of a platform share, and last one for the rest.
    A `path` has its patterns one a line, as actions/cache takes them.
    """
    sanitizer, tools = SANITIZERS[cell.sanitizer or "none"], f"{CACHE_FOLDER}/tools"
    # Another sanmatrix may install the same pins under other names.
    installers = files.package_digest("toolchain/*.py")

    def key(name: str, content: object) -> str:
        hashed = files.digest(installers, content)[:16]
        return "-".join(["sanmatrix", cell.platform, name.rstrip("-"), hashed])

    large = [
        {
            "key": key(store.folder_name(name), content),
            "path": f"{tools}/{store.folder_name(name)}*",
        }
        for name, content in _large_tools(matrix, cell, needed)
    ]
    rest = [
        large,
        files.package_digest("native/*.py", "native/*.toml", "native/*/*.[ch]", "native/*/*.cpp"),
        [tool.name for tool in sanitizer.tools if not tool.clang],
        # Whether the plugins for IR and for proofs are among them.
        needed.wrapper or (bool(sanitizer.tools) and needed.ir),
        needed.proofs,
        cell.other_side.get("sanitizer"),
    ]
    patterns = [f"{tools}/*", *(f"!{each['path']}" for each in large)]
    return [*large, {"key": key("helpers", rest), "path": "\n".join(patterns)}]


def _jobs_of(
    matrix: Matrix, cell: Cell, event: str, profile: str, notes: list[str]
) -> Iterator[Job]:
    kind, shards = KINDS[cell.kind], cell.settings.shards
    try:
        cases, needed = len(kind.files(matrix, cell)), kind.tools(matrix, cell, kind.request())
    except ConfigError as error:
        if shards > 1:
            raise
        # The job's record will say the same, and the other tasks still get their verdicts.
        notes.append(f"The jobs of {cell.task} will fail: {error}")
        cases, needed = 0, Tools()
    entries, total = _caches(matrix, cell, needed), int(min(shards, cases or shards))
    _check_size(total, event)
    workload = kind.workload(matrix, cell, math.ceil(cases / total), event, profile)
    options = ["--profile", workload.profile] if workload.profile else []
    options += ["--release"] if workload.release else []
    for index in range(1, total + 1):
        shard = Shard(index, total) if total > 1 else None
        yield {
            "session": cell.name,
            "args": " ".join([*options, *(["--shard", str(shard)] if shard else [])]),
            "runner": PLATFORMS[cell.platform].runner,
            "timeout": _minutes(cell, workload),
            "caches": entries,
            "artifact": f"results-{folder_name(cell.name, shard)}",
            "cell": cell.name,
            "kind": cell.kind,
            "platform": cell.platform,
            "shard": asdict(shard) if shard else None,
            "profile": workload.profile,
            # As actions/checkout takes it, and as a script for bash.
            "submodules": submodules(matrix),
            "setup": "\n".join(map(shlex.join, matrix.ci.setup.get(cell.platform, ()))),
        }


def plan(matrix: Matrix, event: str, chosen: str | None) -> tuple[list[Job], list[str]]:
    """Return the jobs, and notes for the user. `chosen` is the profile of a manual run."""
    cells = [cell for cell in matrix.cells if event in cell.settings.on]
    _check_size(len(cells), event)
    for kind in KINDS.values():
        kind.check_plan(matrix, [cell for cell in cells if cell.kind == kind.name], event)
    stages = _stages(matrix, [cell.task for cell in cells])
    notes = [
        f"{task} needs {need}, which is not on {event}, and runs without it."
        for task in stages
        for need in matrix.tasks[task].settings.needs
        if need not in stages
    ]
    profile = {"manual": chosen or "soak", "release": "soak"}.get(event, "ci")
    if chosen and chosen != profile:
        notes.append(f"--profile is for manual runs; {event} always takes {profile}.")
    jobs = [
        {**job, "stage": stages[cell.task]}
        for cell in cells
        for job in _jobs_of(matrix, cell, event, profile, notes)
    ]
    _check_size(len(jobs), event)
    return sorted(jobs, key=lambda job: job["stage"]), list(dict.fromkeys(notes))

"""Reads a plan of any release: which cells and shards must have a record."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sanmatrix import files, validation
from sanmatrix.errors import UsageError
from sanmatrix.facts import CellId, Shard
from sanmatrix.judge.gate import Owed, Plan
from sanmatrix.matrix import Cell

_SHARD = re.compile(r"--shard[= ]+([0-9]{1,9})/([0-9]{1,9})")


def _shard_and_profile(entry: dict[str, Any]) -> tuple[Shard | None, str | None]:
    given = entry.get("shard")
    shard = Shard(given["index"], given["total"]) if given else None
    if "profile" in entry:
        return shard, entry["profile"]
    # A job of the first release may give these two only among its `args`.
    if not shard and (part := _SHARD.search(entry.get("args") or "")):
        shard = Shard(int(part[1]), int(part[2]))
    profile = re.search(r"--profile[= ]+(\S+)", entry.get("args") or "")
    return shard, profile[1] if profile else None


def _cells(entry: dict[str, Any], cells: Sequence[Cell], host: str) -> list[CellId]:
    name, platform = entry.get("cell") or entry["session"], entry.get("platform")
    named = [
        cell.id
        for cell in cells
        if name == cell.name
        or (name in (cell.group, cell.task) and cell.platform == (platform or host))
    ]
    # A cell that this matrix lacks was still planned, so it is still owed.
    kind = entry.get("kind") or "programs"
    return named or [CellId(name=name, task=name, kind=kind, opt="", platform=platform or "")]


def load_plan(path: Path, cells: Sequence[Cell], host: str) -> Plan:
    try:
        data = json.loads(files.read_text(path))
        problem = validation.first_problem(data, files.schema("plan"))
    except OSError as error:
        problem = f"{error.strerror or error}."
    except (ValueError, RecursionError) as error:
        problem = f"it is not JSON ({error})."
    if problem:
        raise UsageError(f"cannot read the plan {path}: {problem} `nox -s plan` writes one.")
    jobs = (
        Owed(c, *_shard_and_profile(entry))
        for entry in data["include"]
        for c in _cells(entry, cells, host)
    )
    return Plan(data.get("event"), tuple(dict.fromkeys(jobs)))

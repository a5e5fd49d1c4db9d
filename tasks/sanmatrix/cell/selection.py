"""Picks the cases of this run: `--shard`, `--only` and `--failed`."""

from __future__ import annotations

import glob
import json
import os
from collections.abc import Iterable, Sequence

from sanmatrix import files
from sanmatrix.cases.discovery import id_matches
from sanmatrix.cell.running import AnyRun
from sanmatrix.errors import EvidenceError, UnsupportedError, UsageError
from sanmatrix.events import Remark
from sanmatrix.records import Shard, serial
from sanmatrix.workspace import Workspace


def _asked_for(case: str, pattern: str) -> bool:
    """On the command line, a file's name alone will do too."""
    return id_matches(case, pattern) or id_matches(os.path.basename(case), pattern)


def shard_of(ids: Iterable[str], shard: Shard | None) -> list[str]:
    """Round-robin over the sorted ids, so that the shards are disjoint and complete."""
    return sorted(ids)[shard.index - 1 :: shard.total] if shard else sorted(ids)


def select(run: AnyRun, ids: Sequence[str]) -> list[str]:
    request = run.request
    chosen = shard_of(ids, request.shard)
    if request.shard:
        run.journal.deal(ids)
    if ids and not chosen:
        raise EvidenceError(
            f"shard {request.shard} is empty: the task has {len(ids)} cases. Use fewer shards."
        )
    for pattern in request.only:
        if not any(_asked_for(case, pattern) for case in chosen):
            raise UsageError(f'--only "{pattern}" matches none of the {len(chosen)} cases.')
    if request.only:
        chosen = [case for case in chosen if any(_asked_for(case, p) for p in request.only)]
    if request.failed:
        settled = _settled(run.space, run.cell.name)
        chosen = [case for case in chosen if case not in settled]
        if not chosen:
            raise UnsupportedError("--failed: no case failed, is unfinished or is new.")
    return chosen


def _settled(space: Workspace, cell: str) -> set[str]:
    """The cases that the newest full or shard record to hold them had no complaint about."""
    results, name = space.root / "build" / "results", glob.escape(cell)
    paths = [path for end in ("", ".shard-*") for path in results.glob(f"{name}{end}/results.json")]
    settled: set[str] = set()
    for path in sorted(paths, key=os.path.getmtime):
        try:
            record = serial.from_json(json.loads(path.read_bytes()))
        except (ValueError, LookupError, TypeError):
            space.emit(Remark(f"--failed: {files.relative(path, space.root)} is unreadable"))
            continue
        # With a control that misbehaved, a pass showed nothing.
        trusted = not any(control.is_red for control in record.controls)
        settled -= {*record.unfinished, *(case.id for case in record.cases)}
        settled |= {case.id for case in record.cases if trusted and not case.is_red}
    return settled

"""Picks the cases of this run: `--shard`, `--only` and `--failed`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence

from sanmatrix import files, globs
from sanmatrix.cases.names import asked_for
from sanmatrix.cell.running import AnyRun
from sanmatrix.errors import EvidenceError, UnsupportedError, UsageError
from sanmatrix.events import Remark
from sanmatrix.facts import Shard
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.stored.record import decode
from sanmatrix.workspace import Workspace

NOTHING_FAILED = "--failed: no case failed, is unfinished or is new."


def shard_of(ids: Iterable[str], shard: Shard | None) -> list[str]:
    """Return a shard's ids. They are dealt out in sorted order, so no two shards overlap."""
    return sorted(ids)[shard.index - 1 :: shard.total] if shard else sorted(ids)


def select(run: AnyRun, ids: Sequence[str]) -> list[str]:
    request = run.request
    chosen = shard_of(ids, request.shard)
    if ids and not chosen:
        raise EvidenceError(
            f"shard {request.shard} is empty: the task has {len(ids)} cases. Use fewer shards."
        )
    if request.only:
        named = asked_for(request.only, chosen)
        for pattern in (each for each in request.only if each not in named):
            raise UsageError(f'--only "{pattern}" matches none of the {len(chosen)} cases.')
        chosen = sorted({case for cases in named.values() for case in cases})
    if request.failed:
        done = settled(earlier(run.space, run.cell.name))
        chosen = [case for case in chosen if case not in done]
        if not chosen:
            raise UnsupportedError(NOTHING_FAILED)
    run.journal.expect(cases=tuple(chosen), every=tuple(ids))
    return chosen


def earlier(space: Workspace, cell: str) -> Iterator[Record]:
    """Yield the cell's full and shard records, the newest last."""
    results, name = space.folders.results, globs.escape(cell)
    paths = [path for end in ("", ".shard-*") for path in results.glob(f"{name}{end}/results.json")]
    for path in sorted(paths, key=os.path.getmtime):
        try:
            yield decode(json.loads(path.read_bytes()))
        except (ValueError, LookupError, TypeError):
            space.emit(Remark(f"the record {files.relative(path, space.root)} is unreadable"))


def settled(records: Iterable[Record]) -> dict[str, Case]:
    """Return, by id, the cases that were green in the newest record that holds them."""
    found: dict[str, Case] = {}
    for record in records:
        # With a control that misbehaved, a pass showed nothing.
        trusted = not any(control.is_red for control in record.controls)
        for each in (*record.unfinished, *(case.id for case in record.cases)):
            found.pop(each, None)
        found |= {case.id: case for case in record.cases if trusted and not case.is_red}
    return found

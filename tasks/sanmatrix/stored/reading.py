"""Finds and reads records. What cannot be read is kept as a fault, never passed over."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sanmatrix import files
from sanmatrix.judge.gate import Reading
from sanmatrix.judge.verdict import Record
from sanmatrix.stored.record import FILE_NAME, decode, encode

# What a cell writes beside its record. A user's program may leave any file there.
_BESIDE_A_RECORD = ("export", "cases", "controls")
_DASHBOARD = "alive2-results"


def _parse(path: Path) -> Record | str:
    """Return the record, or what is wrong with the file."""
    try:
        if not path.is_file():
            return "it is not a regular file"
        data = json.loads(path.read_bytes())
    except OSError as error:
        return error.strerror or str(error)
    except (ValueError, RecursionError) as error:
        return f"it is not JSON ({error})"
    if isinstance(data, dict) and data.get("version", 1) != 1:
        return f"it has version {data['version']!r}, and this sanmatrix reads 1"
    try:
        record = decode(data)
    except ValueError as error:
        return f"it is not a record ({error})"
    if record.shard and record.shard.index > record.shard.total:
        return f"its shard, {record.shard}, is out of range"
    return record


def _under(top: Path, entered: set[str]) -> Iterator[tuple[Path, Record | str]]:
    """Yield each file that is named like a record, and each folder that cannot be listed."""
    refused: list[OSError] = []
    for folder, inner, names in os.walk(top, onerror=refused.append, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:
            inner.clear()
            continue
        entered.add(real)
        inner.sort()
        if FILE_NAME not in names:
            continue
        yield Path(folder, FILE_NAME), (found := _parse(Path(folder, FILE_NAME)))
        if isinstance(found, Record) and os.path.basename(real) in (found.label, found.cell.name):
            inner.clear()
        else:
            # A copy, as from `--output`, must not hide the records in the folders around it.
            inner[:] = [name for name in inner if name not in _BESIDE_A_RECORD]
    yield from ((Path(error.filename), error.strerror or str(error)) for error in refused)


def read(paths: Iterable[Path], cwd: Path) -> Reading:
    """Return the records at any depth under `paths`. Faults are named relative to `cwd`."""
    entered: set[str] = set()
    distinct: dict[str, Record] = {}
    faults: list[tuple[str, str]] = []
    for top in paths:
        if not top.exists():
            faults.append((files.relative(top, cwd), "there is no such folder"))
            continue
        for path, found in _under(top, entered) if top.is_dir() else [(top, _parse(top))]:
            if isinstance(found, Record):
                distinct.setdefault(files.digest(encode(found)), found)
            elif (path.parent.name, path.name) != (_DASHBOARD, FILE_NAME):
                faults.append((files.relative(path, cwd), found))
    whole = (record for record in distinct.values() if not record.partial)
    return Reading(
        records=sorted(whole, key=lambda record: (record.cell.name, str(record.shard))),
        unreadable=list(dict.fromkeys(faults)),
        partial=[record for record in distinct.values() if record.partial],
    )

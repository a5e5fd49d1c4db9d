"""Finds and reads records. What cannot be read is kept as a fault, never passed over."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files
from sanmatrix.judge.gate import Reading
from sanmatrix.judge.verdict import Record
from sanmatrix.stored.record import FILE_NAME, decode, encode

# What a cell writes beside its record. A user's program may leave any file there.
_BESIDE_A_RECORD = ("export", "cases", "controls")
_DASHBOARD = "alive2-results"


def _parse(path: Path) -> Record | str:
    """The record, or what is wrong with the file."""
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


class _Search:
    def __init__(self, cwd: Path) -> None:
        self.reading = Reading()
        self._cwd = cwd
        self._folders: set[str] = set()
        self._contents: set[str] = set()

    def fault(self, path: str | Path, why: str) -> None:
        entry = (files.relative(path, self._cwd), why)
        if entry not in self.reading.unreadable:
            self.reading.unreadable.append(entry)

    def file(self, path: Path) -> Record | None:
        record = _parse(path)
        if isinstance(record, str):
            if (path.parent.name, path.name) != (_DASHBOARD, FILE_NAME):
                self.fault(path, record)
            return None
        content = files.digest(encode(record))
        if content not in self._contents:
            self._contents.add(content)
            if record.partial:
                self.reading.partial.append(record)
            else:
                self.reading.records.append(record)
        return record

    def folder(self, top: Path) -> None:
        def refused(error: OSError) -> None:
            self.fault(error.filename, error.strerror or str(error))

        for folder, inner, names in os.walk(top, onerror=refused, followlinks=True):
            if (real := os.path.realpath(folder)) in self._folders:
                inner.clear()
                continue
            self._folders.add(real)
            inner.sort()
            if FILE_NAME not in names:
                continue
            record = self.file(Path(folder, FILE_NAME))
            if record and os.path.basename(real) in (record.label, record.cell.name):
                inner.clear()
            else:
                # A copy, as from `--output`, must not hide the records in the folders around it.
                inner[:] = [name for name in inner if name not in _BESIDE_A_RECORD]


def read(paths: Iterable[Path], cwd: Path) -> Reading:
    """The records at any depth under `paths`. Faults are named relative to `cwd`."""
    search = _Search(cwd)
    for path in paths:
        if path.is_dir():
            search.folder(path)
        elif path.exists():
            search.file(path)
        else:
            search.fault(path, "there is no such folder")
    search.reading.records.sort(key=lambda record: (record.cell.name, str(record.shard)))
    return search.reading

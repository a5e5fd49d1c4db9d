"""Reads what the witness noted inside each process. Its source is in `sanitizers/witness`."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from sanmatrix.records import Frame
from sanmatrix.records.inventory import Process

# The notes that say one thing, and the field that each sets.
_FLAGS = {"end": "ended", "died": "died", "leak-check": "checked_leaks", "own-malloc": "own_malloc"}


def place(process: Process, frame: Frame) -> Frame:
    """A frame that has only an address, with the closed library that lay there."""
    if frame.module is None and frame.offset:
        for (start, end), path in process.libraries.items():
            if start <= (address := int(frame.offset, 16)) < end:
                return replace(frame, module=path, offset=hex(address - start))
    return frame


def install(library: Path, folder: Path, *, copies: bool, echo: bool) -> Path:
    """Make `folder` one that the witness writes to, and return what to preload for that."""
    (folder / "notes").touch()
    if echo:
        (folder / "echo").touch()
    if copies:
        (folder / "copies").mkdir()
    (folder / library.name).symlink_to(library)
    return folder / library.name


def read(folder: Path) -> list[Process]:
    """One for each program that a process ran, in order of their starts."""
    try:
        notes = os.fsdecode((folder / "notes").read_bytes()).split("\0\x1e\0")[:-1]
    except FileNotFoundError:
        return []
    every: list[Process] = []
    current: dict[str, Process] = {}
    # What each forked child is a copy of, until it notes something itself.
    forked: dict[str, Process | None] = {}
    for note in notes:
        pid, parent, kind, *fields = [*note.split("\0"), "", "", ""]
        if not pid.isdigit():
            continue
        if kind == "fork":
            current.pop(pid, None)
            forked[pid] = current.get(parent) or forked.get(parent)
            continue
        before = current.get(pid)
        origin = forked.pop(pid, None) or current.get(parent) or forked.get(parent)
        if kind == "start":
            program, sanitized, *argv = fields[:-3]
            # The number of a process that has ended may be given out again.
            if before and not (before.ended or before.died):
                before.replaced, origin = True, before
            current[pid] = Process(
                pid=int(pid),
                program=program,
                sanitized=sanitized == "1",
                argv=tuple(argv),
                parent=origin,
            )
            every.append(current[pid])
        elif before is None:
            # A forked child is what its parent was.
            like = origin or Process(pid=0)
            current[pid] = replace(
                like,
                pid=int(pid),
                libraries=dict(like.libraries),
                last_variables={},
                ended=False,
                checked_leaks=False,
                owned_leaks=set(),
                leak_kin={},
            )
            every.append(current[pid])
        _apply(current[pid], kind, fields)
    return every


def _apply(process: Process, kind: str, fields: list[str]) -> None:
    if kind == "library":
        process.libraries[int(fields[0]), int(fields[1])] = os.path.normpath(fields[2])
    elif kind == "surroundings":
        process.started, process.stdin = int(fields[0]) / 1000, fields[2]
        process.cwd = os.path.normpath(fields[1])
    elif kind == "variable":
        name, _, value = fields[0].partition("=")
        (process.last_variables if process.died else process.variables)[name] = value
    elif kind == "copy":
        process.copy = fields[0]
    elif kind in _FLAGS:
        setattr(process, _FLAGS[kind], True)
    elif kind == "hook":
        process.hooks += (fields[0],)
    elif kind == "options":
        process.options += (fields[0],)
    elif kind == "log":
        process.log = fields[0]
    elif kind == "kin":
        process.leak_kin[int(fields[0])] = int(fields[1])
    elif kind == "owned":
        process.owned_leaks.add(int(fields[0]))

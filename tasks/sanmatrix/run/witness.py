"""Reads what the witness noted inside each process. Its source is in `native/witness`."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts import Frame
from sanmatrix.facts.units import Process

# For an object, the offset and the size of each function.
Extents = Callable[[str], Mapping[str, tuple[int, int]]]
# The notes that say one thing, and the field that each sets.
_FLAGS = {"end": "ended", "died": "died", "confined": "confined", "leak-check": "checked_leaks"}
_FLAGS |= {"threads": "threaded", "sanitized": "sanitized", "lost-code": "lost_code"}
# How a shell's child exits when it finds no program.
_NOT_FOUND = "127"
_LISTS = {"hook": "hooks", "options": "options", "missed": "missed", "unset": "unset"}


def place(process: Process, frame: Frame, extents: Extents) -> Frame:
    """Give a frame that has only an address the object or closed library that lay there."""
    if frame.module is None and frame.offset:
        for start, (path, function) in process.loaded.items():
            offset, size = extents(path).get(function, (0, 0))
            if 0 <= (within := int(frame.offset, 16) - start) < size:
                return replace(frame, module=path, offset=hex(offset + within))
        for (start, end), path in process.libraries.items():
            if start <= (address := int(frame.offset, 16)) < end:
                return replace(frame, module=path, offset=hex(address - start))
    return frame


def install(
    library: Path,
    folder: Path,
    *,
    copies: bool = False,
    echo: bool = False,
    aborts: bool = False,
    links: Mapping[str, str | Path | None] | None = None,
    options: Iterable[str] = (),
) -> Path:
    """Make `folder` one that the witness writes to, and return what to preload for that."""
    for name, wanted in (("notes", True), ("echo", echo), ("aborts", aborts)):
        if wanted:
            (folder / name).write_bytes(b"")
    (folder / "options").write_bytes(os.fsencode("\0".join(options)))
    for name in ("marks", *["copies"] * copies):
        files.fresh_folder(folder / name)
    for name, target in {library.name: library, **(links or {})}.items():
        if target and not (folder / name).is_symlink():
            (folder / name).symlink_to(target)
    return folder / library.name


@functools.cache
def _own_namespace() -> str:
    with contextlib.suppress(OSError):
        return str(os.stat("/proc/self/ns/pid").st_ino)
    return "0"


def _id(namespace: str, pid: str) -> int:
    """Return a process's number, made unique if it is from another namespace than ours."""
    return int(pid) + (0 if namespace in ("0", _own_namespace()) else int(namespace) << 32)


class _Reader:
    """Follows the notes in their order. A process is one program that one number ran."""

    def __init__(self) -> None:
        self.every: list[Process] = []
        self.current: dict[int, Process] = {}
        # What each forked child is a copy of, until it notes something itself.
        self._forked: dict[int, Process | None] = {}
        # The programs that were started, and have not yet said so themselves.
        self.awaited: dict[int, Process] = {}
        self.lost: list[Process] = []
        # The children whose own start came before their parent's word of it.
        self._early: set[int] = set()
        # Those that failed to start a program. A child that was forked only for that ran no test.
        self._launchers: dict[int, Process | None] = {}

    def known(self, pid: int) -> Process | None:
        """Return the process that has this number now."""
        found = self.awaited.get(pid) or self.current.get(pid)
        return self.copy(pid, self._forked[pid]) if not found and pid in self._forked else found

    def finish(self) -> list[Process]:
        for pid in list(self._forked):
            self.known(pid)
        for pid in self.awaited.keys() & self.current.keys():
            self.current[pid].replaced = True
        return [*self.every, *self.lost, *self.awaited.values()]

    def origin(self, pid: int, parent: int) -> Process | None:
        return self._forked.get(pid) or self.current.get(parent) or self._forked.get(parent)

    def take(self, namespace: str, number: str, parent: str, kind: str, fields: list[str]) -> None:
        pid = _id(namespace, number)
        origin = self.origin(pid, _id(namespace, parent))
        if kind == "fork":
            self._forget(pid)
            self._forked[pid] = origin
        elif kind == "exec":
            self._await(pid, fields[0], self.current.get(pid) or origin)
        elif kind == "exec-failed":
            self._launchers[pid] = self.awaited.pop(pid, None)
        elif kind in ("exited", "killed"):
            if child := self.known(_id(namespace, fields[0])):
                child.code = int(fields[1]) * (-1 if kind == "killed" else 1)
        elif kind == "left" and pid in self._launchers and pid not in self.current:
            self._forked.pop(pid, None)
            if (wanted := self._launchers[pid]) and origin and fields[0] == _NOT_FOUND:
                origin.missed += (wanted.program,)
        elif kind == "spawned":
            spawned = _id(namespace, fields[1])
            if spawned not in self._early:
                self._forget(spawned)
                self._await(spawned, fields[0], self.current.get(pid) or origin)
            self._early.discard(spawned)
        elif kind == "start":
            self._start(pid, origin, fields)
        else:
            _apply(self.current.get(pid) or self.copy(pid, origin), kind, fields)

    def _forget(self, pid: int) -> None:
        """Forget a process whose number has been given out again."""
        self.current.pop(pid, None)
        self._forked.pop(pid, None)
        self._launchers.pop(pid, None)
        self.lost += filter(None, [self.awaited.pop(pid, None)])

    def _await(self, pid: int, program: str, by: Process | None) -> None:
        cwd = by.cwd if by else ""
        path = os.path.join(cwd, program) if "/" in program else shutil.which(program) or program
        self.awaited[pid] = Process(
            pid=pid, program=os.path.normpath(path), argv=(program,), parent=by, witnessed=False
        )

    def _start(self, pid: int, origin: Process | None, fields: list[str]) -> None:
        program, sanitized, *argv = fields[:-3]
        if not self.awaited.pop(pid, None):
            self._early.add(pid)
        before = self.current.get(pid)
        if before and not (before.ended or before.died):
            before.replaced, origin = True, before
        self._forked.pop(pid, None)
        self.current[pid] = Process(
            pid=pid, program=program, sanitized=sanitized == "1", argv=tuple(argv), parent=origin
        )
        self.every.append(self.current[pid])

    def copy(self, pid: int, origin: Process | None) -> Process:
        """Add a forked child, as a copy of its parent."""
        like = origin or Process(pid=0, program="a process")
        self._forked.pop(pid, None)
        self.current[pid] = replace(
            like,
            pid=pid,
            forked=True,
            libraries=dict(like.libraries),
            last_variables={},
            ended=False,
            died=False,
            replaced=False,
            code=None,
            lost_code=False,
            fault=0,
            checked_leaks=False,
            owned_leaks=set(),
            leak_kin={},
        )
        self.every.append(self.current[pid])
        return self.current[pid]


def read(folder: Path) -> list[Process]:
    """Return a process for each program that one ran, in the order of their starts.

    Those that were started and never noted anything come last, and are not `witnessed`.
    """
    try:
        notes = os.fsdecode((folder / "notes").read_bytes()).split("\0\x1e\0")[:-1]
        marks = [name.split("-") for name in os.listdir(folder / "marks")]
    except FileNotFoundError:
        return []
    reader = _Reader()
    for note in notes:
        namespace, pid, parent, kind, *fields = [*note.split("\0"), "", "", "", ""]
        if all(map(str.isdigit, (namespace, pid, parent))):
            reader.take(namespace, pid, parent, kind, fields[:-1])
    for namespace, pid, what in marks:
        number = _id(namespace, pid)
        _apply(reader.known(number) or reader.copy(number, None), what, [])
    return reader.finish()


def should_have_noted(program: str) -> bool:
    """Return whether the system's loader starts this file, and then heeds LD_PRELOAD."""
    # Importing pyelftools takes 0.1 s, and few runs have a program that noted nothing.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with open(program, "rb") as stream:
            elf = ELFFile(stream)
            loaded = elf.elfclass == 64 and any(elf.iter_segments("PT_INTERP"))
        return loaded and not os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID)
    except (OSError, ELFError, OverflowError, ValueError):
        return False


def _apply(process: Process, kind: str, fields: list[str]) -> None:
    if kind == "library":
        process.libraries[int(fields[0]), int(fields[1])] = os.path.normpath(fields[2])
    elif kind == "loaded":
        process.loaded = {**process.loaded, int(fields[2]): (fields[0], fields[1])}
    elif kind == "surroundings":
        process.started, (process.stdin, process.stdout) = int(fields[0]) / 1000, fields[2:4]
        process.cwd = os.path.normpath(fields[1])
    elif kind == "variable":
        name, _, value = fields[0].partition("=")
        (process.last_variables if process.died else process.variables)[name] = value
    elif kind == "copy":
        process.copy = fields[0]
    elif kind in _FLAGS:
        setattr(process, _FLAGS[kind], True)
    elif kind == "left":
        process.code = int(fields[0])
    elif kind == "fault":
        process.fault, process.in_handler = int(fields[0]), fields[1] == "1"
    elif kind == "own-malloc":
        holders = (p for (a, b), p in process.libraries.items() if a <= int(fields[0]) < b)
        process.own_malloc = next(holders, process.copy or process.program)
    elif kind in _LISTS:
        setattr(process, _LISTS[kind], (*getattr(process, _LISTS[kind]), fields[0]))
    elif kind == "log-stem":
        process.log_stems += (os.path.basename(fields[0]),)
    elif kind == "log":
        process.log = fields[0]
    elif kind == "kin":
        process.leak_kin[int(fields[0])] = int(fields[1])
    elif kind == "owned":
        process.owned_leaks.add(int(fields[0]))

"""The outer side of the meter, whose source and layout are in `native/meter`."""

from __future__ import annotations

import contextlib
import mmap
import os
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from sanmatrix.compile.target import Target
from sanmatrix.facts import Frame
from sanmatrix.native import parts
from sanmatrix.run.launch import Launch

_SLOTS, _SITES, _STACK_TEXT = 1 << 16, 1 << 14, 2048
# Places in the file, in words of eight bytes.
_MODE, _SAMPLES, _SITE_COUNT, _FIRST_SLOT = range(4)
_LIVE = _FIRST_SLOT + 4 * _SLOTS
_STACKS = 8 * (_LIVE + _SITES)
_SIZE = _STACKS + _SITES * _STACK_TEXT


class Mode(IntEnum):
    COUNT = 0
    PLANT = 1
    TRACE = 2


def has_a_sanitizers_heap(target: Target) -> bool:
    return any(tool.has_a_heap for tool in target.sanitizer.tools)


def library(target: Target) -> Path | None:
    """Return the meter, or None if it cannot be preloaded or a tool runs the program."""
    if not target.watched or any(tool.wraps for tool in target.sanitizer.tools):
        return None
    name = "meter" if has_a_sanitizers_heap(target) else "plain-meter"
    return parts.provision(name, target.tools)


class Meter:
    """The file that the processes of one launch share with us."""

    def __init__(self, folder: Path, mode: Mode) -> None:
        self._path = folder / "meter"
        with self._path.open("w+b") as stream:
            # On a full disk, writing to a hole in a mapped file would be a SIGBUS.
            stream.write(bytes(_SIZE if mode is Mode.TRACE else _STACKS))
            stream.truncate(_SIZE)
            self._bytes = mmap.mmap(stream.fileno(), 0)
        self._words = memoryview(self._bytes).cast("q")
        self._words[_MODE] = mode
        self._inside: set[tuple[int, str]] = set()

    def added_to(self, launch: Launch, built: Path, inherited: str) -> Launch:
        # The loader splits its list at spaces, which the launch's folder does not have.
        (link := self._path.with_name(built.name)).symlink_to(built)
        preload = f"{launch.env.get('LD_PRELOAD', inherited)} {link}".strip()
        env = {**launch.env, "LD_PRELOAD": preload, "SANMATRIX_METER": str(self._path)}
        return replace(launch, env=env)

    def count_a_sample(self) -> None:
        self._words[_SAMPLES] += 1

    def _is_in(self, pid: int, program: str) -> bool:
        """Say whether a process still has the meter, which it may lose at an exec."""
        if (pid, program) not in self._inside:
            with contextlib.suppress(OSError):
                if os.fsencode(self._path) in Path(f"/proc/{pid}/maps").read_bytes():
                    self._inside.add((pid, program))
        return (pid, program) in self._inside

    def read(self, pid: int, program: str) -> tuple[int | None, int | None]:
        """Return the bytes of a process's heap and own mappings, and ask for a new reading."""
        at = _FIRST_SLOT + 4 * (pid % _SLOTS)
        owner, _, heap, mapped = self._words[at : at + 4]
        if owner != pid or not self._is_in(pid, program):
            return None, None
        self._words[at + 1] = 1
        return None if heap < 0 else heap, mapped

    def sites(self) -> list[int]:
        """Return how much each site holds."""
        return list(self._words[_LIVE : _LIVE + min(self._words[_SITE_COUNT], _SITES)])

    def site(self, index: int) -> tuple[int, list[Frame]]:
        """Return the number of its resource, and its stack."""
        start = _STACKS + index * _STACK_TEXT
        text = os.fsdecode(self._bytes[start : start + _STACK_TEXT].partition(b"\0")[0])
        resource, *lines = text.split("\n")[:-1] or ["-1"]
        frames = (line.split(" ", 1) for line in lines)
        return int(resource), [Frame(module=module, offset=offset) for offset, module in frames]

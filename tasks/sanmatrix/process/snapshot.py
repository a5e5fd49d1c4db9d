"""What still runs when time is up: each process, and on Linux the raw state of its threads.

An ancestor may trace its descendants without root, and that works on any program, also one that
blocks signals or has no sanitizer.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import psutil

_SEIZE, _INTERRUPT, _GET_REGISTERS, _GENERAL = 0x4206, 0x4207, 0x4204, 1
# By the size of a machine's register set: where its pc, stack, frame and link registers are.
_LAYOUTS = {27 * 8: (16, 19, 4, None), 34 * 8: (32, 31, 29, 30)}
_STACK_BYTES = 1 << 20
_MOST_PROCESSES, _MOST_THREADS, _SECONDS = 32, 128, 3


@dataclass(frozen=True)
class Registers:
    pc: int
    sp: int
    fp: int
    # Where a call leaves its return address, on machines that have such a register.
    link: int | None = None


@dataclass(frozen=True)
class Thread:
    id: int
    registers: Registers
    # Its memory from the stack pointer up.
    stack: bytes


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    path: str


@dataclass
class Running:
    pid: int
    argv: list[str]
    thread_count: int
    threads: list[Thread] = field(default_factory=list)
    mappings: list[Mapping] = field(default_factory=list)


def family(pid: int) -> list[psutil.Process]:
    """Return a process and its descendants that are not orphaned, or none if it is gone."""
    try:
        top = psutil.Process(pid)
        return [top, *top.children(recursive=True)]
    except psutil.Error:
        return []


def take(members: Iterable[psutil.Process]) -> tuple[Running, ...]:
    """Describe the processes. They stay stopped, so the caller must kill them."""
    found = []
    for member in members:
        with contextlib.suppress(psutil.Error):
            if member.status() != psutil.STATUS_ZOMBIE or member.num_threads() > 1:
                argv = member.cmdline() or [member.name()]
                found.append(Running(member.pid, argv, member.num_threads()))
                member.suspend()
    if sys.platform == "linux":
        # When a tracing thread ends, the kernel lets go of all that it traced, in whatever state.
        tracer = threading.Thread(target=_trace, args=[found[-_MOST_PROCESSES:]], daemon=True)
        tracer.start()
        tracer.join()
    return tuple(found)


def _trace(processes: Iterable[Running]) -> None:
    deadline = time.monotonic() + _SECONDS
    for each in processes:
        with contextlib.suppress(OSError):
            for tid in sorted(map(int, os.listdir(f"/proc/{each.pid}/task")))[:_MOST_THREADS]:
                if registers := _registers(tid, deadline):
                    each.mappings = each.mappings or _mappings(tid)
                    each.threads.append(Thread(tid, registers, _stack(tid, registers.sp)))


def _registers(tid: int, deadline: float) -> Registers | None:
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    if ptrace(_SEIZE, tid, None, None) or ptrace(_INTERRUPT, tid, None, None):
        return None
    words = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    # Waiting for the stop could take the exit status that the runner waits for.
    while ptrace(_GET_REGISTERS, tid, _GENERAL, ctypes.addressof(vector)):
        if time.monotonic() > deadline:
            return None
        time.sleep(0.002)
    if vector[1] not in _LAYOUTS:
        return None
    pc, sp, fp, link = _LAYOUTS[vector[1]]
    return Registers(words[pc], words[sp], words[fp], words[link] if link else None)


def _mappings(tid: int) -> list[Mapping]:
    lines = os.fsdecode(Path(f"/proc/{tid}/maps").read_bytes()).splitlines()
    rows = [row for line in lines if len(row := line.split(None, 5)) == 6]
    spans = [(row[0].partition("-"), row[5]) for row in rows if row[5].startswith("/")]
    return [Mapping(int(span[0], 16), int(span[2], 16), path) for span, path in spans]


def _stack(tid: int, sp: int) -> bytes:
    with contextlib.suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", 0) as memory:
        memory.seek(sp)
        return memory.read(_STACK_BYTES) or b""
    return b""

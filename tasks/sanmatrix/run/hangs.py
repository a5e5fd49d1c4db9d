"""Tells where the processes of a run were when its time was up.

It walks a copy of each thread's stack, by the unwind tables that LLVM reads from each binary.
No library does this for us. pystack 1.7 reads only Python processes, and drgn 0.3 unwinds no live
one, so neither can pass `test_a_timeout_has_the_stack_of_each_thread_of_each_process`. A debugger
that we start is no ancestor of the program, so Yama's ptrace scope 1 would refuse it.
"""

from __future__ import annotations

import bisect
import functools
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import some
from sanmatrix.facts import Frame, Stack
from sanmatrix.process.snapshot import Mapping, Registers, Running, Thread
from sanmatrix.sanitizers import details, findings, symbols
from sanmatrix.toolchain.llvm import Llvm

_MOST_PROCESSES = 12
_INTERCEPTOR = re.compile(r"_*(interceptor_(trampoline_)?|GI_+)?")
_MOST_FRAMES = 256
_FUNCTION = re.compile(rb" FDE cie=\w+ pc=(\w+)\.\.\.(\w+)")
_ROW = re.compile(rb"^ +0x(\w+): CFA=(.*)", re.MULTILINE)
_ADDRESS = re.compile(r"(?:DW_OP_breg\d+ )?(\w+)([+-]\d+)?(, DW_OP_deref)?")
# The C library is built without frame pointers, so these rules serve only code with no table.
_BY_FRAME_POINTER = "RBP+16: RBP=[CFA-16], RIP=[CFA-8]"
_FRAME_REGISTERS, _RETURN_REGISTERS = ("RBP", "W29"), ("RIP", "W30")


class _Table:
    def __init__(self, dwarfdump: Path | None, module: str) -> None:
        argv = [str(dwarfdump), "--eh-frame", module]
        text = process.run(argv, timeout=10, output_limit=1 << 28).stdout if dwarfdump else b""
        self._text = text
        found = list(_FUNCTION.finditer(text))
        ends = [*(each.start() for each in found[1:]), len(text)]
        self._functions = sorted(
            (int(each[1], 16), int(each[2], 16), each.end(), end)
            for each, end in zip(found, ends, strict=False)
        )

    def row(self, address: int) -> str | None:
        index = bisect.bisect_right(self._functions, address, key=lambda each: each[0]) - 1
        if index < 0 or address >= self._functions[index][1]:
            return None
        rows = _ROW.findall(self._text, *self._functions[index][2:])
        return next((rule.decode() for at, rule in rows[::-1] if int(at, 16) <= address), None)


def _walk(
    thread: Thread, mappings: Sequence[Mapping], table: Callable[[str], _Table]
) -> Iterator[Frame]:
    """Yield the module and the address of each frame, the innermost first."""
    at: Registers | None = thread.registers
    for depth in range(_MOST_FRAMES):
        if at is None:
            return
        # A return address is that of the instruction after the call.
        if place := _place(at.pc - bool(depth), mappings):
            yield Frame(module=place[0], offset=hex(place[1]))
        at = _caller(at, (place and table(place[0]).row(place[1])) or _BY_FRAME_POINTER, thread)


def _place(address: int, mappings: Sequence[Mapping]) -> tuple[str, int] | None:
    # Importing pyelftools takes 0.1 s, and few runs time out.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    path = next((each.path for each in mappings if each.start <= address < each.end), None)
    if path is None:
        return None
    try:
        with open(path, "rb") as stream:
            fixed = ELFFile(stream)["e_type"] == "ET_EXEC"
    except (OSError, ELFError):
        return None
    return path, address - (0 if fixed else min(m.start for m in mappings if m.path == path))


def _caller(at: Registers, row: str, thread: Thread) -> Registers | None:
    known = {"RSP": at.sp, "WSP": at.sp, **dict.fromkeys(_FRAME_REGISTERS, at.fp)}

    def load(address: int | None) -> int | None:
        offset = -1 if address is None else address - thread.registers.sp
        inside = 0 <= offset <= len(thread.stack) - 8
        return int.from_bytes(thread.stack[offset : offset + 8], "little") if inside else None

    def value(text: str) -> int | None:
        found = _ADDRESS.fullmatch(text)
        if not found or found[1] not in known:
            return None
        address = known[found[1]] + int(found[2] or 0)
        return load(address) if found[3] else address

    frame, _, rules = row.strip().partition(": ")
    if (sp := value(frame)) is None:
        return None
    known["CFA"] = sp
    saved = {name: load(value(rule)) for name, rule in re.findall(r"(\w+)=\[(.*?)\]", rules)}
    pc = next((saved[name] for name in _RETURN_REGISTERS if name in saved), at.link)
    fp = next((saved[name] for name in _FRAME_REGISTERS if name in saved), None)
    return Registers(pc, sp, at.fp if fp is None else fp) if pc else None


def _shown(stack: list[Frame], root: Path, pass_over: Sequence[str]) -> tuple[Frame, ...]:
    """Return the user's frames, below the library function that they called."""
    own = next((at for at, frame in enumerate(stack) if not findings.is_tool_frame(frame)), None)
    called = [frame.function for frame in stack[:own] if frame.function]
    # A thread of a library or of the sanitizer has only such frames.
    called = called[:3] if own is None else called[-1:]
    frames = [Frame(function=_INTERCEPTOR.sub("", name, count=1)) for name in called]
    frames += details.own_frames(stack, root, pass_over)
    # The addresses of a program without symbols say nothing.
    named = [frame for frame in frames if frame.function] or frames[:1]
    return tuple(
        Frame(function=f.function, file=f.file, line=f.line, module=f.module) for f in named
    )


def describe(
    running: Sequence[Running], llvm: Llvm | None, root: Path, pass_over: Sequence[str]
) -> str:
    """Describe the stacks of running processes, or without `llvm` only name them."""
    symbolizer = llvm and llvm.find("llvm-symbolizer")
    table = functools.cache(
        functools.partial(_Table, llvm.find("llvm-dwarfdump") if llvm else None)
    )
    # A runner's children come last, and say the most.
    lines = (
        [f"{len(running) - _MOST_PROCESSES} more processes"] if running[_MOST_PROCESSES:] else []
    )
    for each in running[-_MOST_PROCESSES:]:
        command = shlex.join([os.path.basename(each.argv[0]), *each.argv[1:]])
        lines.append(f"process {each.pid}: {command[:200]}")
        if not symbolizer:
            continue
        stacks = {thread.id: list(_walk(thread, each.mappings, table)) for thread in each.threads}
        symbols.complete(stacks.values(), symbolizer)
        alike: dict[tuple[Frame, ...], list[str]] = {}
        for tid, stack in stacks.items():
            name = "main" if tid == each.pid else str(tid)
            alike.setdefault(_shown(stack, root, pass_over), []).append(name)
        for frames, names in alike.items():
            title = f"thread{'s' if names[1:] else ''} {some(names, 3)}"
            shown = Stack(title, frames).lines() if frames else [f"{title}: no symbols"]
            lines += [f"  {line}" for line in shown]
        if missing := each.thread_count - len(each.threads):
            lines.append(f"  {missing} of its {each.thread_count} threads could not be read")
    return "\n".join(lines)

"""Tells where the processes of a run were when its time was up."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.errors import some
from sanmatrix.facts import Frame, Stack
from sanmatrix.process.snapshot import Running
from sanmatrix.run.unwinding import Unwinder
from sanmatrix.sanitizers import details, findings, symbols
from sanmatrix.toolchain.llvm import Llvm

_MOST_PROCESSES = 12
_INTERCEPTOR = re.compile(r"_*(interceptor_(trampoline_)?|GI_+)?")


def _stacks(each: Running, unwinder: Unwinder, symbolizer: Path) -> dict[int, list[Frame]]:
    walked = {thread.id: list(unwinder.walk(thread, each.mappings)) for thread in each.threads}
    known: dict[tuple[str, int], list[Frame]] = {}
    places = {place for stack in walked.values() for place in stack}
    for module in {module for module, _ in places}:
        offsets = [offset for path, offset in places if path == module]
        located = symbols.locate(symbolizer, module, list(map(hex, offsets)))
        for offset, frames in zip(offsets, located, strict=True):
            known[module, offset] = frames or [Frame(module=module)]
    return {tid: [f for place in stack for f in known[place]] for tid, stack in walked.items()}


def _shown(stack: list[Frame], root: Path, pass_over: Sequence[str]) -> tuple[Frame, ...]:
    """The user's frames, below the library function that they called."""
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
    """Without `llvm`, the processes are only named."""
    symbolizer = llvm and llvm.find("llvm-symbolizer")
    unwinder = Unwinder(llvm.find("llvm-dwarfdump") if llvm else None)
    # A runner's children come last, and say the most.
    lines = (
        [f"{len(running) - _MOST_PROCESSES} more processes"] if running[_MOST_PROCESSES:] else []
    )
    for each in running[-_MOST_PROCESSES:]:
        command = shlex.join([os.path.basename(each.argv[0]), *each.argv[1:]])
        lines.append(f"process {each.pid}: {command[:200]}")
        if not symbolizer:
            continue
        alike: dict[tuple[Frame, ...], list[str]] = {}
        for tid, stack in _stacks(each, unwinder, symbolizer).items():
            name = "main" if tid == each.pid else str(tid)
            alike.setdefault(_shown(stack, root, pass_over), []).append(name)
        for frames, names in alike.items():
            title = f"thread{'s' if names[1:] else ''} {some(names, 3)}"
            shown = Stack(title, frames).lines() if frames else [f"{title}: no symbols"]
            lines += [f"  {line}" for line in shown]
        if missing := each.thread_count - len(each.threads):
            lines.append(f"  {missing} of its {each.thread_count} threads could not be read")
    return "\n".join(lines)

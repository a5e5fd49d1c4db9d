"""The panics with which rustc's own checks for undefined behaviour stop a program."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from sanmatrix.facts import Frame
from sanmatrix.sanitizers.findings import is_tool_frame
from sanmatrix.sanitizers.parsers.base import PHRASES, Parsed, Report
from sanmatrix.sanitizers.parsers.frames import parse_frame, parse_place

_PANIC = re.compile(r"thread '(.*)'(?: \((\d{1,9})\))? panicked at (.+:\d+:\d+):\s*$")
_KINDS = {check["panic"]: kind for kind, check in PHRASES["rust"].items()}
_FUNCTIONS = {check["function"]: kind for kind, check in PHRASES["rust"].items()}


def in_stack(lines: Iterable[str]) -> Iterator[Report]:
    """Yield the check that failed, if this stack of an abort has one."""
    text = [line.rstrip() for line in lines if line.strip()]
    frames = [numbered[1] for numbered in map(parse_frame, text) if numbered]
    for pattern, kind in _FUNCTIONS.items():
        for at, frame in enumerate(frames):
            if re.search(pattern, frame.function or ""):
                yield Report(
                    tool="ubsan",
                    kind=kind,
                    message=f"a check of Rust's failed in {frame.function}",
                    place=next((f for f in frames[at + 1 :] if not is_tool_frame(f)), None),
                    stacks=[frames[at + 1 :]],
                    lines=text[:40],
                    aborted=True,
                )
                return


def unprinted(aborts: Sequence[Report], printed: Sequence[Report]) -> list[Report]:
    """Return the aborts whose panic is not among the `printed` ones, which say more."""

    def is_same(abort: Report, panic: Report) -> bool:
        place = panic.place or Frame()
        frames = (f for stack in abort.stacks for f in stack if f.line == place.line)
        at_its_place = any((f.file or "").endswith(place.file or "?") for f in frames)
        return panic.aborted and panic.tool == "ubsan" and (panic.pid == abort.pid or at_its_place)

    return [abort for abort in aborts if not any(is_same(abort, panic) for panic in printed)]


def parse(lines: Iterable[str]) -> Parsed:
    parsed, panic = Parsed(), None
    for line in lines:
        if panic and (kind := next((k for p, k in _KINDS.items() if re.search(p, line)), None)):
            place = parse_place(panic[3])
            parsed.add(
                Report(
                    tool="ubsan",
                    kind=kind,
                    message=line.strip(),
                    place=place,
                    stacks=[[Frame(file=place.file, line=place.line, column=place.column)]],
                    lines=[panic[0].strip(), line.strip()],
                    aborted=True,
                    # The main thread's number is that of its process.
                    pid=int(panic[2]) if panic[2] else None,
                    thread=panic[1],
                )
            )
        panic = _PANIC.search(line) if "panicked at" in line else None
    return parsed

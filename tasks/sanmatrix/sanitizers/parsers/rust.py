"""The panics with which rustc's own checks for undefined behaviour stop a program."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sanmatrix.records import Frame
from sanmatrix.sanitizers.parsers.base import Parsed, Report
from sanmatrix.sanitizers.parsers.frames import parse_place

_PANIC = re.compile(r"thread '(.*)'(?: \((\d{1,9})\))? panicked at (.+:\d+:\d+):\s*$")
_PRECONDITION = r"unsafe precondition\(s\) violated: "
# The first that fits.
_KINDS = {
    r"misaligned pointer dereference": "misaligned-pointer-use",
    r"null pointer dereference": "null-pointer-use",
    r"trying to construct an enum from an invalid value": "invalid-enum-load",
    rf"{_PRECONDITION}\w+::unchecked_sh[lr]": "invalid-shift-exponent",
    rf"{_PRECONDITION}i\w+::unchecked_": "signed-integer-overflow",
    rf"{_PRECONDITION}u\w+::unchecked_": "unsigned-integer-overflow",
    rf"{_PRECONDITION}\w+::get_unchecked": "out-of-bounds-index",
    rf"{_PRECONDITION}hint::unreachable_unchecked": "unreachable-call",
    _PRECONDITION: "undefined-behavior",
}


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

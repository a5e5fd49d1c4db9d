"""Reads one line of a stack trace, as LLVM prints it on any system or as MSVC does."""

from __future__ import annotations

import re
from typing import Any

from sanmatrix.facts import Frame

_FRAME = re.compile(r"\s*#(\d{1,4})\s+(?:(0x[0-9a-fA-F]+)\s+)?(?:in )?(.*)")
_BUILD_ID = re.compile(r"\s*\(BuildId: \w+\)$")
_MODULE = re.compile(r"(?:^|\s)\((?:<unknown module>|(.+?)(?::(?:arm64e?|x86_64h?))?\+(0x\w+))\)$")
_POSITION = re.compile(r"(?::(\d{1,9})(?::(\d{1,9}))?|\((\d{1,9})(?:,(\d{1,9}))?\))$")
# A function's name and a path may both hold spaces, so an absolute path is found by its start.
_ABSOLUTE = re.compile(r"(?:^|\s)(/|[A-Za-z]:[\\/]|\\\\)")
# native/plugin/places.cpp puts this into the path of each line that it adds.
OF_IR = "/./././"
_RUST_SUFFIX = re.compile(r"(::h[0-9a-f]{16})?( ?\(?\.llvm\.\d+\)?)?$")


def parse_place(text: str | None, **more: Any) -> Frame:
    """Parse `file:line:column`, where the file may hold colons, into a frame with `more`."""
    if not (text and (found := _POSITION.search(text))):
        return at(text, None, None, **more)
    line, column = (found[1], found[2]) if found[1] else (found[3], found[4])
    return at(text[: found.start()], int(line), int(column) if column else None, **more)


def at(file: str | None, line: int | None, column: int | None, **more: Any) -> Frame:
    plain = file and file.replace(OF_IR, "/")
    return Frame(file=plain, line=line, column=column, in_ir=plain != file, **more)


def address_of(line: str) -> str | None:
    return found[2] if (found := _FRAME.match(line)) else None


def function_name(text: str) -> str | None:
    """Return a name without the parts that change from build to build."""
    name = _RUST_SUFFIX.sub("", text.strip(), count=1)
    return None if name in ("", "<null>", "??") else name


def parse_frame(line: str) -> tuple[int, Frame] | None:
    """Return the frame on this line with its number, if there is one."""
    found = _FRAME.match(line)
    if not found:
        return None
    rest = _BUILD_ID.sub("", found[3].rstrip())
    module = offset = None
    if rest.endswith(")") and (in_module := _last_module(rest)):
        # In a library that was closed, only the frame's own address is left.
        module, offset = in_module[1], in_module[2] or found[2]
        rest = rest[: in_module.start()]
    rest = rest.removesuffix(" <null>")
    place = None
    if start := _ABSOLUTE.search(rest):
        rest, place = rest[: start.start()], rest[start.start(1) :]
    elif " " in rest and (_POSITION.search(rest) or re.search(r" [\w./-]+\.\w+$", rest)):
        rest, _, place = rest.rpartition(" ")
    return int(found[1]), parse_place(
        place, function=function_name(rest), module=module, offset=offset
    )


def _last_module(text: str) -> re.Match[str] | None:
    """Match the `(module+0x1f)` at the end. Earlier brackets belong to a name or a path."""
    depth = 0
    for index in range(len(text) - 1, -1, -1):
        depth += {")": 1, "(": -1}.get(text[index], 0)
        if depth == 0:
            return _MODULE.match(text, max(index - 1, 0))
    return None

"""Finds the attributes with which C and C++ switch a sanitizer off for a function.

They mostly stand behind macros and `#if`, so the preprocessor is asked. That takes time, and is
done only for a file that could have one.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.suffixes import HEADERS
from sanmatrix.compile.target import Target
from sanmatrix.workspace import Workspace

MENTION = rb"no_sanitize|disable_sanitizer_instrumentation|no_address_safety_analysis"
_ATTRIBUTE = re.compile(
    r"(?:__attribute__ ?\(\(|\[\[)[^;{}]*?\b_*(no_sanitize_* ?\([^)]*\)|no_sanitize_[a-z]+"
    r"|disable_sanitizer_instrumentation|no_address_safety_analysis)"
)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)$')
_MACRO = rb"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)(?:.*\\\r?\n)*.*(?:%s)"
# They name outputs, and would make the preprocessor overwrite those of the build.
_WITH_A_FILE = ("-MF", "-MT", "-MQ", "-MJ")


class Suspects:
    """Which of a project's sources may have such an attribute, by their text and its headers'."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @functools.cached_property
    def _pattern(self) -> bytes:
        found = (
            Path(name) for name in files.walk(self._root, self._root) if name.endswith(HEADERS)
        )
        headers = [path for path in found if files.find_all(path, MENTION)]
        macros = {name for path in headers for name in files.find_all(path, _MACRO % MENTION)}
        words = b"|".join([MENTION, *sorted(macros)])
        # A header that uses one, and does not only define a macro, makes its includers suspects.
        using = (
            p for p in headers if files.find_all(p, rb"(?m)^[^#\r\n]*(?:%s).*[^\\\s]\s*$" % words)
        )
        return b"|".join([words, *(re.escape(bytes(Path(path.name))) for path in using)])

    def include(self, source: Path) -> bool:
        return bool(files.find_all(source, self._pattern))


def find(
    target: Target, source: Path, flags: Sequence[str], cwd: Path, space: Workspace
) -> tuple[tuple[str, str], ...]:
    """Each place, outside the system's headers, with its attribute."""
    kept = [
        flag
        for before, flag in zip(["", *flags], flags, strict=False)
        if before not in _WITH_A_FILE and not flag.startswith(("-M", "-o", "-Wp,-M", "-save-temps"))
    ]
    argv = [
        str(target.tools.llvm.tool("clang")),
        *target.compile_flags(kept),
        "-w",
        "-E",
        str(source),
    ]
    done = process.run(argv, cwd=cwd, env=space.env, timeout=600, output_limit=1 << 30)
    found: dict[tuple[str, str], None] = {}
    file, line = "", 0
    for text in files.lines(done.stdout):
        line += 1
        if marker := _LINE_MARKER.match(text):
            file, line = "" if "3" in marker[3].split() else marker[2], int(marker[1]) - 1
        elif file and ("sanitize" in text or "safety" in text):
            place = f"{files.relative(cwd / file, space.root)}:{line}"
            found |= {(place, attribute): None for attribute in _ATTRIBUTE.findall(text)}
    return tuple(found)

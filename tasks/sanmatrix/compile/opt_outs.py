"""Finds the attributes with which C and C++ switch a sanitizer off for a function.

They mostly stand behind macros and `#if`, so the preprocessor is asked. That takes time, and is
done only for a file that could have one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.target import Target
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.sanitizers.table import HIDING
from sanmatrix.workspace import Workspace

MENTION = re.compile(rb"no_sanitize|disable_sanitizer_instrumentation|no_address_safety_analysis")
_ATTRIBUTE = re.compile(
    r"(?:__attribute__ ?\(\(|\[\[)[^;{}]*?\b_*(no_sanitize_* ?\([^)]*\)|no_sanitize_[a-z]+"
    r"|disable_sanitizer_instrumentation|no_address_safety_analysis)"
)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)$')
# They name outputs, and would make the preprocessor overwrite those of the build.
_WITH_A_FILE = ("-MF", "-MT", "-MQ", "-MJ")


def without_outputs(flags: Sequence[str]) -> list[str]:
    """The flags of a compilation, for running it again without touching the files of the build."""
    return [
        flag
        for before, flag in zip(["", *flags], flags, strict=False)
        if before not in _WITH_A_FILE and not flag.startswith(("-M", "-o", "-Wp,-M", "-save-temps"))
    ]


def _find(
    target: Target, source: Path, flags: Sequence[str], cwd: Path, space: Workspace
) -> tuple[tuple[str, str], ...]:
    """Each place, outside the system's headers, with its attribute. That is empty if unknown."""
    unknown = ((files.relative(source, space.root), ""),)
    if not cwd.is_dir():
        return unknown
    argv = [str(target.tools.llvm.tool("clang")), *target.compile_flags(without_outputs(flags))]
    argv += ["-w", "-E", str(source)]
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
    return tuple(found) + (() if done.ok else unknown)


def _has_idle_asserts(source: Path, flags: Sequence[str]) -> bool:
    """Whether it or its flags define NDEBUG, and so remove assertions that it has."""
    said = re.findall(r"(?:^| )-([DU]) ?NDEBUG\b", " ".join(flags))
    if said[-1:] != ["D"] and not files.find_all(source, rb"(?m)^#define NDEBUG\b"):
        return False
    asserts = files.find_all(source, rb"(?s)//[^\n]*|/\*.*?\*/|(\bassert\s*\()")
    return any(asserts) and not files.find_all(source, rb"#\s*undef\s+NDEBUG\b")


def unit(
    target: Target, space: Workspace, source: Path, flags: Sequence[str], cwd: Path, suspect: bool
) -> Unit:
    """The unit of a source in C or C++. It is `suspect` if it or a header has a `MENTION`."""
    return Unit(
        name=files.relative(source, space.root),
        origin=Origin.SOURCE,
        flags=tuple(flags),
        idle_asserts=_has_idle_asserts(source, flags),
        switched_off=_find(target, source, flags, cwd, space) if suspect else (),
    )


def hiding_calls(made: Path) -> tuple[str, ...]:
    """The functions that an object calls to hide findings. Each is a string of its own in there."""
    found = files.find_all(made, rf"(?<=[\0_])(?:{HIDING})(?=\0)".encode())
    return tuple(sorted(name.decode() for name in found))

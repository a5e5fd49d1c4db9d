"""Finds the attributes with which a source switches a sanitizer off, and code that it loses.

In C they mostly stand behind macros and `#if`, so the preprocessor is asked. That takes time, and
is done only for a file that could have one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.sanitizers.table import HIDING
from sanmatrix.workspace import Workspace

MENTION = re.compile(
    rb"no_sanitize|disable_sanitizer_instrumentation|no_address_safety_analysis|define NDEBUG"
    rb"|_sanitizer\)|__SANITIZE_"
)
_ATTRIBUTE = re.compile(
    r"(?:__attribute__ ?\(\(|\[\[)[^;{}]*?\b_*(no_sanitize_* ?\([^)]*\)|no_sanitize_[a-z]+"
    r"|disable_sanitizer_instrumentation|no_address_safety_analysis)"
)
_IN_RUST = rf'//.*|(\bsanitize\([^)]*"off"[^)]*\)|\b(?:{HIDING})(?=\())'.encode()
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"([ \d]*)$')
# They name outputs, and would make the preprocessor overwrite those of the build.
_WITH_A_FILE = ("-MF", "-MT", "-MQ", "-MJ")


def without_outputs(flags: Sequence[str]) -> list[str]:
    """Return a compilation's flags without those that would write the build's files."""
    return [
        flag
        for before, flag in zip(["", *flags], flags, strict=False)
        if before not in _WITH_A_FILE and not flag.startswith(("-M", "-o", "-Wp,-M", "-save-temps"))
    ]


def _is_a_projects(header: Path, target: Target, space: Workspace) -> bool:
    return header.is_relative_to(space.root) and not header.is_relative_to(target.tools.llvm.prefix)


def _expanded(flags: Sequence[str], cwd: Path) -> Iterator[str]:
    for flag in flags:
        named = re.fullmatch("(?:@|--config=)(.+)", flag)
        is_a_file = named and (cwd / named[1]).is_file()
        yield from files.read_text(cwd / named[1]).split() if named and is_a_file else [flag]


def _lines(
    target: Target, source: Path, flags: Sequence[str], cwd: Path, space: Workspace
) -> Iterator[tuple[Path | None, int, str]]:
    """Yield each line that the preprocessor leaves, with its file unless that is the system's."""
    argv = [str(target.tools.llvm.tool("clang")), *target.compile_flags(without_outputs(flags))]
    argv += ["-w", "-E", "-dD", str(source)]
    done = process.run(argv, cwd=cwd, env=space.env, timeout=600, output_limit=1 << 30)
    if not done.ok:
        raise ToolError(done.tail(3))
    file, line = None, 0
    for text in files.lines(done.stdout):
        line += 1
        if marker := _LINE_MARKER.match(text):
            is_own = "3" not in marker[3].split() or _is_a_projects(cwd / marker[2], target, space)
            file, line = cwd / marker[2] if is_own else None, int(marker[1]) - 1
        elif text.strip():
            yield file, line, text


def _preprocessed(
    unit: Unit, target: Target, source: Path, flags: Sequence[str], cwd: Path, space: Workspace
) -> Unit:
    """Add its attributes, whether NDEBUG was defined for <assert.h>, and the lines that it lost."""
    found: dict[tuple[str, str], None] = {}
    kept, defined, idle = set(), False, False
    for file, line, text in _lines(target, source, flags, cwd, space):
        if text.startswith("#") and not text.startswith("#pragma"):
            defined = text[1] == "d" if text.split()[1:2] == ["NDEBUG"] else defined
            idle = defined if text.startswith("#define assert(") else idle
        elif file and ("sanitize" in text or "safety" in text):
            place = f"{files.relative(file, space.root)}:{line}"
            found |= {(place, attribute): None for attribute in _ATTRIBUTE.findall(text)}
        kept.add(line if file == source else 0)
    if target.sanitizer.fsanitize and files.find_all(source, rb"(?m)^\s*#\s*if"):
        plain = _lines(target, source, [*flags, "-fno-sanitize=all"], cwd, space)
        own = (n for file, n, text in plain if file == source and not text.startswith("#"))
        if lost := next((line for line in own if line not in kept), None):
            unit = replace(unit, unused=f"an #if leaves its line {lost} out of sanitized builds")
    return replace(unit, switched_off=tuple(found), idle_asserts=idle)


def unit(
    target: Target, space: Workspace, source: Path, flags: Sequence[str], cwd: Path, suspect: bool
) -> Unit:
    """Return the unit of a C or C++ source, which is `suspect` if it has a `MENTION`."""
    given, name = tuple(_expanded(flags, cwd)), files.relative(source, space.root)
    defines = re.findall(r"(?:^| )-([DU]) ?NDEBUG\b", " ".join(given))[-1:] == ["D"]
    defines = defines and not files.find_all(source, rb"#\s*undef\s+NDEBUG\b")
    made = Unit(name=name, origin=Origin.SOURCE, flags=given, idle_asserts=defines)
    try:
        made = _preprocessed(made, target, source, flags, cwd, space) if suspect else made
    except ToolError:
        made = replace(made, switched_off=((name, ""),))
    asserts = rb"(?s)//[^\n]*|/\*.*?\*/|(\bassert\s*\()"
    return replace(made, idle_asserts=made.idle_asserts and any(files.find_all(source, asserts)))


def in_rust(root: Path) -> Iterator[Unit]:
    """Yield each source in Rust that has an attribute against a sanitizer, or an annotation."""
    for path in (Path(name) for name in files.walk(root, root) if name.endswith(".rs")):
        name = files.relative(path, root)
        if found := sorted(map(files.decode, filter(None, files.find_all(path, _IN_RUST)))):
            off = tuple((name, each) for each in found if "(" in each)
            yield Unit(name=name, origin=Origin.SOURCE, switched_off=off, annotations=tuple(found))


def hiding_calls(made: Path) -> tuple[str, ...]:
    """Return the functions that an object calls to hide findings."""
    found = files.find_all(made, rf"(?<=[\0_])(?:{HIDING})(?=\0)".encode())
    return tuple(sorted(name.decode() for name in found))

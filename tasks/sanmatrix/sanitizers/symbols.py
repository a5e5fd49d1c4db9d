"""Gives addresses their functions and lines, where a report or a disassembly has none."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.facts import Frame
from sanmatrix.sanitizers.parsers.base import Report
from sanmatrix.sanitizers.parsers.frames import OF_IR, at, function_name

_AT_ONCE = 1000
_ATTRIBUTE = re.compile(r'DW_AT_(name|type)\s+\((?:0x\w+ )?"(.*)"\)')
_SMALL = ("int", "unsigned int", "bool", "_Bool", "char", "float", "double")


def locate(symbolizer: Path, module: str, offsets: Sequence[str]) -> list[list[Frame]]:
    """Return the frames of each offset or function, inlined ones first; none if unknown."""
    located: list[list[Frame]] = []
    for start in range(0, len(offsets), _AT_ONCE):
        batch = offsets[start : start + _AT_ONCE]
        argv = [str(symbolizer), "--output-style=JSON", "--no-debuginfod", f"--obj={module}"]
        done = process.run([*argv, *batch], timeout=120, output_limit=1 << 28)
        try:
            answers = [
                answer.get("Symbol", answer.get("Loc", [])) for answer in json.loads(done.stdout)
            ]
        except (ValueError, AttributeError):
            answers = []
        located += [
            [
                at(
                    *(symbol[name] or None for name in ("FileName", "Line", "Column")),
                    function=function_name(symbol["FunctionName"]),
                    module=module,
                    offset=offset,
                    inlined=OF_IR in symbol["FileName"] and symbol is not symbols[-1],
                )
                for symbol in symbols
            ]
            for offset, symbols in zip(batch, answers + [[]] * len(batch), strict=False)
        ]
    return located


def extents(nm: Path, path: str) -> dict[str, tuple[int, int]]:
    """Return the offset and the size of each symbol that an object defines."""
    done = process.run([nm, "--defined-only", "--print-size", path], timeout=120)
    rows = (line.split(" ", 3) for line in done.stdout.decode(errors="replace").splitlines())
    return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4}


def complete(stacks: Collection[list[Frame]], symbolizer: Path) -> None:
    """Symbolize what came bare: from a child with an empty environment, or a closed library."""
    bare: dict[str, dict[Frame, None]] = {}
    for frame in (frame for stack in stacks for frame in stack):
        if frame.module and frame.offset and not frame.function:
            bare.setdefault(frame.module, {})[frame] = None
    known: dict[Frame, list[Frame]] = {}
    for module, frames in bare.items():
        found = locate(symbolizer, module, [frame.offset or "0" for frame in frames])
        known.update(zip(frames, found, strict=True))
    for stack in stacks:
        stack[:] = [full for frame in stack for full in known.get(frame) or [frame]]


def add_units(reports: Iterable[Report], readobj: Path, program: str) -> None:
    """Give each local function in IR its unit, which fingerprints take for its file."""
    stacks = [s for report in reports for s in report.stacks if any(frame.in_ir for frame in s)]
    if not stacks:
        return
    argv = [str(readobj), "--elf-output-style=GNU", "--symbols", "--demangle", program]
    units: dict[str | None, str] = {}
    unit = ""
    for line in files.lines(process.run(argv, timeout=120, output_limit=1 << 30).stdout):
        if len(words := line.rstrip("\r\n").split(None, 7)) == 8 and words[4] == "LOCAL":
            unit = words[7] if words[3] == "FILE" else unit
            units.setdefault(function_name(words[7]), unit)
    for stack in stacks:
        stack[:] = [replace(f, unit=units.get(f.function)) if f.in_ir else f for f in stack]


def source_of(symbolizer: Path, module: str, function: str) -> str:
    """Return the file that defines a function of a module, or that module if it has no lines."""
    return next((f.file for f in locate(symbolizer, module, [function])[0][-1:] if f.file), module)


def handing_on(dwarfdump: Path, modules: Iterable[str], names: Iterable[str]) -> set[str]:
    """Return the functions whose result, by its type, may hold a pointer."""
    argv = [str(dwarfdump), *(f"--name={name}" for name in names), *modules]
    entries = process.run(argv, timeout=120, output_limit=1 << 28).text.split(" DW_TAG_")
    functions = (each for each in entries if each.startswith("subprogram"))
    described = (dict(_ATTRIBUTE.findall(each)) for each in functions)
    return {each.get("name", "") for each in described if each.get("type", "int") not in _SMALL}

"""Finds the uninstrumented code beside which a report may be false."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import contents, flags
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.target import Target
from sanmatrix.facts import Finding
from sanmatrix.facts.units import Process
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool, Trait
from sanmatrix.workspace import Workspace

OPTION = "detect_container_overflow"
# MSan intercepts the functions of these, or they write nothing that a program reads.
_UNDERSTOOD = re.compile(
    r"(lib(c|m|dl|rt|pthread|resolv|util|gcc_s|unwind|nss_\w+|sanmatrix-\w+)|ld)[-.]"
)


def _plain(process: Process, launch: Launch, target: Target, space: Workspace) -> Iterator[str]:
    reader, toolchain = contents.ContentsReader(target, space), target.tools.llvm.prefix
    tool = target.sanitizer.having(Trait.CONTAINERS) or target.sanitizer.tools[0]
    for path in map(Path, {process.copy or process.program, *process.libraries.values()}):
        if not path.is_file() or path.is_relative_to(toolchain):
            continue
        if audit.links(path, tool):
            inside = reader.read(path, path.name)
            names = {*(inside.unstamped or ())} - {*map(os.path.basename, launch.built_from)}
            stamps = inside.stamps.objects
            names |= {
                each.file for each in stamps if flags.switching_off(each.flags, tool.clang or "")
            }
            yield from (name for name in names if SUFFIXES.get(Path(name).suffix) == "c++")
        elif files.find_all(path, rb"\0lib(?:std)?c\+\+\.so") and "c++" not in path.name:
            yield path.name


def in_doubt(seen: Observation, launch: Launch, target: Target, space: Workspace) -> list[str]:
    """Return the files without ASan in processes that had an unexpected container report."""
    found = (f for f in seen.findings if "container" in f.kind and f.kind != launch.expected)
    processes = filter(None, (seen.found_in.get(each.identity) for each in found))
    return sorted({name for each in processes for name in _plain(each, launch, target, space)})


def merged(first: Observation, second: Observation) -> Observation:
    """Add the first run's other findings to the second, since a bug need not show twice."""
    shown = {each.identity for each in second.findings}
    more = {f.identity: f for f in first.findings if "container" not in f.kind}
    more = {identity: each for identity, each in more.items() if identity not in shown}
    return replace(
        second,
        findings=(*second.findings, *more.values()),
        sightings=[*second.sightings, *(s for s in first.sightings if s.finding.identity in more)],
        found_in={**first.found_in, **second.found_in},
        failures=tuple(dict.fromkeys((*first.failures, *second.failures))),
    )


def plain_libraries(names: Iterable[str], tool: Tool) -> list[Path]:
    """Return the libraries that lack the tool, but for the C library and its kin."""
    others = (path for path in map(Path, sorted({*names})) if not _UNDERSTOOD.match(path.name))
    return [path for path in others if path.is_file() and not audit.links(path, tool)]


def unfollowed(
    found_in: Mapping[str, Process], found: Iterable[Finding], tool: Tool
) -> dict[str, list[str]]:
    """Return the plain libraries beside each finding of a tool that must see every write."""
    own = {each.identity for each in found if each.kind in tool.proving} & found_in.keys()
    beside = {each: plain_libraries(found_in[each].libraries.values(), tool) for each in own}
    return {each: [path.name for path in paths] for each, paths in beside.items() if paths}

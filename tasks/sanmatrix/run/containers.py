"""Finds the uninstrumented C++ beside which ASan's reports about containers may be false."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import contents, flags
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.target import Target
from sanmatrix.records.inventory import Process
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.workspace import Workspace

OPTION = "detect_container_overflow"


def _plain(process: Process, launch: Launch, target: Target, space: Workspace) -> Iterator[str]:
    reader, toolchain = contents.Reader(target, space), target.tools.llvm.prefix
    for path in map(Path, {process.copy or process.program, *process.libraries.values()}):
        if not path.is_file() or path.is_relative_to(toolchain):
            continue
        if files.find_all(path, rb"__asan_init\0"):
            inside = reader.read(path, path.name)
            names = {*(inside.unstamped or ())} - {*map(os.path.basename, launch.built_from)}
            stamps = inside.stamps.objects
            names |= {each.file for each in stamps if flags.switching_off(each.flags, "address")}
            yield from (name for name in names if SUFFIXES.get(Path(name).suffix) == "c++")
        elif files.find_all(path, rb"\0lib(?:std)?c\+\+\.so") and "c++" not in path.name:
            yield path.name


def in_doubt(seen: Observation, launch: Launch, target: Target, space: Workspace) -> list[str]:
    """The files without ASan in the processes that had an unexpected report about a container."""
    found = (f for f in seen.findings if "container" in f.kind and f.kind != launch.expected)
    processes = filter(None, (seen.found_in.get(each.identity) for each in found))
    return sorted({name for each in processes for name in _plain(each, launch, target, space)})


def merged(first: Observation, second: Observation) -> Observation:
    """The second run, with what else the first one saw, since a bug need not show twice."""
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

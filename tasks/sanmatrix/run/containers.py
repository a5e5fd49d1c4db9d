"""Finds the uninstrumented C++ beside which ASan's reports about containers may be false."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import contents
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.target import Target
from sanmatrix.records.inventory import Process
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.workspace import Workspace

OPTION = "detect_container_overflow"
_OFF = ("-fno-sanitize=address", "-fno-sanitize=all")


def _plain(process: Process, launch: Launch, target: Target, space: Workspace) -> Iterator[str]:
    reader, toolchain = contents.Reader(target, space), target.tools.llvm.prefix
    for path in map(Path, {process.copy or process.program, *process.libraries.values()}):
        if not path.is_file() or path.is_relative_to(toolchain):
            continue
        if files.find_all(path, rb"__asan_init\0"):
            inside = reader.read(path, path.name)
            names = {*(inside.unstamped or ())} - {*map(os.path.basename, launch.built_from)}
            names |= {each.file for each in inside.stamps.objects if {*_OFF} & {*each.flags}}
            yield from (name for name in names if SUFFIXES.get(Path(name).suffix) == "c++")
        elif files.find_all(path, rb"\0lib(?:std)?c\+\+\.so") and "c++" not in path.name:
            yield path.name


def in_doubt(seen: Observation, launch: Launch, target: Target, space: Workspace) -> list[str]:
    """The files without ASan in the processes that had an unexpected report about a container."""
    found = (f for f in seen.findings if "container" in f.kind and f.kind != launch.expected)
    processes = filter(None, (seen.found_in.get(each.identity) for each in found))
    return sorted({name for each in processes for name in _plain(each, launch, target, space)})

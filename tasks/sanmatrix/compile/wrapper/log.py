"""Reads what the wrapper was asked to build."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import modules, opt_outs
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.llvm.preparing import Prepared
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.workspace import Workspace

# Where CMake, Autoconf, Meson and the cc crate try the compiler out. That is no code of a project.
PROBE = re.compile(
    r"/(cmTC_|(CMakeScratch|CMakeTmp|CompilerId[A-Z]\w*|meson-private)/"
    r"|(conftest|flag_check)(\.\w+)?$)"
)


@dataclass(frozen=True, kw_only=True)
class Call:
    folder: Path
    inputs: tuple[Path, ...]
    output: Path | None
    flags: tuple[str, ...]

    @property
    def outputs(self) -> list[Path]:
        default = (
            self.folder / f"{each.stem}.o" for each in self.inputs if each.suffix in SUFFIXES
        )
        return [self.output] if self.output else list(default) if "-c" in self.flags else []


def calls(wrapper: Wrapper) -> list[Call]:
    """Of those that make the same thing from the same files, the last."""
    found = []
    for record in os.fsdecode(b"\0" + wrapper.calls.read_bytes()).split("\0d")[1:]:
        folder, *words = record.split("\0")
        paths = [
            (w[0], Path(os.path.normpath(Path(folder, w[1:]))))
            for w in words
            if w[:1] in ("i", "r", "o")
        ]
        if not any(PROBE.search(str(path)) for path in (f"{folder}/", *(p for _, p in paths))):
            found.append(
                Call(
                    folder=Path(folder),
                    inputs=tuple(path for letter, path in paths if letter != "o"),
                    output=next((path for letter, path in paths if letter == "o"), None),
                    flags=tuple(word[1:] for word in words if word[:1] == "f"),
                )
            )
    return list({(call.folder, call.inputs, call.output): call for call in found}.values())


def units(wrapper: Wrapper, space: Workspace, work: Path) -> Iterator[Unit]:
    """One for each source or module that it compiled. What lies in `work` is generated."""
    marked = {
        path: Prepared(*lists)
        for path, *lists in map(json.loads, wrapper.modules.read_bytes().splitlines())
    }
    suspects = opt_outs.Suspects(space.root)
    for call in calls(wrapper):
        flags = (*map(str, wrapper.config["t"]), *call.flags)
        for path in call.inputs:
            name, language = files.relative(path, space.root), SUFFIXES.get(path.suffix)
            if str(path) in marked:
                yield modules.unit(wrapper.target, name, Origin.GENERATED, flags, marked[str(path)])
            elif language in ("c", "c++"):
                own = path.is_relative_to(space.root) and not path.is_relative_to(work)
                yield Unit(
                    name=name,
                    origin=Origin.SOURCE if own else Origin.GENERATED,
                    language=language,
                    output=call.output.name if call.output else f"{path.stem}.o",
                    flags=flags,
                    switched_off=opt_outs.find(wrapper.target, path, flags, call.folder, space)
                    if suspects.include(path)
                    else (),
                )

"""The origin of each function in what a described compiler emits as an executable."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import globs
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.matrix import Compiler
from sanmatrix.records import Frame
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers import audit, findings, symbols
from sanmatrix.sanitizers.table import Tool
from sanmatrix.toolchain.llvm import Llvm


@dataclass(frozen=True, kw_only=True)
class Executable:
    path: Path
    source: Path
    compiler: Compiler
    root: Path
    # The functions of the task's `runtime`.
    runtime: Collection[str]

    def is_audited(self, function: str | None) -> bool:
        patterns = (each for glob in self.compiler.audit for each in (glob, f"_{glob}"))
        return globs.matches([function or ""], patterns)

    def origin(self, frame: Frame, symbol: str | None = None) -> Origin:
        """By its debug information. Without that, only `audit` can say that it is generated."""
        if frame.function in self.runtime or symbol in self.runtime:
            return Origin.RUNTIME
        if findings.is_tool_frame(frame):
            return Origin.SYSTEM
        file = self.root / frame.file if frame.file else None
        # A compiler that takes over `.c` may well have a runtime in C.
        own = tuple(suffix for suffix in self.compiler.suffixes if suffix not in SUFFIXES)
        if file and (file == self.source or file.name.endswith(own)):
            return Origin.GENERATED
        # One that goes through C leaves that in the build's folder.
        if file and file.is_relative_to(self.path.parent):
            return Origin.GENERATED
        if file and file.is_file():
            return Origin.RUNTIME
        return Origin.GENERATED if self.is_audited(symbol or frame.function) else Origin.UNKNOWN

    def is_the_programs(self, caught_in: Frame) -> bool:
        """Whether a planted bug was caught in generated code. In `main`, it is the program's."""
        origin = self.origin(caught_in)
        in_main = origin is Origin.UNKNOWN and caught_in.function == "main"
        return in_main or origin is Origin.GENERATED

    def checked_functions(self, llvm: Llvm, tool: Tool) -> list[Unit]:
        nm, objdump, symbolizer = map(llvm.tool, ("llvm-nm", "llvm-objdump", "llvm-symbolizer"))
        sites = list(audit.check_sites(nm, objdump, self.path, tool))
        places = symbols.locate(symbolizer, str(self.path), [hex(site.address) for site in sites])
        return [
            Unit(
                name=site.function,
                origin=self.origin(frames[-1] if frames else Frame(), site.function),
                checks=frozenset({tool.name}),
            )
            for site, frames in zip(sites, places, strict=True)
        ]

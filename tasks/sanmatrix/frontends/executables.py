"""Looks into the executables of a described compiler that adds the sanitizer's checks itself.

Its sanitizer runtime can be linked while no code of its own is checked, so each function that has
checks gets an origin.
"""

from __future__ import annotations

from pathlib import Path

from sanmatrix import globs
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.facts import Frame
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.matrix import Compiler
from sanmatrix.sanitizers import audit, findings, symbols
from sanmatrix.sanitizers.table import Tool


class Executable:
    def __init__(self, front_ends: FrontEnds, compiler: Compiler, path: Path, source: Path) -> None:
        self.compiler, self.path, self.source = compiler, path, source
        config = front_ends.config
        self.root, self.llvm = config.space.root, config.target.tools.llvm
        # The functions of the task's `runtime`.
        self.runtime = front_ends.functions_in(str(config.runtime.path)) if config.runtime else ()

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

    def checked_functions(self, tool: Tool) -> list[Unit]:
        """Return a unit for each function that calls the tool's checks."""
        find, checks = self.llvm.tool, frozenset({tool.name})
        sites = list(audit.check_sites(find("llvm-nm"), find("llvm-objdump"), self.path, tool))
        addresses = [hex(site.address) for site in sites]
        places = symbols.locate(find("llvm-symbolizer"), str(self.path), addresses)
        outermost = ((frames or [Frame()])[-1] for frames in places)
        return [
            Unit(name=site.function, origin=self.origin(frame, site.function), checks=checks)
            for site, frame in zip(sites, outermost, strict=True)
        ]

    def why_unchecked(self, tool: Tool) -> str:
        """The likely cause and its cure, given that its generated code has no checks."""
        name = self.compiler.name
        if not audit.links(self.path, tool):
            return (
                f"{name} did not link the {tool.title} runtime. Pass it {{fsanitize}} in its "
                '`build` or `env`, or let it emit IR and set emits = "llvm-ir".'
            )
        if not audit.members(self.llvm.tool("llvm-nm"), self.path)[0].functions:
            return (
                f"{name} strips its programs, so their checks cannot be counted. Keep the symbols."
            )
        cause = f"The {tool.title} runtime is linked, but the code from {name} has no checks"
        if tool.attribute is None:
            return f"{cause}: only a C or C++ front end adds them. Limit its `sanitizers`."
        return (
            f"{cause}: clang -fsanitize={tool.clang} adds none to IR functions without the "
            f'{tool.attribute} attribute. Emit that attribute, or set emits = "llvm-ir" and '
            "sanmatrix adds it."
        )

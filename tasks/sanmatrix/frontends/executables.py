"""Looks into the executables of a described compiler that adds the sanitizer's checks itself.

Its sanitizer runtime can be linked while no code of its own is checked, so each function that has
checks gets an origin.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import globs
from sanmatrix.compile import instrumented
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.facts import Frame
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.base import Product
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.matrix import Compiler
from sanmatrix.sanitizers import audit, findings
from sanmatrix.sanitizers.table import Tool
from sanmatrix.toolchain.llvm import Llvm


@dataclass(frozen=True, kw_only=True)
class Executable:
    path: Path
    source: Path
    compiler: Compiler
    root: Path
    llvm: Llvm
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

    def checked_functions(self, tool: Tool) -> list[Unit]:
        return instrumented.checked_functions(self.llvm, self.path, tool, self.origin)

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


@dataclass(frozen=True)
class Inspector:
    """Opens the products of one compiler."""

    config: BuildConfig
    compiler: Compiler

    @property
    def audited(self) -> Sequence[str]:
        """Globs of the functions in which checks must be present."""
        return self.compiler.audit

    @functools.cached_property
    def _of_runtime(self) -> set[str]:
        runtime, nm = self.config.runtime, self.config.target.tools.llvm.tool("llvm-nm")
        return audit.functions(nm, runtime.path) if runtime else set()

    def open(self, product: Product, source: Path) -> Executable:
        return Executable(
            path=Path(product.argv[0]),
            source=source,
            compiler=self.compiler,
            root=self.config.space.root,
            llvm=self.config.target.tools.llvm,
            runtime=self._of_runtime,
        )

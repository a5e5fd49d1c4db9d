"""LLVM IR. clang adds no checks to a function without the sanitizer's attribute, so we add it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags
from sanmatrix.compile.build import UNLISTED_INPUTS, Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.modules import unit
from sanmatrix.frontends.base import (
    FrontEnd,
    Modules,
    Product,
    Source,
)
from sanmatrix.llvm.preparing import is_bitcode, prepare
from sanmatrix.records.inventory import Origin
from sanmatrix.sanitizers.table import Tool


class Ir(FrontEnd):
    name = language = "ir"

    def gap(self, tool: Tool) -> str | None:
        if tool.name == "ubsan" and (lack := self.target.plugin.lack):
            return f"UBSan needs our plugin to check LLVM IR: {lack}"
        return tool.gap(self.name)

    def with_flags(self, more: Sequence[str]) -> Ir:
        return Ir(replace(self.config, more_flags=more)) if more else self

    @functools.cached_property
    def _flags(self) -> list[str]:
        own = flags.for_language(self.config.own_flags("c"), self.name)
        return [*self.target.compile_flags(own), "-Wno-override-module"]

    @functools.cached_property
    def key(self) -> object:
        return (
            self.name,
            self._flags,
            self.target.plugin,
            self.target.tools.llvm.identity,
            environment.clang_key(self.config.env),
        )

    def compile(self, build: Build, modules: Sequence[Path], of: Path | None = None) -> list[Path]:
        """`of` is the source that a described compiler made the modules of."""
        build.depend_on([*modules, *files_named(self._flags, build.cwd)])
        return [self._one(build, module, f"module{i}", of) for i, module in enumerate(modules)]

    def _one(self, build: Build, module: Path, stem: str, of: Path | None) -> Path:
        target, own = self.target, self.config.own_flags("c")
        name, data = files.relative(of or module, build.cwd), module.read_bytes()
        shown = build.folder / f"{module.stem}.{stem}.ll" if is_bitcode(data) else module
        if (plain := files.as_ir(data)) != data:
            module = build.folder / f"{stem}.utf8.ll"
            module.write_bytes(plain)

        # IR that does not load is its compiler's fault, and no rejection of the program.
        def run(argv: Sequence[str | Path]) -> None:
            build.run(argv, judges_source=of is None)

        ready, output = build.folder / f"{stem}.prepared.ll", build.folder / f"{stem}.o"
        facts = prepare(run, target.recipe(own), module, shown, ready, own)
        build.reusable &= not files.find_all(ready, UNLISTED_INPUTS)
        build.units.append(
            unit(target, name, Origin.GENERATED if of else Origin.SOURCE, own, facts)
        )
        clang = target.tools.llvm.tool("clang")
        build.compile(
            [clang, *self._flags, "-c", "-x", "ir", ready, "-o", output], judges_source=of is None
        )
        return output

    def build_object(self, source: Path) -> Built:
        return self.config.cache.build(
            [self.key, source], self.config.env, lambda build: self.compile(build, [source])[0]
        )

    def build(self, source: Source, linkage: Linkage) -> Product:
        own, path = self.with_flags(source.flags), source.path
        linker = own.config.linker
        built = self.config.cache.build(
            [own.key, path, linker.key(linkage)],
            self.config.env,
            lambda build: linker.link(build, own.compile(build, [path]), linkage),
        )
        return Product.of(built, linkage)

    def for_proofs(self, build: Build, source: Path) -> Modules:
        return Modules(source)

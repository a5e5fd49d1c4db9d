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
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.linker import Linkage
from sanmatrix.llvm.marking import OFF, Marked, mark
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers.table import Tool


def unit(name: str, origin: Origin, given: Sequence[str], marked: Marked) -> Unit:
    return Unit(
        name=name,
        origin=origin,
        language="ir",
        flags=tuple(given),
        unmarked=marked.unmarked,
        optnone=marked.optnone,
        switched_off=tuple((f"{name}: {function}", OFF) for function in marked.switched_off),
    )


class Ir:
    name = "ir"

    def __init__(self, config: BuildConfig) -> None:
        self._config = config
        self._target = config.target

    def gap(self, tool: Tool) -> str | None:
        return tool.gap(self.name)

    def with_flags(self, more: Sequence[str]) -> Ir:
        return Ir(replace(self._config, more_flags=more))

    @functools.cached_property
    def _flags(self) -> list[str]:
        own = flags.for_language(self._config.own_flags("c"), self.name)
        return [*self._target.compile_flags(own), "-Wno-override-module"]

    @functools.cached_property
    def key(self) -> object:
        return (
            self.name,
            self._flags,
            self._target.tools.llvm.identity,
            environment.clang_key(self._config.env),
        )

    def compile(self, build: Build, modules: Sequence[Path], of: Path | None = None) -> list[Path]:
        """`of` is the source that a described compiler made the modules of."""
        build.depend_on([*modules, *files_named(self._flags, build.cwd)])
        return [self._one(build, module, f"module{i}", of) for i, module in enumerate(modules)]

    def _one(self, build: Build, module: Path, stem: str, of: Path | None) -> Path:
        llvm, tool = self._target.tools.llvm, self._target.sanitizer.instrumenting
        name, data = files.relative(of or module, build.cwd), module.read_bytes()
        if (plain := files.as_ir(data)) != data:
            module = build.folder / f"{stem}.utf8.ll"
            module.write_bytes(plain)

        # IR that does not load is its compiler's fault, and no rejection of the program.
        def run(*argv: str | Path) -> None:
            build.run(argv, judges_source=of is None)

        # The triple gives a module without a data layout this platform's.
        triple = flags.folders(self._flags, "--target")[-1:] or [llvm.triple]
        opt = functools.partial(run, llvm.tool("opt"), f"-mtriple={triple[0]}")
        attribute = tool.attribute if tool else None
        marked = mark(opt, module, attribute, build.folder / f"{stem}.marked.ll")
        build.reusable &= not files.find_all(marked.path, UNLISTED_INPUTS)
        origin = Origin.GENERATED if of else Origin.SOURCE
        build.units.append(unit(name, origin, self._config.own_flags("c"), marked))
        output = build.folder / f"{stem}.o"
        run(llvm.tool("clang"), *self._flags, "-c", "-x", "ir", marked.path, "-o", output)
        return output

    def build_object(self, source: Path) -> Built:
        return self._config.cache.build(
            [self.key, source], self._config.env, lambda build: self.compile(build, [source])[0]
        )

    def build(self, source: Path, linkage: Linkage) -> Built:
        linker = self._config.linker
        return self._config.cache.build(
            [self.key, source, linker.key(linkage)],
            self._config.env,
            lambda build: linker.link(build, self.compile(build, [source]), linkage),
        )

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
from sanmatrix.compile.target import Target
from sanmatrix.llvm.preparing import Prepared, is_bitcode, prepare
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers.table import Tool

_OFF = "disable_sanitizer_instrumentation"


def unit(target: Target, name: str, origin: Origin, given: Sequence[str], facts: Prepared) -> Unit:
    return Unit(
        name=name,
        origin=origin,
        language="ir",
        flags=tuple(given),
        unmarked=tuple(facts.unmarked),
        optnone=tuple(facts.optnone),
        switched_off=tuple((f"{name}: {function}", _OFF) for function in facts.switched_off),
        unread=target.plugin.lack,
    )


class Ir:
    name = "ir"

    def __init__(self, config: BuildConfig) -> None:
        self._config = config
        self._target = config.target

    def gap(self, tool: Tool) -> str | None:
        if tool.name == "ubsan" and (lack := self._target.plugin.lack):
            return f"UBSan needs our plugin to check LLVM IR: {lack}"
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
            self._target.plugin,
            self._target.tools.llvm.identity,
            environment.clang_key(self._config.env),
        )

    def compile(self, build: Build, modules: Sequence[Path], of: Path | None = None) -> list[Path]:
        """`of` is the source that a described compiler made the modules of."""
        build.depend_on([*modules, *files_named(self._flags, build.cwd)])
        return [self._one(build, module, f"module{i}", of) for i, module in enumerate(modules)]

    def _one(self, build: Build, module: Path, stem: str, of: Path | None) -> Path:
        target, own = self._target, self._config.own_flags("c")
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
        run([target.tools.llvm.tool("clang"), *self._flags, "-c", "-x", "ir", ready, "-o", output])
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

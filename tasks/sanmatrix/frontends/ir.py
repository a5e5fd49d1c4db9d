"""LLVM IR. clang adds no checks to a function without the sanitizer's attribute, so we add it."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile import contents, environment, flags, opt_outs
from sanmatrix.compile.build import BUILD_TIMEOUT, UNLISTED_INPUTS, Build, BuildError, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.linker import Linkage
from sanmatrix.facts.units import Origin
from sanmatrix.frontends.base import (
    FrontEnd,
    Modules,
    Product,
    Source,
)
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.llvm.preparing import is_bitcode, prepare
from sanmatrix.sanitizers.table import Tool, Trait

_NO_INSTRUCTION = re.compile(r"Cannot select|Do not know how to (split|widen|promote|expand)")
# Each of an architecture's flags includes those before it.
_FEATURES = {
    "x86_64": "-march=x86-64-v2 -mavx -mavx2 -march=x86-64-v3 -march=skylake "
    "-march=skylake-avx512 -march=sapphirerapids",
    **dict.fromkeys(("aarch64", "arm64"), "-march=armv8.4-a+crypto -march=armv9-a+crypto"),
}


class Ir(FrontEnd):
    name = language = "ir"

    def __init__(self, config: BuildConfig, *, is_optimised: bool = False) -> None:
        super().__init__(config)
        self._is_optimised = is_optimised

    def gap(self, tool: Tool) -> str | None:
        if Trait.FRONT_END_CHECKS in tool.traits and (lack := self.target.plugin.lack):
            return f"{tool.title} needs our plugin to check LLVM IR: {lack}"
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
            self._is_optimised,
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
        made = contents.of_ir(target, name, Origin.GENERATED if of else Origin.SOURCE, own, facts)
        clang = target.tools.llvm.tool("clang")
        first: list[str | Path] = [clang, *self._flags]
        last: list[str | Path] = ["-c", "-x", "ir", ready, "-o", output]
        if self._is_optimised:
            # Only the sanitizer's passes run on it, and then the back end at the cell's level.
            checked = build.folder / f"{stem}.checked.bc"
            run([*first, "-O0", "-emit-llvm", *last[:-1], checked])
            first += ["-Xclang", "-disable-llvm-passes"]
            last[3] = checked
        try:
            build.compile([*first, *last], judges_source=of is None)
        except BuildError as error:
            if _NO_INSTRUCTION.search(str(error)):
                raise self._with_the_flag(error, build, first, last) from None
            raise
        build.units.append(replace(made, annotations=opt_outs.hiding_calls(output)))
        return output

    def _with_the_flag(
        self,
        error: BuildError,
        build: Build,
        first: Sequence[str | Path],
        last: Sequence[str | Path],
    ) -> BuildError:
        """The back end is tried with more features, until it has the instruction."""
        cure = 'Give them to its functions as "target-features", or to the task\'s flags'
        for flag in _FEATURES.get(self.target.triple.partition("-")[0], "").split():
            argv = [*first, "-fno-crash-diagnostics", flag, *last]
            if process.run(argv, cwd=build.cwd, env=build.env, timeout=BUILD_TIMEOUT).ok:
                cure = f'Add "{flag}" to the task\'s flags'
                break
        return BuildError(
            f"{error}. The IR needs target features. {cure}",
            error.log.partition("PLEASE submit")[0],
            broke_down=True,
        )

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

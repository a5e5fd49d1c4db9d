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
from sanmatrix.facts.units import Origin
from sanmatrix.frontends.base import Modules, Source
from sanmatrix.frontends.clang import Clang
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


class Ir(Clang):
    name = language = "ir"

    def __init__(self, config: BuildConfig, *, is_optimised: bool = False) -> None:
        super().__init__(config)
        self._is_optimised = is_optimised

    def gap(self, tool: Tool) -> str | None:
        if Trait.FRONT_END_CHECKS in tool.traits and (lack := self.target.plugin.lack):
            return f"{tool.title} needs our plugin to check LLVM IR: {lack}"
        return tool.gap(self.name)

    def _flags_of(self, source: Source) -> list[str]:
        return list(source.flags)

    @functools.cached_property
    def _flags(self) -> list[str]:
        own = flags.for_language(self.config.own_flags("c"), self.name)
        return [*self.target.plugin_flags, *self.target.compile_flags(own), "-Wno-override-module"]

    @functools.cached_property
    def key(self) -> object:
        tools = self.target.plugin, self.target.tools.llvm.identity
        env = environment.clang_key(self.config.env)
        return self.name, self._flags, self._is_optimised, tools, env

    def compile(self, build: Build, source: Path, more: Sequence[str] = ()) -> Path:
        """Compile one module. `more` asks for coverage, which IR cannot have."""
        return self.objects(build, [source])[0]

    def objects(self, build: Build, modules: Sequence[Path], of: Path | None = None) -> list[Path]:
        """Compile modules to objects. `of` is the source that a compiler made them from."""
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
        generated = bool(of or files.output_around(shown.parent, build.cwd))
        facts = prepare(run, target.recipe(own), module, shown, ready, own, generated=generated)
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
            if not _NO_INSTRUCTION.search(str(error)):
                raise
            cure = self._features_cure(build, [*first, "-fno-crash-diagnostics"], last)
            log = error.log.partition("PLEASE submit")[0]
            message = f"{error}. The IR needs target features. {cure}"
            raise BuildError(message, log, broke_down=True) from None
        build.units.append(replace(made, annotations=opt_outs.hiding_calls(output)))
        return output

    def _features_cure(self, build: Build, first: list[str | Path], last: list[str | Path]) -> str:
        """Try the back end with more features, and return the cure that gives the instruction."""
        for flag in _FEATURES.get(self.target.triple.partition("-")[0], "").split():
            argv = [*first, flag, *last]
            if process.run(argv, cwd=build.cwd, env=build.env, timeout=BUILD_TIMEOUT).ok:
                return f'Add "{flag}" to the task\'s flags'
        return 'Give them to its functions as "target-features", or to the task\'s flags'

    def for_proofs(self, build: Build, source: Path) -> Modules:
        return Modules(source)

"""LLVM IR. clang adds no checks to a function without the sanitizer's attribute, so we add it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags
from sanmatrix.compile.build import UNLISTED_INPUTS, Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.linker import Linkage
from sanmatrix.llvm.attributes import definitions_with
from sanmatrix.sanitizers.table import Tool

_OFF = "disable_sanitizer_instrumentation"


def _some(names: Sequence[str]) -> str:
    return f"{len(names)} functions: {', '.join(names[:5])}" + (", ..." if len(names) > 5 else "")


class Ir:
    name = "ir"

    def __init__(self, config: BuildConfig) -> None:
        self._config = config
        self._target = config.target

    def gap(self, tool: Tool) -> str | None:
        return tool.gap(self.name)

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

    def compile(
        self, build: Build, modules: Sequence[Path], judges_source: bool = True
    ) -> list[Path]:
        """Attribute first, optimise second: the other order loses most bugs and invents races."""
        build.depend_on([*modules, *files_named(self._flags, build.cwd)])
        return [
            self._one(build, module, f"module{i}", judges_source)
            for i, module in enumerate(modules)
        ]

    def _one(self, build: Build, module: Path, stem: str, judges_source: bool) -> Path:
        llvm, tool = self._target.tools.llvm, self._target.sanitizer.instrumenting
        data = module.read_bytes()
        if (plain := files.as_ir(data)) != data:
            module = build.folder / f"{stem}.utf8.ll"
            module.write_bytes(plain)
        if data.startswith(files.BITCODE):
            shown = build.run(
                [llvm.tool("opt"), "-S", module], judges_source=judges_source, stdout_is_output=True
            )
            plain = shown.stdout
        build.reusable &= not UNLISTED_INPUTS.search(plain)
        if tool and tool.attribute:
            # The triple gives a module without a data layout this platform's.
            triple = flags.folders(self._flags, "--target")[-1:] or [llvm.triple]
            opt: list[str | Path] = [llvm.tool("opt"), f"-mtriple={triple[0]}", "-S"]
            printed, marked = build.folder / f"{stem}.read.ll", build.folder / f"{stem}.marked.ll"
            build.run([*opt, module, "-o", printed], judges_source=judges_source)
            text = files.read_text(printed)
            has = definitions_with(tool.attribute, text)
            if off := [name for name, is_off in definitions_with(_OFF, text).items() if is_off]:
                build.caveats.append(f"its producer put {_OFF} on {_some(off)}")
            module = printed
            if not any(has.values()):
                force = ["-passes=forceattrs", f"-force-attribute={tool.attribute}"]
                build.run([*opt, *force, printed, "-o", marked])
                module = marked
            elif left := [name for name, marked_already in has.items() if not marked_already]:
                # The producer chose, and forcing would override its no_sanitize.
                build.caveats.append(f"its producer left {tool.attribute} off {_some(left)}")
        output = build.folder / f"{stem}.o"
        argv = [llvm.tool("clang"), *self._flags, "-c", "-x", "ir", module, "-o", output]
        build.run([str(word) for word in argv], judges_source=judges_source)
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

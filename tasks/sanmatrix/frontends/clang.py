"""C and C++."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags, opt_outs
from sanmatrix.compile.build import UNLISTED_INPUTS, Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.linker import Linkage
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.base import (
    Controls,
    FrontEnd,
    Modules,
    Product,
    Source,
    level_for_proofs,
)
from sanmatrix.frontends.config import BuildConfig

_INCLUDE_OPTIONS = "-I|-iquote|-isystem|-idirafter|--include-directory"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_OPT_OUT = re.compile(opt_outs.MENTION)
# These may give search paths that we have not seen.
_UNSEEN_SEARCH = re.compile(r"@|--config|-Wp,(.*,)?-[Ii]|-Xpreprocessor|-iwith|--include-with")

# No sanitizer reports these in C, and a reducer is quick to add them.
_NO_NEW_BUGS = ("-Werror=uninitialized", "-Werror=return-type", "-Werror=format")


class Clang(FrontEnd):
    def __init__(self, config: BuildConfig, name: str) -> None:
        super().__init__(config)
        self.name = self.language = name
        self._scanned: dict[tuple[str, re.Pattern[bytes]], bool] = {}

    def with_flags(self, more: Sequence[str]) -> Clang:
        return Clang(replace(self.config, more_flags=more), self.name) if more else self

    @property
    def _driver(self) -> Path:
        return self.target.tools.llvm.tool("clang++" if self.name == "c++" else "clang")

    @functools.cached_property
    def _own_flags(self) -> list[str]:
        return flags.for_language(self.config.own_flags(self.name), self.name)

    @functools.cached_property
    def _flags(self) -> list[str]:
        return self.target.compile_flags(self._own_flags)

    @functools.cached_property
    def _key(self) -> object:
        return (
            self.name,
            self._flags,
            self.target.tools.llvm.identity,
            environment.clang_key(self.config.env),
        )

    def compile(self, build: Build, source: Path, more: Sequence[str] = ()) -> Path:
        output, depfile = build.folder / "program.o", build.folder / "program.d"
        listing: list[str | Path] = ["-MD", "-MT", "program", "-MF", depfile]
        build.compile(
            [
                self._driver,
                *self._flags,
                *more,
                *listing,
                "-c",
                "-x",
                self.name,
                source,
                "-o",
                output,
            ],
            judges_source=True,
        )
        toolchain = str(self.target.tools.llvm.prefix) + os.sep
        own = [path for path in build.read_depfile(depfile) if not path.startswith(toolchain)]
        build.depend_on([source, *files_named(self._flags, build.cwd)])
        searched = flags.folders(self._flags, _INCLUDE_OPTIONS)
        for variable in _INCLUDE_VARIABLES:
            searched += build.env[variable].split(os.pathsep) if variable in build.env else []
        build.searched.update([*map(os.path.dirname, own), *(str(build.cwd / f) for f in searched)])
        build.reusable &= not any(self._mentions(path, UNLISTED_INPUTS) for path in own)
        build.reusable &= not any(map(_UNSEEN_SEARCH.match, self._flags))
        space, given = self.config.space, self._own_flags
        suspect = any(self._mentions(path, _OPT_OUT) for path in own)
        build.units.append(
            Unit(
                name=files.relative(source, space.root),
                origin=Origin.SOURCE,
                language=self.name,
                flags=tuple(given),
                annotations=opt_outs.hiding_calls(output),
                idle_asserts=opt_outs.has_idle_asserts(source, given),
                switched_off=opt_outs.find(self.target, source, given, build.cwd, space)
                if suspect
                else (),
            )
        )
        return output

    def _mentions(self, path: str, pattern: re.Pattern[bytes]) -> bool:
        if (path, pattern) not in self._scanned:
            system = path.startswith("/usr/") and not Path(path).is_relative_to(self.space.root)
            self._scanned[path, pattern] = not system and bool(files.find_all(Path(path), pattern))
        return self._scanned[path, pattern]

    def build_object(self, source: Path) -> Built:
        """The object of a file that the programs link, which is the code under test."""
        more = self.target.coverage_flags()
        return self.config.cache.build(
            [self._key, source, more],
            self.config.env,
            lambda build: self.compile(build, source, more),
        )

    def build(self, source: Source, linkage: Linkage) -> Product:
        beside = [f"-iquote{source.stands_for.parent}"] if source.stands_for else []
        own = self.with_flags([*source.flags, *beside, *(_NO_NEW_BUGS if source.strict else ())])
        linker, path = own.config.linker, source.path
        built = self.config.cache.build(
            [own._key, path, linker.key(linkage)],
            self.config.env,
            lambda build: linker.link(
                build, [own.compile(build, path)], linkage, self.name == "c++"
            ),
        )
        return Product.of(built, linkage)

    def controls(self, *, leak: bool) -> Controls:
        more = self.container_controls() if self.name == "c++" else []
        return Controls(planted=[*super().controls(leak=leak).planted, *more])

    def for_proofs(self, build: Build, source: Path) -> Modules:
        """Unoptimised IR is not -O0 IR: it is what the optimiser would be given."""
        # alive-tv cannot translate !tbaa.
        words = ["-fno-strict-aliasing", "-fno-discard-value-names", "-Qunused-arguments"]
        words += [*self.target.sysroot_flags, *self._own_flags]
        words += [f"-O{level_for_proofs(self.target.opt)}", "-Xclang", "-disable-llvm-passes"]
        words += ["-S", "-emit-llvm"]
        build.run([self._driver, *words, source, "-o", output := build.folder / "unoptimised.ll"])
        return Modules(output, flags=tuple(words))

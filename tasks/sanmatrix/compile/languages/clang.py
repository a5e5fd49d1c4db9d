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
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.linker import Linkage
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers.table import Tool

_INCLUDE_OPTIONS = "-I|-iquote|-isystem|-idirafter|--include-directory"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_OPT_OUT = re.compile(opt_outs.MENTION)
# These may give search paths that we have not seen.
_UNSEEN_SEARCH = re.compile(r"@|--config|-Wp,(.*,)?-[Ii]|-Xpreprocessor|-iwith|--include-with")


class Clang:
    def __init__(self, config: BuildConfig, name: str) -> None:
        self.name = name
        self._config = config
        self._target = config.target
        self._scanned: dict[tuple[str, re.Pattern[bytes]], bool] = {}

    def gap(self, tool: Tool) -> str | None:
        return tool.gap(self.name)

    def with_flags(self, more: Sequence[str]) -> Clang:
        return Clang(replace(self._config, more_flags=more), self.name)

    @functools.cached_property
    def _own_flags(self) -> list[str]:
        return flags.for_language(self._config.own_flags(self.name), self.name)

    @functools.cached_property
    def _flags(self) -> list[str]:
        return self._target.compile_flags(self._own_flags)

    @functools.cached_property
    def _key(self) -> object:
        return (
            self.name,
            self._flags,
            self._target.tools.llvm.identity,
            environment.clang_key(self._config.env),
        )

    def compile(self, build: Build, source: Path, more: Sequence[str] = ()) -> Path:
        output, depfile = build.folder / "program.o", build.folder / "program.d"
        driver = self._target.tools.llvm.tool("clang++" if self.name == "c++" else "clang")
        listing: list[str | Path] = ["-MD", "-MT", "program", "-MF", depfile]
        build.run(
            [driver, *self._flags, *more, *listing, "-c", "-x", self.name, source, "-o", output],
            judges_source=True,
        )
        toolchain = str(self._target.tools.llvm.prefix) + os.sep
        own = [path for path in build.read_depfile(depfile) if not path.startswith(toolchain)]
        build.depend_on([source, *files_named(self._flags, build.cwd)])
        searched = flags.folders(self._flags, _INCLUDE_OPTIONS)
        for variable in _INCLUDE_VARIABLES:
            searched += build.env[variable].split(os.pathsep) if variable in build.env else []
        build.searched.update([*map(os.path.dirname, own), *(str(build.cwd / f) for f in searched)])
        build.reusable &= not any(self._mentions(path, UNLISTED_INPUTS) for path in own)
        build.reusable &= not any(map(_UNSEEN_SEARCH.match, self._flags))
        space, given = self._config.space, self._own_flags
        suspect = any(self._mentions(path, _OPT_OUT) for path in own)
        build.units.append(
            Unit(
                name=files.relative(source, space.root),
                origin=Origin.SOURCE,
                language=self.name,
                flags=tuple(given),
                switched_off=opt_outs.find(self._target, source, given, build.cwd, space)
                if suspect
                else (),
            )
        )
        return output

    def _mentions(self, path: str, pattern: re.Pattern[bytes]) -> bool:
        if (path, pattern) not in self._scanned:
            found = not path.startswith("/usr/") and bool(files.find_all(Path(path), pattern))
            self._scanned[path, pattern] = found
        return self._scanned[path, pattern]

    def build_object(self, source: Path) -> Built:
        """The object of a file that the programs link, which is the code under test."""
        more = self._target.coverage_flags()
        return self._config.cache.build(
            [self._key, source, more],
            self._config.env,
            lambda build: self.compile(build, source, more),
        )

    def build(self, source: Path, linkage: Linkage) -> Built:
        linker = self._config.linker
        return self._config.cache.build(
            [self._key, source, linker.key(linkage)],
            self._config.env,
            lambda build: linker.link(
                build, [self.compile(build, source)], linkage, self.name == "c++"
            ),
        )

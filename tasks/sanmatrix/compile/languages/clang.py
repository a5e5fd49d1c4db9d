"""C and C++."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from sanmatrix.compile import environment, flags
from sanmatrix.compile.build import UNLISTED_INPUTS, Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.linker import Linkage
from sanmatrix.sanitizers.table import Tool

_INCLUDE_OPTIONS = "-I|-iquote|-isystem|-idirafter|--include-directory"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# These may give search paths that we have not seen.
_UNSEEN_SEARCH = re.compile(r"@|--config|-Wp,(.*,)?-[Ii]|-Xpreprocessor|-iwith|--include-with")


class Clang:
    def __init__(self, config: BuildConfig, name: str) -> None:
        self.name = name
        self._config = config
        self._target = config.target
        self._scanned: dict[str, bool] = {}

    def gap(self, tool: Tool) -> str | None:
        return tool.gap(self.name)

    @functools.cached_property
    def _flags(self) -> list[str]:
        return self._target.compile_flags(
            flags.for_language(self._config.own_flags(self.name), self.name)
        )

    @functools.cached_property
    def _key(self) -> object:
        return (
            self.name,
            self._flags,
            self._target.tools.llvm.identity,
            environment.clang_key(self._config.env),
        )

    def compile(self, build: Build, source: Path) -> Path:
        output, depfile = build.folder / "program.o", build.folder / "program.d"
        driver = self._target.tools.llvm.tool("clang++" if self.name == "c++" else "clang")
        listing: list[str | Path] = ["-MD", "-MT", "program", "-MF", depfile]
        build.run(
            [driver, *self._flags, *listing, "-c", "-x", self.name, source, "-o", output],
            judges_source=True,
        )
        toolchain = str(self._target.tools.llvm.prefix) + os.sep
        own = [path for path in build.read_depfile(depfile) if not path.startswith(toolchain)]
        build.depend_on([source, *files_named(self._flags, build.cwd)])
        searched = flags.folders(self._flags, _INCLUDE_OPTIONS)
        for variable in _INCLUDE_VARIABLES:
            searched += build.env[variable].split(os.pathsep) if variable in build.env else []
        build.searched.update([*map(os.path.dirname, own), *(str(build.cwd / f) for f in searched)])
        build.reusable &= not any(map(self._has_unlisted_inputs, own))
        build.reusable &= not any(map(_UNSEEN_SEARCH.match, self._flags))
        return output

    def _has_unlisted_inputs(self, path: str) -> bool:
        if path not in self._scanned:
            try:
                found = not path.startswith("/usr/") and bool(
                    UNLISTED_INPUTS.search(Path(path).read_bytes())
                )
            except OSError:
                found = True
            self._scanned[path] = found
        return self._scanned[path]

    def build_object(self, source: Path) -> Built:
        return self._config.cache.build(
            [self._key, source], self._config.env, lambda build: self.compile(build, source)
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

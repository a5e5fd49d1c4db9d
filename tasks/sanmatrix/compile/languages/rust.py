"""Rust programs of one crate, built by rustc without Cargo."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags, rustflags
from sanmatrix.compile.build import Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.linker import Linkage
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool


class Rust:
    name = "rust"

    def __init__(self, config: BuildConfig) -> None:
        self._config = config
        self._target = config.target

    def gap(self, tool: Tool) -> str | None:
        return tool.gap(self.name)

    def with_flags(self, more: Sequence[str]) -> Rust:
        return Rust(replace(self._config, more_flags=more))

    @functools.cached_property
    def _flags(self) -> list[str]:
        own = rustflags.of_task(self._config.cell.settings, self._config.values)
        more = self._config.more_flags
        own += [flag for flag in more if flag not in flags.for_linker(more)]
        return [
            *rustflags.with_edition(own),
            *rustflags.of_cell(self._target, self._config.space),
            *rustflags.for_coverage(self._target),
            "--target",
            self._target.platform.rust_target,
        ]

    @functools.cached_property
    def _libraries(self) -> list[str]:
        return flags.for_linker(self._config.own_flags("link"))

    @functools.cached_property
    def _key(self) -> object:
        tools = self._target.tools
        identities = tools.rust.identity, tools.llvm.identity
        return self._flags, self._libraries, identities, environment.key(self._config.env)

    def build(self, source: Path, linkage: Linkage) -> Built:
        def make(build: Build) -> Path:
            rust, system = self._target.tools.rust, self._target.platform.system
            link = [*linkage.words, *self._libraries]
            # rustc names the C libraries before these, and the linker is not told of C++.
            link += ["-lc++" if system == "macos" else "-lstdc++"] if linkage.cxx else []
            link += ["-lm", "-lc"] if link and system == "linux" else []
            listing = build.folder / "link.d"
            if system == "linux" and self._target.uses_lld:
                link += ["-Xlinker", f"--dependency-file={listing}"]
            argv = [str(rust.rustc), *self._flags, *(f"-Clink-arg={word}" for word in link)]
            argv += ["--crate-name=program", "--emit=link,dep-info", "--out-dir", str(build.folder)]
            build.run([*argv, str(source)], env=rust.env, judges_source=True)
            build.read_depfile(build.folder / "program.d")
            build.depend_on([source, *files_named([*self._flags, *self._libraries], build.cwd)])
            # Which crates stand behind these, rustc does not say.
            build.reusable &= not flags.folders([*self._flags, *link], "-L|--extern")
            # Nor which libraries stand behind -l, in a flag or in the source. Only lld does.
            build.read_depfile(listing)
            build.searched.update(filter(None, build.env.get("LIBRARY_PATH", "").split(os.pathsep)))
            program = build.folder / f"program{self._target.platform.executable_suffix}"
            build.units.append(
                Unit(
                    name=files.relative(source, build.cwd),
                    origin=Origin.SOURCE,
                    language=self.name,
                    own_allocator=audit.sets_rusts_allocator(
                        self._target.tools.llvm.tool("llvm-nm"), program
                    ),
                )
            )
            return program

        return self._config.cache.build(
            [self._key, source, self._config.linker.key(linkage)], self._config.env, make
        )

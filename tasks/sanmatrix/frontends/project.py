"""A project's own build system, which gets the compiler wrapper and the cell's variables."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.compile import contents, variables
from sanmatrix.compile.build import Build
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.compile.wrapper import install
from sanmatrix.frontends.base import FrontEnd, Planted, Product, Source
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.rust import Rustc
from sanmatrix.matrix import placeholders
from sanmatrix.sanitizers.table import Tool

_OTHER_COMPILER = re.compile(
    r"^(?:\S*/)?([\w.+-]+): error: unrecognized command.line option .{1,3}"
    r"-(?:Qunused-arguments|frecord-command-line)",
    re.MULTILINE,
)


class OwnBuild(FrontEnd):
    """A project's own build into `{dir}`. Its wrapper must still be installed or kept."""

    name, language = "the project's build", "c"

    def __init__(self, config: BuildConfig, *, rust: bool) -> None:
        super().__init__(config)
        cell, target, space, values = config.cell, config.target, config.space, config.values
        self.folder = Path(str(values["dir"]))
        self.languages = ("c", "rust") if rust else ("c",)
        self.wrapper = install.Wrapper(cell, target, values)
        # Cargo reads its configuration from where it starts, which is the root.
        cargo_folder = space.root if rust else None
        self.env = variables.instrumented(self.wrapper, space, cargo_folder)
        # All that decides how the project is built.
        self.identity = [self.env, self.wrapper.config, install.program(target, space)]
        self.reader = contents.ContentsReader(
            target, space, config.runtime.path if config.runtime else None
        )

    def build(self, source: Source, linkage: Linkage) -> Product:
        """Build a control. A narrowed run may reuse that of an earlier run."""
        config, make = self.config, functools.partial(self._make, source, linkage)
        key = [self.identity, source.path, source.flags, config.linker.key(linkage)]
        return Product.of(config.cache.build(key, self.space.env | self.env, make), linkage)

    def _make(self, source: Source, linkage: Linkage, build: Build) -> Path:
        build.by_lists = True
        build.depend_on([source.path])
        program = build.folder / f"program{self.target.platform.executable_suffix}"
        # The task's `env` may give CC to a compiler of the project's own.
        in_cxx = SUFFIXES.get(source.path.suffix) == "c++"
        variable, driver = ("CXX", "clang++") if in_cxx else ("CC", "clang")
        flags = "CXXFLAGS" if in_cxx else "CFLAGS"
        cc = self.wrapper.variables("").get(variable, str(self.target.tools.llvm.tool(driver)))
        cflags, ldflags = (shlex.split(self.env[name]) for name in (flags, "LDFLAGS"))
        # Only clang++ links the C++ half of a sanitizer's runtime by itself.
        cxx = ["-fsanitize-link-c++-runtime", *self.target.platform.cxx_libraries] * linkage.cxx
        links = [*linkage.words, *cxx, *ldflags, *self.target.platform.link_flags]
        build.run([cc, *cflags, *source.flags, source.path, *links, "-o", program])
        return program

    def command(self, words: Sequence[str]) -> Product:
        """Return a command as a product. Its units are read after it has run."""
        argv = tuple(placeholders.fill_words(words, self.config.values))
        return Product(path=self.folder, argv=argv, env=self.env)

    def controls(self, *, leak: bool) -> list[Planted]:
        """Return the controls. Those in C are built by CC, with CFLAGS and LDFLAGS."""
        rust = Rustc(self.config)
        in_rust = "rust" in self.languages and (rust.tools or not self.target.sanitizer.tools)
        more = rust.controls(leak=False) if in_rust else ()
        return [*super().controls(leak=leak), *more]

    def gap(self, tool: Tool) -> str | None:
        """Return why the tool cannot check the project. CC takes IR too."""
        return None if tool.extends else super().gap(tool)


def wrong_compiler(output: str) -> str | None:
    """Return the cure, if the output shows that our flags reached another compiler."""
    if found := _OTHER_COMPILER.search(output):
        return f'the build calls {found[1]}, not CC. Add intercept = ["{found[1]}"] to the task'
    return None

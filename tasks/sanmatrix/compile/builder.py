"""Picks the language of a file, and builds what all programs of a cell link."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from concurrent import futures
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import flags
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.base import BuildConfig, Language
from sanmatrix.compile.languages.clang import Clang
from sanmatrix.compile.languages.described import Described
from sanmatrix.compile.languages.ir import Ir
from sanmatrix.compile.languages.rust import Rust
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.compile.suffixes import HEADERS, LINKED_AS_IS, SUFFIXES, compiler_for
from sanmatrix.errors import ConfigError
from sanmatrix.matrix import Compiler
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool


class Builder:
    def __init__(
        self,
        config: BuildConfig,
        compilers: Iterable[Compiler] = (),
        runtime: Runtime | None = None,
        jobs: int = 1,
    ) -> None:
        self.config, self.runtime, self._jobs = config, runtime, jobs
        self._target, self._space = config.target, config.space
        self.builtin: dict[str, Language] = {
            "c": Clang(config, "c"),
            "c++": Clang(config, "c++"),
            "ir": Ir(config),
            "rust": Rust(config),
        }
        self._described = {each.name: Described(config, each) for each in compilers}
        self.runtime_only = runtime.linkage if runtime else Linkage()
        self.linkage = self.runtime_only
        # The languages that the cell's programs and their link inputs are written in.
        self.in_use: list[Language] = []
        # What all programs link: the objects that were built for that, and files as they are.
        self.shared: list[Built] = []
        self.prebuilt: list[Path] = []

    def language_of(self, path: Path) -> Language:
        if found := compiler_for(path.name, (each.compiler for each in self._described.values())):
            return self._described[found.name]
        if path.suffix in SUFFIXES:
            return self.builtin[SUFFIXES[path.suffix]]
        raise ConfigError(
            f'{files.relative(path, self._space.root)}: no compiler takes "{path.suffix}" files. '
            "Describe one in [compilers.*], or leave the file out with `exclude`."
        )

    def tools_for(self, language: Language) -> list[Tool]:
        return [tool for tool in self._target.sanitizer.tools if not language.gap(tool)]

    def obstacle(self, language: Language) -> str | None:
        """Why programs of this language are skipped in this cell, if they are."""
        if isinstance(language, Described) and language.unsupported:
            return language.unsupported
        tools = self._target.sanitizer.tools
        if tools and not self.tools_for(language):
            return language.gap(tools[0])
        # Uninstrumented code in the same process is what gives MSan its false reports.
        if self._target.sanitizer.has("msan") and self.linkage.cxx:
            return self.builtin["c++"].gap(tools[0])
        return None

    def use(self, language: Language) -> None:
        if language in self.in_use or self.obstacle(language):
            return
        self.in_use.append(language)
        if isinstance(language, Described):
            language.set_up()
            language.linkage = self._compile_inputs(language.link, f"{language.at}.link")

    def build(
        self,
        language: Language,
        source: Path,
        linkage: Linkage,
        own_flags: Sequence[str] = (),
        sources: Sequence[str] = (),
    ) -> Built:
        """A program, with the flags and the further sources that only it has."""
        described = language.compiler if isinstance(language, Described) else None
        # A described compiler takes the files that we cannot link for it.
        its_own = [
            name
            for name in sources
            if described and (described.emits == "executable" or name.endswith(described.suffixes))
        ]
        if linked := [globs.escape(name) for name in sources if name not in its_own]:
            key = files.relative(source, self._space.root)
            more = self._compile_inputs([*([] if described else own_flags), *linked], key)
            linkage = Linkage(
                objects=(*more.objects, *linkage.objects),
                libraries=(*more.libraries, *linkage.libraries),
                cxx=more.cxx or linkage.cxx,
            )
        words = [*own_flags, *its_own]
        return (language.with_flags(words) if words else language).build(source, linkage)

    @functools.cached_property
    def shared_functions(self) -> set[str]:
        """The functions that come from what the programs link, and not from a program itself."""
        linkages = [self.linkage, *(each.linkage for each in self._described.values())]
        paths = {
            word for linkage in linkages for word in linkage.words if word.endswith(LINKED_AS_IS)
        }
        nm = self._target.tools.llvm.tool("llvm-nm")
        return {
            name
            for path in filter(os.path.isfile, paths)
            for name in audit.functions(nm, Path(path))
        }

    def compile_sources(self) -> None:
        """Build the task's `sources`, once for all programs."""
        cell = self.config.cell
        names = globs.find(self._space.root, cell.settings.sources, cell.key("sources"))
        own = self._compile_inputs(
            [n for n in names if not n.endswith(HEADERS)], cell.key("sources")
        )
        self.linkage = replace(
            own,
            libraries=(*own.libraries, *self.runtime_only.libraries),
            cxx=own.cxx or self.runtime_only.cxx,
        )

    def _compile_inputs(self, words: Iterable[str], key: str) -> Linkage:
        """Sources are instrumented like programs, with the flags. The linker gets all the rest."""
        space = self._space
        sources: list[tuple[Clang | Ir, Path]] = []
        libraries: list[str] = []
        given: list[str] = []
        for word, is_flag in flags.apart(words):
            if is_flag:
                libraries.append(word)
                given.append(word)
                continue
            for path in globs.find_paths(space.root, [word], key):
                language = self.builtin.get(SUFFIXES.get(path.suffix, ""))
                if isinstance(language, Clang | Ir):
                    sources.append((language, path))
                elif path.suffix in LINKED_AS_IS:
                    libraries.append(str(path))
                    self.prebuilt += [] if self.runtime and path == self.runtime.path else [path]
                else:
                    raise ConfigError(
                        f"{key}: {files.relative(path, space.root)} is not C, C++, LLVM IR or a "
                        "library. Build it in a `runtime` task."
                    )
        for language, _ in sources:
            self.use(language)
        if more := flags.without_linker(given):
            sources = [(language.with_flags(more), path) for language, path in sources]
        with futures.ThreadPoolExecutor(self._jobs) as pool:
            built = list(pool.map(lambda each: each[0].build_object(each[1]), sources))
        self.shared += built
        return Linkage(
            objects=tuple(str(result.path) for result in built),
            libraries=tuple(libraries),
            cxx=any(language.name == "c++" for language, _ in sources),
        )

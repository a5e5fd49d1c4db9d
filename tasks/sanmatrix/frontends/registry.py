"""The front ends of one cell: which one takes a file, and what all of their programs link."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.suffixes import HEADERS, LINKED_AS_IS, SUFFIXES
from sanmatrix.errors import ConfigError
from sanmatrix.frontends import link_inputs
from sanmatrix.frontends.base import FrontEnd, Product, Source
from sanmatrix.frontends.clang import Clang, ClangCxx
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.described import Described
from sanmatrix.frontends.ir import Ir
from sanmatrix.frontends.rust import Rustc
from sanmatrix.matrix import Compiler
from sanmatrix.matrix.model import compiler_for
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Trait

# Each has the name that `compile/suffixes.py` gives its files.
BUILT_IN = (Clang, ClangCxx, Ir, Rustc)


class FrontEnds:
    def __init__(self, config: BuildConfig, compilers: Iterable[Compiler] = ()) -> None:
        self.config, self._compilers = config, list(compilers)
        self.built_in: dict[str, FrontEnd] = {each.name: each(config) for each in BUILT_IN}
        self._described = {each.name: Described(config, each) for each in self._compilers}
        self.functions_in = functools.cache(self._read_functions)

    def of(self, path: Path) -> FrontEnd:
        if found := compiler_for(path.name, self._compilers):
            return self._described[found.name]
        if path.suffix in SUFFIXES:
            return self.built_in[SUFFIXES[path.suffix]]
        raise ConfigError(
            f"{files.relative(path, self.config.space.root)}: no compiler takes "
            f'"{path.suffix}" files. Describe one in [compilers.*], or leave the file out with '
            "`exclude`."
        )

    @property
    def runtime(self) -> Linkage:
        return self.config.runtime.linkage if self.config.runtime else Linkage()

    @functools.cached_property
    def sources(self) -> Linkage:
        """The task's `sources`, which the first use builds."""
        cell = self.config.cell
        names = globs.find(self.config.space.root, cell.settings.sources, cell.key("sources"))
        code = [name for name in names if not name.endswith(HEADERS)]
        return link_inputs.build(self.config, code, cell.key("sources"))

    def linkage_of(self, front_end: FrontEnd) -> Linkage:
        """Return all that its programs link, with its `link` before other libraries."""
        own, shared = front_end.linkage, self.sources + self.runtime
        return replace(own + shared, objects=shared.objects + own.objects)

    def obstacle(self, front_end: FrontEnd) -> str | None:
        """Return why its programs are skipped in this cell, if they are."""
        sanitizer = self.config.target.sanitizer
        if front_end.unsupported or not sanitizer.tools:
            return front_end.unsupported
        if not front_end.tools:
            return front_end.gap(sanitizer.tools[0])
        # Uninstrumented code in the same process is what gives MSan its false reports.
        if (tool := sanitizer.having(Trait.WHOLE_PROGRAM)) and (self.sources + self.runtime).cxx:
            return tool.gap("c++")
        return None

    def in_use(self, wanted: Iterable[FrontEnd]) -> list[FrontEnd]:
        """Set these up, and return those that can run, with the ones that build what they link."""
        found = [self.built_in[name] for name in self.sources.languages]
        for each in dict.fromkeys(wanted):
            if not self.obstacle(each):
                found += [each, *(self.built_in[name] for name in each.linkage.languages)]
        return [each for each in dict.fromkeys(found) if not self.obstacle(each)]

    def build(self, front_end: FrontEnd, source: Source, linkage: Linkage | None = None) -> Product:
        """Build a program with its further files. `linkage` replaces what all programs link."""
        whole = self.linkage_of(front_end) if linkage is None else linkage
        described = front_end if isinstance(front_end, Described) else None
        its_own = tuple(filter(described.takes, source.more)) if described else ()
        if linked := [globs.escape(name) for name in source.more if name not in its_own]:
            key = files.relative(source.path, self.config.space.root)
            words = [*(() if described else source.flags), *linked]
            whole = link_inputs.build(self.config, words, key) + whole
        return front_end.build(replace(source, more=its_own), whole)

    def _read_functions(self, path: str) -> set[str]:
        return audit.functions(self.config.target.tools.llvm.tool("llvm-nm"), Path(path))

    def is_shared(self, function: str | None) -> bool:
        """Return whether a function comes from what programs link, and not from a program itself.

        The `link` of every compiler in use counts, since stored fingerprints depend on that.
        """
        links = [each.linkage for each in self._described.values() if each.is_linked]
        words = (word for each in (self.sources, self.runtime, *links) for word in each.words)
        paths = (word for word in words if word.endswith(LINKED_AS_IS) and os.path.isfile(word))
        return any(function in self.functions_in(path) for path in paths)

"""What every front end of a cell is given to work with."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass

from sanmatrix.compile import variables
from sanmatrix.compile.cache import BuildCache
from sanmatrix.compile.linker import Linker
from sanmatrix.compile.runtime import Runtime
from sanmatrix.compile.target import Target
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class BuildConfig:
    """How one cell builds its programs."""

    cell: Cell
    target: Target
    space: Workspace
    cache: BuildCache
    values: placeholders.Values
    runtime: Runtime | None = None
    # Those of one program, or of one compiler's `link`.
    more_flags: Sequence[str] = ()

    def own_flags(self, language: str) -> list[str]:
        """Return the task's flags for `c`, `c++` or `link`."""
        return [*variables.task_flags(self.cell, self.values, language), *self.more_flags]

    @functools.cached_property
    def env(self) -> dict[str, str]:
        return self.space.env | self.own_env

    @property
    def own_env(self) -> dict[str, str]:
        """The task's. What depends on the program or the pool size is for the run alone."""
        return {
            name: placeholders.fill(value, self.values)
            for name, value in self.cell.settings.env.items()
            if placeholders.names([value]) <= self.values.keys() - {"threads"}
        }

    @functools.cached_property
    def linker(self) -> Linker:
        # ASan's shared runtime refuses to start unless it is the first library.
        preloaded = "LD_PRELOAD" in {**self.env, **self.cell.settings.env}
        preloaded |= os.path.exists("/etc/ld.so.preload")
        return Linker(
            self.target, self.space, self.own_flags("link"), self.env, preloaded=preloaded
        )

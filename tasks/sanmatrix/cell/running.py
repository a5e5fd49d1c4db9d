"""What a kind is given to run one cell with. The rooms below get only the parts that they use."""

from __future__ import annotations

import functools
import shlex
from dataclasses import dataclass, replace
from typing import Generic, TypeVar, cast

from sanmatrix import globs, process
from sanmatrix.cell.journal import Journal
from sanmatrix.cell.kind import Tools
from sanmatrix.cell.request import Request
from sanmatrix.compile import rustflags
from sanmatrix.compile.cache import BuildCache
from sanmatrix.compile.target import Target
from sanmatrix.compile.wrapper import install as wrapper
from sanmatrix.events import Event, Listener, Remark
from sanmatrix.facts.gaps import Unchecked
from sanmatrix.matrix import Cell, Matrix, Settings, expand, placeholders
from sanmatrix.matrix.axes import Point
from sanmatrix.native import plugins
from sanmatrix.sanitizers.table import Trait
from sanmatrix.toolchain import alive2
from sanmatrix.toolchain.toolbox import Toolbox
from sanmatrix.workspace import Workspace

Keys = TypeVar("Keys", bound=Settings, covariant=True)
Options = TypeVar("Options", bound=Request, covariant=True)


def toolbox(matrix: Matrix, cell: Cell, emit: Listener) -> Toolbox:
    return Toolbox(matrix.pins_of(cell), emit, one_of_several=cell.llvm is not None)


@dataclass(frozen=True, kw_only=True)
class CellRun(Generic[Keys, Options]):
    matrix: Matrix
    cell: Cell
    # The cell's settings and the request, with the types that its kind gives them.
    settings: Keys
    request: Options
    target: Target
    space: Workspace
    journal: Journal

    @functools.cached_property
    def values(self) -> placeholders.Values:
        return self.target.placeholders(self.space, self.cell.threads)

    @functools.cached_property
    def cache(self) -> BuildCache:
        tools = self.target.tools
        started_often = filter(None, map(tools.llvm.find, ("clang", "clang++", "opt", "ld.lld")))
        forker = process.Forker(lambda: plugins.fork_server(tools), list(started_often))
        self.space.cleanup.callback(forker.close)
        run, trusting = self.request.run, self.request.narrowed
        return BuildCache(self.space, tools.llvm, forker, self.matrix.cache_mib, run, trusting)

    @functools.cached_property
    def alive2(self) -> alive2.AliveTvBinary:
        tools, root = self.target.tools, self.space.root
        pin, key = tools.pins.alive2, f"{self.cell.file}: tools.alive2.inputs"
        found = alive2.Origins(
            pin,
            tools.store,
            root,
            tools.llvm,
            lambda command, values: placeholders.fill_words(command, {**self.values, **values}),
            lambda: globs.digest(root, pin.inputs, key),
        ).provision()
        tools.used["alive2"] = found.describe()
        self.space.emit(
            Remark(f"using Alive2 {found.version} on LLVM {found.llvm} ({found.source})")
        )
        return found

    def provision(self, needed: Tools) -> None:
        """Install what the cell and its other side need, before any of its time counts."""
        target = self.target
        if fault := target.platform.known_fault(target.sanitizer, target.tools.llvm.major):
            self.space.emit(Remark(fault))
        self._install(needed)
        if other := self.cell.other_side:
            self.at(other)._install(needed)

    def _install(self, needed: Tools) -> list[object]:
        target, tools = self.target, self.target.tools
        tools.llvm.require_runtimes(target.sanitizer)
        return [
            target.witness,
            plugins.fork_server(tools),
            wrapper.program(target, self.space) if needed.wrapper else None,
            target.plugin if needed.ir else None,
            target.stamper if needed.wrapper else None,
            target.plugin_flags,
            target.link_flags,
            tools.emulator if target.emulated else None,
            plugins.union_flags(tools) if target.sanitizer.having(Trait.CLANG_PLUGIN) else None,
            *(tools.wrapper(tool.name) for tool in target.sanitizer.tools if tool.wraps),
            tools.rust if needed.rust else None,
            rustflags.sysroot(target, self.space.env) if needed.rust_std else None,
            self.alive2 if needed.alive2 else None,
            (plugins.for_proofs(tools), plugins.driver(tools)) if needed.proofs else None,
        ]

    def at(self, point: Point) -> CellRun[Keys, Options]:
        """Return the same run under other values of some axes.

        Another opt level alone changes neither the cell's name nor its settings: what is compared
        is then one program, and its set-up is shared.
        """
        task, level = self.matrix.tasks[self.cell.task], self.cell.opt
        cell = expand.cell_at(self.matrix, task, {**self.cell.point, **point, "opt": level})
        return self.under(replace(cell, opt=str(point.get("opt", level))))

    def under(self, cell: Cell) -> CellRun[Keys, Options]:
        tools = self.target.tools
        if cell.llvm != self.cell.llvm:
            other = functools.partial(toolbox, self.matrix, cell, self.journal)
            own, tools = tools, tools.once(("llvm", cell.llvm), other)
            own.used[f"llvm{cell.llvm}"] = tools.llvm.describe()
        target = Target.of(cell, tools, coverage=self.target.coverage)
        return replace(self, cell=cell, settings=cast(Keys, cell.settings), target=target)

    def aside(self) -> CellRun[Keys, Options]:
        """Return a silent copy of the run, whose record and logs are thrown away."""
        journal = Journal(self.cell, self.space.root, self.request, (), lambda event: None)
        space = replace(self.space, results=self.space.new_scratch(), emit=journal)
        return replace(
            self, space=space, journal=journal, target=replace(self.target, coverage=False)
        )

    def without_gaps(self) -> CellRun[Keys, Options]:
        """Return a copy of the run whose logs and gaps stay out of the record."""

        def emit(event: Event) -> None:
            if not isinstance(event, Unchecked):
                self.space.emit(event)

        return replace(self, space=replace(self.space, results=self.space.new_scratch(), emit=emit))

    def rerun(self, *words: str) -> str:
        """Return the command that runs this cell again, on any checkout."""
        options = [*words, *(["--emulate"] if self.target.emulated else [])]
        return shlex.join(["nox", "-s", self.cell.name, *(["--", *options] if options else [])])


AnyRun = CellRun[Settings, Request]

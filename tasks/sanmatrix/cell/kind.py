"""What a kind of task declares. This much is loaded to list sessions, so it must stay light."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sanmatrix.cases import discovery
from sanmatrix.cell.request import Request
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.errors import UnsupportedError
from sanmatrix.judge.verdict import Record
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.matrix.keys import TaskKind, Words
from sanmatrix.matrix.model import compiler_for
from sanmatrix.matrix.settings import RuntimeSettings
from sanmatrix.sanitizers.table import SANITIZERS

if TYPE_CHECKING:
    from sanmatrix.cell.running import CellRun

_BUILD_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Tools:
    """What a cell needs besides LLVM and what its sanitizer does."""

    rust: bool = False
    # Rust with a standard library for the cell's sanitizer and platform.
    rust_std: bool = False
    alive2: bool = False
    # Our plugin and driver for pairs of functions.
    proofs: bool = False
    # The compiler wrapper, for a project's own build.
    wrapper: bool = False
    # Our plugin for `opt`.
    ir: bool = False


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What a CI job of a cell is asked to do."""

    # A generous estimate: the cell's own limits should end a run, because they leave a record.
    seconds: float
    # A time that it must last, whatever the task's `job_minutes` says.
    duration: float = 0
    profile: str | None = None
    release: bool = False


class Kind(TaskKind):
    """A kind of task. Its folder's `spec` holds the subclass, and `run.run` does the work."""

    # Its own options are the fields that this class adds to `Request`.
    request: ClassVar[type[Request]] = Request
    # The options of `Request` that it takes, besides those that every kind does.
    shared_options: ClassVar[Words] = ()
    emulated: ClassVar[bool] = False
    # The form of each file that it writes into the output folder, besides its record.
    outputs: ClassVar[Mapping[str, str]] = {}

    @property
    def options(self) -> dict[str, dict[str, Any]]:
        fields, taken = dataclasses.fields(self.request), {"jobs", "verbose", "emulate"}
        others = Request.__dataclass_fields__.keys() - taken - set(self.shared_options)
        return {each.name: dict(each.metadata) for each in fields if each.name not in others}

    def files(self, matrix: Matrix, cell: Cell) -> Sequence[str]:
        """Return the files that the cell checks. Shards divide these, or parts of them."""
        return discovery.program_ids(matrix, cell)

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        """Return the tools that the project's files call for, without installing any."""
        return tools_for(matrix, cell, self.files(matrix, cell))

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        return Workload(seconds=files * (cell.settings.timeout + _BUILD_SECONDS))

    def check_plan(self, matrix: Matrix, cells: Sequence[Cell], event: str) -> None:
        """Raise if its `cells` are not enough for the event."""

    def run(self, run: CellRun[Any, Any]) -> None:
        importlib.import_module("..run", type(self).__module__).run(run)

    def conclude(self, run: CellRun[Any, Any], record: Record) -> None:
        """Act on a record that has its status, also if the run broke off."""

    def has_the_bug(self, run: CellRun[Any, Any], about: object, candidate: Path) -> bool:
        """Say whether a reducer's candidate still has the bug that `about` describes."""
        raise UnsupportedError(f"a {self.name} task has nothing to reduce")

    def check_session(self, request: Any, records: Sequence[Record]) -> None:
        """Raise if records that all passed are not what the options asked for."""


def tools_for(
    matrix: Matrix, cell: Cell, sources: Iterable[str], *, cargo: bool | None = None
) -> Tools:
    """Return the tools for the cell's runtime, its `sources` and its own commands.

    `cargo` is None if it has no such commands, and otherwise says whether they use Rust.
    """
    checkers = SANITIZERS[cell.sanitizer or "none"].tools
    checks_rust = not checkers or any("rust" in tool.languages for tool in checkers)
    runtime = matrix.tasks[cell.settings.runtime].settings if cell.settings.runtime else None
    std = bool(cargo) or (isinstance(runtime, RuntimeSettings) and runtime.uses_rust)
    takers = {name: compiler_for(name, matrix.compilers.values()) for name in sources}
    described = {each.name: each for each in takers.values() if each}.values()
    built_in = {SUFFIXES.get(Path(name).suffix) for name, each in takers.items() if not each}
    std |= checks_rust and "rust" in built_in
    return Tools(
        rust=std or any(each.uses_rust for each in described),
        rust_std=std,
        ir="ir" in built_in or any(each.emits == "llvm-ir" for each in described),
        wrapper=bool(runtime)
        or cargo is not None
        or any(each.sanitize for each in matrix.compilers.values()),
    )

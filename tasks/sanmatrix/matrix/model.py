"""What a matrix file means, as frozen values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from sanmatrix.facts import CellId
from sanmatrix.folders import Folders
from sanmatrix.matrix.axes import Point, Selector, matches
from sanmatrix.matrix.heaps import Heap
from sanmatrix.matrix.keys import Commands, Words
from sanmatrix.matrix.settings import Known, Settings, calls_rust
from sanmatrix.pins import LlvmPin, Pins

Keys = TypeVar("Keys", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class When:
    """What a compiler gets in addition, in the cells that match."""

    where: Selector
    flags: Words = ()
    env: Mapping[str, str] = field(default_factory=dict)
    link: Words = ()


@dataclass(frozen=True, kw_only=True)
class Capture:
    """How a compiler is made to leave its IR from before and after optimisation."""

    commands: Commands
    env: Mapping[str, str] = field(default_factory=dict)
    preopt: str
    postopt: str | None = None


@dataclass(frozen=True, kw_only=True)
class Compiler:
    name: str
    suffixes: Words
    emits: str = "executable"
    setup: Commands = ()
    setup_inputs: Words = ()
    rust: bool | None = None
    build: Commands = ()
    stdout: bool = False
    sanitize: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    optimised: bool = False
    pass_limit: Words = ()
    modules: Words = ()
    link: Words = ()
    opt: Mapping[str, Words] = field(default_factory=dict)
    flags: Words = ()
    env: Mapping[str, str] = field(default_factory=dict)
    when: tuple[When, ...] = ()
    sanitizers: Words | None = None
    inputs: Words = ()
    controls: Words = ()
    audit: Words = ()
    capture: Capture | None = None

    @property
    def uses_rust(self) -> bool:
        return calls_rust(self.rust, [*self.setup, *self.build])


def compiler_for(name: str, compilers: Iterable[Compiler]) -> Compiler | None:
    """Return the described compiler with the longest suffix that fits, if there is one."""
    claims = [(len(s), each) for each in compilers for s in each.suffixes if name.endswith(s)]
    return max(claims, key=lambda claim: claim[0])[1] if claims else None


@dataclass(frozen=True, kw_only=True)
class Cell(CellId):
    settings: Settings
    # The name of the matrix file.
    file: str
    # Why it is no session, if it is not.
    absent: str | None = None
    # The described heaps that its task picks.
    heaps: tuple[Heap, ...] = ()

    @property
    def id(self) -> CellId:
        return CellId(**{name: getattr(self, name) for name in CellId.__dataclass_fields__})

    def settings_as(self, kind: type[Keys]) -> Keys:
        """Return its settings, with the type that its kind gives them."""
        assert isinstance(self.settings, kind)
        return self.settings

    def key(self, setting: str) -> str:
        """Return the name of one of the task's keys, for messages."""
        return f"{self.file}: tasks.{self.task}.{setting}"

    @property
    def known(self) -> list[Known]:
        """The entries of `known` that apply to it."""
        return [entry for entry in self.settings.known if matches(entry.where, self)]

    @property
    def other_side(self) -> Point:
        """The values that its cases are compared with, less those that are its own."""
        own = self.point
        return {axis: v for axis, v in self.settings.compared_with.items() if own.get(axis) != v}

    @property
    def group(self) -> str | None:
        """The shorter session name, `<task>-<sanitizer>-<opt>`."""
        return f"{self.task}-{self.sanitizer}-{self.opt}" if self.sanitizer else None


@dataclass(frozen=True, kw_only=True)
class Rule:
    """An exclude, which has a reason, or an override, which has settings."""

    key: str
    where: Selector
    reason: str = ""
    settings: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    kind: str
    axes: Selector
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class Ci:
    submodules: bool
    # The commands that prepare a runner, by platform.
    setup: Mapping[str, Commands]


@dataclass(frozen=True, kw_only=True)
class Matrix:
    path: Path
    pins: Pins
    cache_mib: int
    folders: Folders
    ci: Ci
    compilers: Mapping[str, Compiler]
    heaps: Mapping[str, Heap]
    tasks: Mapping[str, Task]
    excludes: tuple[Rule, ...]
    overrides: tuple[Rule, ...]
    # Every combination, the absent ones too.
    grid: tuple[Cell, ...] = ()

    @property
    def root(self) -> Path:
        return self.path.parent

    def pins_of(self, cell: CellId) -> Pins:
        """Return a cell's pins. An `llvm` value that allows the pinned release means that."""
        pinned = self.pins.llvm.version
        if cell.llvm is None or f"{pinned}.".startswith(f"{cell.llvm}."):
            return self.pins
        return replace(self.pins, llvm=LlvmPin(version=cell.llvm))

    def siblings(self, cell: CellId) -> list[Cell]:
        """Return all cells of its task."""
        return [each for each in self.cells if each.task == cell.task]

    @property
    def cells(self) -> list[Cell]:
        return [cell for cell in self.grid if cell.absent is None]

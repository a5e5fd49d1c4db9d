"""The interface of a front end: it turns a source into something that can be launched."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sanmatrix.compile.build import Build, Runner
from sanmatrix.compile.cache import Built
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import UnsupportedError
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.matrix import Compiler
from sanmatrix.matrix.keys import Words
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import LEAK, Tool, Trait

if TYPE_CHECKING:
    from sanmatrix.frontends.project import OwnBuild

_PLANTED = Path(__file__).with_name("planted")
_SUFFIXES = {"c": ".c", "c++": ".c", "ir": ".ll", "rust": ".rs"}
# Valgrind and Dr. Memory have their own words for the same bug.
_SAME_BUG = {"invalid-read": "heap-use-after-free", "unaddressable-access": "heap-use-after-free"}
CLEAN, WRONG_EXIT = "clean", "wrong-exit"


@dataclass(frozen=True)
class Source:
    """What a front end is asked to build."""

    path: Path
    # The flags and the further files that only this program has.
    flags: Words = ()
    more: Words = ()
    # Whether it is IR that stands for what the front end generates, which skips its compiler.
    generated: bool = False
    # For a reducer's candidate, the file whose place it takes, and whether to refuse what the
    # compiler can tell is undefined.
    stands_for: Path | None = None
    strict: bool = False
    # What runs a sanitized compiler on it, and judges that.
    through: Runner | None = None


@dataclass(frozen=True, kw_only=True)
class Product(Built):
    """A build, and the command that launches it. The units of what it links are in `linkage`."""

    argv: Words
    env: Mapping[str, str] = field(default_factory=dict)
    linkage: Linkage = field(default_factory=Linkage)
    # The folder with all that was made for it, if it has one of its own.
    folder: Path | None = None

    @classmethod
    def of(cls, built: Built, linkage: Linkage) -> Product:
        """Return the product of a build whose output is an executable."""
        argv, folder = (str(built.path),), built.path.parent
        return cls(**vars(built), argv=argv, linkage=linkage, folder=folder)

    def discard(self) -> None:
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True, kw_only=True)
class Planted:
    """One of the package's controls, on the path of a front end."""

    id: str
    front_end: FrontEnd
    source: Source
    # The kind of finding that it must cause. Without one it is clean, or has a wrong exit code.
    finding: str | None = None
    exits_wrongly: bool = False
    # Where the sanitizer is blind if it misses this bug. That is then a gap, and no fault.
    blind_spot: str | None = None


@dataclass(frozen=True)
class Modules:
    """A source's IR as the optimiser gets it and, if the front end optimised it, as it left."""

    before: Path
    after: Path | None = None
    # The flags that we chose for the front end.
    flags: Words = ()


class FrontEnd:
    name: str
    # The built-in language of the code that a sanitizer gets from it. None if we never see that.
    language: str | None = None
    # Whether it makes IR of a source, and `emit` can give that.
    generates_ir = False
    # Its description, if it is one of the project's.
    compiler: Compiler | None = None

    def __init__(self, config: BuildConfig) -> None:
        self.config, self.target, self.space = config, config.target, config.space

    @property
    def unsupported(self) -> str | None:
        """Why it cannot build for this cell at all, if it cannot."""
        return None

    @property
    def linkage(self) -> Linkage:
        """What it links into each of its programs. The first use sets the front end up."""
        return Linkage()

    @property
    def under_test(self) -> tuple[OwnBuild, Mapping[str, str]] | None:
        """The compiler's own build and options, if it is built with the cell's sanitizer."""
        return None

    def set_up(self) -> None:
        """Get ready for `emit` and `for_proofs`, before several threads call them."""

    def gap(self, tool: Tool) -> str | None:
        """Return why the tool cannot check its code, if it cannot."""
        return tool.gap(self.language) if self.language else None

    @property
    def tools(self) -> list[Tool]:
        """The cell's tools that can check its code."""
        return [tool for tool in self.target.sanitizer.tools if not self.gap(tool)]

    def build(self, source: Source, linkage: Linkage) -> Product:
        """Build a program. Raises `BuildError` if the source does not build."""
        raise NotImplementedError

    def emit(self, build: Build, source: Source) -> list[Path]:
        """Run the compiler on a source, and return the modules that it generates."""
        raise UnsupportedError(f"{self.name} generates no IR")

    def limited_to(self, passes: int) -> Words:
        """Return the flags with which it runs only so many of its own passes, if it has such."""
        return ()

    def for_proofs(self, build: Build, source: Path) -> Modules:
        raise UnsupportedError(f"{self.name} has no IR to prove")

    def controls(self, *, leak: bool) -> list[Planted]:
        """Return the controls for its programs. `leak` adds a leak, if a tool finds those."""
        kinds = [kind for tool in self.tools for kind in (tool.control, *tool.more_controls)]
        return self._planted(kinds, leak)

    def container_controls(self) -> list[Planted]:
        """Return the control that reads a vector's spare capacity, if ASan is to see that."""
        given = self.config.cell.settings.options
        wanted = options.is_on(given.get("detect_container_overflow", "1"))
        if not (wanted and self.target.sanitizer.having(Trait.CONTAINERS) and self.target.watched):
            return []
        kind = "container-overflow"
        source = Source(_PLANTED / f"{kind}.cpp")
        return [Planted(id=f"control/c++/{kind}", front_end=self, source=source, finding=kind)]

    def _planted(self, kinds: list[str], leak: bool) -> list[Planted]:
        assert self.language is not None
        leak = leak and LEAK not in kinds and any(LEAK in tool.kinds for tool in self.tools)
        languages = {kind: "ir" for tool in self.tools if tool.extends for kind in tool.kinds}
        return [
            Planted(
                id=f"control/{languages.get(name, self.language)}/{name}",
                front_end=self,
                source=Source(
                    planted(name, languages.get(name, self.language)), generated=self.generates_ir
                ),
                finding=None if name in (CLEAN, WRONG_EXIT) else name,
                exits_wrongly=name == WRONG_EXIT,
            )
            for name in (*kinds, *[LEAK] * leak, CLEAN, *[WRONG_EXIT] * (not kinds))
        ]


def planted(name: str, language: str) -> Path:
    """Return the package's program for a kind of finding, a clean run or a wrong exit."""
    return _PLANTED / f"{_SAME_BUG.get(name, name)}{_SUFFIXES[language]}"


def level_for_proofs(opt: str) -> str:
    """Return the front end's level. At -O0 it would mark every function optnone."""
    return opt[1:].replace("0", "1")

"""The stamp in each object of a project's own build, which says what that was made from.

An object keeps its strings through a compiler cache, an archive and the link, so they are evidence
of the program that ran. `native/plugin/stamp.cpp` writes these two, with \\x1f between the fields:

    sanmatrix-stamp  TAG  FILE  SOURCE  FOLDER  INPUTS  SUSPECT  FACTS  FLAG...  SYMBOL...
    sanmatrix-input  SHA-256  PATH

The *tag* stands for the cell's settings. It is also in the command line that clang records, and so
in an object that got the cell's flags without the wrapper.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.target import Target
from sanmatrix.matrix import Cell, placeholders

ASSEMBLED = "sanmatrix-assembled:"
# It stands among the symbols of an object that defines none.
NO_FUNCTION = "no function"
_SYMBOL = "sanmatrix-symbol:"
_FLAG = "-frandom-seed=sanmatrix:"
_IN_A_COMMAND = re.compile(_FLAG.encode() + rb"([\w+]+-O\w(?:/[0-9a-f]{12})?)")
_STRING = re.compile(rb"sanmatrix-(?:stamp|input)\x1f[^\0]*")
_SHORT_DIGEST = 10
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS")


@dataclass(frozen=True, kw_only=True)
class Stamp:
    tag: str
    # The name that the object's symbol table gives its file.
    file: str
    # Its source, and the folder in which that was compiled.
    source: Path
    folder: Path
    # The start of the digest of its source, and of each header that is not the system's.
    inputs: tuple[str, ...]
    # Whether one of those mentions an attribute that switches a sanitizer off.
    suspect: bool
    # For IR, what was found as it was prepared, in JSON.
    facts: str
    # The task's flags, and then the project's.
    flags: tuple[str, ...]
    # The files in assembly that the same call took, each behind `ASSEMBLED`.
    assembled: tuple[str, ...] = ()
    # The functions that it calls which may hide a finding, and each operator new that it defines.
    symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class Input:
    digest: str
    path: Path

    @property
    def short(self) -> str:
        return self.digest[:_SHORT_DIGEST]


@dataclass(frozen=True, kw_only=True)
class Stamps:
    """All that one file holds: an object, an archive, a program, or the wrapper's log."""

    objects: frozenset[Stamp] = frozenset()
    inputs: frozenset[Input] = frozenset()
    tags: frozenset[str] = frozenset()


def tag(cell: Cell, target: Target) -> str:
    """Return the cell's tag. Cells that compile alike share it, whatever their task."""
    settings = cell.settings
    texts = [*settings.flags, *(settings.env.get(name, "") for name in _FLAG_VARIABLES)]
    threads = cell.threads if "threads" in placeholders.names(texts) else None
    rest = [
        texts,
        threads,
        target.axes,
        target.coverage,
        target.private,
        target.tools.llvm.identity,
        *target.heaps,
    ]
    return f"{target.sanitizer.name}-{target.opt}/{files.digest(rest)[:12]}"


def flags(tagged: str, target: Target) -> list[str]:
    return ["-frecord-command-line", _FLAG + tagged] if target.platform.system == "linux" else []


def is_tagged(path: Path) -> bool:
    """Return whether any of it was compiled with a cell's flags."""
    return bool(files.find_all(path, _IN_A_COMMAND))


def _stamp(fields: list[str]) -> Stamp:
    tagged, file, source, folder, inputs, suspect, facts, *given = fields
    return Stamp(
        tag=tagged,
        file=file,
        source=Path(source),
        folder=Path(folder),
        inputs=tuple(
            inputs[at : at + _SHORT_DIGEST] for at in range(0, len(inputs), _SHORT_DIGEST)
        ),
        suspect=bool(suspect),
        facts=facts,
        flags=tuple(word for word in given if word and not word.startswith((ASSEMBLED, _SYMBOL))),
        symbols=tuple(word.removeprefix(_SYMBOL) for word in given if word.startswith(_SYMBOL)),
        assembled=tuple(word for word in given if word.startswith(ASSEMBLED)),
    )


def read(path: Path) -> Stamps:
    found = [os.fsdecode(text).split("\x1f") for text in files.find_all(path, _STRING)]
    objects = {_stamp(rest) for kind, *rest in found if kind.endswith("stamp") and len(rest) > 7}
    inputs = (rest for kind, *rest in found if kind.endswith("input") and len(rest) == 2)
    recorded = {each.decode() for each in files.find_all(path, _IN_A_COMMAND)}
    return Stamps(
        objects=frozenset(objects),
        inputs=frozenset(Input(digest, Path(name)) for digest, name in inputs),
        tags=frozenset(recorded | {each.tag for each in objects}),
    )

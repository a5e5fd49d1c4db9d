"""One folder for each kind of task: a light `spec` that declares it, and a `run`."""

from __future__ import annotations

import os

from sanmatrix.cell.kind import Kind
from sanmatrix.kinds.alive2.spec import Alive2Kind
from sanmatrix.kinds.command.spec import CommandKind
from sanmatrix.kinds.programs.spec import ProgramsKind
from sanmatrix.kinds.reliability.spec import ReliabilityKind
from sanmatrix.kinds.runtime.spec import RuntimeKind
from sanmatrix.matrix import Matrix
from sanmatrix.matrix import load as reader

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (ProgramsKind(), CommandKind(), RuntimeKind(), ReliabilityKind(), Alive2Kind())
}


def load(path: str | os.PathLike[str]) -> Matrix:
    return reader.load(path, KINDS)

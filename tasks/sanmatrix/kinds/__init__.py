"""One folder for each kind of task: a light `spec` that declares it, and a `run`."""

from __future__ import annotations

import os

from sanmatrix.cell.kind import Kind
from sanmatrix.kinds.alive2.spec import Alive2
from sanmatrix.kinds.command.spec import Command
from sanmatrix.kinds.programs.spec import Programs
from sanmatrix.kinds.reliability.spec import Reliability
from sanmatrix.kinds.runtime.spec import Runtime
from sanmatrix.matrix import Matrix
from sanmatrix.matrix import load as reader

KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (Programs(), Command(), Runtime(), Reliability(), Alive2())
}


def load(path: str | os.PathLike[str]) -> Matrix:
    return reader.load(path, KINDS)

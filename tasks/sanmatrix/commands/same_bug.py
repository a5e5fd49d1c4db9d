"""What the script that `--reduce` leaves behind runs: `same_bug QUESTION FILE`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import cast

import msgspec

from sanmatrix import process
from sanmatrix.cell import lifecycle
from sanmatrix.commands.run import cells_named
from sanmatrix.errors import SanmatrixError
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.programs import inquiry


def main(plan: str, candidate: str) -> int:
    """0 if the file has the bug, 1 if it has not, and 2 if that cannot be told."""
    try:
        question = msgspec.json.decode(Path(plan).read_bytes(), type=inquiry.Question)
        matrix = load(question.matrix)
        (cell,) = cells_named(matrix, question.cell, emulate=True)
        opened = lifecycle.unrecorded(matrix, cell, KINDS[cell.kind].request(), lambda event: None)
        with process.supervised(), opened as run:
            return 0 if inquiry.answer(cast(inquiry.Run, run), question, Path(candidate)) else 1
    except (SanmatrixError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

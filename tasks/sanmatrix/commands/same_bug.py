"""What the script that `--reduce` leaves behind runs: `same_bug QUESTION FILE`."""

from __future__ import annotations

import sys
from pathlib import Path

import msgspec

from sanmatrix import process
from sanmatrix.commands import lifecycle
from sanmatrix.commands.run import cells_named
from sanmatrix.diagnose.case_reduction import Question
from sanmatrix.errors import SanmatrixError
from sanmatrix.kinds import KINDS, load


def main(plan: str, candidate: str) -> int:
    """Return 0 if the file has the bug, 1 if it has not, and 2 if that cannot be told."""
    try:
        question = msgspec.json.decode(Path(plan).read_bytes(), type=Question)
        matrix = load(question.matrix)
        (cell,) = cells_named(matrix, question.cell, emulate=True)
        kind = KINDS[cell.kind]
        opened = lifecycle.unrecorded(matrix, cell, kind.request(), lambda event: None)
        with process.supervised(), opened as run:
            return 0 if kind.has_the_bug(run, question.about, Path(candidate)) else 1
    except (SanmatrixError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

"""Leaves the predicate of a reduction as a script that any reducer takes."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cell.running import AnyRun


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """What the script needs, to ask on its own. Only the cell's kind knows what `about` holds."""

    matrix: str
    cell: str
    about: object


def write(run: AnyRun, about: object, result: Path, stem: str = "same-bug") -> None:
    """Beside `result`. Without an argument it tests a file of that name in its working folder."""
    plan, script = result.with_name(f"{stem}.json"), result.with_name(f"{stem}.sh")
    question = Question(matrix=str(run.matrix.path.absolute()), cell=run.cell.name, about=about)
    files.write_json(plan, msgspec.to_builtins(question))
    command = shlex.join([sys.executable, "-m", "sanmatrix.commands.same_bug", str(plan)])
    lines = [
        "#!/bin/sh",
        "# Exits 0 if a file still has the bug. For llvm-reduce, shrinkray, C-Vise and C-Reduce.",
        f"[ $# = 0 ] && set -- {shlex.quote(result.name)}",
        f'PYTHONPATH={shlex.quote(str(files.PACKAGE.parent))} exec {command} "$1"',
    ]
    files.write_atomic(script, "\n".join(lines) + "\n")
    script.chmod(0o755)

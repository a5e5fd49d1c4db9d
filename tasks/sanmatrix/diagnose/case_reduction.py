"""`--reduce` for any kind: shrinks the inputs of failing cases, and records the results."""

from __future__ import annotations

import functools
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cell.running import AnyRun
from sanmatrix.diagnose import reduction
from sanmatrix.errors import SanmatrixError, StoppedError
from sanmatrix.events import Note, Remark
from sanmatrix.judge.verdict import Case
from sanmatrix.llvm import functions
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.toolchain.reducers import Reducer


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """The input of `same-bug.sh`. Only the cell's kind knows what `about` holds."""

    matrix: str
    cell: str
    about: object


def _write_script(run: AnyRun, about: object, result: Path, stem: str) -> None:
    """Write the script that tests its argument, or a file with the name of `result`."""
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


class CaseReduction:
    """Shrinks one case, perhaps in several forms. The first result is the case's `reduced`."""

    def __init__(self, run: AnyRun, case: Case) -> None:
        self.run, self.case = run, case
        self._kept = CaseFiles(run.space.results, case.id)
        self._first: str | None = None

    def shrink(
        self,
        source: Path,
        predicate: reduction.Predicate,
        reducer: Reducer,
        *,
        keeps: str,
        about: object,
        seconds: float | None = None,
        stem: str = "same-bug",
    ) -> Path:
        """Shrink a copy of `source`, and leave the script `stem`.sh beside the result.

        `keeps` tells the user what the predicate holds, and `about` tells the kind's `has_the_bug`.
        """
        run, space = self.run, self.run.space
        result = self._kept.path("reduced") / source.name
        space.emit(Note(f"reducing {source.name} with {reducer.name}, while {keeps}"))
        try:
            done = reduction.reduce(
                source,
                predicate,
                result,
                reducer=reducer,
                space=space,
                seconds=seconds or run.request.reduce_seconds,
                refill=functools.partial(functions.refilled, run.target.tools, source),
            )
        finally:
            if result.is_file():
                _write_script(run, about, result, stem)
                self._first = self._first or files.relative(result, space.root)
                run.journal.explain(self.case.id, reduced=self._first, folder=self._kept.name)
        space.emit(Remark(f"{files.relative(result, space.root)}: {done}"))
        return result


def each(run: AnyRun, cases: Iterable[Case], reduce: Callable[[CaseReduction], None]) -> None:
    """Reduce each case in turn, and remark on one that cannot be reduced."""
    for case in list(cases):
        try:
            reduce(CaseReduction(run, case))
        except StoppedError:
            raise
        except SanmatrixError as error:
            run.space.emit(Remark(f"--reduce: {case.id}: {error}"))

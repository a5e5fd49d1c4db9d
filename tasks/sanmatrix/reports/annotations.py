"""Workflow commands that make GitHub show a failure on its source line."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from sanmatrix.errors import some
from sanmatrix.judge.verdict import CellStatus, Record
from sanmatrix.reports import problems, text
from sanmatrix.reports.overview import clip

# GitHub shows no more errors than this for one step.
_MOST = 10
_DATA = {ord("%"): "%25", ord("\n"): "%0A"}
_PROPERTY = {**_DATA, ord(":"): "%3A", ord(","): "%2C"}


def _command(message: str, **properties: object) -> str:
    given = ",".join(
        f"{name}={text.printable(str(value)).translate(_PROPERTY)}"
        for name, value in properties.items()
        if value
    )
    line = f"::error {given}::{text.printable(message).translate(_DATA)}"
    # The older form of command is obeyed anywhere in a line.
    return line.replace("##[", "## [")


def for_record(record: Record, under: str = ".") -> Iterator[str]:
    """Yield a command for each bug or failing case. `under` is the root in the repository."""
    red = [problem for problem in problems.collect([record]) if problem.is_red]
    for problem in red[:_MOST]:
        file, line = problem.location
        lines = [clip(problem.message, 1000), f"in {some(problem.cases)}"]
        lines += [f"rerun: {problem.command}"] if problem.command else []
        path = file and posixpath.normpath(posixpath.join(under, file))
        title = f"{problem.kind} in {record.label}"
        yield _command("\n".join(lines), file=path, line=line, title=title)
    if not red and record.status in (CellStatus.FAILED, CellStatus.ERROR):
        reasons = clip("\n".join(record.reasons), 2000)
        yield _command(reasons, title=f"{record.status}: {record.label}")

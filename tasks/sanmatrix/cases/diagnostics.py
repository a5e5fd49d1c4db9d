"""Holds what a compiler printed to what a program expects of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.run.launch import Expectation

_PLACE = re.compile(r'\b([\w+-]{1,99}\.[A-Za-z]\w{0,9})"?(?::|,? line )(\d+)')


def unsaid(expected: Expectation, log: str, source: Path) -> str | None:
    """Return the first expected line that a build's log has less often than it is expected."""
    # The log holds the commands, and a diagnostic may quote the line that states the expectation.
    quoted = ("sanmatrix:", *expected.quotable)
    lines = [line for line in log.splitlines() if not line.startswith("$ ")]
    said = "\n".join(line for line in lines if not any(quote in line for quote in quoted))
    wanted = f"{expected.compile_fail or ''}\n{expected.compile_output}".splitlines()
    # A test is often named after its error.
    nameless = re.sub(rf"(?<!\S)\S*{re.escape(source.name)}", "", said)
    lacking = (
        line
        for line, times in Counter(map(str.strip, wanted)).items()
        if line and (said if source.name in line else nameless).count(line) < times
    )
    return next(lacking, None)


def places(said: Sequence[str], source: Path) -> tuple[bool, str | None]:
    """Return whether a compiler's words name the program, and the first other place in them."""
    text = "\n".join(said)
    found = [each.groups() for each in _PLACE.finditer(text)]
    named = source.name in text or any(file.endswith(source.suffix) for file, _ in found)
    return named, next(map(":".join, found), None)

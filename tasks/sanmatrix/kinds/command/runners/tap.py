"""The Test Anything Protocol, up to its version 14.

PyPI's tap.py 3.2 fails `test_tap` in tests/kinds/command/test_formats.py: it excuses a failure
whose name holds an escaped "# TODO", and does not read subtests. Both would be false passes.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.judge.attempts import ON_STDOUT, Result, Test

_POINT = re.compile(r"(not +)?ok\b *(\d{1,18}\b)? *(?:- )?((?:\\.?|[^\\#])*)(#.*)?", re.DOTALL)
# Older writers say "skipped". Only the word itself may excuse a failure.
_DIRECTIVE = re.compile(r"#\s*(todo|skip)(\w*)", re.IGNORECASE)
_PLAN = re.compile(r"1\.\.(\d{1,18})\s*(#.*)?$")
_BAIL = re.compile(r"\s*Bail out!(.*)", re.IGNORECASE)
_SUBTEST = " " * 4


def _without_yaml(text: str) -> Iterator[str]:
    indent = None
    for line in (each.rstrip() for each in re.split(r"\r\n?|\n", text)):
        if indent and (line.startswith(indent) or not line):
            indent = None if line == f"{indent}..." else indent
        elif found := re.fullmatch(r"( +)---", line):
            indent = found[1]
        else:
            indent = None
            yield line


def _result(point: re.Match[str]) -> tuple[Result, str, str]:
    """Return a test point's status, description and directive."""
    failed, comment = bool(point[1]), point[4] or ""
    name = re.sub(r"\\([\\#])", r"\1", point[3])
    directive = _DIRECTIVE.match(comment) if not name or name[-1].isspace() else None
    if not directive or (failed and directive[2]):
        # A comment such as "# time=3ms" is no part of its name.
        return Result.FAILED if failed else Result.PASSED, name.strip(), ""
    if failed or directive[1].lower() == "skip":
        return Result.SKIPPED, name.strip(), comment[1:].strip()
    return Result.PASSED, name.strip(), ""


def _off_plan(plans: Sequence[tuple[int, int]], numbers: Sequence[int]) -> str | None:
    """Return how a stream misses its plan. Each plan comes with the results before it."""
    if len(plans) != 1:
        return f"it has {len(numbers)} results, and {len(plans) or 'no'} plan{'s' * bool(plans)}"
    ((planned, before),) = plans
    if planned != len(numbers):
        return f"it has {len(numbers)} results, and plans {planned}"
    if lost := set(range(1, planned + 1)).difference(numbers):
        return f"it has no result with the number {min(lost)}"
    return "its plan stands between its results" if 0 < before < planned else None


def read(text: str, runner: str, file: str, prefix: str = "") -> Iterator[Test]:
    """Yield the tests, and a failed one if the stream broke off or missed its plan."""
    numbers: list[int] = []
    plans: list[tuple[int, int]] = []
    fault = below = None
    for line in _without_yaml(text):
        if found := _BAIL.match(line):
            fault = f"it bailed out: {found[1].strip()}"
        elif found := _PLAN.match(line):
            plans.append((int(found[1]), len(numbers)))
            if not int(found[1]):
                yield Test(runner=runner, name=file, result=Result.SKIPPED, message=line)
        elif found := _POINT.match(line):
            numbers.append(int(found[2] or len(numbers) + 1))
            status, name, message = _result(found)
            if below and status is Result.PASSED:
                status, message = Result.FAILED, below
            below = None
            name = prefix + (name or str(len(numbers)))
            yield Test(runner=runner, name=name, result=status, message=message)
        elif (found := _POINT.match(line.removeprefix(_SUBTEST))) and (
            (inner := _result(found))[0] is Result.FAILED
        ):
            below = f"its subtest failed: {inner[1]}"
    if fault := fault or _off_plan(plans, numbers) or below:
        yield Test(runner=runner, name=file, result=Result.FAILED, message=fault)


def _streams(lines: Sequence[str]) -> Iterator[list[str]]:
    """Split what several programs printed. A stream ends at its plan's count, or another plan."""
    own: list[str] = []
    planned, points = None, 0
    for line in lines:
        plan, point = _PLAN.match(line), _POINT.match(line)
        is_full = planned is not None and points >= planned
        if (plan and planned is not None) or (point and is_full and point[2] == "1"):
            yield own
            own, planned, points = [], None, 0
        planned, points = int(plan[1]) if plan else planned, points + bool(point)
        own.append(line)
    yield own


def printed(output: Path) -> list[Test]:
    """Return the tests of all TAP in a step's output, which a plan or a failure shows to be TAP."""
    if not files.find_all(
        output, rb"(?m)^(?:1\.\.\d+\s*(?:#.*)?$|not ok \d|Bail out!|TAP version)"
    ):
        return []
    lines = list(_without_yaml(files.read_text(output)))
    # `prove -v` ends each stream with a word of its own.
    if any(line.startswith("ok 1") for line in lines):
        lines = [line for line in lines if not re.fullmatch(r"ok( +\d+ ms.*)?", line)]
    return [
        test for own in _streams(lines) for test in read("\n".join(own), ON_STDOUT, output.name)
    ]

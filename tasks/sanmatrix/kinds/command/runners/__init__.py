"""The test runners whose tests become cases. Each is one module, and one entry here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix import files
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners import (
    automake,
    ctest,
    googletest,
    junit,
    libtest,
    lit,
    meson,
    nextest,
    pytest,
    tap,
)
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall
from sanmatrix.run.launch import Trace

RUNNERS: dict[str, Runner] = {
    runner.name: runner
    for runner in (
        ctest.CTest(),
        meson.Meson(),
        lit.Lit(),
        nextest.Nextest(),
        automake.Automake(),
        googletest.GoogleTest(),
        libtest.Libtest(),
        pytest.Pytest(),
    )
}

# Each captures the numbers of tests that ran; one that captures nothing says "none".
_SUMMARIES = re.compile(
    r"test result: \w+\. (\d+) passed; (\d+) failed"  # cargo test
    r"|Summary \[.*\] +(\d+) tests? run"  # cargo nextest
    r"|tests passed(?:, \d+ tests failed)? out of (\d+)|No tests were found!!!"  # ctest
    r"|\[=+\] (\d+) tests? from \d+ test (?:suite|case)s? ran"  # GoogleTest
    r"|^Ok: +(\d+)|^No tests defined\.|^No suitable tests defined\."  # Meson
    r"|^# TOTAL: (\d+)"  # Automake
    r"|^Total Discovered Tests: (\d+)"  # lit
    r"|^Ran (\d+) tests? in "  # unittest
)
# Those totals include these. One that captures nothing is a single test.
_SKIPPED = re.compile(
    r"^\s+\d+ - .* \(Skipped\)"  # ctest
    r"|^\[  SKIPPED \] (\d+) tests?, listed below"  # GoogleTest
    r"|^# SKIP: +(\d+)"  # Automake
    r"|^  (?:Unsupported|Skipped|Excluded) *: +(\d+)"  # lit
)
# This count also holds skipped classes, which unittest's total lacks.
_UNITTEST_SKIPPED = re.compile(r"^OK \(skipped=(\d{1,9})")
# How runners say that they left tests out, where no case shows that.
LEFT_OUT = re.compile(
    r"OK \((skipped|expected failures)=|\u2139 (skipped|todo) [1-9]|Ignore test: "
)
DESELECTED = re.compile(r"[=\w, ]*\b\d+ deselected\b.* in [\d.]+s|-- Testing: \d+ of \d")
_PYTEST = re.compile(
    r"^(?:=+ )?(?:no tests ran|\d+ (?:failed|passed|skipped|deselected|xfailed|xpassed)"
    r"(?:, \d+ [a-z ]+)*) in [\d.]+s\b"
)
_PYTEST_RAN = re.compile(r"(\d{1,9}) x?(?:passed|failed)")


@dataclass(frozen=True)
class Results:
    tests: Sequence[Test] = ()
    # By runner, how many tests each call announced and gave no result for.
    unaccounted: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # The runners whose report holds only the last of several calls.
    replaced: Sequence[str] = ()
    # The tests that the project has for the runners, whether or not the step ran them.
    defined: Sequence[str] = ()


def listing(call: StepCall) -> list[Test]:
    return [test for runner in RUNNERS.values() for test in runner.listing(call)]


def _of_files(paths: Sequence[Path]) -> Iterator[Test]:
    for path in paths:
        if (text := files.read_text(path)).lstrip().startswith("<"):
            yield from junit.read(path, "results")
        else:
            yield from tap.read(text, "results", path.name, f"{path.stem}::" if paths[1:] else "")


def collect(ran: Ran, written: Sequence[Path]) -> Results:
    """Return the tests that the step's runners report, and those in the `written` files.

    A framework inside one process counts only where no runner of processes stands above it.
    """
    found = {each: each.tests(ran) for each in RUNNERS.values() if each.isolates}
    tests = [*(test for own in found.values() for test in own), *_of_files(written)]
    if not (found := {each: own for each, own in found.items() if own}):
        inner = [each for each in RUNNERS.values() if not each.isolates]
        found = {each: [] if tests else each.tests(ran) for each in inner}
        tests += [test for own in found.values() for test in own]
    replaced = []
    for runner, own in found.items():
        if own and (calls := runner.replaced(ran, own)) is not None:
            replaced.append(runner.name)
            failed = sum(bool(call.code) and not call.forked for call in calls)
            if failed > any(test.result.is_failure for test in own):
                lost = "it failed, and a later call overwrote its report"
                name = f"an earlier call of {runner.name}"
                tests.append(Test(runner="results", name=name, result=Result.FAILED, message=lost))
    unaccounted = {each.name: each.unaccounted(ran, own) for each, own in found.items()}
    defined = [name for each in found if each.name not in replaced for name in each.defined(ran)]
    return Results(tests, unaccounted, replaced, defined)


def owners(tests: Sequence[Test]) -> Callable[[Trace], str | None]:
    """Return a function that names the test in which something happened, if certain."""
    by_runner: dict[str, list[Test]] = {}
    for test in (each for each in tests if each.runner in RUNNERS):
        by_runner.setdefault(test.runner, []).append(test)
    every = {test.name for test in tests}

    def owner(trace: Trace) -> str | None:
        named = (RUNNERS[runner].owner(trace, some) for runner, some in by_runner.items())
        return next((name for name in named if name in every), None)

    return owner


def tests_run(lines: Iterable[str]) -> int | None:
    """Count the tests that the known runners say they ran, or None if that is left open.

    Most of them exit 0 although they ran none.
    """
    totals: list[int] = []
    skipped = 0
    in_doubt = False
    for line in lines:
        if found := _SUMMARIES.search(line):
            totals.append(sum(int(number[:9]) for number in found.groups() if number))
        elif found := _PYTEST.search(line):
            totals.append(sum(map(int, _PYTEST_RAN.findall(found[0]))))
        elif found := _SKIPPED.search(line):
            skipped += int(next(filter(None, found.groups()), "1")[:9])
        elif (
            (found := _UNITTEST_SKIPPED.search(line)) and totals and 0 < totals[-1] <= int(found[1])
        ):
            totals.pop()
            in_doubt = True
    ran = max(sum(totals) - skipped, 0)
    return ran if ran or (totals and not in_doubt) else None

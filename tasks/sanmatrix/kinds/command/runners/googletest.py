"""GoogleTest."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners import junit
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, only
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

# Frameworks that copy these lines may give their times in other units.
_LINE = re.compile(
    r".*?\[ +(RUN|OK|FAILED|SKIPPED) +\] ([\w/]+\.[\w/]+)(?:.*\((\d+) ?([mun]s)\))?$"
)
_START = re.compile(r"\[={10}\] Running (\d{1,9}) tests? from ")
_END = re.compile(r"\[={10}\] (\d{1,9}) tests? from \d+ test \w+ ran")
_BODY = re.compile(r"(\w+)_Test(?:<.*>)?::TestBody\(")
_A_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_STATUSES = {"OK": Result.PASSED, "SKIPPED": Result.SKIPPED, "FAILED": Result.FAILED}


def _class_of(name: str) -> str:
    """Return a test's class: `Suite_Name` for `Instance/Suite/0.Name/1`."""
    suite, _, test = name.partition(".")
    return f"{re.sub(r'/[0-9]+$', '', suite).rpartition('/')[2]}_{test.partition('/')[0]}"


def _reports(ran: Ran) -> list[Path]:
    return sorted((ran.call.reports / "googletest").glob("*.xml"))


def idle(ran: Ran) -> list[str]:
    """Return the programs that ran no test, whichever runner started them."""
    return [path.stem for path in _reports(ran) if files.find_all(path, b'<testsuites tests="0"')]


class GoogleTest(Runner):
    name = "googletest"
    isolates = False

    def prepare(self, call: StepCall) -> None:
        if "GTEST_OUTPUT" not in call.environment:
            call.env["GTEST_OUTPUT"] = f"xml:{call.reports / 'googletest'}{os.sep}"

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        call.env["GTEST_FILTER"] = ":".join(words[0] for words in selectors)

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        return ran.unclosed(_START, _END)

    def tests(self, ran: Ran) -> list[Test]:
        # Programs with one name that run at once may tear a report. Their lines remain.
        whole = [path for path in _reports(ran) if path.read_bytes().count(b"</testsuites>") == 1]
        reported = [test for path in whole for test in junit.read(path, self.name)]
        # A program that is stopped writes no report.
        printed: list[Test] = []
        running: dict[str, None] = {}
        for line in ran.matches(_LINE):
            if line[1] == "RUN":
                running[line[2]] = None
            elif line[3]:
                running.pop(line[2], None)
                printed.append(
                    self.test(line[2], _STATUSES[line[1]], int(line[3]) / _A_SECOND[line[4]])
                )
        known = {test.name for test in reported}
        unended = "it started, and did not end"
        printed += [self.test(n, Result.CRASH, message=unended) for n in running if n not in known]
        return reported + [t for t in printed if t.name not in known or t.result.is_failure]

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        bodies = (_BODY.search(function) for stack in trace.stacks for function in stack)
        body = next(filter(None, bodies), None)
        found = [test for test in tests if body is None or _class_of(test.name) == body[1]]
        stopped = {test.name for test in found if trace.fatal and test.result is Result.CRASH}
        return only(stopped or {test.name for test in found if body})

"""Automake's `make check`, which leaves a `.trs` file for each test."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, only
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

_SUMMARY = re.compile(r"# TOTAL: \d")
_RESULT = re.compile(r"^[ \t]*:test-result:[ \t]*(\w+)", re.MULTILINE)


def _result_file(process: Process) -> str | None:
    """Return the file that a test's driver is told to write."""
    if "--trs-file" not in process.argv[:-1]:
        return None
    return os.path.normpath(Path(process.cwd, process.argv[process.argv.index("--trs-file") + 1]))


class Automake(Runner):
    name = "automake"

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        folders = {words[0] for words in selectors}
        if call.calls("make") and len(folders) == 1:
            variables = [word for word in call.argv[1:] if re.match(r"\w+=", word)]
            logs = " ".join(words[1] for words in selectors)
            # Unlike `check`, this target stays out of the folders below.
            call.argv[1:] = ["-C", folders.pop(), "check-am", *variables, f"TEST_LOGS={logs}"]

    def tests(self, ran: Ran) -> list[Test]:
        if not any(ran.matches(_SUMMARY)):
            return []
        root, work = ran.call.root, ran.call.work
        drivers = {file: each for each in ran.seen.processes if (file := _result_file(each))}
        found = {n for top in (work, root) for n in files.walk(top, root) if n.endswith(".trs")}
        tests = []
        for path in filter(ran.wrote, map(Path, sorted(found))):
            results, log = set(_RESULT.findall(files.read_text(path))), path.with_suffix(".log")
            failed = not results or results - {"PASS", "XFAIL", "SKIP"}
            skipped = Result.SKIPPED if results == {"SKIP"} else Result.PASSED
            driver = drivers.get(os.path.realpath(path))
            top = work if path.is_relative_to(work) else root
            tests.append(
                self.test(
                    files.relative(path.with_suffix(""), top),
                    Result.FAILED if failed else skipped,
                    max(path.stat().st_mtime - driver.started, 0) if driver else 0.0,
                    message=" ".join(sorted(results - {"PASS", "FAIL"})),
                    output=files.read_text(log) if failed and log.is_file() else "",
                    selector=(driver.cwd, files.relative(log, Path(driver.cwd))) if driver else (),
                )
            )
        return tests

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        lineage = trace.process.lineage if trace.process else []
        file = next(filter(None, map(_result_file, lineage)), None)
        log = file and Path(file).with_suffix(".log")
        return only({test.name for test in tests if test.selector and Path(*test.selector) == log})

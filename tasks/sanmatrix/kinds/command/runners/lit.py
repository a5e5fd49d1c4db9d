"""LLVM's lit."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, any_of, only, option, runs
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

_STATUSES = {
    **dict.fromkeys(("PASS", "FLAKYPASS", "XFAIL", "FIXED"), Result.PASSED),
    **dict.fromkeys(("UNSUPPORTED", "SKIPPED", "EXCLUDED"), Result.SKIPPED),
    "TIMEOUT": Result.TIMEOUT,
}
# The test `a/b.c` has its script and its `%t` under `a/Output/b.c.`.
_OUTPUT = re.compile(r"/Output(/[^/]+)\.(tmp|script).*")
_REPORT = ("-o", "--output")
_START = re.compile(r"-- Testing: (\d{1,9}) ")


def _is_called(call: StepCall) -> bool:
    return call.calls("lit") or call.calls("llvm-lit")


def _own_report(call: StepCall) -> str | None:
    """Return where its command line and its variable have it write its report."""
    argv = call.argv if _is_called(call) else ()
    return option([*argv, *shlex.split(call.environment.get("LIT_OPTS", ""))], *_REPORT)


def _calls(ran: Ran) -> list[Process]:
    return [each for each in ran.seen.processes if runs(each, "lit", "llvm-lit", "lit.py")]


class Lit(Runner):
    name = "lit"

    def is_step(self, call: StepCall) -> bool:
        stops = any(word.startswith(("--max-failures", "--max-time")) for word in call.argv)
        return _is_called(call) and not stops

    def prepare(self, call: StepCall) -> None:
        if _own_report(call):
            return
        words = ["-o", str(call.reports / "lit.json")]
        if _is_called(call):
            call.add_options(*words)
        else:
            call.add_to("LIT_OPTS", shlex.join(words))

    def replaced(self, ran: Ran, tests: Sequence[Test]) -> Sequence[Process] | None:
        announced = sum(int(line[1]) for line in ran.matches(_START))
        return _calls(ran) if announced > sum(not test.excluded for test in tests) else None

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        call.env["LIT_FILTER"] = any_of(selectors)

    def tests(self, ran: Ran) -> list[Test]:
        if not ran.wrote(report := ran.call.root / (_own_report(ran.call) or "")):
            return []
        # Our variable has overruled the option of a call in a script.
        for each in _calls(ran):
            if (own := option(each.argv, *_REPORT)) and not ran.wrote(Path(each.cwd, own)):
                shutil.copyfile(report, Path(each.cwd, own))
        return [
            self.test(
                entry["name"],
                _STATUSES.get(entry["code"], Result.FAILED),
                entry.get("elapsed") or 0.0,
                message="" if entry["code"] in ("PASS", "FAIL") else entry["code"],
                output=entry.get("output", ""),
                started=entry["code"] != "UNRESOLVED",
                retried=entry["code"] == "FLAKYPASS",
                excluded=entry["code"] == "EXCLUDED",
            )
            for entry in json.loads(report.read_bytes())["tests"]
        ]

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        lineage = trace.process.lineage if trace.process else []
        names = {test.name for test in tests}
        for process in lineage:
            if (name := process.variables.get("LIT_CURRENT_TESTCASE")) in names:
                return name
        # Older releases set no variable. There a test shows by its files, `%s` and `%t`.
        by_path = {"/" + name.partition(" :: ")[2]: name for name in names}
        found = set()
        for process in lineage[1:]:
            for word in (process.program, process.stdin, *process.argv):
                path = _OUTPUT.sub(r"\1", os.path.join(process.cwd, word))
                ends = (path[slash.start() :] for slash in re.finditer("/", path))
                found.update([by_path[end] for end in ends if end in by_path][:1])
        return only(found) if len(by_path) == len(names) else None

"""cargo-nextest."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners import junit
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, only
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

_LINE = re.compile(
    r" +(?:TRY \d+ )?(PASS|LEAK|FAIL|TIMEOUT|ABORT|SIG[A-Z]+) \[ *([\d.]+)s\] "
    r"(?:\(.*?\) )?\S+ (\S+)$"
)
_SKIPPED = re.compile(r" +SKIP \[ *\] (?:\(.*?\) )?\S+ (\S+)$")
_STOPPED = re.compile(r" +Summary \[.*\] +(\d{1,9})/(\d{1,9}) tests? run")
_STATUSES = {"PASS": Result.PASSED, "LEAK": Result.PASSED, "TIMEOUT": Result.TIMEOUT}


def _is_called(call: StepCall) -> bool:
    return call.calls("cargo", "nextest", "run")


class Nextest(Runner):
    name = "nextest"

    def is_step(self, call: StepCall) -> bool:
        return _is_called(call) and "--no-fail-fast" in call.argv

    def prepare(self, call: StepCall) -> None:
        # Its report leaves ignored tests out, and only this has it name them.
        if "NEXTEST_FINAL_STATUS_LEVEL" not in call.environment:
            call.env["NEXTEST_FINAL_STATUS_LEVEL"] = "skip"
        if _is_called(call):
            path = json.dumps(str(call.reports / "nextest.xml"), ensure_ascii=False)
            config = call.reports / "nextest.toml"
            config.write_text(f"[profile.default.junit]\npath = {path}\n", encoding="utf-8")
            call.argv[3:3] = ["--tool-config-file", f"sanmatrix:{config}"]

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        if _is_called(call):
            call.argv[3:3] = ["-E", " | ".join(f"test(={words[0]})" for words in selectors)]

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        return [int(line[2]) - int(line[1]) for line in ran.matches(_STOPPED)]

    def tests(self, ran: Ran) -> list[Test]:
        tests = self._that_ran(ran)
        # It does not say whether a test is ignored or is another shard's.
        split = any(word.startswith("--partition") for word in ran.call.argv)
        skipped = () if split else {line[1] for line in ran.matches(_SKIPPED)}
        filtered = "-E" in ran.call.argv
        return tests + [self.test(n, Result.SKIPPED, excluded=filtered) for n in sorted(skipped)]

    def _that_ran(self, ran: Ran) -> list[Test]:
        if ran.wrote(report := ran.call.reports / "nextest.xml"):
            return junit.read(report, self.name, lambda each: each.get("name", ""))
        # A project may send that report elsewhere, or call nextest from a script.
        return [
            self.test(
                line[3],
                _STATUSES.get(line[1], Result.FAILED),
                float(line[2]),
                retried="TRY " in line[0],
            )
            for line in ran.matches(_LINE)
            if "TRY " not in line[0] or line[1] == "PASS"
        ]

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        lineage = trace.process.lineage if trace.process else []
        words = next((process.argv for process in lineage if "--exact" in process.argv), ())
        return only({test.name for test in tests} & {*words[1:]})

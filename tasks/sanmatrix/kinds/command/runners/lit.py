"""LLVM's lit."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Sequence

from sanmatrix.kinds.command.runners.base import Invocation, Ran, Runner, Test, any_of, only
from sanmatrix.matrix.keys import Words
from sanmatrix.records import Status
from sanmatrix.run.launch import Sighting

_STATUSES = {
    **dict.fromkeys(("PASS", "FLAKYPASS", "XFAIL", "FIXED"), Status.PASSED),
    **dict.fromkeys(("UNSUPPORTED", "SKIPPED", "EXCLUDED"), Status.SKIPPED),
    "TIMEOUT": Status.TIMEOUT,
}
# The test `a/b.c` has its script and its `%t` under `a/Output/b.c.`.
_OUTPUT = re.compile(r"/Output(/[^/]+)\.(tmp|script).*")


class Lit(Runner):
    name = "lit"

    def is_step(self, call: Invocation) -> bool:
        stops = any(word.startswith(("--max-failures", "--max-time")) for word in call.argv)
        return (call.calls("lit") or call.calls("llvm-lit")) and not stops

    def prepare(self, call: Invocation) -> None:
        call.add_to("LIT_OPTS", shlex.join(["-o", str(call.reports / "lit.json")]))

    def narrow(self, call: Invocation, selectors: Sequence[Words]) -> None:
        call.env["LIT_FILTER"] = any_of(selectors)

    def tests(self, ran: Ran) -> list[Test]:
        if not ran.wrote(report := ran.call.reports / "lit.json"):
            return []
        return [
            Test(
                runner=self.name,
                name=entry["name"],
                status=_STATUSES.get(entry["code"], Status.FAILED),
                seconds=entry.get("elapsed") or 0.0,
                message="" if entry["code"] in ("PASS", "FAIL") else entry["code"],
                output=entry.get("output", ""),
                selector=(entry["name"],),
            )
            for entry in json.loads(report.read_bytes())["tests"]
        ]

    def owner(self, sighting: Sighting, tests: Sequence[Test]) -> str | None:
        lineage = sighting.process.lineage if sighting.process else []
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

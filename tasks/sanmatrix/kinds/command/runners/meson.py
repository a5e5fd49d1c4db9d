"""`meson test`, which always writes a log in JSON."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, runs
from sanmatrix.matrix.keys import Words

_LOG = re.compile(r"Full log written to (.+)\.txt$")
_COUNTER = re.compile(r" *(\d{1,9})/(\d{1,9}) .* [A-Z]{2,} +\d+\.\d\ds\b")
_STATUSES = {
    **dict.fromkeys(("OK", "EXPECTEDFAIL"), Result.PASSED),
    **dict.fromkeys(("SKIP", "IGNORED"), Result.SKIPPED),
    "TIMEOUT": Result.TIMEOUT,
}


def _logs(ran: Ran) -> Iterator[tuple[Path, Counter[str]]]:
    """Yield each log of the step, with the names of the tests that its build has."""
    for log in filter(ran.wrote, {Path(f"{line[1]}.json") for line in ran.matches(_LOG)}):
        defined = log.parents[1] / "meson-info" / "intro-tests.json"
        yield log, Counter(each["name"] for each in json.loads(defined.read_bytes()))


class Meson(Runner):
    name = "meson"

    def is_step(self, call: StepCall) -> bool:
        return call.calls("meson", "test") and not any("--maxfail" in word for word in call.argv)

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        if call.calls("meson", "test"):
            call.argv += [words[0] for words in selectors]

    def defined(self, ran: Ran) -> Iterator[str]:
        return (name for _, names in _logs(ran) for name in names if names[name] == 1)

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        return ran.uncounted(_COUNTER) if tests else []

    def replaced(self, ran: Ran, tests: Sequence[Test]) -> Sequence[Process] | None:
        logs = [line[1] for line in ran.matches(_LOG)]
        calls = [p for p in ran.seen.processes if runs(p, "meson") and "test" in p.argv]
        return calls if len(logs) > len(set(logs)) else None

    def tests(self, ran: Ran) -> list[Test]:
        tests = []
        for log, names in _logs(ran):
            for entry in map(json.loads, log.read_bytes().splitlines()):
                # The log puts the project and the suites first, in each release another way.
                own = max(filter(entry["name"].endswith, names), key=len, default=entry["name"])
                tests.append(
                    self.test(
                        own if names[own] == 1 else entry["name"],
                        _STATUSES.get(entry["result"], Result.FAILED),
                        entry["duration"],
                        message="" if entry["result"] in ("OK", "FAIL") else entry["result"],
                        output=(entry.get("stdout") or "") + entry.get("stderr", ""),
                        selector=(own,) if re.fullmatch(r"[^-:*?[][^:*?[]*", own) else (),
                        command=tuple(entry["command"] or ()),
                    )
                )
        return tests

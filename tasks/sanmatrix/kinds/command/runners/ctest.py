"""CMake's ctest."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.kinds.command.runners import formats
from sanmatrix.kinds.command.runners.base import Invocation, Ran, Runner, Test, any_of
from sanmatrix.matrix.keys import Words
from sanmatrix.records import Status

_LINE = re.compile(r" *(?:\d+/\d+)? +Test +#(\d+): (.+?) ?\.*(?: {3}|\*{3})(\w.*?) +([\d.]+) sec$")
# With these it builds or runs a script, whatever else it is asked.
_OTHER_MODES = ("-S", "-SP", "-D", "-M", "-T", "--build-and-test")
_LONGEST_PATTERN = 20_000


def _status(word: str) -> Status:
    if word.startswith(("Skipped", "Not Run (Disabled)", "SKIP_", "Disabled")):
        return Status.SKIPPED
    return {"Passed": Status.PASSED, "Timeout": Status.TIMEOUT}.get(word, Status.FAILED)


def _listing(argv: Sequence[str], cwd: Path, call: Invocation) -> Iterator[tuple[str, Words, str]]:
    """The name, command and folder of each test that this call of ctest runs."""
    if any(word in _OTHER_MODES for word in argv):
        return
    with contextlib.suppress(ToolError, ValueError):
        # It would write the report or the log that the call names once more.
        words = [
            word
            for before, word in zip(["", *argv], argv, strict=False)
            if not {before, word} & {"--output-junit", "-O", "--output-log"}
        ]
        done = process.run(
            [*words, "--show-only=json-v1"],
            cwd=cwd,
            env=call.environment,
            timeout=300,
            output_limit=1 << 28,
        )
        for test in json.loads(done.stdout[max(done.stdout.find(b"{"), 0) :])["tests"]:
            properties = {each["name"]: each["value"] for each in test.get("properties", ())}
            command = tuple(test.get("command", ()))
            yield test["name"], command, properties.get("WORKING_DIRECTORY", "")


class CTest(Runner):
    name = "ctest"

    def is_step(self, call: Invocation) -> bool:
        return call.calls("ctest") and not {*_OTHER_MODES, "--stop-on-failure"} & {*call.argv}

    def prepare(self, call: Invocation) -> None:
        # Releases before 3.21 pass over the option, and leave only their lines.
        if call.calls("ctest") and not {*_OTHER_MODES, "--output-junit"} & {*call.argv}:
            call.argv += ["--output-junit", str(call.reports / "ctest.xml")]

    def selectors(self, call: Invocation) -> Mapping[str, Words]:
        listed = _listing(call.argv, call.root, call) if call.calls("ctest") else ()
        return {name: (name,) for name, _, _ in listed}

    def narrow(self, call: Invocation, selectors: Sequence[Words]) -> None:
        if call.calls("ctest") and len(pattern := any_of(selectors)) < _LONGEST_PATTERN:
            call.argv += ["-R", pattern]

    def tests(self, ran: Ran) -> list[Test]:
        # A test that is repeated has its last word. Tests in two folders may share a name.
        printed = {
            (number, name): Test(
                runner=self.name,
                name=name,
                status=_status(word),
                seconds=float(seconds),
                message="" if word in ("Passed", "Failed") else " ".join(word.split()),
                selector=(name,),
            )
            for number, name, word, seconds in (line.groups() for line in ran.matches(_LINE))
        }
        found = list(printed.values())
        if ran.wrote(report := ran.call.reports / "ctest.xml"):
            failed = {test.name: test for test in found if test.status.is_failure}
            found = [_exact(test, failed) for test in formats.junit(report, self.name)]
        if not (found and ran.seen.sightings):
            return found
        calls = {(p.argv, p.cwd) for p in ran.seen.processes if Path(p.program).name == "ctest"}
        started: dict[str, dict[tuple[Words, str], None]] = {}
        for argv, cwd in calls:
            for name, command, folder in _listing(argv, Path(cwd), ran.call):
                started.setdefault(name, {})[command, folder] = None
        for index, test in enumerate(found):
            if started.get(test.name):
                command, folder = started[test.name].popitem()[0]
                found[index] = replace(test, command=command, cwd=folder)
        return found


def _exact(test: Test, failed: Mapping[str, Test]) -> Test:
    """Its JUnit calls a missing program skipped, and does not say how a test failed."""
    if test.status is Status.SKIPPED and test.message:
        return replace(test, status=_status(test.message))
    line = failed.get(test.name)
    if test.status is Status.FAILED and line:
        return replace(test, status=line.status, message=line.message)
    return test

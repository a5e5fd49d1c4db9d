"""CMake's ctest."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners import junit
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, any_of, option
from sanmatrix.matrix.keys import Words

_LINE = re.compile(r" *(?:\d+/\d+)? +Test +#(\d+): (.+?) ?\.*(?: {3}|\*{3})(\w.*?) +([\d.]+) sec$")
# With these it builds or runs a script, whatever else it is asked.
_OTHER_MODES = ("-S", "-SP", "-D", "-M", "-T", "--build-and-test")
_NO_RUN = ("-N", "--show-only", "--print-labels", "--list-presets", "--help", "--version")
_COUNTER = re.compile(r" *(\d{1,9})/(\d{1,9}) +Test +#\d+: ")
_NOT_STARTED = ("Not Run", "Bad Command", "Exception: BAD_COMMAND")
_LONGEST_PATTERN = 20_000
# No listing has the tests of all configurations.
_TESTS = "CTestTestfile.cmake"
_DEFINED = re.compile(r'(?m)^ *add_test\((?:\[(=*)\[(.*?)\]\1\]|"?([\w./+-]+)"?) (?!NOT_AVAILABLE)')


def _status(word: str) -> Result:
    if word.startswith(("Skipped", "Not Run (Disabled)", "SKIP_", "Disabled")):
        return Result.SKIPPED
    return {"Passed": Result.PASSED, "Timeout": Result.TIMEOUT}.get(word, Result.FAILED)


def _listing(argv: Sequence[str], cwd: Path, call: StepCall) -> Iterator[Test]:
    """Yield the tests that this call of ctest runs."""
    if any(word in _OTHER_MODES or word.startswith(_NO_RUN) for word in argv):
        return
    with contextlib.suppress(ToolError, ValueError):
        # It would write the report or the log that the call names once more.
        words = [
            word
            for before, word in zip(["", *argv], argv, strict=False)
            if not {before, word} & {"--output-junit", "-O", "--output-log", "-Q", "--quiet"}
        ]
        done = process.run(
            [words[0], "--show-only=json-v1", *words[1:]],
            cwd=cwd,
            env=call.environment,
            timeout=300,
            output_limit=1 << 28,
        )
        for test in json.loads(done.stdout[max(done.stdout.find(b"{"), 0) :])["tests"]:
            properties = {each["name"]: each["value"] for each in test.get("properties", ())}
            command, folder = test.get("command", ()), properties.get("WORKING_DIRECTORY", "")
            yield CTest().test(test["name"], Result.SKIPPED, command=tuple(command), cwd=folder)


def _calls(ran: Ran) -> list[Process]:
    return [each for each in ran.seen.processes if Path(each.program).name == "ctest"]


def _has_own_report(call: StepCall) -> bool:
    presets = call.root.glob("*Presets.json") if option(call.argv, "--preset") else ()
    return any("outputJUnitFile" in files.read_text(path) for path in presets) or bool(
        option(call.argv, "--output-junit")
    )


class CTest(Runner):
    name = "ctest"

    def is_step(self, call: StepCall) -> bool:
        return call.calls("ctest") and not {*_OTHER_MODES} & {*call.argv}

    def prepare(self, call: StepCall) -> None:
        # Releases before 3.21 pass over the option, and leave only their lines.
        if self.is_step(call) and not _has_own_report(call):
            call.add_options("--output-junit", str(call.reports / "ctest.xml"))

    def listing(self, call: StepCall) -> Sequence[Test]:
        return list(_listing(call.argv, call.root, call)) if call.calls("ctest") else ()

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        if call.calls("ctest") and len(pattern := any_of(selectors)) < _LONGEST_PATTERN:
            call.add_options("-R", pattern)

    def defined(self, ran: Ran) -> Iterator[str]:
        for each in _calls(ran):
            top = Path(each.cwd, option(each.argv, "--test-dir") or "")
            # A test may configure a project of its own.
            for path in top.rglob(_TESTS) if (top / _TESTS).is_file() else ():
                names = () if ran.wrote(path) else _DEFINED.findall(files.read_text(path))
                yield from (bracketed or plain for _, bracketed, plain in names)

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        return [] if ran.listed else ran.uncounted(_COUNTER)

    def tests(self, ran: Ran) -> list[Test]:
        lines = [line.groups() for line in ran.matches(_LINE)]
        retried = {name for _, name, word, _ in lines if _status(word).is_failure}
        # A test that is repeated has its last word. Tests in two folders may share a name.
        printed = {
            (number, name): self.test(
                name,
                _status(word),
                float(seconds),
                message="" if word in ("Passed", "Failed") else " ".join(word.split()),
                started=not word.startswith(_NOT_STARTED),
            )
            for number, name, word, seconds in lines
        }
        found = list(printed.values())
        if ran.wrote(report := ran.call.reports / "ctest.xml"):
            failed = {test.name: test for test in found if test.result.is_failure}
            found = [_exact(test, failed) for test in junit.read(report, self.name)]
        listed = ran.listed
        if found and ran.seen.sightings and not listed:
            calls = {(each.argv, each.cwd) for each in _calls(ran)}
            listed = [each for argv, cwd in calls for each in _listing(argv, Path(cwd), ran.call)]
        started: dict[str, dict[Test, None]] = {}
        for each in listed:
            started.setdefault(each.name, {})[each] = None
        for index, test in enumerate(found):
            if started.get(test.name):
                own = started[test.name].popitem()[0]
                found[index] = replace(test, command=own.command, cwd=own.cwd)
        return [replace(test, retried=test.name in retried) for test in found]


def _exact(test: Test, failed: Mapping[str, Test]) -> Test:
    """Correct a test from ctest's JUnit, which calls a missing program skipped."""
    if test.result is Result.SKIPPED and test.message:
        return replace(test, result=_status(test.message), started=False)
    line = failed.get(test.name)
    if test.result is Result.FAILED and line:
        return replace(test, result=line.result, message=line.message, started=line.started)
    return test

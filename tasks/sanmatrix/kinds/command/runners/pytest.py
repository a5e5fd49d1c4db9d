"""pytest."""

from __future__ import annotations

import configparser
import functools
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import tomli

from sanmatrix import files
from sanmatrix.errors import EvidenceError
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners import junit
from sanmatrix.kinds.command.runners.base import Ran, Runner, StepCall, option, runs
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Trace

_NOT_STARTED = ("failed on setup", "collection failure")
_NONE_COLLECTED = 5
_REPORT = ("--junitxml", "--junit-xml")
_CONFIGURATIONS = ("pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
_SUMMARY = re.compile(
    r".*\b(?:passed|failed|skipped|deselected|errors?|ran|collected)\b.* in [\d.]+s"
)


def _node_id(root: Path, attributes: junit.Attributes) -> str:
    """Return a test's node id from its JUnit class name, which is a path with dots."""
    if "name" not in attributes:
        raise EvidenceError("pytest was stopped in a test, and its later tests never ran")
    name, dotted = attributes["name"], attributes.get("classname", "")
    parts = dotted.split(".")
    # Only the older of its two formats names the file.
    guesses = ("/".join(parts[:end]) + ".py" for end in range(len(parts), 0, -1))
    file = attributes.get("file") or next((n for n in guesses if os.path.isfile(root / n)), "")
    file = file.replace("\\", "/")
    module = file.removesuffix(".py").replace("/", ".")
    if not (file and f"{dotted}.".startswith(f"{module}.")):
        return "::".join(filter(None, (dotted, name)))
    return "::".join([file, *dotted.removeprefix(module).split(".")[1:], name])


def _addopts(path: Path) -> list[str]:
    """Return the options that a configuration file adds. A broken file adds none."""
    try:
        if path.suffix == ".toml":
            tables = tomli.loads(files.read_text(path))
            table = tables.get("tool", tables).get("pytest", {})
            added = table.get("ini_options", table).get("addopts", "")
        else:
            ini = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
            ini.read_string(files.read_text(path))
            section = "tool:pytest" if path.suffix == ".cfg" else "pytest"
            added = ini.get(section, "addopts", fallback="") or ""
        return shlex.split(added) if isinstance(added, str) else list(map(str, added))
    except (ValueError, TypeError, AttributeError, configparser.Error):
        return []


def _own_report(call: StepCall) -> str | None:
    """Return where the step, its variable or the configuration send pytest's report."""
    words = [*shlex.split(call.inherited.get("PYTEST_ADDOPTS", "")), *call.argv]
    if own := option(words, *_REPORT):
        return own
    named = (call.root / word.partition("::")[0] for word in call.argv[1:] if word[:1] != "-")
    paths = [path / name for path in (*named, call.root) for name in _CONFIGURATIONS]
    found = (option(_addopts(path), *_REPORT) for path in paths if os.path.isfile(path))
    return next(filter(None, found), None)


def _calls(ran: Ran) -> list[Process]:
    """Return the step's own calls of pytest, and none that a test made."""
    every = [each for each in ran.seen.processes if runs(each, "pytest", "py.test")]
    idle = {"--version", "-V", "--help", "-h", "--markers", "--fixtures"}
    return [
        each
        for each in every
        if not (each.forked or each.variables.get("PYTEST_CURRENT_TEST") or idle & {*each.argv})
    ]


class Pytest(Runner):
    name = "pytest"
    isolates = False

    def prepare(self, call: StepCall) -> None:
        if not _own_report(call):
            words = [f"--junitxml={call.reports / 'pytest.xml'}", "-o", "junit_family=xunit1"]
            call.add_to("PYTEST_ADDOPTS", shlex.join(words))
        # It is inherited if pytest started us.
        call.env |= {"PYTEST_CURRENT_TEST": ""} if "PYTEST_CURRENT_TEST" in call.inherited else {}

    def _reports(self, ran: Ran) -> list[Path]:
        own, calls = _own_report(ran.call), _calls(ran)
        named = {Path(each.cwd, option(each.argv, *_REPORT) or own or "") for each in calls}
        named |= {ran.call.reports / "pytest.xml", ran.call.root / (own or "")}
        return sorted({path.resolve() for path in named if ran.wrote(path)})

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        """Count one lost test for each call without an end, since pytest may give no total."""
        ends = max(len(self._reports(ran)), sum(1 for _ in ran.matches(_SUMMARY)))
        return [1] * (len(_calls(ran)) - ends)

    def replaced(self, ran: Ran, tests: Sequence[Test]) -> Sequence[Process] | None:
        calls = [each for each in _calls(ran) if each.code != _NONE_COLLECTED]
        return calls if len(_calls(ran)) > len(self._reports(ran)) > 0 else None

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        names = {words[0].partition("[")[0].rpartition("::")[2] for words in selectors}
        if all(re.fullmatch(r"\w+", name) for name in names):
            call.add_to("PYTEST_ADDOPTS", shlex.join(["-k", " or ".join(sorted(names))]))

    def tests(self, ran: Ran) -> list[Test]:
        if reports := self._reports(ran):
            name_of = functools.partial(_node_id, ran.call.root)
            every = [test for path in reports for test in junit.read(path, self.name, name_of)]
            return [replace(t, started=not t.message.startswith(_NOT_STARTED)) for t in every]
        # A finding that stops Python leaves no report.
        stopped = {self.owner(each, ()) for each in ran.seen.sightings if each.fatal}
        return [self.test(name, Result.CRASH) for name in sorted(filter(None, stopped))]

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        process = trace.process
        if process is None:
            return None
        # The test in which pytest itself died says nothing of its earlier reports.
        variables = (trace.fatal and process.last_variables) or process.variables
        return variables.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None

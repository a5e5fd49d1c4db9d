"""pytest."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from sanmatrix.kinds.command.runners import formats
from sanmatrix.kinds.command.runners.base import Invocation, Ran, Runner, Test
from sanmatrix.matrix.keys import Words
from sanmatrix.records import Status
from sanmatrix.run.launch import Sighting


def _node_id(attributes: formats.Attributes) -> str:
    """The class name is the file's path with dots, and then the classes."""
    file, name = attributes.get("file", "").replace("\\", "/"), attributes["name"]
    dotted, module = attributes.get("classname", ""), file.removesuffix(".py").replace("/", ".")
    if not (file and f"{dotted}.".startswith(f"{module}.")):
        return "::".join(filter(None, (dotted, name)))
    return "::".join([file, *dotted.removeprefix(module).split(".")[1:], name])


class Pytest(Runner):
    name = "pytest"
    isolates = False

    def prepare(self, call: Invocation) -> None:
        words = [f"--junitxml={call.reports / 'pytest.xml'}", "-o", "junit_family=xunit1"]
        call.add_to("PYTEST_ADDOPTS", shlex.join(words))
        # It is inherited if pytest started us.
        call.env |= {"PYTEST_CURRENT_TEST": ""} if "PYTEST_CURRENT_TEST" in call.inherited else {}

    def narrow(self, call: Invocation, selectors: Sequence[Words]) -> None:
        names = {words[0].partition("[")[0].rpartition("::")[2] for words in selectors}
        if all(re.fullmatch(r"\w+", name) for name in names):
            call.add_to("PYTEST_ADDOPTS", shlex.join(["-k", " or ".join(sorted(names))]))

    def tests(self, ran: Ran) -> list[Test]:
        if ran.wrote(report := ran.call.reports / "pytest.xml"):
            return formats.junit(report, self.name, _node_id)
        # A finding that stops Python leaves no report.
        stopped = {self.owner(each, ()) for each in ran.seen.sightings if each.fatal}
        return [
            Test(runner=self.name, name=name, status=Status.CRASH, selector=(name,))
            for name in sorted(filter(None, stopped))
        ]

    def owner(self, sighting: Sighting, tests: Sequence[Test]) -> str | None:
        process = sighting.process
        if process is None:
            return None
        # The test in which pytest itself died says nothing of its earlier reports.
        variables = (sighting.fatal and process.last_variables) or process.variables
        return variables.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or None

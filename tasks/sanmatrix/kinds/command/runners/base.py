"""What a test runner's module is given, and what it answers."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from sanmatrix import files
from sanmatrix.matrix.keys import Words
from sanmatrix.records import Status
from sanmatrix.run.launch import Observation, Sighting

_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")


@dataclass(frozen=True, kw_only=True)
class Test:
    """One test, as its runner saw it."""

    runner: str
    name: str
    status: Status
    seconds: float = 0.0
    message: str = ""
    output: str = ""
    # What the runner needs to run it alone.
    selector: Words = ()
    # How its process was started, and where, if that is known.
    command: Words = ()
    cwd: str = ""


@dataclass(kw_only=True)
class Invocation:
    """A step that is about to run. Runners add to its words and variables."""

    argv: list[str]
    # What is added to the `inherited` variables.
    env: dict[str, str] = field(default_factory=dict)
    inherited: Mapping[str, str]
    root: Path
    # The cell's `{dir}`, and an empty folder for the runners' reports.
    work: Path
    reports: Path

    @property
    def environment(self) -> dict[str, str]:
        return {**self.inherited, **self.env}

    def calls(self, program: str, *words: str) -> bool:
        """Whether the step is this very command, and no script around it."""
        return Path(self.argv[0]).stem == program and self.argv[1 : len(words) + 1] == list(words)

    def add_to(self, variable: str, text: str) -> None:
        self.env[variable] = f"{self.environment.get(variable, '')} {text}".strip()


@dataclass(frozen=True, kw_only=True)
class Ran:
    """A step that has ended."""

    call: Invocation
    seen: Observation
    streams: Sequence[Path]
    # The file system's time at its start.
    began: int

    def wrote(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime_ns >= self.began

    def lines(self) -> Iterator[str]:
        """Its output, without colours and line ends."""
        for stream in self.streams:
            for line in files.lines(stream):
                yield (_COLOUR.sub("", line) if "\x1b" in line else line).rstrip()

    def matches(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return filter(None, map(pattern.match, self.lines()))


class Runner:
    name: ClassVar[str]
    # Whether it starts processes for each test, so that no test can keep another from running.
    isolates: ClassVar[bool] = True

    def is_step(self, call: Invocation) -> bool:
        """Whether the step's exit code is this runner's verdict on its tests, and nothing else."""
        return False

    def prepare(self, call: Invocation) -> None:
        """Ask for its report. This is called for every step, whatever that runs."""

    def selectors(self, call: Invocation) -> Mapping[str, Words]:
        """Its tests by name, if they can be known before they run."""
        return {}

    def narrow(self, call: Invocation, selectors: Sequence[Words]) -> None:
        """Have it run only these tests, or as few others as it can."""

    def tests(self, ran: Ran) -> list[Test]:
        """Nothing if the step did not run it."""
        raise NotImplementedError

    def owner(self, sighting: Sighting, tests: Sequence[Test]) -> str | None:
        """The name of the test that a report came from, if that is certain.

        The default is the test whose command the report's process or an ancestor ran.
        """
        for process in sighting.process.lineage if sighting.process else ():
            # The system puts a script's interpreter before its command.
            found = {
                test.name
                for test in tests
                if test.command
                and process.argv[-len(test.command) :] == test.command
                and (not test.cwd or _real(test.cwd) == process.cwd)
            }
            if found:
                return only(found)
        return None


_real = functools.cache(os.path.realpath)


def only(names: set[str]) -> str | None:
    return next(iter(names)) if len(names) == 1 else None


def any_of(selectors: Sequence[Words]) -> str:
    """A regular expression for exactly these names, which CMake reads as Python does."""
    names = (re.sub(r"[][\\^$.*+?(){}|]", r"\\\g<0>", words[0]) for words in selectors)
    return f"^({'|'.join(names)})$"

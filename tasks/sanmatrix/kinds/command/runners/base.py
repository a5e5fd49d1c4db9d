"""What a test runner's module is given, and what it answers."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from sanmatrix import files
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.matrix.keys import Words
from sanmatrix.run.launch import Observation, Trace

_COLOUR = re.compile(r"\x1b\[[0-9;]*m|\x1b\(B")


@dataclass(kw_only=True)
class StepCall:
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
        """Return whether the step is this very command, and no script around it."""
        return Path(self.argv[0]).stem == program and self.argv[1 : len(words) + 1] == list(words)

    def add_options(self, *words: str) -> None:
        """Add options for the runner, before any `--`."""
        end = self.argv.index("--") if "--" in self.argv else len(self.argv)
        self.argv[end:end] = words

    def add_to(self, variable: str, text: str) -> None:
        self.env[variable] = f"{self.environment.get(variable, '')} {text}".strip()


@dataclass(frozen=True, kw_only=True)
class Ran:
    """A step that has ended."""

    call: StepCall
    seen: Observation
    streams: Sequence[Path]
    # The file system's time at its start.
    began: int
    # What its runner listed before it started.
    listed: Sequence[Test] = ()

    def wrote(self, path: Path) -> bool:
        return path.is_file() and path.stat().st_mtime_ns >= self.began

    def lines(self) -> Iterator[str]:
        """Yield its output, without colours and line ends."""
        for stream in self.streams:
            for line in files.lines(stream):
                yield (_COLOUR.sub("", line) if "\x1b" in line else line).rstrip()

    def matches(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        return filter(None, map(pattern.match, self.lines()))

    def uncounted(self, counter: re.Pattern[str]) -> list[int]:
        """Return how far each call of a runner that prints `3/7` stayed below its total."""
        short: list[int] = []
        for line in self.matches(counter):
            short[len(short) - (line[1] != "1") :] = [int(line[2]) - int(line[1])]
        return short

    def unclosed(self, start: re.Pattern[str], end: re.Pattern[str]) -> list[int]:
        """Return the total of each `start` line that no `end` line repeats.

        A test may run its own program again and let that die, so an end closes those within it.
        """
        opened: list[int] = []
        for line in self.lines():
            if found := start.search(line):
                opened.append(int(found[1]))
            elif (found := end.search(line)) and (total := sum(map(int, found.groups()))) in opened:
                del opened[len(opened) - 1 - opened[::-1].index(total) :]
        return opened


class Runner:
    name: ClassVar[str]
    # Whether it starts processes for each test, so that no test can keep another from running.
    isolates: ClassVar[bool] = True

    def test(self, name: str, result: Result, seconds: float = 0.0, **more: Any) -> Test:
        """Make one of its tests, which its name selects unless `more` says otherwise."""
        more = {"selector": (name,), **more}
        return Test(runner=self.name, name=name, result=result, seconds=seconds, **more)

    def is_step(self, call: StepCall) -> bool:
        """Say whether the step's exit code is only this runner's verdict on its tests."""
        return False

    def prepare(self, call: StepCall) -> None:
        """Ask for its report. This is called for every step, whatever that runs."""

    def listing(self, call: StepCall) -> Sequence[Test]:
        """Return the tests that the step is to run, as skipped, if they are known beforehand."""
        return ()

    def defined(self, ran: Ran) -> Iterable[str]:
        """Return the tests that the project has for it, also those that the step leaves out."""
        return ()

    def unaccounted(self, ran: Ran, tests: Sequence[Test]) -> list[int]:
        """Return how many tests each call announced, and gave no result for in `tests`."""
        return []

    def replaced(self, ran: Ran, tests: Sequence[Test]) -> Sequence[Process] | None:
        """Return the processes of all calls, if the report holds only the last of several."""
        return None

    def narrow(self, call: StepCall, selectors: Sequence[Words]) -> None:
        """Have it run only these tests, or as few others as it can."""

    def tests(self, ran: Ran) -> list[Test]:
        """Return its results, or nothing if the step did not run it."""
        raise NotImplementedError

    def owner(self, trace: Trace, tests: Sequence[Test]) -> str | None:
        """Return the name of the test that a report came from, if that is certain.

        The default is the test whose command the report's process or an ancestor ran.
        """
        for process in trace.process.lineage if trace.process else ():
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


def option(words: Sequence[str], *names: str) -> str | None:
    """Return the last value that a command line gives an option."""
    pairs = [
        *itertools.pairwise(words),
        *(word.partition("=")[::2] for word in words if "=" in word),
    ]
    return next((value for name, value in reversed(pairs) if name in names), None)


def runs(process: Process, *scripts: str) -> bool:
    """Return whether it is Python with one of these scripts or modules."""
    if not Path(process.program).name.startswith(("python", "pypy")):
        return False
    script = next((word for word in process.argv[1:] if not word.startswith("-")), "")
    return Path(script).name in scripts


def only(names: set[str]) -> str | None:
    return next(iter(names)) if len(names) == 1 else None


def any_of(selectors: Sequence[Words]) -> str:
    """Return a regular expression for exactly these names, which CMake reads as Python does."""
    names = (re.sub(r"[][\\^$.*+?(){}|]", r"\\\g<0>", words[0]) for words in selectors)
    return f"^({'|'.join(names)})$"

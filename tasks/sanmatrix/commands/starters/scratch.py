"""A copy of the project, in which its build system can be asked without leaving anything behind."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from sanmatrix import process
from sanmatrix.compile import environment
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError
from sanmatrix.pins import Pins
from sanmatrix.process import Finished
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import PLATFORMS, host_name
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain.toolbox import Toolbox

_SECONDS = 600
_MOST_TRIES = 12
_TESTS = re.compile(r"(?i)test|check")


class NoAnswerError(Exception):
    """A build system is missing or failed. The text says which, and how."""


class Scratch:
    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self._end = time.monotonic() + _SECONDS

    @functools.cached_property
    def copy(self) -> Path:
        """Copy the project, since a build system may write among the sources when it is asked."""
        print(f"Configuring a copy of the project in {self.folder}, to ask its build system.")

        def left_out(folder: str, names: list[str]) -> list[str]:
            paths = {name: Path(folder, name) for name in names}
            built = ("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg", "meson-private")
            return [
                name
                for name, path in paths.items()
                if name == ".git"
                or path == self.folder
                or any(os.path.exists(path / each) for each in built)
                or not (path.is_symlink() or path.is_dir() or path.is_file())
            ]

        # What cannot be read is left out, and the build system will say if it needs that.
        with contextlib.suppress(shutil.Error):
            shutil.copytree(self.root, self.folder / "source", symlinks=True, ignore=left_out)
        return self.folder / "source"

    @functools.cached_property
    def _env(self) -> dict[str, str]:
        target = Target(
            sanitizer=SANITIZERS["none"],
            opt="O0",
            platform=PLATFORMS.get(host_name(), PLATFORMS["linux-x86_64"]),
            emulated=False,
            tools=Toolbox(Pins(), Terminal()),
            private=False,
        )
        inherited = environment.inherit(os.environ)[0]
        return {**target.plain_environment(inherited, rust=False), "LC_ALL": "C"}

    @property
    def left(self) -> float:
        """The seconds that `init` may still take."""
        return self._end - time.monotonic()

    def attempt(self, *argv: str | Path, cwd: Path | None = None) -> Finished:
        if self.left <= 0:
            raise NoAnswerError(f"the build system gave no answer in {_SECONDS} s")
        if os.sep not in str(argv[0]) and not shutil.which(argv[0]):
            raise NoAnswerError(f"{argv[0]} is not installed")
        try:
            return process.run(
                argv,
                cwd=cwd or self.copy,
                env=self._env,
                timeout=self.left,
                output_limit=1 << 28,
            )
        except ToolError as error:
            raise NoAnswerError(str(error)) from None

    def ask(self, *argv: str | Path, cwd: Path | None = None) -> bytes:
        done = self.attempt(*argv, cwd=cwd)
        if not done.ok:
            said = " ".join((done.stderr or done.stdout).decode(errors="replace").split()[-30:])
            raise NoAnswerError(f"{Path(argv[0]).name} failed: {said}")
        return done.stdout


def until_tests(flips: Mapping[str, str], count: Callable[[list[str]], int]) -> list[str]:
    """Try a build system's switches, and return the words that make tests appear, if any do.

    `flips` gives the word that turns each switch over, and `count` configures with some of those.
    A name only decides what is tried first.
    """
    order = sorted(flips, key=lambda name: (not _TESTS.search(name), len(name)))
    likely = [flips[name] for name in order if _TESTS.search(name)]
    # One switch may have no effect without another.
    tries = [*([word] for word in likely), *([likely] if likely[1:] else [])]
    tries += [[flips[name]] for name in order[len(likely) :]]
    for words in tries[:_MOST_TRIES]:
        with contextlib.suppress(NoAnswerError):
            if count(words):
                return words
    return []

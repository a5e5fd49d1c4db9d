"""One build in a folder of its own: its commands, its log, and what it turned out to read."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sanmatrix import files, process
from sanmatrix.errors import SanmatrixError, abridged
from sanmatrix.facts.units import Unit

BUILD_TIMEOUT = 600
BUILD_OUTPUT_LIMIT = 256 << 20
# These make a build depend on files that no dependency list names.
UNLISTED_INPUTS = re.compile(rb"__has_include|__has_embed|\.incbin|\.include\b", re.IGNORECASE)
# How rustc's dependency file, and a build script's output, name a variable.
VARIABLE_READ = re.compile(
    r"^(?:# env-dep:|cargo::?rerun-if-env-changed=)([^=\r\n]+)", re.MULTILINE
)
_SHOWN = 20
# Runs a command with these variables, in place of the build itself.
Runner = Callable[[Sequence[str], Mapping[str, str]], process.Finished]
# A tool's own error, or else any word of one. `-Werror` and `error.c` are neither.
_ERRORS = (
    re.compile(r"(^|\s)(error|ERROR)(\[\w+\])?:|^CMake Error|undefined reference to"),
    re.compile(r"(?i)(?<![\w/-])error(?![\w./-])"),
)


@dataclass(eq=False)
class BuildError(SanmatrixError):
    """A build step failed."""

    message: str
    log: str
    # The compiler refused the program in good order: no crash, and not at the link.
    rejected: bool = False
    hung: bool = False
    # A tool crashed or hung. Programs with one cause then have one message.
    broke_down: bool = False

    def __str__(self) -> str:
        return self.message

    @property
    def said(self) -> list[str]:
        """The tools' output, without the commands."""
        return [line for line in self.log.splitlines() if not line.startswith("$ ")]

    @property
    def last_words(self) -> list[str]:
        """What the command that failed said."""
        said = self.log.rpartition("\n$ ")[2].splitlines()
        return said[1:] if self.log.startswith("$ ") or "\n$ " in self.log else said

    @property
    def tail(self) -> str:
        """The same from its first error on, and abridged."""
        said = self.last_words
        found = (at for sign in _ERRORS for at, line in enumerate(said) if sign.search(line))
        first = next(found, 0) if len(said) > _SHOWN else 0
        return abridged(said[first:], _SHOWN - 6, 6)

    def kept(self, log: Path, root: Path) -> str:
        """Write the whole log, and return the tail with its path."""
        files.write_atomic(log, self.log)
        return f"{self.tail}\nlog: {files.relative(log, root)}".lstrip()


# A compiler that says one of these broke down, or got as far as the link.
_NO_REJECTION = re.compile(
    r"PLEASE submit a bug report|internal compiler error|failed due to signal|panicked at"
    r"|Traceback \(most recent call last\)|Exception in thread|^panic: |SUMMARY: \w+Sanitizer"
    r"|error in backend|linker command failed|error: linking with|ld returned \d+ exit status",
    re.MULTILINE,
)
# Each captures the words that tell one cause from another, so that one bug in a compiler is one
# entry. The first that is found counts.
_SIGNS = {
    "LLVM cannot compile it": r"(?:LLVM ERROR|error in backend): (.+)",
    "an assertion failed": r"(\S+:\d+): .*(Assertion [`'].*' failed)",
    "it reached what cannot be": r"UNREACHABLE executed at (\S+?)!",
    "it panicked": r"panicked at (\S+:\d+)|^(?:thread \d+ )?panic: (.+)",
    "it raised an exception": r'^  File "(.+)", line (\d+).*\n(?: {4}.*\n)*(\w[\w.]*)',
    "its IR fails LLVM's verifier": r"^(\S.*)\n(?:[ !].*\n|ptr .*\n|\n)*error: .*the IR is broken",
}
_FRAME = re.compile(r"^ *#\d+ 0x\w+ (?:in )?(\w[^(\n]*)", re.MULTILINE)
_HANDLER = re.compile(
    r"Signal|PrintStackTrace|CrashRecovery|^(__|raise|abort|gsignal|pthread_kill)"
)
# What differs from one program, or one run, to the next.
_INCIDENTAL = re.compile(r"0x[0-9a-f]+:?|\bt\d+\b:?")


def cause_of_breakdown(said: str, *, crashed: bool) -> str | None:
    """Return why a compiler broke down, or None if it only rejected the program."""
    for how, sign in _SIGNS.items():
        if found := re.search(sign, said[-20_000:], re.MULTILINE):
            words = " ".join(filter(None, found.groups()))
            return f"{how}: {' '.join(_INCIDENTAL.sub('', words).split())[:200]}"
    frames = (name.strip() for name in _FRAME.findall(said) if not _HANDLER.search(name))
    inside = next(frames, None)
    return f"it crashed in {inside}" if inside else "it crashed" if crashed else None


def _within_limit(said: str, half: int = 1 << 19) -> str:
    """Cut the middle out of a long output, which keeps its first error and its verdict."""
    return said if len(said) <= 2 * half else f"{said[:half]}\n... left out ...\n{said[-half:]}"


class Build:
    def __init__(
        self, folder: Path, cwd: Path, env: Mapping[str, str], forker: process.Forker | None = None
    ) -> None:
        self._forker = forker
        self.folder = folder
        self.cwd = cwd
        self.env = env
        self.log = ""
        # The calls of clang that make an object, and the commands that link, for running again.
        self.compiles: list[tuple[str, ...]] = []
        self.links: list[tuple[str, ...]] = []
        self.inputs: set[str] = set()
        # Folders in which a new file could take the place of one of the inputs.
        self.searched: set[str] = set()
        # Folders in which any file is an input, also one that comes later.
        self.watched: set[str] = set()
        # Inputs that the build may itself have written, with their digests; None if absent.
        self.hashed: dict[str, str | None] = {}
        # The variables that it turned out to read.
        self.variables: set[str] = set()
        self.reusable = True
        # Whether it may have read files that only a list of the user's would name.
        self.by_lists = False
        # Whether the folder holds an earlier build with the same key.
        self.repeated = False
        # What its maker wants to know again when the build is reused.
        self.facts: dict[str, Any] = {}
        # What it compiled.
        self.units: list[Unit] = []

    def run(
        self,
        argv: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        timeout: float = BUILD_TIMEOUT,
        judges_source: bool = False,
        stdout_is_output: bool = False,
        through: Runner | None = None,
    ) -> process.Finished:
        """Run one step, or raise `BuildError`. A step that `judges_source` may reject it."""
        whole, done = {**self.env, **(env or {})}, None
        if through:
            done = through(list(map(str, argv)), whole)
        elif self._forker and not env:
            # Variables of its own may differ for each build, and a server has one set of them.
            done = self._forker.run(argv, self.cwd, self.env, timeout)
        done = done or process.run(
            argv, cwd=self.cwd, env=whole, timeout=timeout, output_limit=BUILD_OUTPUT_LIMIT
        )
        said = done.stderr.decode(errors="replace") if stdout_is_output and done.ok else done.text
        self.log += f"$ {shlex.join(map(str, argv))}\n{_within_limit(said)}"
        self.log += "" if self.log.endswith("\n") else "\n"
        if done.ok:
            return done
        if "No space left on device" in said:
            raise OSError(28, "No space left on device", str(self.folder))
        hung = done.ending is process.Ending.TIMEOUT
        how = f"still running after {timeout:g} s" if hung else done.how
        # A shell gives 126 and up for a command that is missing or was killed.
        orderly = not (hung or done.crashed or done.code >= 126 or _NO_REJECTION.search(said))
        # A step that judges no source rejects nothing, as when LLVM refuses a compiler's IR.
        rejected = judges_source and orderly
        why = None if hung or rejected else cause_of_breakdown(said, crashed=done.crashed)
        message = f"{Path(argv[0]).name} failed: {how}" + (f"; {why}" if why else "")
        broke = hung or bool(why)
        raise BuildError(message, self.log, rejected=rejected, hung=hung, broke_down=broke)

    def compile(self, argv: Sequence[str | Path], *, judges_source: bool) -> None:
        """Run clang to make an object."""
        self.run(argv, judges_source=judges_source)
        self.compiles.append(tuple(map(str, argv)))

    def link(self, argv: Sequence[str | Path]) -> None:
        self.run(argv)
        self.links.append(tuple(map(str, argv)))

    def depend_on(self, paths: Iterable[str | Path]) -> None:
        cwd = str(self.cwd)
        self.inputs.update(os.path.join(cwd, path) for path in paths)

    def read_depfile(self, path: Path) -> list[str]:
        """Depend on what a make-style dependency file lists, and return that."""
        try:
            text = path.read_text(errors="surrogateescape")
        except OSError:
            self.reusable = False
            return []
        self.variables.update(VARIABLE_READ.findall(text))
        rule = text.replace("\\\n", " ").partition("\n")[0].partition(": ")[2]
        words = re.findall(r"(?:[^\s\\]+|\\ ?)+", rule)
        cwd = str(self.cwd)
        plain = (word.replace("\\ ", " ").replace("\\#", "#").replace("$$", "$") for word in words)
        paths = [os.path.join(cwd, name) for name in plain]
        self.inputs.update(paths)
        return paths


def files_named(words: Iterable[str], cwd: Path) -> list[Path]:
    """Return the files that a command names, alone or as in `-x=F`, `-Wl,F` and `@F`."""
    parts = {part for word in words for part in (word, *re.split(r"[=,@]", word)) if part}
    return sorted(cwd / part for part in parts if os.path.isfile(os.path.join(cwd, part)))

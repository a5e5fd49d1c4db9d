"""A plain makefile. Make is asked for its targets, and for what each would run."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.scratch import NoAnswerError, Scratch
from sanmatrix.commands.starters.task import (
    COMPILERS,
    NO_TESTS,
    Lines,
    Proposal,
    commands,
    folder,
    unasked,
    word,
)

FILES = ("GNUmakefile", "makefile", "Makefile")
WHY = """\
# Make builds in the source tree: -B rebuilds what another cell left, and cells must not run at
# the same time. If the Makefile can build elsewhere, pass it {dir}. Otherwise run
# `make clean` afterwards, or your own build will go on using the sanitized objects.
"""
BUILD = ["make", "-B", "-j{jobs}"]
# How objects, archives and programs begin.
_BUILT = (b"\x7fELF", b"!<ar", b"\xcf\xfa\xed\xfe", b"BC\xc0\xde")
_USUAL = ("check", "test", "tests")
_COMPILERS = re.compile(r"(gcc|g\+\+|cc|c\+\+|clang(\+\+)?|c99)(-[\d.]+)?")
# A recipe with only these runs no test.
_CHORES = {
    *("", ":", "true", "echo", "printf", "cd", "set", "test", "[", "rm", "mkdir", "cp", "mv", "ln"),
    *("touch", "chmod", "ar", "ranlib", "strip", "make", "ccache", "exit", "fi", "done"),
}


@dataclass(frozen=True)
class DryRun:
    """What make would do for a goal."""

    # The programs that it links, and whether it goes on to run something.
    programs: list[str]
    runs: bool
    runs_its_own: bool
    names_a_compiler: bool


def targets(scratch: Scratch, where: Path) -> set[str]:
    """Return the explicit targets in make's own database."""
    printed = os.fsdecode(scratch.attempt("make", "-pRrq", "--", ".DEFAULT", cwd=where).stdout)
    entries = printed.partition("\n# Files\n")[2].split("\n\n")
    rules = (each for each in entries if "# Not a target" not in each)
    return {name for each in rules for name in re.findall(r"(?m)^([^\s#:]+)::?(?!=)", each)}


def _commands(printed: bytes) -> Iterator[list[str]]:
    for line in os.fsdecode(printed).replace("\\\n", " ").splitlines():
        words: list[str] = []
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()")
        lexer.whitespace_split = True
        try:
            tokens = list(lexer)
        except ValueError:
            continue
        for token in (*tokens, ";"):
            if not token.strip(";&|()"):
                yield words
                words = []
            elif words or not re.match(r"\w+=|(if|then|else|do|\{|\})$", token):
                words.append(token)


def dry_run(scratch: Scratch, where: Path, *goal: str) -> DryRun:
    # -B would really make the makefiles again, so what is built was outdated beforehand.
    printed = scratch.attempt("make", "-nk", "--no-print-directory", *goal, cwd=where).stdout
    programs: list[str] = []
    runs = runs_its_own = named = False
    for first, *rest in filter(None, _commands(printed)):
        name = os.path.basename(first)
        if _COMPILERS.fullmatch(name):
            named |= name == first
            links = "-o" in rest[:-1] and not {"-c", "-S", "-E", "-shared", "-MM", "-M"} & {*rest}
            programs += [rest[rest.index("-o") + 1]] if links else []
            # What comes before a compilation may only generate its source.
            runs = False
        elif os.path.normpath(first) in map(os.path.normpath, programs):
            runs_its_own = True
        elif name not in _CHORES and not name.endswith(("-ar", "-ranlib")):
            runs = True
    return DryRun(list(dict.fromkeys(programs)), runs or runs_its_own, runs_its_own, named)


def usual_target(scratch: Scratch, where: Path) -> str | None:
    """Return the target `check`, or its like, if that runs something."""
    own = targets(scratch, where)
    return next((n for n in _USUAL if n in own and dry_run(scratch, where, n).runs), None)


def _outdate_what_is_built(copy: Path) -> None:
    """Date built files back. `make clean` could reach the user's own through a link or a path."""
    for parent, _, names in os.walk(copy):
        for path in (Path(parent, name) for name in names if not Path(parent, name).is_symlink()):
            with path.open("rb") as stream:
                if stream.read(4) in _BUILT:
                    os.utime(path, (1, 1))


def propose(scratch: Scratch, source: str) -> Iterator[Proposal]:
    """Yield a task for each target that may run the tests, the likeliest first."""
    where = scratch.copy / source
    build = [*BUILD, *(["-C", folder(source)] if source != "." else [])]
    try:
        _outdate_what_is_built(scratch.copy)
        own = targets(scratch, where)
        named = [name for name in own if survey.looks_like_a_test(name) and not Path(name).suffix]
        goals = [*(name for name in _USUAL if name in own), "", *sorted({*named} - {*_USUAL})[:20]]
        dry = {goal: dry_run(scratch, where, *filter(None, [goal])) for goal in goals}
    except NoAnswerError as error:
        usual = commands("a makefile", [], [[*build, "check"]], WHY)
        yield unasked(replace(usual, intercept=COMPILERS), error)
        return

    def make(goal: str) -> list[str]:
        return [*build, *([word(goal)] if goal else [])]

    def task(goal: str, setup: Lines, steps: Lines, guess: str) -> Proposal:
        found = f"a makefile with a `{goal}` target" if goal else "a makefile"
        named = dry[goal].names_a_compiler or dry[""].names_a_compiler
        plain = commands(found, setup, steps, WHY, guess=guess)
        # A target called `check` may only run a linter.
        return replace(plain, intercept=COMPILERS * named, doubtful=not dry[goal].runs_its_own)

    for goal in (goal for goal in goals if dry[goal].runs and (goal or dry[goal].programs)):
        which = f"The target `{goal}`" if goal else "The default target"
        guess = f"{which} runs something, which may be the tests: check `steps`."
        # A target that builds nothing may rely on the default one.
        setup = [] if dry[goal].programs else [build]
        # A script that runs the programs may not be declared to need them, and would start early.
        racing = BUILD[-1] if dry[goal].programs and not dry[goal].runs_its_own else None
        step = [each for each in make(goal) if each != racing]
        yield task(goal, setup, [step], "" if goal in _USUAL else guess)
    inside = ["sh", "-c", 'cd "$0" && exec "$1"', folder(source)] if source != "." else []
    for goal in goals:
        tests = (n for n in dry[goal].programs if survey.looks_like_a_test(f"{source}/{goal}/{n}"))
        if steps := [[*inside, word(os.path.join(".", name))] for name in tests]:
            guess = "No target runs tests. `steps` runs the programs that are named like tests."
            yield task(goal, [make(goal)], steps, guess)
    yield task("", [build], [], f"No target runs tests. {NO_TESTS}")

"""Autoconf, with or without Automake. The copy is configured, and then make is asked."""

from __future__ import annotations

import os
import re
import shlex

from sanmatrix import files
from sanmatrix.commands.starters import make
from sanmatrix.commands.starters.scratch import NoAnswerError, Scratch, until_tests
from sanmatrix.commands.starters.task import NO_TESTS, Proposal, commands, unasked, word

FILES = ("configure.ac", "configure.in")
_BUILD = ["make", "-C", "{dir}", "-j{jobs}"]


def _task(words: list[str], target: str | None) -> Proposal:
    script = 'cd "$SANMATRIX_DIR"; test -f Makefile || "$OLDPWD/configure"'
    configure = ["sh", "-ec", " ".join([script, *map(word, map(shlex.quote, words))])]
    setup = [["sh", "-c", "test -f configure || autoreconf -i"], configure, _BUILD]
    steps = [[*_BUILD, "-k", target]] if target else []
    guess = "" if target else f"Its makefiles have no tests. {NO_TESTS}"
    return commands("an Autotools project", setup, steps, guess=guess)


def _test_target(scratch: Scratch, words: list[str]) -> str | None:
    build = files.fresh_folder(scratch.folder / "autotools")
    scratch.ask(scratch.copy / "configure", *words, cwd=build)
    if not (scratch.copy / "Makefile.am").is_file():
        return make.usual_target(scratch, build)
    # Automake always has the target. Its tests are in each folder's variables and rules.
    printed = scratch.attempt("make", "-pnk", "check", cwd=build).stdout
    return "check" if re.search(rb"(?m)^(TESTS = \s*\S|check-local:)", printed) else None


def propose(scratch: Scratch, source: str) -> Proposal | None:
    if source != ".":
        return None
    try:
        if not (scratch.copy / "configure").is_file():
            scratch.ask("autoreconf", "-i")
        target, words = _test_target(scratch, []), []
        if not target:
            offered = os.fsdecode(scratch.ask(scratch.copy / "configure", "--help"))
            flips = {each: each for each in re.findall(r"--enable-[a-z][\w-]*test[\w-]*", offered)}
            words = until_tests(flips, lambda some: bool(_test_target(scratch, some)))
            target = _test_target(scratch, words) if words else None
    except NoAnswerError as error:
        return unasked(_task([], "check"), error)
    return _task(words, target)

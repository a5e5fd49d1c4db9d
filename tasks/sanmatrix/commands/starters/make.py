"""A plain makefile."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import INTERCEPT, NO_TESTS, Task, commands

WHY = """\
# Make builds in the source tree: -B rebuilds what another cell left, and cells must not run at
# the same time. If the Makefile can build elsewhere, pass it {dir}. Otherwise run
# `make clean` afterwards, or your own build will go on using the sanitized objects.
"""
BUILD = ["make", "-B", "-j{jobs}"]
_NAMES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"^([^\s#:=][^#:=\n]*)::?(?![:=])([^#;\n]*)", re.MULTILINE)
_COMPILER = re.compile(r"^[^#\n]*(?<![\w.$-])(gcc|g\+\+|cc|c\+\+|clang)(?![\w.=-])", re.MULTILINE)


def text_in(folder: Path) -> str:
    return next(filter(None, (survey.read(folder / name) for name in _NAMES)), "")


def _prerequisites(text: str) -> dict[str, str]:
    return {name: rest.strip() for names, rest in _RULE.findall(text) for name in names.split()}


def test_target(text: str) -> str | None:
    targets = _prerequisites(text)
    return next((name for name in ("check", "test", "tests") if name in targets), None)


def propose(root: Path) -> Task | None:
    if not (text := text_in(root)):
        return None
    target = test_target(text)
    setup = [["./configure"]] if (root / "configure").is_file() else []
    # A target that depends on nothing expects the build to be there.
    setup += [] if target and _prerequisites(text)[target] else [BUILD]
    steps = [[*BUILD, target]] if target else []
    guess = "" if target else f"The makefile has no `check` or `test` target. {NO_TESTS}"
    if target == "tests":
        guess = "The target `tests` may build the tests without running them: check `steps`."
    others = survey.texts_named(root, rf"{'|'.join(_NAMES)}|.*\.mk").values()
    return Task(
        found=f"a makefile with a `{target}` target" if target else "a makefile",
        toml=commands(setup, steps, WHY)
        + (INTERCEPT if any(map(_COMPILER.search, others)) else ""),
        guess=guess,
        has_tests=bool(target),
    )

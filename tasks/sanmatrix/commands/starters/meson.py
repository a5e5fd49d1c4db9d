"""Meson, which is asked through its introspection."""

from __future__ import annotations

import functools
import json
import os
import shutil
from typing import Any

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.scratch import NoAnswerError, Scratch, until_tests
from sanmatrix.commands.starters.task import NO_TESTS, Proposal, commands, folder, unasked, word

FILES = ("meson.build",)
_WHY = """\
# The build type "plain" adds no -O flag to the cell's. Clang leaves the sanitizer's symbols
# undefined in a shared library, which b_lundef would forbid.
"""
_OPTIONS = ["--buildtype=plain", "-Db_lundef=false"]
_BUILD = ["meson", "compile", "-C", "{dir}", "-j", "{jobs}"]
_TEST = ["meson", "test", "-C", "{dir}", "--print-errorlogs", "--num-processes", "{jobs}"]
_OVER = {False: "true", True: "false", "disabled": "enabled", "auto": "enabled"}


def _introspect(scratch: Scratch, source: str, words: tuple[str, ...]) -> Any:
    build = scratch.folder / "meson"
    shutil.rmtree(build, ignore_errors=True)
    scratch.ask("meson", "setup", build, source, *_OPTIONS, *words)
    return json.loads(scratch.ask("meson", "introspect", "--all", build))


def propose(scratch: Scratch, source: str) -> Proposal:
    asked = functools.cache(functools.partial(_introspect, scratch, source))
    configure = ["meson", "setup", "{dir}", *([folder(source)] if source != "." else []), *_OPTIONS]
    try:
        flips = {
            each["name"]: f"-D{each['name']}={_OVER[each['value']]}"
            for each in asked(())["buildoptions"]
            if each["section"] == "user" and each["type"] in ("boolean", "combo")
            if each["value"] in _OVER
        }
    except NoAnswerError as error:
        return unasked(commands("a Meson project", [configure, _BUILD], [_TEST], _WHY), error)

    def count(words: list[str]) -> int:
        return len(asked(tuple(words))["tests"])

    words = [] if count([]) else until_tests(flips, count)
    steps, guess = [_TEST], ""
    if not count(words):
        targets = asked(())["targets"]
        programs = (each["filename"][0] for each in targets if each["type"] == "executable")
        paths = (os.path.relpath(path, scratch.folder / "meson") for path in programs)
        steps = [[f"{{dir}}/{word(path)}"] for path in paths if survey.looks_like_a_test(path)]
        guess = "Meson knows no tests. "
        guess += "`steps` runs the programs that are named like tests." if steps else NO_TESTS
    setup = [[*configure, *map(word, words)], _BUILD]
    return commands("a Meson project", setup, steps, _WHY, guess=guess)

"""Autoconf, with or without Automake."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix.commands.starters import make, survey
from sanmatrix.commands.starters.task import NO_TESTS, Task, commands

_CONFIGURE = 'cd "$SANMATRIX_DIR"; test -f Makefile || "$OLDPWD/configure"'
_AUTOMAKE_TESTS = re.compile(r"^\s*(TESTS\s*\+?=|check-local\s*:|check\s*:)", re.MULTILINE)


def propose(root: Path) -> Task | None:
    if not any((root / name).is_file() for name in ("configure.ac", "configure.in")):
        return None
    guess = ""
    if automake := survey.texts_named(root, r".*\.am").values():
        target = "check" if any(map(_AUTOMAKE_TESTS.search, automake)) else None
    else:
        target = make.test_target(survey.read(root / "Makefile.in"))
        guess = "Without Automake it may not build outside its sources: check `setup`."
    build = ["make", "-C", "{dir}", "-j{jobs}"]
    setup = [["sh", "-c", "test -f configure || autoreconf -i"], ["sh", "-ec", _CONFIGURE], build]
    return Task(
        found="an Autotools project",
        toml=commands(setup, [[*build, "-k", target]] if target else []),
        guess=guess if target else f"Its makefiles have no tests. {NO_TESTS}",
        has_tests=bool(target),
    )

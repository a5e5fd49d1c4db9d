"""Meson."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix.commands.starters import survey, switches
from sanmatrix.commands.starters.task import NO_TESTS, Task, commands

_WHY = """\
# The build type "plain" adds no -O flag to the cell's. Clang leaves the sanitizer's symbols
# undefined in a shared library, which b_lundef would forbid.
"""
_OPTION = re.compile(r"option\s*\(\s*'([\w-]+)'[^)]*?type\s*:\s*'(boolean|feature)'")


def propose(root: Path) -> Task | None:
    if not (root / "meson.build").is_file():
        return None
    options = survey.read(root / "meson.options") or survey.read(root / "meson_options.txt")
    configure = ["meson", "setup", "{dir}", "--buildtype=plain", "-Db_lundef=false"]
    for name, kind in _OPTION.findall(options):
        if switches.builds_tests(name):
            configure.append(f"-D{name}={'true' if kind == 'boolean' else 'enabled'}")
    texts = survey.texts_named(root, r"meson\.build").values()
    tested = any(re.search(r"(?m)^[^#\n]*\btest\s*\(", text) for text in texts)
    test = ["meson", "test", "-C", "{dir}", "--print-errorlogs", "--num-processes", "{jobs}"]
    build = ["meson", "compile", "-C", "{dir}", "-j", "{jobs}"]
    return Task(
        found="a Meson project",
        toml=commands([configure, build], [test] if tested else [], _WHY),
        guess="" if tested else f"No meson.build calls test(). {NO_TESTS}",
        has_tests=tested,
    )

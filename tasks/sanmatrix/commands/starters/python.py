"""A Python package with an extension in C or C++."""

from __future__ import annotations

import re
from pathlib import Path

import tomli

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import NO_TESTS, Task, commands, folder

_MORE = """\
# Python itself is not sanitized, so it gets the sanitizer's runtime first. Its own allocator would
# hide small objects from the sanitizer, and it does not free all at its end.
preload = true
env = { PYTHONMALLOC = "malloc", PYTHONPATH = "{dir}/lib", PYTHONSAFEPATH = "1" }
options = { detect_leaks = 0 }
"""
_NATIVE = re.compile(r"ext[_-]modules|mesonpy|scikit_build_core")


def _needs_only_setuptools(pyproject: str) -> bool:
    try:
        needed = tomli.loads(pyproject).get("build-system", {}).get("requires", ())
    except tomli.TOMLDecodeError:
        return False
    return all(name in ("setuptools", "wheel") for name in needed)


def _build(script: str, pyproject: str) -> list[str]:
    # By default setuptools builds in the source tree, where the next build would find the objects.
    if script and _needs_only_setuptools(pyproject):
        return ["python3", "setup.py", "build", "--build-base={dir}/temp", "--build-lib={dir}/lib"]
    elsewhere = "--config-settings=--build-option=build --build-base={dir}/temp"
    pip = ["python3", "-m", "pip", "install", "--target={dir}/lib", "."]
    return pip if re.search("mesonpy|scikit_build_core", pyproject) else [*pip, elsewhere]


def propose(root: Path) -> Task | None:
    script, pyproject = (survey.read(root / name) for name in ("setup.py", "pyproject.toml"))
    if not _NATIVE.search(script + pyproject):
        return None
    tests = survey.texts_named(root, r"test.*\.py|.*_test\.py")
    config = pyproject + survey.read(root / "tox.ini") + survey.read(root / "setup.cfg")
    plain = all("unittest" in text and "pytest" not in text for text in tests.values())
    # `append` keeps the package's sources from hiding its build.
    steps = [["python3", "-m", "pytest", "--import-mode=append"]]
    if plain and "pytest" not in config:
        folders = sorted({folder(path.parent) for path in tests})
        steps = [["python3", "-m", "unittest", "discover", "-s", each] for each in folders]
    return Task(
        found="a Python extension",
        toml=commands([_build(script, pyproject)], steps if tests else []) + _MORE,
        guess="" if tests else f"No file is named test*.py. {NO_TESTS}",
        has_tests=bool(tests),
    )

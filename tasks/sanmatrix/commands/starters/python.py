"""A Python package with an extension in C or C++."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli

from sanmatrix.commands.starters import survey
from sanmatrix.commands.starters.task import NO_TESTS, Proposal, commands, folder

_MORE = """\
# Python itself is not sanitized, so it gets the sanitizer's runtime first. Its own allocator would
# hide small objects from the sanitizer, and it does not free all at its end.
preload = true
env = { PYTHONMALLOC = "malloc", PYTHONPATH = "{dir}/lib", PYTHONSAFEPATH = "1" }
options = { detect_leaks = 0 }
"""
# Build back ends that exist for extensions, and that keep their objects out of the source tree.
_NATIVE_BACKENDS = ("mesonpy", "scikit_build_core")


def _table(data: Any, *keys: str) -> dict[str, Any]:
    """Return the table under these keys, or an empty one."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _has_native_backend(system: Mapping[str, Any]) -> bool:
    return str(system.get("build-backend")).startswith(_NATIVE_BACKENDS)


def _build(script: str, system: Mapping[str, Any]) -> list[str]:
    # By default setuptools builds in the source tree, where the next build would find the objects.
    if script and all(name in ("setuptools", "wheel") for name in system.get("requires", ())):
        return ["python3", "setup.py", "build", "--build-base={dir}/temp", "--build-lib={dir}/lib"]
    elsewhere = "--config-settings=--build-option=build --build-base={dir}/temp"
    pip = ["python3", "-m", "pip", "install", "--target={dir}/lib", "."]
    return pip if _has_native_backend(system) else [*pip, elsewhere]


def propose(root: Path) -> Proposal | None:
    script, pyproject = (survey.read(root / name) for name in ("setup.py", "pyproject.toml"))
    try:
        tables = tomli.loads(pyproject)
    except tomli.TOMLDecodeError:
        tables = {}
    system = _table(tables, "build-system")
    if not (
        "ext_modules" in script
        or "ext-modules" in _table(tables, "tool", "setuptools")
        or _has_native_backend(system)
    ):
        return None
    tests = survey.texts_named(root, r"test.*\.py|.*_test\.py")
    config = pyproject + survey.read(root / "tox.ini") + survey.read(root / "setup.cfg")
    plain = all("unittest" in text and "pytest" not in text for text in tests.values())
    # `append` keeps the package's sources from hiding its build.
    steps = [["python3", "-m", "pytest", "--import-mode=append"]]
    if plain and "pytest" not in config:
        folders = sorted({folder(path.parent) for path in tests})
        steps = [["python3", "-m", "unittest", "discover", "-s", each] for each in folders]
    setup = [_build(script, system)]
    guess = "" if tests else f"No file is named test*.py. {NO_TESTS}"
    return commands("a Python extension", setup, steps if tests else [], more=_MORE, guess=guess)

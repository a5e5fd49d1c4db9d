"""Writes a first noxfile.py, matrix.toml and workflow for a project. It overwrites nothing."""

from __future__ import annotations

import glob
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sanmatrix.commands import survey, workflow
from sanmatrix.commands.arguments import Parser
from sanmatrix.errors import UsageError

_REGISTER = 'import sanmatrix\n\nsanmatrix.register("matrix.toml")\n'
_NOXFILE = f"# Each cell of matrix.toml becomes a session; `nox --list` shows them.\n{_REGISTER}"

_HEAD = """\
# Each task runs once for every combination of these axes. Paths start at this file's folder.
# `nox -s cells` shows the grid, and `nox -s sanitize` runs this machine's part of it.

[matrix]
sanitizer = ["{sanitizer}"]  # also, for example: "tsan", "msan", "lsan"
opt = ["O0", "O2"]

[tasks.sanitize]
"""

_COMPILER = """
# For a language of your own, describe its compiler and give a `programs` task its files.
# [compilers.mylang]
# suffixes = [".my"]
# emits = "llvm-ir"  # sanmatrix instruments, optimises and links it
# build = [["{root}/mylangc", "{src}", "-o", "{out}"]]
"""

_COMMAND = """\
# The commands get the cell's compilers and flags in CC, CXX, CFLAGS, CXXFLAGS, LDFLAGS and
# Cargo's variables. {dir} is a build folder of the cell's own. A report from any process that
# `steps` starts fails the cell, even if the tests pass.
kind = "command"
"""

_CARGO = """\
setup = [["cargo", "test", "--workspace", "--no-run"]]
steps = [["cargo", "test", "--workspace", "--no-fail-fast"]]
"""

_CMAKE = """\
# The build type "None" adds no -O flag to the cell's.
setup = [
  ["cmake", "-S", ".", "-B", "{dir}", "-DCMAKE_BUILD_TYPE=None"],
  ["cmake", "--build", "{dir}"],
]
steps = [["ctest", "--test-dir", "{dir}", "--output-on-failure"]]
"""

_MESON = """\
# The build type "plain" adds no -O flag to the cell's. Clang leaves the sanitizer's symbols
# undefined in a shared library, which b_lundef would forbid.
setup = [
  ["meson", "setup", "{dir}", "--buildtype=plain", "-Db_lundef=false"],
  ["meson", "compile", "-C", "{dir}"],
]
steps = [["meson", "test", "-C", "{dir}", "--print-errorlogs"]]
"""

_MAKE = """\
# Make builds in the source tree: -B rebuilds what another cell left, and cells must not run at
# the same time. If the Makefile can build elsewhere, pass it {dir}. Otherwise run
# `make clean` afterwards, or your own build will go on using the sanitized objects.
"""

_INTERCEPT = """\
# The Makefile names its own compiler, so the cell's is put first on PATH under these names.
intercept = ["gcc", "cc", "clang"]
"""

_PROGRAMS = """\
# Each file is built and run. It passes if it exits 0 with no sanitizer report, and prints
# what <file>.expected holds, if there is one.
kind = "programs"
"""


@dataclass(frozen=True)
class _Task:
    found: str
    toml: str
    sanitizer: str = "asan+ubsan"
    # What the user must do before the task can pass.
    advice: str = ""


def _string(text: str) -> str:
    # JSON's escapes are TOML's too, but JSON leaves DEL as it is.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _array(key: str, items: Sequence[str]) -> str:
    line = f"{key} = [{', '.join(map(_string, items))}]\n"
    tall = "".join([f"{key} = [\n", *(f"  {_string(item)},\n" for item in items), "]\n"])
    return line if len(line) <= 100 else tall


def _literal(path: PurePosixPath) -> str:
    """A glob for this path. A pattern cannot spell a backslash or a byte that is not UTF-8."""
    return re.sub(r"[\\\ud800-\udfff]", "?", glob.escape(str(path)).replace("{", "[{]"))


def _patterns(root: Path, paths: Sequence[PurePosixPath]) -> list[str]:
    """A wildcard wherever it matches only wanted files, so that new files are picked up."""
    groups: dict[str, list[PurePosixPath]] = {}
    for path in paths:
        wildcard = str(PurePosixPath(_literal(path.parent), f"*{path.suffix}"))
        groups.setdefault(wildcard, []).append(path)
    patterns: list[str] = []
    for wildcard, group in groups.items():
        exact = len(glob.glob(wildcard, root_dir=root)) == len(group)
        patterns += [wildcard] if exact else map(_literal, group)
    return patterns


def _include_flag(folder: PurePosixPath) -> str:
    escaped = re.sub(r"\{\w+\}", r"{\g<0>}", str(folder))
    return f"-I{PurePosixPath('{root}', escaped)}"


def _make(root: Path) -> Iterator[_Task]:
    names = ("GNUmakefile", "makefile", "Makefile")
    text = next(filter(None, (survey.read(root / name) for name in names)), "")
    rules = re.findall(r"^([^\s#:=][^#:=\n]*):(?!:*=)", text, re.MULTILINE)
    targets = {target for rule in rules for target in rule.split()}
    own_compiler = re.search(r"^(CC|CXX) *:*=", text, re.MULTILINE)
    for target in ("check", "test"):
        if target in targets:
            toml = f'{_COMMAND}{_MAKE}steps = [["make", "-B", "{target}"]]\n'
            found = f"a Makefile with a `{target}` target"
            yield _Task(found, toml + (_INTERCEPT if own_compiler else ""))


def _loose(root: Path) -> Iterator[_Task]:
    seen = survey.survey(root)
    if not seen.programs:
        return
    toml = _PROGRAMS + _array("include", _patterns(root, seen.programs))
    if seen.sources:
        toml += "# Built once a cell, and linked into each program.\n"
        toml += _array("sources", _patterns(root, seen.sources))
    if flags := [*map(_include_flag, seen.header_folders), *(["-lm"] if seen.needs_libm else [])]:
        toml += _array("flags", flags)
    toml += 'timeout = 10  # seconds a program\n# cwd = "{root}"  # default: a scratch folder\n'
    count = len(seen.programs)
    found = f"{count} program{'s' * (count != 1)} with a `main`"
    # UBSan is a part of clang's C and C++ front end.
    only_others = all(path.suffix in (".rs", ".ll") for path in seen.programs)
    yield _Task(found, toml, "asan" if only_others else "asan+ubsan")


def _candidates(root: Path) -> Iterator[_Task]:
    """The ways to test the project, best first."""
    if (root / "Cargo.toml").is_file():
        yield _Task("a Cargo project", _COMMAND + _CARGO, "asan")
    cmake = survey.read(root / "CMakeLists.txt")
    if re.search(r"^[^#\n]*(enable_testing|include\s*\(\s*CTest)", cmake, re.I | re.MULTILINE):
        yield _Task("a CMake project", _COMMAND + _CMAKE)
    if (root / "meson.build").is_file():
        yield _Task("a Meson project", _COMMAND + _MESON)
    yield from _make(root)
    if cmake:
        advice = "CMakeLists.txt does not call enable_testing(). Edit it if ctest finds no tests."
        yield _Task("a CMake project", _COMMAND + _CMAKE, advice=advice)
    yield from _loose(root)
    yield _Task(
        "no build system and no program with a `main`",
        f'{_PROGRAMS}include = ["tests/*.c"]\n',
        advice="Edit `include` in matrix.toml so that it names your test programs.",
    )


def _create(path: Path, text: str) -> bool:
    """Write a new file, and say whether the name was free."""
    # On Windows, an exclusive create follows a dangling link.
    if os.path.lexists(path):
        return False
    try:
        with path.open("xb") as stream:
            stream.write(text.encode("utf-8", "backslashreplace"))
    except FileExistsError:
        return False
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}.") from None
    return True


def _write_workflow(root: Path, requirement: str) -> None:
    path = root / workflow.PATH
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}.") from None
    if not _create(path, workflow.render(requirement)):
        print(f"Kept {path}, which exists already.")
    elif requirement:
        print(f"Wrote {path}, which installs {requirement}")
    else:
        print(
            f"Wrote {path}, but it cannot run yet: it is unknown where a runner can get sanmatrix, "
            f"which is not published. Set SANMATRIX_REQUIREMENT in it, as in {workflow.EXAMPLE}"
        )
    top = next(
        (f for f in (root.resolve(), *root.resolve().parents) if (f / ".git").exists()), None
    )
    if top and top != root.resolve():
        print(f"GitHub reads workflows only in {top}, and this one expects matrix.toml there.")


def command(words: Sequence[str]) -> None:
    """`init` with the words of its command line."""
    parser = Parser("python -m sanmatrix init")
    parser.add_argument("folder", nargs="?", default=".", help="the top folder of the project")
    parser.flag("--workflow", f"write {workflow.PATH} too")
    parser.option("--install", "where the workflow's pip gets sanmatrix", metavar="URL")
    options = parser.read(words)
    if options.install is not None and not options.workflow:
        raise UsageError("--install is for the workflow. Add --workflow.")
    requirement = None
    if options.install is not None:
        requirement = workflow.checked(options.install)
    elif options.workflow:
        requirement = workflow.installed_from() or ""
    main(Path(options.folder), requirement)


def main(root: Path, requirement: str | None = None) -> None:
    """With a `requirement`, the workflow is written too. An empty one is left for the user."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Name the top folder of your project.")
    matrix, noxfile = root / "matrix.toml", root / "noxfile.py"
    task = next(_candidates(root))
    advice = f"# {task.advice}\n" if task.advice else ""
    text = _HEAD.format(sanitizer=task.sanitizer) + advice + task.toml + _COMPILER
    if fresh := _create(matrix, text):
        print(f"Found {task.found}.\nWrote {matrix}. {task.advice}".strip())
    else:
        print(f"Kept {matrix}, which exists already.")
    if _create(noxfile, _NOXFILE):
        print(f"Wrote {noxfile}.")
    elif re.search(r"^\s*sanmatrix\.register\(", survey.read(noxfile), re.MULTILINE):
        print(f"Kept {noxfile}, which registers a matrix already.")
    else:
        print(f"Kept {noxfile}, which exists already. Add these lines to it:\n\n{_REGISTER}")
    if requirement is not None:
        _write_workflow(root, requirement)
    words = ["nox", *(["-f", str(noxfile)] if root != Path() else [])]
    words += ["-s", "sanitize" if fresh else "cells"]
    print("Next:", subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))

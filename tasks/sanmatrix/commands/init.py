"""Writes a first noxfile.py, matrix.toml and workflow for a project. It overwrites nothing."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import string
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.commands import starters, workflow
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.starters import survey
from sanmatrix.errors import UsageError
from sanmatrix.sanitizers.platforms import PLATFORMS, host_name
from sanmatrix.sanitizers.table import FOR_RACES, SANITIZERS

_REGISTER = 'import sanmatrix\n\nsanmatrix.register("matrix.toml")\n'
_NOXFILE = f"# Each cell of matrix.toml becomes a session; `nox --list` shows them.\n{_REGISTER}"
_MATRIX = Path(__file__).parent / "starters" / "matrix.toml.in"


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
    texts, stage = workflow.render(requirement), root / workflow.STAGE_PATH
    if (fresh := _create(path, texts[workflow.PATH])) or workflow.STAGE_PATH in survey.read(path):
        wrote = _create(stage, texts[workflow.STAGE_PATH])
        print(f"Wrote {stage}." if wrote else f"Kept {stage}, which exists already.")
    if not fresh:
        print(f"Kept {path}, which exists already.")
    elif requirement:
        print(f"Wrote {path}, which installs {requirement}")
    else:
        print(
            f"Wrote {path}, but it cannot run yet: it is unknown where a runner can get sanmatrix, "
            f"which is not published. Set SANMATRIX_REQUIREMENT in it, as in {workflow.EXAMPLE}"
        )
    here = root.resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    if top != here:
        print(f"GitHub reads workflows only in {top}, and this one expects matrix.toml there.")


def _has_our_nox() -> bool:
    found = shutil.which("nox")
    return found is not None and Path(found).is_relative_to(sys.prefix)


def command(words: Sequence[str]) -> None:
    """Run `init` with the words of its command line."""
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


def _write_matrix(path: Path) -> None:
    task = starters.best_for(path.parent)
    guess = f"This is a guess. {task.guess}\n" if task.guess else ""
    host = PLATFORMS.get(host_name())
    sanitizer = "asan" if host and host.gap(SANITIZERS[task.sanitizer]) else task.sanitizer
    template = string.Template(_MATRIX.read_text("utf-8"))
    races = survey.starts_threads(path.parent) and not (host and host.gap(FOR_RACES))
    text = template.substitute(
        sanitizer='", "'.join([sanitizer, *[FOR_RACES.name] * races]), task=task.text
    )
    if not _create(path, text):
        raise UsageError(f"{path} was made meanwhile, and is kept.")
    print(f"Found {task.found}.\nWrote {path}.\n{guess}".strip())


def main(root: Path, requirement: str | None = None) -> None:
    """Write the project's files, and the workflow too if a `requirement` is given."""
    if not root.is_dir():
        raise UsageError(f"{root} is not a folder. Name the top folder of your project.")
    matrix, noxfile = root / "matrix.toml", root / "noxfile.py"
    if fresh := not os.path.lexists(matrix):
        _write_matrix(matrix)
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
    # pipx and uvx install this command alone, where no Nox could import the package.
    if Path(sys.argv[0]).stem == "sanmatrix" and not _has_our_nox():
        words = ["sanmatrix", *(["--matrix", str(matrix)] if root != Path() else [])]
        words += ["run", "sanitize"] if fresh else ["cells"]
    print("Next:", subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))

"""Runs a task's `setup`, and tells a broken project from a machine that lacks something."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cell import checking
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.frontends.project import wrong_compiler
from sanmatrix.frontends.unjudged import say_reports
from sanmatrix.judge.attempts import Attempt, BuildAttempt, Obstructed
from sanmatrix.matrix import placeholders

# How compilers, linkers, shells and build systems stop for something that is not there.
_LACKS = re.compile(
    r"fatal error: .*(file not found|No such file)|unable to find library|cannot find -l"
    r"|: (command )?not found$|^\S*make\S*: \S+: No such file or directory|Can't exec "
    r"|^  Could NOT find |^  Could not find a package|^  .*required packages? .*not found"
    r"|^  CMake [\d.]+ or higher is required|^  Cannot find source file|^  The source directory"
    r"|ERROR: (Dependency|Program|Subproject|.*library) .*not found|ERROR: Meson version is"
    r"|^configure: error: |possibly undefined macro|Libtool library used but"
    r"|was not found in the pkg-config search path|^ModuleNotFoundError"
    r"|^error: (no matching package|failed to (get|download|load source)|rustc .* is not supported)"
    r"|Could not resolve host|No matching distribution found",
    re.MULTILINE,
)
_NOT_CLANGS = re.compile(r"error: unknown (argument|warning option)|error: unsupported option")


def _line_with(pattern: re.Pattern[str], lines: list[str]) -> str | None:
    return next((line.strip()[:300] for line in lines if pattern.search(line)), None)


def _lack(said: list[str]) -> str | None:
    """Return what the output says the machine or the task lacks, if it says so."""
    if cure := wrong_compiler("\n".join(said)):
        return cure
    if line := _line_with(_NOT_CLANGS, said):
        return f"the build is written for another compiler than clang: {line}"
    # lld writes through a mapping, so it gets a signal where others get an error.
    if any("unable to execute command: Bus error" in line for line in said):
        return "a tool of the build got a bus error. Is the disk full?"
    # What a build went on after is not what stopped it.
    if line := _line_with(_LACKS, said[-200:]):
        return f"something that the build needs is missing: {line}"
    return None


def run(
    run: AnyRun,
    values: placeholders.Values,
    env: Mapping[str, str],
    timeout: float,
    logs: Path | None = None,
) -> Attempt | None:
    """Return the attempt of the command that failed, if one did. `logs` gets the sanitizers'."""
    space, log, path = run.space, "", run.space.results / "setup.log"
    try:
        for number, command in enumerate(run.settings.setup, 1):
            name, argv = f"setup-{number}", placeholders.fill_words(command, values)
            space.emit(Note(f"{name}: {shlex.join(argv)}"))
            build = Build(space.scratch, space.root, {**space.env, **env})
            try:
                build.run(argv, timeout=timeout)
            except ToolError as error:
                return Obstructed(id=name, why=f"{error}. Is it installed?")
            except BuildError as error:
                failure = replace(checking.failure_of(error, path, space.root), broke_down=False)
                failure = replace(failure, lack=None if error.hung else _lack(error.said))
                return BuildAttempt(id=name, failure=failure, rerun=run.rerun())
            finally:
                log += build.log
            say_reports(space, name, build.log, logs)
            for each in logs.glob("*") if logs else ():
                each.unlink()
    finally:
        files.write_atomic(path, log)
    return None

"""The tools that run a program in place of being compiled into it: one row each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.sanitizers.parsers import drmemory, valgrind
from sanmatrix.sanitizers.parsers.base import Parsed


@dataclass(frozen=True, kw_only=True)
class Instrumenter:
    # Its options, given the folder for its logs, whether leaks count, and its suppression file.
    options: Callable[[Path, bool, Path | None], list[str]]
    # The logs that every run leaves, if the tool started at all.
    logs: str
    parse: Callable[[Iterable[str]], Parsed]
    compile_flags: tuple[str, ...] = ()
    version_flag: str = "--version"
    # Its release on conda-forge, or else how to get it.
    release: str | None = None
    cure: str = ""


def _of_valgrind(logs: Path, leaks: bool, suppressions: Path | None) -> list[str]:
    words = [
        # A .valgrindrc could switch checks off.
        "--command-line-only=yes",
        "--tool=memcheck",
        "--quiet",
        "--vgdb=no",
        "--trace-children=yes",
        "--num-callers=30",
        # By default it stops reporting after 1,000 different errors.
        "--error-limit=no",
        # Otherwise it drops a load whose value is not used, and a closed library's lines.
        "--px-default=allregs-at-each-insn",
        "--keep-debuginfo=yes",
        "--xml=yes",
        f"--xml-file={logs}/valgrind.%p.xml",
        f"--log-file={logs}/valgrind.%p.log",
    ]
    if leaks:
        words += ["--leak-check=full", "--show-leak-kinds=definite"]
    else:
        # With XML it always searches for leaks, whatever --leak-check says.
        words += ["--show-leak-kinds=none", "--errors-for-leak-kinds=none"]
    return words + ([f"--suppressions={suppressions}"] if suppressions else [])


def _of_drmemory(logs: Path, leaks: bool, suppressions: Path | None) -> list[str]:
    # Without -batch it opens Notepad.
    words = ["-batch", "-quiet", "-report_max", "-1", "-report_leak_max", "-1"]
    words += ["-logdir", str(logs), *([] if leaks else ["-no_count_leaks"])]
    return words + (["-suppress", str(suppressions)] if suppressions else [])


# Both keep the program's exit code, so only their logs tell of an error.
WRAPPERS = {
    "valgrind": Instrumenter(
        options=_of_valgrind,
        logs="valgrind.*",
        release="3.27.1",
        parse=valgrind.parse,
        # Valgrind 3.19 cannot read clang's DWARF 5.
        compile_flags=("-gdwarf-4",),
    ),
    "drmemory": Instrumenter(
        options=_of_drmemory,
        logs="*/results.txt",
        version_flag="-version",
        cure="Install Dr. Memory, and put its bin64 on PATH.",
        parse=drmemory.parse,
    ),
}

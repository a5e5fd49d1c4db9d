"""The tools that run a program in place of being compiled into it: one row each."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sanmatrix.sanitizers.parsers import drmemory, valgrind
from sanmatrix.sanitizers.parsers.base import Parsed


@dataclass(frozen=True, kw_only=True)
class Instrumenter:
    # Its options. `{logs}` is the folder for its logs.
    options: tuple[str, ...]
    with_leaks: tuple[str, ...]
    without_leaks: tuple[str, ...]
    suppress: tuple[str, ...]
    # The logs that every run leaves, if the tool started at all.
    logs: str
    parse: Callable[[Iterable[str]], Parsed]
    compile_flags: tuple[str, ...] = ()
    version_flag: str = "--version"
    # Its release on conda-forge, or else how to get it.
    release: str | None = None
    cure: str = ""

    def arguments(self, logs: str, leaks: bool, suppressions: str | None) -> list[str]:
        words = [word.format(logs=logs) for word in self.options]
        words += self.with_leaks if leaks else self.without_leaks
        words += [word.format(file=suppressions) for word in self.suppress if suppressions]
        return [*words, "--"]


# Both keep the program's exit code, so only their logs tell of an error.
WRAPPERS = {
    "valgrind": Instrumenter(
        options=(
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
            "--xml-file={logs}/valgrind.%p.xml",
            "--log-file={logs}/valgrind.%p.log",
        ),
        with_leaks=("--leak-check=full", "--show-leak-kinds=definite"),
        # With XML it always searches for leaks, whatever --leak-check says.
        without_leaks=("--show-leak-kinds=none", "--errors-for-leak-kinds=none"),
        suppress=("--suppressions={file}",),
        logs="valgrind.*",
        release="3.27.1",
        parse=valgrind.parse,
        # Valgrind 3.19 cannot read clang's DWARF 5.
        compile_flags=("-gdwarf-4",),
    ),
    "drmemory": Instrumenter(
        # Without -batch it opens Notepad.
        options=(
            "-batch",
            "-quiet",
            "-report_max",
            "-1",
            "-report_leak_max",
            "-1",
            "-logdir",
            "{logs}",
        ),
        with_leaks=(),
        without_leaks=("-no_count_leaks",),
        suppress=("-suppress", "{file}"),
        logs="*/results.txt",
        version_flag="-version",
        cure="Install Dr. Memory, and put its bin64 on PATH.",
        parse=drmemory.parse,
    ),
}

"""`python -m sanmatrix`: `init`, and the sessions of a matrix without a noxfile."""

from __future__ import annotations

import importlib
import importlib.metadata
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import ConfigError, SanmatrixError, StoppedError, UsageError, unknown
from sanmatrix.kinds import load
from sanmatrix.matrix.expand import COMMANDS
from sanmatrix.reports.text import for_log

_INTERRUPTED = 130
_HELP = {"-h", "--help"}
_SUMMARIES = {
    "init [FOLDER]": "Write a noxfile.py and a matrix.toml for a project.",
    "  --workflow": "Write a workflow for GitHub Actions too.",
    "  --install URL": "Where that workflow's pip gets sanmatrix.",
    "run SESSION [options]": "Run a task, a group of its cells, or one cell.",
    **COMMANDS,
}
_USAGE = "\n".join(
    [
        "usage: python -m sanmatrix [--matrix FILE] COMMAND ...",
        "",
        *(f"  {name:24}{summary}" for name, summary in _SUMMARIES.items()),
        "",
        f"  {'--matrix FILE':24}The matrix to read; the default is matrix.toml.",
        f"  {'--version':24}Print the version.",
        f"  {'--help':24}Print this text; after a command or a session, its options.",
    ]
)


def _version() -> str:
    try:
        return importlib.metadata.version("sanmatrix")
    except importlib.metadata.PackageNotFoundError:
        return "(not installed; run from source)"


def _dispatch(words: list[str]) -> None:
    path = None
    if words and words[0].partition("=")[0] == "--matrix":
        _, joined, path = words.pop(0).partition("=")
        path = words.pop(0) if words and not joined else path
        if not path:
            raise UsageError("--matrix needs a file.")
    if not words:
        raise UsageError(f"a command is needed.\n{_USAGE}")
    command, *words = words
    if command in _HELP or (command in ("init", "run") and _HELP & set(words[:1])):
        print(_USAGE)
    elif command == "--version":
        print("sanmatrix", _version())
    elif command == "init":
        if path:
            raise UsageError("init takes a folder, not --matrix: python -m sanmatrix init FOLDER")
        importlib.import_module("sanmatrix.commands.init").command(words)
    elif command == "run" or command in COMMANDS:
        _call(command, words, path or "matrix.toml")
    else:
        raise UsageError(unknown("command", command, ["init", "run", *COMMANDS]))


def _call(command: str, words: list[str], path: str) -> None:
    names = []
    if command == "run":
        if not words or words[0].startswith("-"):
            raise UsageError("run needs a session. `python -m sanmatrix cells` lists them.")
        names = [words.pop(0)]
        if names[0] in COMMANDS:
            command = names.pop()
    # Nox needs `--` before the options, so a line copied from there has it.
    words = words[1:] if words[:1] == ["--"] else words
    call = Invocation(matrix=load(path), words=words, cwd=Path.cwd())
    try:
        call.run(command, names)
    except UsageError as error:
        # The parsers deliver their help this way, because a Nox session has no other.
        if not (_HELP & set(words) and str(error).startswith("usage:")):
            raise
        print(error)


def main(words: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if words is None else words))
        sys.stdout.flush()
    except (KeyboardInterrupt, StoppedError):
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (SanmatrixError, OSError) as error:
        print(for_log(str(error)), file=sys.stderr)
        return 2 if isinstance(error, ConfigError | UsageError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())

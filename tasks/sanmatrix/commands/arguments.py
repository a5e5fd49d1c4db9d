"""Reads the options that follow `--`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from sanmatrix.cell.kind import Kind
from sanmatrix.cell.request import Request, shard
from sanmatrix.errors import UsageError, unknown
from sanmatrix.facts import Shard


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit, and refuses an option that is given twice."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog=prog, allow_abbrev=False, add_help=False)
        # Whether each may be given more than once.
        self._options: dict[str, bool] = {}

    def option(self, name: str, help: str, **how: Any) -> None:
        self.add_argument(name, help=help, **how)
        self._options[name] = how.get("action") == "append"

    def flag(self, name: str, help: str) -> None:
        self.option(name, help, action="store_true")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage().strip()}")

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        if {"-h", "--help"} & set(words):
            raise UsageError(self.format_help())
        given = [word.partition("=")[0] for word in words if word.startswith("--")]
        for name in given:
            if name not in self._options:
                self.error(unknown("option", name, self._options))
            if given.count(name) > 1 and not self._options[name]:
                self.error(f"{name} is given more than once.")
        return self.parse_intermixed_args(words)


def _shard_from_environment() -> Shard | None:
    index, total = (os.environ.get(name) for name in ("TEST_SHARD", "TEST_TOTAL_SHARDS"))
    if not (index or total):
        return None
    if not (index and total):
        raise UsageError("TEST_SHARD and TEST_TOTAL_SHARDS must be set together.")
    try:
        return shard(f"{index}/{total}")
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"TEST_SHARD and TEST_TOTAL_SHARDS: {error}.") from None


def parser_for(kind: Kind) -> Parser:
    parser = Parser(f"nox -s <{kind.name} session> --")
    for name, how in kind.options.items():
        if "nargs" in how:
            parser.add_argument(name, **how)
        else:
            parser.option(f"--{name.replace('_', '-')}", **how)
    return parser


def request_for(kind: Kind, words: Sequence[str], cwd: Path = Path()) -> Request:
    values = {k: v for k, v in vars(parser_for(kind).read(words)).items() if v is not None}
    if "shard" in kind.options and "shard" not in values:
        values["shard"] = _shard_from_environment()
    values |= {name: cwd / v.expanduser() for name, v in values.items() if isinstance(v, Path)}
    return kind.request(**{**values, "only": tuple(values.get("only", ()))})

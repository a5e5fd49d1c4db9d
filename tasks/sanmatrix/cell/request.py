"""What the command line asks of a cell. A field that is an `option` declares that option."""

from __future__ import annotations

import argparse
import math
import os
import re
import secrets
from dataclasses import dataclass, field
from typing import Any

from sanmatrix.facts import Shard


def option(default: Any, help: str, **how: Any) -> Any:
    """Declare a field as an option. `how` is for argparse; a `Path` starts at the user's."""
    flag = {"action": "store_true"} if default is False else {}
    return field(default=default, metadata={"help": help, **flag, **how})


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text) or int(text) == 0:
        raise argparse.ArgumentTypeError(f'expected a whole number above 0, got "{text}"')
    return int(text)


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", text) or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f'expected a number of seconds above 0, got "{text}"')
    return float(text)


def shard(text: str) -> Shard:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not found:
        raise argparse.ArgumentTypeError(f'expected a shard as K/N, such as 2/4, got "{text}"')
    if not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"shard {text} is out of range: K counts from 1 to N")
    return Shard(int(found[1]), int(found[2]))


def default_jobs() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options that several kinds share. A kind adds its own."""

    jobs: int = option(default_jobs(), "how many cases run at once", type=count, metavar="N")
    verbose: bool = option(False, "list every case")
    emulate: bool = option(False, "run linux-aarch64 cells under QEMU too")
    shard: Shard | None = option(None, "run one part of the cell", type=shard, metavar="K/N")
    only: tuple[str, ...] = option((), "run the cases that match", action="append", metavar="GLOB")
    failed: bool = option(False, "run the failed, unfinished and new cases")
    fail_fast: bool = option(False, "start no case after the first failure")
    debug: bool = option(False, "start the first failing case under gdb or lldb")
    reduce: bool = option(False, "shrink each failing case while it keeps its bug")
    reduce_seconds: float = option(300, "the time limit for one case", type=seconds, metavar="S")
    output: str | None = option(
        None, "a .json file, or a folder, for copies of the records", metavar="PATH"
    )

    # The cell was asked for by its full name, so it may not be skipped.
    outright: bool = False
    # The cells of one Nox run share this, and with it what their compilers have made.
    run: str = field(default_factory=secrets.token_hex)
    # Why the command line was refused. The cell then only replaces its record with an error.
    rejected: str | None = None
    # The files that are kept equal to the record: `output`, or all that a rejected call named.
    copies: tuple[str, ...] = ()

    @property
    def narrowed(self) -> bool:
        """Whether the run checks something other than the whole cell or shard."""
        return bool(self.only or self.failed)

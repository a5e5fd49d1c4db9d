"""The keys and options of `programs`."""

from __future__ import annotations

from dataclasses import dataclass

from sanmatrix.cell.kind import Kind
from sanmatrix.cell.request import Request, count, option
from sanmatrix.matrix.keys import Words, key
from sanmatrix.matrix.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ProgramsSettings(Settings):
    serial: Words = key((), "texts")
    min_passed: int | None = key(None, type="integer", minimum=0)


@dataclass(frozen=True, kw_only=True)
class ProgramsRequest(Request):
    repeat: int = option(1, "run each program N times", type=count, metavar="N")


class Programs(Kind):
    name = "programs"
    settings = ProgramsSettings
    shared_keys = (
        *("include", "exclude", "sources", "runtime", "controls", "budget", "shards", "memory_mib"),
        *("cwd", "env", "threads_env", "options", "suppressions", "known", "tolerate"),
        *("coverage", "min_coverage"),
    )
    required_keys = ("include",)
    request = ProgramsRequest
    shared_options = ("shard", "only", "failed", "fail_fast")
    emulated = True

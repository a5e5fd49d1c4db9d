"""The keys, options and tools of `alive2`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from sanmatrix.cell.kind import Kind, Tools, Workload, tools_for
from sanmatrix.cell.request import Request, count, option, seconds
from sanmatrix.judge.verdict import Record
from sanmatrix.kinds.alive2 import targets
from sanmatrix.matrix import Cell, Matrix, placeholders
from sanmatrix.matrix.keys import Words, key
from sanmatrix.matrix.settings import Settings

if TYPE_CHECKING:
    from sanmatrix.cell.running import CellRun

_FLAGS = placeholders.AXIS | placeholders.TOOL
# Functions cannot be counted without a compiler, and one proof may ask several questions.
_QUESTIONS_A_FILE = 20


@dataclass(frozen=True, kw_only=True)
class Alive2Settings(Settings):
    timeout: float = key(60, "seconds", title="The time limit of a function.")
    flags: Words = key((), "words", placeholders=_FLAGS)
    # A suppression's hash must not depend on the headers of the host.
    sysroot: str = key("private", enum=["system", "private"])
    rustflags: Words = key((), "words", placeholders=_FLAGS)
    list: str | None = key(None, "text", title="A file of entries, in place of `include`.")
    modules_of: str | None = key(
        None, "text", title="A `command` task whose caught modules take the place of `include`."
    )
    unroll: int = key(
        16, type="integer", minimum=0, maximum=1024, title="The highest bound on loops."
    )
    passes: str | None = key(None, "text", title="An `opt` pipeline, in place of the level.")
    min_verified: int | None = key(
        None, type="integer", minimum=0, title="The fewest changed functions that must be verified."
    )
    functions: Words = key((), "texts", title="Globs of the functions, mangled or not.")
    own_functions: bool = key(
        False,
        type="boolean",
        title="Whether to take only the functions that a source file itself defines.",
    )
    prove: bool = key(True, type="boolean", title="Whether to ask alive-tv for proofs.")
    run_both: bool = key(True, type="boolean", title="Whether to run both sides.")
    memory_mib: int = key(4096, "count")

    def problem(self) -> str | None:
        if sum(map(bool, (self.include, self.list, self.modules_of))) != 1:
            return "give either `include` (globs), `list` (a file of entries) or `modules_of`."
        if not self.prove and (self.min_verified or not self.run_both):
            return "with `prove = false` nothing is verified, and both sides must be run."
        return None


@dataclass(frozen=True, kw_only=True)
class Alive2Request(Request):
    file: Path | None = option(None, "prove this file in place of the task's", nargs="?", type=Path)
    function: str | None = option(None, "prove this function only", metavar="NAME")
    timeout: float | None = option(None, "seconds a function", type=seconds)
    passes: str | None = option(None, "an opt pipeline, in place of the cell's level")
    strict: bool = option(False, "ignore all suppressions")
    run_only: bool = option(False, "run both sides, and prove nothing: this needs no alive-tv")
    seed: int = option(1, "the seed of the inputs for running", type=count, metavar="N")
    review_suppressions: bool = option(False, "list the suppressions that are no longer needed")

    @property
    def narrowed(self) -> bool:
        return bool(self.file or self.function or self.passes or self.run_only)


class Alive2Kind(Kind):
    name = "alive2"
    settings = Alive2Settings
    shared_keys = ("include", "exclude", "suppressions", "shards")
    axes = ("opt", "platform")
    default_axes: ClassVar = {"opt": ("O2",)}
    request = Alive2Request
    outputs: ClassVar = {"alive2-results/results.json": "export"}
    shared_options = ("shard", "reduce", "reduce_seconds")

    def files(self, matrix: Matrix, cell: Cell) -> Sequence[str]:
        return sorted(targets.of(matrix, cell, cell.settings_as(Alive2Settings)))

    def tools(self, matrix: Matrix, cell: Cell, request: Request) -> Tools:
        assert isinstance(request, Alive2Request)
        settings = cell.settings_as(Alive2Settings)
        wanted = targets.of(matrix, cell, settings, request.file)
        proves = settings.prove and not request.run_only
        return Tools(rust=tools_for(matrix, cell, wanted).rust, alive2=proves, proofs=True)

    def workload(
        self, matrix: Matrix, cell: Cell, files: int, event: str, profile: str
    ) -> Workload:
        return Workload(seconds=files * _QUESTIONS_A_FILE * cell.settings.timeout)

    def conclude(self, run: CellRun[Alive2Settings, Any], record: Record) -> None:
        from sanmatrix.stored import export

        mode = "curated" if run.settings.list else "full-sweep"
        export.publish(record, "single-file" if run.request.file else mode, run.space)

    def has_the_bug(self, run: CellRun[Any, Any], about: object, candidate: Path) -> bool:
        from sanmatrix.kinds.alive2 import reproducer

        return reproducer.answer(run, about, candidate)

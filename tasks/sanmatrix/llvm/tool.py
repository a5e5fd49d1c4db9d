"""Asks LLVM about IR, and has it change IR: `opt` with the plugin from `proofs/`."""

from __future__ import annotations

import contextlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from sanmatrix import process
from sanmatrix.errors import SanmatrixError
from sanmatrix.llvm.module import Module
from sanmatrix.native import plugins
from sanmatrix.toolchain.toolbox import Toolbox

Answer = TypeVar("Answer")
Sides = tuple[str, str]
# The runs that go through a block and are defined to their end; that come to a block; that return
# neither poison nor undef; in which a loop goes round more often than a bound.
Probe = Literal["passes", "reaches", "returns", "exceeds"]
_TIMEOUT = 3600


class IrError(SanmatrixError):
    """`opt` refused the IR or its options, or broke down."""


@dataclass(frozen=True, kw_only=True)
class Inlined:
    """Two cuts, into each of which we inlined the callees that the other does not call."""

    sides: Sides
    callees: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Step:
    """One run of one pass that changed a function, or what is known of its callees."""

    function: str
    # The pass's class, and its word in a pipeline. Both are empty if only a callee changed.
    name: str
    word: str
    # Whether the pass may look at other functions.
    across: bool
    # The function's cut after it.
    text: str
    # Whether it changed what the function promises to its callers.
    gains: bool = False
    # For a pass that moved bodies between functions, the sides to compare.
    inlined: Inlined | None = None


@dataclass(frozen=True, kw_only=True)
class Adapted:
    """Two cuts of one function, as they were given and as alive-tv is to get them."""

    given: tuple[Module, Module]
    adapted: tuple[Module, Module]
    # The callees of which the source was told what they promise in the target.
    gainers: tuple[str, ...]
    # What alive-tv cannot translate, and the source without that.
    stripped: tuple[str, ...]
    bare: str
    # Whether the target lost lifetime markers.
    lifetimes: bool
    # Why local memory that leaves the function is not compared, if it is not.
    unobserved: str
    # Whether they differ only in promises that are evident, or that callees make.
    same: bool


class IrTool:
    """Asks `opt` and our plugin. A *cut* is a module with one function and all that it uses."""

    def __init__(self, tools: Toolbox, scratch: Path) -> None:
        self._opt, self._scratch = tools.llvm.tool("opt"), scratch
        self._plugin = plugins.for_proofs(tools)

    @contextlib.contextmanager
    def run(
        self, ir: str | bytes, words: Sequence[str], **question: Any
    ) -> Iterator[tuple[Path, str]]:
        """Run `opt`, and yield the folder of its answer and `out.ll`, and what it printed."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            (folder / "in.ll").write_bytes(ir.encode() if isinstance(ir, str) else ir)
            (folder / "question.json").write_text(json.dumps(question))
            ours = [f"-load-pass-plugin={self._plugin}", f"-sanmatrix-folder={folder}"]
            argv = [str(self._opt), *ours, *words, "in.ll"]
            done = process.run(argv, cwd=folder, timeout=_TIMEOUT, output_limit=1 << 30)
            if not done.ok:
                raise IrError("\n".join(done.text.replace(f"{self._opt}: ", "").splitlines()[:20]))
            yield folder, done.text

    def _ask(
        self, ir: str | bytes, passes: str, kind: type[Answer], *more: str, **question: Any
    ) -> Answer:
        # `opt` can write longer local names than it reads by default.
        words = [f"-passes={passes}", "-disable-output", "-non-global-value-max-name-size=-1"]
        with self.run(ir, [*words, *more], **question) as (folder, _):
            return msgspec.json.decode((folder / "answer.json").read_bytes(), type=kind)

    def read(self, ir: str | bytes, *, aliases: bool = False, function: str = "") -> Module:
        """Read text or bitcode. With `aliases`, a merged function gets its body back."""
        question = {"aliases": aliases, "function": function}
        return self._ask(ir, "sanmatrix-describe", Module, "--strip-debug", **question)

    def changed(self, ir: str, words: Sequence[str], **question: Any) -> tuple[str, str]:
        """Run `opt` with these words, and return the IR and what it printed."""
        with self.run(ir, [*words, "-S", "-o", "out.ll"], **question) as (folder, said):
            return (folder / "out.ll").read_text(encoding="utf-8"), said

    def cuts(self, ir: str, names: Iterable[str]) -> dict[str, str]:
        return self._ask(ir, "sanmatrix-cut", dict[str, str], names=list(names), deep=False)

    def deep_cut(self, ir: str, name: str) -> str:
        """Return a cut with the callees' bodies too, or nothing if the function is gone."""
        return self._ask(ir, "sanmatrix-cut", dict[str, str], names=[name], deep=True).get(name, "")

    def inlined(self, sides: Sides, names: Iterable[str]) -> dict[str, Inlined | None]:
        question = {"other": sides[1], "names": list(names)}
        return self._ask(sides[0], "sanmatrix-inline", dict[str, Inlined | None], **question)

    def files_of(self, ir: bytes) -> dict[str, str]:
        """Return the file in which each function was written, as far as debug information says."""
        return self._ask(ir, "sanmatrix-files", dict[str, str])

    def trace(self, ir: str, words: Sequence[str], names: Iterable[str]) -> Iterator[Step]:
        """Yield these functions' steps in a pipeline. The first of each holds its first cut."""
        with (
            self.run(ir, [*words, "-disable-output"], trace=True, names=list(names)) as (folder, _),
            (folder / "trace.jsonl").open("rb") as lines,
        ):
            yield from (msgspec.json.decode(line, type=Step) for line in lines)

    def adapt(self, sides: Sides, name: str, own: Iterable[str], ways: Iterable[str]) -> Adapted:
        """Adapt both sides for alive-tv in the given `ways`. The module defines `own`."""
        question: dict[str, Any] = {"other": sides[1], "function": name, "names": list(own)}
        question |= dict.fromkeys(ways, True)
        return self._ask(sides[0], "sanmatrix-adapt", Adapted, **question)

    def probe(self, ir: str, name: str, probe: Probe, number: int = 0) -> Sides:
        """Return a pair that is correct only if no run has block or bound `number`."""
        question = {"function": name, "probe": probe, "number": number}
        source, target = self._ask(ir, "sanmatrix-probe", list[str], **question)
        return source, target

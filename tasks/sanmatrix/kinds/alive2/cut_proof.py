"""Proves that one cut of a function refines another, in a form that alive-tv reads rightly."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.judge.attempts import Answer, Said
from sanmatrix.kinds.alive2 import caveats, counterexample
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.both_sides import Fuzzer
from sanmatrix.kinds.alive2.queries import Clock, Queries
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import Adapted, IrTool, Sides

_INTEGER_COPIES = "small memcpy calls were taken for integer copies"
_UNCAPTURED = "callees were taken not to return the address of a local"
_LOCAL_RESULT = "it differs where a callee returns the address of a local, perhaps falsely"
_CONTRADICTED = "both sides agree when they are run on the input of its counterexample"
_UNOBSERVED = "local memory that leaves it was not compared"


@dataclass(frozen=True, kw_only=True)
class CutProver:
    tool: AliveTv
    ir: IrTool
    unroll: int
    # Whether this alive-tv can translate lifetime markers.
    lifetimes: bool = True
    # With it, a counterexample is tried by running it.
    runner: Fuzzer | None = None

    def compare(
        self, sides: Sides, name: str, clock: Clock, *, coverage: bool = True
    ) -> tuple[Answer, tuple[Module, Module]]:
        """With the two cuts as LLVM describes them."""

        def attempt(*, uncaptured: bool = False, **how: bool) -> tuple[Adapted, Answer]:
            made = self.ir.adapt(
                sides, name, lifetimes=not self.lifetimes, uncaptured=uncaptured, **how
            )
            queries = Queries(self.tool, self.ir, made.adapted, name, clock)
            result = queries.check(self.unroll, coverage=coverage)
            if not result.local_result:
                return made, result.limited(*[_UNCAPTURED] * uncaptured)
            if uncaptured:
                return made, replace(result, doubt=_LOCAL_RESULT)
            return attempt(uncaptured=True, **how)

        made, result = attempt()
        refused, strip = result.reason, result.said is Said.UNTRANSLATABLE
        if strip:
            made, result = attempt(strip=True)
        old, new = (side.function for side in made.given)
        if result.refutes and new.small_copies < old.small_copies:
            # LLVM copies a small struct as an integer. In alive-tv's model one poison byte of
            # padding then spoils them all, so nearly every such function would fail.
            made, result = attempt(strip=strip, integers=True)
            result = result.limited(_INTEGER_COPIES)
        removed = ", ".join([*made.stripped, *["lifetime markers"] * made.lifetimes])
        if result.refutes and removed:
            reason = (
                f"{refused if strip else 'it differs'}; it fails without {removed}, perhaps falsely"
            )
            result = replace(result, doubt=reason, relies_on=removed)
        if result.refutes and self._is_contradicted(made, name, result):
            result = replace(result, doubt=_CONTRADICTED)
        if made.unobserved and result.vacuous:
            # A callee may set what alive-tv takes for never set.
            result = replace(result, vacuous="")
        result = result.limited(
            *caveats.in_function(*made.given, name),
            *([f"stripped of {removed}"] if removed else []),
            *([f"{_UNOBSERVED}: {made.unobserved}"] if made.unobserved else []),
        )
        return result, made.given

    def _is_contradicted(self, made: Adapted, name: str, result: Answer) -> bool:
        """Each side takes a turn as the source, whose undefined behaviour ends a run."""
        old, new = made.given
        pins = counterexample.pins(result.output)
        if self.runner is None or pins is None or old.function.loops or new.function.loops:
            return False
        # Running does not check a promise.
        if caveats.promises_more(old.function, new.function):
            return False
        quick = replace(self.runner, seconds=0.2)
        with tempfile.TemporaryDirectory(dir=self.tool.scratch) as folder:
            for sides in ((old.text, new.text), (new.text, old.text)):
                ran = quick.search(sides, name, Path(folder, "run"), pins)
                if ran.difference or not ran.agreed:
                    return False
        return True

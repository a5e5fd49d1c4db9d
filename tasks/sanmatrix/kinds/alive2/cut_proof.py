"""Proves that one cut of a function refines another, in a form that alive-tv reads rightly."""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from sanmatrix.errors import listed
from sanmatrix.judge.attempts import Answer, Said
from sanmatrix.kinds.alive2 import caveats
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import Adapted, IrTool, Probe, Sides

# The easier questions that alive-tv may be asked, each with the caveat of its answer.
_EASIER = {
    "uncaptured": "callees were taken not to return the address of a local",
    "integers": "small memcpy calls were taken for integer copies",
    "overwritten": "callees were taken to overwrite what they initialise",
}
_LOCAL_RESULT = "it differs where a callee returns the address of a local, perhaps falsely"
_OTHER_LOCAL = "it differs where a callee gets another local than before, perhaps falsely"
_UNOBSERVED = "local memory that leaves it was not compared"
_NO_UNDEF = "undef inputs were left out, after a timeout"


class Clock:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


def _bounds(limit: int) -> list[int]:
    """Return the loop bounds to try: 1, 2, 4 and so on, and the limit."""
    return [*(1 << power for power in range(limit.bit_length()) if 1 << power < limit), limit]


class _Queries:
    """The queries to alive-tv about two cuts: the proof, and the probes of what it covered."""

    def __init__(
        self, tool: AliveTv, ir: IrTool, sides: tuple[Module, Module], name: str, clock: Clock
    ) -> None:
        self._tool, self._ir, self._name, self._clock = tool, ir, name, clock
        self._sides = (self._unrollable(sides[0]), self._unrollable(sides[1]))
        self._texts = (self._sides[0].text, self._sides[1].text)
        self._undef = True
        self._unroll = 0
        self._timed_out = False

    def _unrollable(self, side: Module) -> Module:
        """Give the values that leave a loop phis, or memory if loops are nested.

        Alive2's unroller mixes them up if it must add those itself.
        """
        if not side.function.loops:
            return side
        passes = "reg2mem" if side.function.nested else "lcssa"
        text = self._ir.changed(side.text, [f"-passes={passes}"])[0]
        return self._ir.read(text, function=self._name)

    def check(self, limit: int, *, coverage: bool = True) -> Answer:
        """Ask for a proof, and with `coverage` also for what it left unchecked."""
        if any(side.function.loops for side in self._sides):
            answer, gaps = self._with_loops(limit)
        else:
            answer, gaps = self._prove(1), []
        answer = replace(answer, unroll=self._unroll, undef=self._undef, loops_cut=bool(gaps))
        if answer.said is not Said.CORRECT:
            # Only a counterexample needs its IR again, for a reproducer.
            sides = self._texts if answer.said is Said.WRONG else answer.sides
            answer = replace(answer, sides=sides).limited(*gaps)
        elif coverage and (emptiness := answer.vacuous or self._emptiness(gaps)):
            answer = replace(answer, vacuous=emptiness)
        else:
            gaps += self._unchecked_blocks() if coverage else []
            gaps += [] if self._undef else [_NO_UNDEF]
            answer = replace(answer, vacuous="").limited(*gaps)
        return replace(answer, timed_out=self._timed_out and not answer.proves)

    def _prove(self, share: float) -> Answer:
        """Ask the real question. Undef inputs dominate the cost, so they are the first to go."""
        parameters = self._sides[0].function.parameters
        may_weaken = self._undef and any("noundef" not in each for each in parameters)
        seconds = self._clock.left * share / (4 if may_weaken else 1)
        answer = self._tool.ask(self._texts, self._name, seconds, self._unroll, self._undef)
        self._timed_out |= answer.said is Said.TIMEOUT
        if answer.said is Said.TIMEOUT and may_weaken:
            self._undef = False
            return self._prove(share)
        return answer

    def _probe(
        self, side: Module, question: Probe, number: int = 0, *, undef: bool = False
    ) -> bool | None:
        """Say whether the run that a probe asks about exists, or None if that is unknown."""
        unroll = number + 2 if question == "exceeds" else self._unroll
        probe = self._ir.probe(side.text, self._name, question, number)
        answer = self._tool.ask(probe, self._name, self._clock.left / 2, unroll, undef, quiet=True)
        self._timed_out |= answer.said is Said.TIMEOUT
        # A run through a call that alive-tv only approximates exists in the model of the proof too.
        if answer.said is Said.WRONG or answer.reason.startswith("Couldn't prove"):
            return True
        return False if answer.said is Said.CORRECT else None

    def _with_loops(self, limit: int) -> tuple[Answer, list[str]]:
        """Raise the bound until it covers both sides. Agreement at two bounds shows nothing."""
        best: tuple[Answer, int, bool] | None = None
        for bound in _bounds(limit):
            # A loop that goes round `bound` times enters its header once more.
            self._unroll = bound + 1
            answer = self._prove(0.5 if best and best[0].said is Said.CORRECT else 0.8)
            if answer.said is Said.TIMEOUT and best and best[0].said is Said.CORRECT:
                break
            if answer.said not in (Said.CORRECT, Said.CUT_OFF):
                return answer, []
            best = (answer, bound, self._undef)
            if answer.said is Said.CORRECT and self._covered(bound):
                return answer, []
        assert best is not None
        answer, bound, self._undef = best
        self._unroll = bound + 1
        if answer.said is Said.CUT_OFF:
            gap = f"no run ends within the unroll bound of {bound}, so nothing was compared"
            return answer, [gap]
        return answer, [f"loops were checked only up to the unroll bound of {bound}"]

    def _covered(self, bound: int) -> bool:
        return all(
            side.function.reducible
            and self._probe(side, "exceeds", bound, undef=self._undef) is False
            for side in self._sides
            if side.function.loops
        )

    def _emptiness(self, gaps: list[str]) -> str | None:
        """Return why any target would have been called correct, if that is so."""
        source = self._sides[0]
        found = self._probe(source, "returns") if source.function.returns else True
        if found is None:
            gaps.append("it was not shown that the source ever returns a defined value")
        return "the source always returns poison or undef" if found is False else None

    def _unchecked_blocks(self) -> list[str]:
        """Return caveats for the source's blocks that only undefined runs come to."""
        source = self._sides[0]
        checked: set[int | None] = {None}
        missed: list[str] = []
        unknown: list[str] = []
        for number, block in reversed(list(enumerate(source.function.blocks))):
            if not block.live or number in checked:
                continue
            if passed := self._probe(source, "passes", number):
                # A run through a block goes through all that dominate it.
                at: int | None = number
                while at is not None and at not in checked:
                    checked.add(at)
                    at = source.function.blocks[at].dominator
            elif passed is None:
                unknown.append(block.label)
            elif self._probe(source, "reaches", number, undef=self._undef) is not False:
                missed.append(block.label)
        gaps = {
            "never checked, as every run through them is undefined or cut off": missed,
            "not shown to be checked, as alive-tv gave no answer in time": unknown,
        }
        return [f"blocks {text}: {listed(labels[::-1])}" for text, labels in gaps.items() if labels]


def _ways_out(made: Adapted, result: Answer) -> set[str]:
    """Return the changes to the question that avoid a limit of alive-tv which it may have met."""
    old, new = (side.function for side in made.given)
    wanted = {
        "strip": result.said is Said.UNTRANSLATABLE,
        "uncaptured": result.local_result,
        # LLVM copies a small struct as an integer. In alive-tv's model one poison byte of
        # padding then spoils them all, so nearly every such function would fail.
        "integers": result.refutes and new.small_copies < old.small_copies,
        # alive-tv does not know that a store before such a call is dead.
        "overwritten": result.refutes and "initializes(" in made.adapted[0].text,
    }
    return {way for way, applies in wanted.items() if applies}


def _doubt(made: Adapted, result: Answer) -> str:
    """Return the limit of alive-tv's model of locals that explains a counterexample, if any."""
    old, new = ({call.callee for call in side.function.calls} for side in made.given)
    at_a_call = result.reason == "Source is more defined than target" and new <= old
    handed = at_a_call and made.unobserved.endswith("differently") and old & new
    return _LOCAL_RESULT if result.local_result else _OTHER_LOCAL if handed else ""


@dataclass(frozen=True, kw_only=True)
class CutProver:
    tool: AliveTv
    ir: IrTool
    unroll: int
    # Whether this alive-tv can translate lifetime markers.
    lifetimes: bool = True
    # The functions that the module defines. The caller must prove what they gain.
    own: Collection[str] = ()
    # What every question is to have: see `adaptPass` in native/proofs/plugin.cpp.
    ways: Collection[str] = ()

    def compare(
        self, sides: Sides, name: str, clock: Clock, *, coverage: bool = True, step: bool = False
    ) -> tuple[Answer, Adapted]:
        """Ask whether the target refines the source. A `step` with the same code needs no proof."""
        ways = {*["lifetimes"] * (not self.lifetimes), *self.ways}
        cause = "it differs"
        while True:
            made = self.ir.adapt(sides, name, self.own, ways)
            if step and made.same:
                return Answer(said=Said.CORRECT), made
            queries = _Queries(self.tool, self.ir, made.adapted, name, clock)
            result = queries.check(self.unroll, coverage=coverage)
            if not (more := _ways_out(made, result) - ways):
                break
            cause = result.reason if "strip" in more else cause
            ways.add(max(more))
        removed = ", ".join([*made.stripped, *["lifetime markers"] * made.lifetimes])
        result = replace(result, doubt=_doubt(made, result))
        if result.refutes and removed:
            reason = f"{cause}; it fails without {removed}, perhaps falsely"
            result = replace(result, doubt=reason, relies_on=removed)
        if made.unobserved and result.vacuous:
            # A callee may set what alive-tv takes for never set.
            result = replace(result, vacuous="")
        return result.limited(
            *(caveat for way, caveat in _EASIER.items() if way in ways),
            *caveats.in_function(*made.given, name),
            *([f"stripped of {removed}"] if removed else []),
            *([f"{_UNOBSERVED}: {made.unobserved}"] if made.unobserved else []),
        ), made

"""Proves that one cut of a function refines another, in a form that alive-tv reads rightly."""

from __future__ import annotations

import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.errors import listed
from sanmatrix.judge.attempts import Answer, Said
from sanmatrix.kinds.alive2 import caveats, counterexample
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.both_sides import Fuzzer
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import Adapted, IrTool, Probe, Sides

_INTEGER_COPIES = "small memcpy calls were taken for integer copies"
_UNCAPTURED = "callees were taken not to return the address of a local"
_LOCAL_RESULT = "it differs where a callee returns the address of a local, perhaps falsely"
_CONTRADICTED = "both sides agree when they are run on the input of its counterexample"
_UNOBSERVED = "local memory that leaves it was not compared"
_NO_UNDEF = "undef inputs were left out, after a timeout"


class Clock:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


def _bounds(limit: int) -> list[int]:
    """1, 2, 4, ... and the limit."""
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
        """Alive2's unroller mixes up the values that leave a loop, if it must add their phis.

        So they get phis at the exits. Those of an inner loop must even be in memory.
        """
        if not side.function.loops:
            return side
        passes = "reg2mem" if side.function.nested else "lcssa"
        text = self._ir.changed(side.text, [f"-passes={passes}"])[0]
        return self._ir.read(text, function=self._name)

    def check(self, limit: int, *, coverage: bool = True) -> Answer:
        """Without `coverage`, the source is taken to be defined wherever that matters."""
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
        """Whether there is such a run as the probe asks about; None if that stays unknown."""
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
        """Why any target at all would have been called correct, if that is so."""
        source = self._sides[0]
        found = self._probe(source, "returns") if source.function.returns else True
        if found is None:
            gaps.append("it was not shown that the source ever returns a defined value")
        return "the source always returns poison or undef" if found is False else None

    def _unchecked_blocks(self) -> list[str]:
        """Source blocks that runs come to, but only runs that alive-tv takes for undefined."""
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
            queries = _Queries(self.tool, self.ir, made.adapted, name, clock)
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
            cause = refused if strip else "it differs"
            reason = f"{cause}; it fails without {removed}, perhaps falsely"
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

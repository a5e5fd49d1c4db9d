"""The queries to alive-tv about two cuts: the proof, and the probes of what it covered."""

from __future__ import annotations

import time
from dataclasses import replace

from sanmatrix.errors import listed
from sanmatrix.judge.attempts import Answer, Said
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import IrTool, Probe, Sides

NO_UNDEF = "undef inputs were left out, after a timeout"


class Clock:
    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


def bounds(limit: int) -> list[int]:
    """1, 2, 4, ... and the limit."""
    return [*(1 << power for power in range(limit.bit_length()) if 1 << power < limit), limit]


class Queries:
    def __init__(
        self, tool: AliveTv, ir: IrTool, sides: tuple[Module, Module], name: str, clock: Clock
    ) -> None:
        self._tool, self._ir, self._name, self._clock = tool, ir, name, clock
        self._sides = (self._unrollable(sides[0]), self._unrollable(sides[1]))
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
        result = self._check(limit, coverage)
        timed_out = self._timed_out and not result.proves
        sides = (self._sides[0].text, self._sides[1].text)
        return replace(result, timed_out=timed_out, sides=sides)

    def _ask(
        self, sides: Sides, seconds: float, unroll: int, undef: bool, quiet: bool = False
    ) -> Answer:
        answer = self._tool.ask(sides, self._name, seconds, unroll, undef, quiet=quiet)
        self._timed_out |= answer.said is Said.TIMEOUT
        return answer

    def _check(self, limit: int, coverage: bool) -> Answer:
        if any(side.function.loops for side in self._sides):
            answer, gaps = self._with_loops(limit)
        else:
            answer, gaps = self._prove(1), []
        answer = replace(answer, unroll=self._unroll, undef=self._undef, loops_cut=bool(gaps))
        if answer.said is not Said.CORRECT:
            return answer.limited(*gaps)
        if coverage and (emptiness := answer.vacuous or self._emptiness(gaps)):
            return replace(answer, vacuous=emptiness)
        gaps += self._unchecked_blocks() if coverage else []
        return replace(answer, vacuous="").limited(*gaps, *([] if self._undef else [NO_UNDEF]))

    def _prove(self, share: float) -> Answer:
        """Ask the real question. Undef inputs dominate the cost, so they are the first to go."""
        sides = (self._sides[0].text, self._sides[1].text)
        may_weaken = self._undef and self._takes_undef()
        seconds = self._clock.left * share
        answer = self._ask(sides, seconds / (4 if may_weaken else 1), self._unroll, self._undef)
        if answer.said is Said.TIMEOUT and may_weaken:
            self._undef = False
            return self._prove(share)
        return answer

    def _takes_undef(self) -> bool:
        return any("noundef" not in each for each in self._sides[0].function.parameters)

    def _probe(
        self, side: Module, question: Probe, number: int = 0, *, undef: bool = False
    ) -> bool | None:
        """Whether there is such a run as the probe asks about; None if that stays unknown."""
        unroll = number + 2 if question == "exceeds" else self._unroll
        probe = self._ir.probe(side.text, self._name, question, number)
        answer = self._ask(probe, self._clock.left / 2, unroll, undef, quiet=True)
        # A run through a call that alive-tv only approximates exists in the model of the proof too.
        if answer.said is Said.WRONG or answer.reason.startswith("Couldn't prove"):
            return True
        return False if answer.said is Said.CORRECT else None

    def _with_loops(self, limit: int) -> tuple[Answer, list[str]]:
        """Raise the bound until it covers both sides. Agreement at two bounds shows nothing."""
        best: tuple[Answer, int, bool] | None = None
        for bound in bounds(limit):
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
            return answer, [
                f"no run ends within the unroll bound of {bound}, so nothing was compared"
            ]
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

"""Asks alive-tv about one function: the whole pipeline first, and then each of its steps."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sanmatrix.errors import listed
from sanmatrix.judge.attempts import Answer, Link, Proving, Said
from sanmatrix.kinds.alive2.alive_tv import NO_TIME
from sanmatrix.kinds.alive2.cut_proof import Clock, CutProver
from sanmatrix.kinds.alive2.pairs import UNSEEN, Pair
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import Adapted, IrError, Step

# The part of a function's time that the whole pipeline gets, where steps can follow.
_FOR_THE_WHOLE = 0.5


def _numbered(module: Module) -> list[str]:
    return sorted(name for name in module.functions if name.isdigit())


def _knows_more(step: Step, source: Module, name: str) -> bool:
    """Say whether a pass on this function alone may have used what alive-tv is not told."""
    recursive = "tailcall" in step.word and name in source.symbols[name].references
    # LLVM knows which calls can reach a variable whose address stays in its module.
    return recursive or any(each.local and each.changes for each in source.globals.values())


@dataclass(frozen=True)
class FunctionProver:
    """Proves the functions of one pair, and what their proofs assume of their callees."""

    prover: CutProver
    pair: Pair
    # The callers that wait for this proof.
    callers: tuple[str, ...] = ()

    def _for(self, name: str) -> CutProver:
        own = self.pair.before.functions.keys() & self.pair.before.reachable(name) - {name}
        # A callee may rely on what its callers must now pass, since their proofs show that.
        return replace(self.prover, own=sorted(own), ways=["demands"] * bool(self.callers))

    def prove(self, name: str, seconds: float) -> Proving:
        pair, proving = self.pair, Proving()
        if name in pair.after.functions:
            paired_by_number = name.isdigit() and not pair.optimiser
            if paired_by_number and _numbered(pair.before) != _numbered(pair.after):
                reason = "unnamed functions cannot be paired once some are gone"
                return Proving(whole=Answer(said=Said.INCONCLUSIVE, reason=reason))
            whole = self._whole(name, Clock(seconds * (_FOR_THE_WHOLE if pair.optimiser else 1)))
            symbol = pair.before.symbols[name]
            alone = not (symbol.references or symbol.local)
            proving = Proving(whole=whole, changed=pair.changes(name), alone=alone)
            if whole.proves or whole.vacuous or whole.said is Said.BROKEN:
                return proving
        if not (pair.optimiser and (steps := len(pair.steps(name)) - 1)):
            return proving
        refuted = bool(proving.whole and proving.whole.refutes)
        chain = self.walk(name, Clock(seconds), refuted=refuted)
        return replace(proving, steps=steps, chain=tuple(chain))

    def _whole(self, name: str, clock: Clock) -> Answer:
        source, target, inlined = self.pair.cuts(name)
        sides = inlined.sides if inlined else (source, target or "")
        prover = self._for(name)
        answer, made = prover.compare(sides, name, clock)
        gainers = dict.fromkeys(made.gainers, False)
        whole = self._resting_on(answer, name, gainers, Clock(clock.left / 2))
        if whole.proves or not answer.proves:
            return whole
        # It may not need what its callees gained.
        alone = replace(prover, ways=[*prover.ways, "withdrawn"]).compare(sides, name, clock)[0]
        return alone if alone.proves else whole

    def _resting_on(
        self, answer: Answer, name: str, callees: dict[str, bool], clock: Clock | None
    ) -> Answer:
        """Prove what an answer assumed of callees if there is a clock, or else add a caveat."""
        inner, left = replace(self, callers=(*self.callers, name)), sorted(callees.items())
        while left and clock and answer.proves and inner._holds(*left[-1], clock):
            left.pop()
        if not left or answer.said is not Said.CORRECT:
            return answer
        names = listed(dict(left), "@")
        late = answer.timed_out or bool(clock and answer.proves and self.prover.tool.late)
        return replace(answer, timed_out=late).limited(f"its callees were not proved: {names}")

    def _holds(self, name: str, inlined: bool, clock: Clock) -> bool:
        """Prove what a callee gained. If it was `inlined`, prove every step that made its body."""
        pair = self.pair
        known = pair.before if pair.optimiser else pair.after
        if name in self.callers or name not in known.functions:
            return False
        if {(name, inlined), (name, True)} & pair.proved:
            return True
        links = self.walk(name, clock, only_gains=not inlined)
        answers = (each.answer for each in links) if pair.optimiser else [self._whole(name, clock)]
        if holds := all(each.proves for each in answers):
            pair.proved.add((name, inlined))
        return holds

    def walk(
        self,
        name: str,
        clock: Clock,
        *,
        covered: bool = False,
        refuted: bool = False,
        only_gains: bool = False,
    ) -> Iterator[Link]:
        """Ask about each step, up to the first wrong one. `refuted` says that the whole is wrong.

        A proved step turns no defined run into an undefined one, so once a step has been probed for
        what it covered, the later ones need not be.
        """
        steps, prover, unbroken = self.pair.steps(name), self._for(name), True
        portion = clock.left / min(len(steps) - 1 or 1, 4)
        for earlier, step in itertools.pairwise(steps):
            if only_gains and not step.gains:
                covered = False
                continue
            moved = step.inlined
            link = Link(name=step.name, across=step.across, inlined=bool(moved), answer=NO_TIME)
            if clock.left <= 0:
                yield link
                continue
            # One hard step must not take the time of all the others, nor a slice too thin for any.
            share = Clock(clock.left if step is steps[-1] else min(clock.left, portion))
            sides = moved.sides if moved else (earlier.text, step.text)
            # What was inlined is new code, in which the source may be undefined.
            covered &= not moved
            answer, made = prover.compare(sides, name, share, coverage=not covered, step=True)
            # The loops of later steps will not be covered either, and low bounds are quick.
            if answer.loops_cut and not refuted:
                prover = replace(prover, unroll=min(prover.unroll, 2))
            covered |= not made.same and (answer.proves or not step.across)
            gainers = made.given[1].symbols.keys() & prover.own if only_gains else made.gainers
            needed = dict.fromkeys(gainers, False) | dict.fromkeys(
                moved.callees if moved else (), True
            )
            answer = self._resting_on(answer, name, needed, clock if unbroken else None)
            link = replace(link, answer=replace(answer, output="") if answer.proves else answer)
            if answer.said is Said.WRONG:
                link = self._explained(link, step, made, sides[0], Clock(max(clock.left, 5)))
            unbroken &= answer.proves
            yield link
            if link.answer.refutes and not link.across:
                return

    def _explained(self, link: Link, step: Step, made: Adapted, before: str, clock: Clock) -> Link:
        """Mark a counterexample that what the pass knew may explain. Any other one stands."""
        answer, name = link.answer, step.function
        if step.name == UNSEEN:
            return replace(link, answer=replace(answer, doubt=answer.doubt or answer.reason))
        if step.across:
            return replace(link, across=not answer.refutes or self._saw_more(step, made))
        knows_more = answer.refutes and _knows_more(step, made.given[0], name)
        if not (knows_more or (answer.relies_on and made.bare)):
            return link
        # The pass runs again on the cut alone, without what alive-tv could not be told.
        assert self.pair.optimiser is not None
        before, words = made.bare or before, self.pair.optimiser.spellings(step.word)
        for word in sorted(words) if "tailcall" not in step.word else ():
            with contextlib.suppress(IrError):
                after = self.prover.ir.changed(before, [f"-passes={word}"])[0]
                again = self._for(name).compare((before, after), name, clock, coverage=False)[0]
                if again.refutes:
                    return replace(link, answer=again)
        return replace(link, across=knows_more)

    def _saw_more(self, step: Step, made: Adapted) -> bool:
        """Say whether an inter-procedural pass may have used more than the two cuts show."""
        modules, name = (self.pair.before, self.pair.after), step.function
        defined = {each for side in modules for each, s in side.symbols.items() if s.defined}
        old, new = (defined & {*side.symbols[name].references} for side in made.given)
        if step.word == "mergefunc":
            # It only claims that two bodies do the same, and the cuts have both.
            return old != new
        local = made.given[0].symbols[name].local
        return bool(old or new or local or step.gains or step.inlined or not step.name)

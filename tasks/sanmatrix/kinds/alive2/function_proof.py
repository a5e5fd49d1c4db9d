"""Asks alive-tv about one function: the whole pipeline first, and then each of its steps."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from sanmatrix.judge.attempts import Answer, Link, Proving, Said
from sanmatrix.kinds.alive2.alive_tv import NO_TIME
from sanmatrix.kinds.alive2.cut_proof import Clock, CutProver
from sanmatrix.kinds.alive2.pairs import UNSEEN, Pair
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import IrError, Step

# The part of a function's time that the whole pipeline gets, where steps can follow.
_FOR_THE_WHOLE = 0.5


def _knows_more(step: Step, source: Module, name: str) -> bool:
    """Whether a pass on this function alone may have used what alive-tv is not told."""
    recursive = "tailcall" in step.word and name in source.symbols[name].references
    # LLVM knows which calls can reach a variable whose address stays in its module.
    return recursive or any(each.local and each.changes for each in source.globals.values())


def _confirmed(
    cut_prover: CutProver, step: Step, before: str, name: str, clock: Clock
) -> Answer | None:
    """The counterexample, if the pass is wrong too where it knows nothing but the cut."""
    if "tailcall" in step.word:
        return None
    try:
        after = cut_prover.ir.changed(before, [f"-passes={step.word}"])[0]
    except IrError:
        return None
    result = cut_prover.compare((before, after), name, clock, coverage=False)[0]
    return result if result.refutes else None


def walk(
    prover: CutProver,
    steps: Sequence[Step],
    name: str,
    clock: Clock,
    *,
    covered: bool = False,
    refuted: bool = False,
) -> Iterator[Link]:
    """Ask about each step, up to the first wrong one. `refuted` says that the whole is wrong.

    A proved step turns no defined run into an undefined one, so once a step has been probed for
    what it covered, the later ones need not be.
    """
    portion = clock.left / min(len(steps) - 1, 4)
    for earlier, step in itertools.pairwise(steps):
        link = Link(name=step.name, across=step.across, inlined=bool(step.inlined), answer=NO_TIME)
        if clock.left <= 0:
            yield link
            continue
        # One hard step must not take the time of all the others, nor a slice too thin for any.
        share = Clock(clock.left if step is steps[-1] else min(clock.left, portion))
        sides = (step.inlined or earlier.text, step.text)
        # What was inlined is new code, in which the source may be undefined.
        coverage = bool(step.inlined) or not covered
        asked = replace(prover, runner=None) if step.across else prover
        answer, (source, _) = asked.compare(sides, name, share, coverage=coverage)
        # The loops of later steps will not be covered either, and low bounds are quick.
        if answer.loops_cut and not refuted:
            prover = replace(prover, unroll=min(prover.unroll, 2))
        covered |= coverage and (answer.proves or not step.across)
        if answer.refutes and step.name == UNSEEN:
            answer = replace(answer, doubt=answer.reason)
        elif answer.refutes and not step.across and _knows_more(step, source, name):
            sure = _confirmed(prover, step, earlier.text, name, Clock(max(clock.left, 5)))
            answer, link = sure or answer, replace(link, across=not sure)
        yield replace(link, answer=replace(answer, output="") if answer.proves else answer)
        if answer.refutes and not link.across:
            return


def prove(prover: CutProver, pair: Pair, name: str, seconds: float) -> Proving:
    (before, after), proving = pair.cuts(name), Proving()
    if after is not None:
        paired_by_number = name.isdigit() and not pair.optimiser
        if paired_by_number and _numbered(pair.before) != _numbered(pair.after):
            reason = "unnamed functions cannot be paired once some are gone"
            return Proving(whole=Answer(said=Said.INCONCLUSIVE, reason=reason))
        first = Clock(seconds * (_FOR_THE_WHOLE if pair.optimiser else 1))
        whole, (old, new) = prover.compare((before, after), name, first)
        alone = not (old.symbols[name].references or old.symbols[name].local)
        changed = old.function.shape != new.function.shape
        proving = Proving(whole=whole, changed=changed, alone=alone)
        if whole.proves or whole.vacuous or whole.said is Said.BROKEN:
            return proving
    if not (pair.optimiser and (steps := pair.steps(name))[1:]):
        return proving
    refuted = bool(proving.whole and proving.whole.refutes)
    chain = walk(prover, steps, name, Clock(seconds), refuted=refuted)
    return replace(proving, steps=len(steps) - 1, chain=tuple(chain))


def _numbered(module: Module) -> list[str]:
    return sorted(name for name in module.functions if name.isdigit())

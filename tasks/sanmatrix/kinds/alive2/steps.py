"""Proves each step of the real pipeline that changed a function."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sanmatrix.kinds.alive2.caveats import listed
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.pairs import UNSEEN
from sanmatrix.kinds.alive2.queries import Clock, Result
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import IrError, Step
from sanmatrix.records import Status

_NO_TIME = Result(status=Status.TIMEOUT, reason="no time was left", timed_out=True)
_OF_CALLEES = "what other functions gained"


@dataclass
class Walk:
    """What became of a function's steps."""

    total: int
    proved: int = 0
    # The step with a counterexample.
    guilty: tuple[Step, Result] | None = None
    # The steps that hold only under caveats, and those with no proof.
    weakened: list[tuple[Step, Result]] = field(default_factory=list)
    left: list[tuple[Step, Result]] = field(default_factory=list)

    @property
    def local_left(self) -> int:
        """The steps within the function that have no whole proof."""
        return sum(not step.across for step, _ in (*self.weakened, *self.left))

    @property
    def result(self) -> Result:
        if self.guilty:
            return self.guilty[1]
        if broken := [result for _, result in self.left if result.status is Status.ERROR]:
            return broken[0]
        timed_out = any(result.timed_out for _, result in (*self.weakened, *self.left))
        if local := [(step, result) for step, result in self.left if not step.across]:
            telling = (each for each in local if each[1].status is not Status.TIMEOUT)
            step, first = next(telling, local[0])
            reason = (
                f"{self.proved} of {self.total} steps were proved; in {step.name}, {first.reason}"
            )
            return replace(first, reason=reason, caveats=(), timed_out=timed_out)
        caveats = [caveat for _, result in self.weakened for caveat in result.caveats]
        if names := dict.fromkeys(step.name or _OF_CALLEES for step, _ in self.left):
            caveats.append(f"inter-procedural steps were not proved: {listed(names)}")
        whole = Result(status=Status.VERIFIED, reason=f"in {self.total} steps", timed_out=timed_out)
        return whole.weakened(*dict.fromkeys(caveats))


def _knows_more(step: Step, source: Module, name: str) -> bool:
    """Whether a pass on this function alone may have used what alive-tv is not told."""
    recursive = "tailcall" in step.word and name in source.symbols[name].references
    # LLVM knows which calls can reach a variable whose address stays in its module.
    return recursive or any(each.local and each.changes for each in source.globals.values())


def _confirmed(
    cut_prover: CutProver, step: Step, before: str, name: str, clock: Clock
) -> Result | None:
    """The counterexample, if the pass is wrong too where it knows nothing but the cut."""
    if "tailcall" in step.word:
        return None
    try:
        after = cut_prover.ir.changed(before, [f"-passes={step.word}"])[0]
    except IrError:
        return None
    result = cut_prover.compare((before, after), name, clock, coverage=False)[0]
    return result if result.status is Status.FAILED else None


def walk(
    cut_prover: CutProver,
    steps: Sequence[Step],
    name: str,
    clock: Clock,
    *,
    covered: bool = False,
    refuted: bool = False,
) -> Walk:
    """`refuted` says that the steps together have a counterexample.

    A proved step turns no defined run into an undefined one, so once a step has been probed for
    what it covered, the later ones need not be.
    """
    pairs = list(itertools.pairwise(steps))
    done, portion = Walk(len(pairs)), clock.left / min(len(pairs), 4)
    for earlier, step in pairs:
        if clock.left <= 0:
            done.left.append((step, _NO_TIME))
            continue
        # One hard step must not take the time of all the others, nor a slice too thin for any.
        share = Clock(clock.left if step is steps[-1] else min(clock.left, portion))
        sides = (step.inlined or earlier.text, step.text)
        # What was inlined is new code, in which the source may be undefined.
        coverage = bool(step.inlined) or not covered
        result, (source, _) = (
            replace(cut_prover, runner=None) if step.across else cut_prover
        ).compare(sides, name, share, coverage=coverage)
        # The loops of later steps will not be covered either, and low bounds are quick.
        if result.loops_cut and not refuted:
            cut_prover = replace(cut_prover, unroll=min(cut_prover.unroll, 2))
        covered |= coverage and (result.status is Status.VERIFIED or not step.across)
        if result.status is Status.FAILED and step.name == UNSEEN:
            done.left.append((step, replace(result, status=Status.UNSUPPORTED)))
            continue
        if result.status is Status.FAILED and not step.across:
            sure: Result | None = result
            if _knows_more(step, source, name):
                sure = _confirmed(cut_prover, step, earlier.text, name, Clock(max(clock.left, 5)))
            if sure:
                done.guilty = (step, sure)
                break
            step = replace(step, across=True)
        if result.status is Status.VERIFIED:
            done.proved += 1
        elif result.relies_on and not step.across:
            caveat = f"stripped of {result.relies_on}: without that, {step.name} is not proved"
            done.weakened.append((step, replace(result, caveats=(caveat,))))
        elif result.status is Status.PARTIAL and (step.inlined or not step.across):
            done.weakened.append((step, result))
        else:
            done.left.append((step, result))
    return done

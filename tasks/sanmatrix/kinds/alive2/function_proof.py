"""The verdict on one function: the strongest claim that holds, or the pass that is to blame."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.kinds.alive2 import steps
from sanmatrix.kinds.alive2.both_sides import Ran
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.queries import Clock, Result
from sanmatrix.llvm.module import Module
from sanmatrix.records import Status

_GONE = "it is gone after optimisation"
_WHOLE_REFUTED = "the whole pipeline has a counterexample, although no step shows one"
# The part of a function's time that the whole pipeline gets, where steps can follow.
_FOR_THE_WHOLE = 0.5


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    result: Result
    changed: bool = True
    guilty_pass: str | None = None
    # Its steps, how many were proved, and how many within the function were not.
    steps: tuple[int, int, int] | None = None
    ran: Ran | None = None


def without_a_proof(pair: Pair, name: str, ran: Ran | None) -> Conclusion:
    """What running alone has shown. `ran` is None for a function that is gone."""
    if ran is None:
        return Conclusion(result=_absence(pair, name))
    if ran.difference:
        failed = Result(status=Status.FAILED, reason=ran.difference, output=ran.detail)
        return Conclusion(result=failed, ran=ran, guilty_pass=ran.guilty_pass)
    status = Status.PASSED if ran.agreed else Status.SKIPPED
    return Conclusion(result=Result(status=status), ran=ran, changed=pair.changes(name))


def _absence(pair: Pair, name: str) -> Result:
    symbol = pair.before.symbols[name]
    used = any(name in each.references for each in pair.after.functions.values())
    if not symbol.discardable or (used and not symbol.elsewhere):
        why = "other modules may call it" if not symbol.discardable else "it is still used"
        return Result(status=Status.FAILED, reason=f"{_GONE}, although {why}")
    return Result(status=Status.INLINED, reason=_GONE)


def _despite_the_whole(of_steps: Result) -> Result:
    """A counterexample that may be false is still said, and is no mere timeout."""
    if of_steps.status in (Status.VERIFIED, Status.PARTIAL):
        return of_steps.weakened(_WHOLE_REFUTED)
    status = Status.UNSUPPORTED if of_steps.status is Status.TIMEOUT else of_steps.status
    return replace(of_steps, status=status, reason=f"{_WHOLE_REFUTED}; {of_steps.reason}")


@dataclass(frozen=True, kw_only=True)
class FunctionProver:
    """Proves the whole pipeline, or else its steps."""

    cut_prover: CutProver
    seconds: float

    def prove(self, pair: Pair, name: str, folder: Path) -> Conclusion:
        """A failure leaves its reproducer in `folder`."""
        reached = self._prove(pair, name)
        if reached.result.status is Status.FAILED and reached.result.sides[0]:
            self._write_reproducer(reached, name, folder)
        return replace(reached, result=replace(reached.result, sides=("", "")))

    def _prove(self, pair: Pair, name: str) -> Conclusion:
        before, after = pair.cuts(name)
        if after is None:
            return self._gone(pair, name)
        if (
            name.isdigit()
            and not pair.optimiser
            and _numbered(pair.before) != _numbered(pair.after)
        ):
            reason = "unnamed functions cannot be paired once some are gone"
            return Conclusion(result=Result(status=Status.UNSUPPORTED, reason=reason))
        first = Clock(self.seconds * (_FOR_THE_WHOLE if pair.optimiser else 1))
        whole, (old, new) = self.cut_prover.compare((before, after), name, first)
        reached = Conclusion(result=whole, changed=old.function.shape != new.function.shape)
        if not pair.optimiser or whole.status in (Status.VERIFIED, Status.VACUOUS, Status.ERROR):
            return reached
        if not pair.steps(name)[1:]:
            return reached
        failed, clock = whole.status is Status.FAILED, Clock(self.seconds)
        walked = steps.walk(self.cut_prover, pair.steps(name), name, clock, refuted=failed)
        reached = replace(reached, steps=(walked.total, walked.proved, walked.local_left))
        result = walked.result
        if walked.guilty:
            return replace(reached, result=result, guilty_pass=walked.guilty[0].name)
        if failed:
            # The counterexample may be false if a pass could know of callers, callees or globals.
            refuted = any(each.status is Status.FAILED for _, each in walked.left)
            alone = not (old.symbols[name].references or old.symbols[name].local or refuted)
            sure = alone and walked.local_left
            return reached if sure else replace(reached, result=_despite_the_whole(result))
        if whole.status is Status.PARTIAL and result.status is not Status.VERIFIED:
            # A proof of the whole under caveats says more than one with steps left out.
            better = result.status is Status.PARTIAL and not walked.weakened
            better &= not all(step.across for step in pair.steps(name))
            return replace(reached, result=result) if better else reached
        return replace(reached, result=result)

    def _gone(self, pair: Pair, name: str) -> Conclusion:
        inlined = _absence(pair, name)
        if inlined.status is Status.FAILED or not (pair.optimiser and pair.steps(name)[1:]):
            return Conclusion(result=inlined)
        # Its body was optimised before it went into its callers.
        walked = steps.walk(self.cut_prover, pair.steps(name), name, Clock(self.seconds))
        if walked.guilty:
            return Conclusion(result=walked.result, guilty_pass=walked.guilty[0].name)
        reason = f"{_GONE}; until then, {walked.proved} of {walked.total} steps were proved"
        return Conclusion(result=replace(inlined, reason=reason, timed_out=walked.result.timed_out))

    def _write_reproducer(self, reached: Conclusion, name: str, folder: Path) -> None:
        """Two files, and in the first the command that shows their difference."""
        result, guilty = reached.result, reached.guilty_pass
        words = self.cut_prover.tool.arguments(name, result.unroll, result.undef)[1:]
        command = shlex.join(["alive-tv", *words, "reproducer.src.ll", "reproducer.tgt.ll"])
        about = f"The input of {guilty}." if guilty else "The function before optimisation."
        head = "".join(f"; {line}\n" for line in f"{about}\n{command}".splitlines())
        for side, text in zip(
            ("src", "tgt"), (head + result.sides[0], result.sides[1]), strict=True
        ):
            (folder / f"reproducer.{side}.ll").write_bytes(text.encode(errors="backslashreplace"))


def _numbered(module: Module) -> list[str]:
    return sorted(name for name in module.functions if name.isdigit())

"""The verdict on one function: the strongest claim that holds, or the pass that is to blame."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.kinds.alive2 import blame
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.checker import Checker, Clock, Result
from sanmatrix.kinds.alive2.optimiser import Optimiser
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.llvm.module import Module, small_copies, stripped, with_integer_copies
from sanmatrix.records import Status

_INLINED = Result(status=Status.INLINED, reason="it is gone after optimisation")
_INTEGER_COPIES = "small memcpy calls were taken for integer copies, and it was optimised again"
_ISOLATED = "it was checked in isolation"


@dataclass(frozen=True, kw_only=True)
class Conclusion:
    result: Result
    guilty_pass: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prover:
    tool: AliveTv
    optimiser: Optimiser
    seconds: float
    unroll: int

    def prove(self, pair: Pair, name: str, folder: Path) -> Conclusion:
        """A failure leaves its reproducer in `folder`."""
        if name not in pair.after.functions:
            return self._gone(pair, name, folder)
        if name.isdigit() and not pair.ours and _numbered(pair.before) != _numbered(pair.after):
            reason = "unnamed functions cannot be paired once some are gone"
            return Conclusion(result=Result(status=Status.UNSUPPORTED, reason=reason))
        clock = Clock(self.seconds)
        pair, result = self._translated(pair, name, clock)
        if result.status is Status.FAILED and not pair.ours:
            return self._failure(pair, name, result, None, folder)
        if not pair.ours or result.status not in (Status.FAILED, Status.UNSUPPORTED):
            return Conclusion(result=result)
        return self._investigate(pair, name, result, clock, folder)

    def _gone(self, pair: Pair, name: str, folder: Path) -> Conclusion:
        function, after = pair.before.functions[name], pair.after
        called = after.declares(name) and any(name in after.references(f) for f in after.functions)
        if not function.discardable or (called and function.linkage != "available_externally"):
            why = "other modules may call it" if not function.discardable else "it is still used"
            reason = f"it is gone after optimisation, although {why}"
            return Conclusion(result=Result(status=Status.FAILED, reason=reason))
        if pair.ours:
            # Its body was optimised before it went into its callers, whose proofs then give up.
            alone = self.optimiser.isolate(pair.before, name)
            isolated = replace(pair, before=alone, after=self.optimiser.run(alone))
            if name in isolated.after.functions:
                reached = self.prove(isolated, name, folder)
                if reached.result.status is Status.FAILED:
                    return reached
                reason = f"{_INLINED.reason}; by itself it is {reached.result.status}"
                timed_out = reached.result.timed_out
                return Conclusion(result=replace(_INLINED, reason=reason, timed_out=timed_out))
        return Conclusion(result=_INLINED)

    def _check(self, pair: Pair, name: str, clock: Clock) -> Result:
        if name not in pair.after.functions:
            return _INLINED
        before, after = (self.optimiser.unrollable(s, name) for s in (pair.before, pair.after))
        result = Checker(self.tool, before, after, name, clock).check(self.unroll)
        return result.weakened(*pair.caveats)

    def _translated(self, pair: Pair, name: str, clock: Clock) -> tuple[Pair, Result]:
        """Check the pair or, if alive-tv cannot translate it, one without what it refuses."""
        result = self._check(pair, name, clock)
        if not result.untranslatable:
            return pair, result
        own = "".join(
            side.functions[name].text + "\n"
            for side in (pair.before, pair.after)
            if name in side.functions
        )
        removed = stripped(own)[1]
        if not removed:
            return pair, result
        before = Module(stripped(pair.before.text)[0])
        # The optimiser may have relied on what is stripped, so it runs again without.
        after = self.optimiser.run(before) if pair.ours else pair.after
        again = " and it was optimised again" if pair.ours else ""
        weaker = replace(
            pair,
            before=before,
            after=Module(stripped(after.text)[0]),
            caveats=(*pair.caveats, f"stripped of {', '.join(removed)}{again}"),
        )
        second = self._check(weaker, name, clock)
        if second.status is Status.FAILED and not pair.ours:
            reason = f"{result.reason}; it fails without {', '.join(removed)}, perhaps falsely"
            return pair, replace(second, status=Status.UNSUPPORTED, reason=reason)
        return weaker, second

    def _investigate(
        self, pair: Pair, name: str, result: Result, clock: Clock, folder: Path
    ) -> Conclusion:
        """Inter-procedural passes give false counterexamples, in the words of real ones."""
        before = pair.before
        entangled = bool(
            before.references(name) & (before.functions.keys() | before.globals.keys())
        )
        entangled |= "initializes(" in pair.after.functions[name].header
        entangled |= before.functions[name].header.startswith(("define internal", "define private"))
        if result.status is Status.FAILED:
            found = blame.bisect(
                self.tool, self.optimiser, before, name, result, Clock(self.seconds)
            )
            sure = found and found.local and not _beyond_the_tool(before, name, found)
            if sure or not entangled:
                return self._failure(pair, name, result, found, folder)
            because = (
                f"as it ships, it fails after {found.step.name}" if found else "it uses others"
            )
            clock = Clock(self.seconds)
        elif entangled:
            because = result.reason
        else:
            return Conclusion(result=result)
        alone = self.optimiser.isolate(before, name)
        caveats = (*pair.caveats, f"{_ISOLATED}: {because}")
        isolated = replace(pair, before=alone, after=self.optimiser.run(alone), caveats=caveats)
        isolated, second = self._translated(isolated, name, clock)
        if second.status is not Status.FAILED:
            return Conclusion(result=second)
        found = blame.bisect(
            self.tool, self.optimiser, isolated.before, name, second, Clock(self.seconds)
        )
        if excuse := _beyond_the_tool(alone, name, found):
            return Conclusion(result=replace(second, status=Status.UNSUPPORTED, reason=excuse))
        if found and not found.local and "initializes(" in isolated.after.functions[name].header:
            # alive-tv takes it to promise a store even in a run that never returns.
            after = Module(re.sub(r" initializes\((\(.*?\)(, )?)+\)", "", isolated.after.text))
            caveats = (*isolated.caveats, "the inferred initializes attribute was not checked")
            third = self._check(replace(isolated, after=after, caveats=caveats), name, clock)
            if third.status is not Status.FAILED:
                return Conclusion(result=third)
        return self._failure(isolated, name, second, found, folder)

    def _failure(
        self, pair: Pair, name: str, result: Result, found: blame.Blame | None, folder: Path
    ) -> Conclusion:
        lowered = (
            found
            and found.local
            and small_copies(found.after, name) < small_copies(found.before, name)
        )
        if lowered and small_copies(pair.before, name):
            # LLVM copies a small struct as an integer. In alive-tv's model one poison byte of
            # padding then spoils them all, so nearly every such function would fail.
            before = with_integer_copies(pair.before, name)
            caveats = (*pair.caveats, _INTEGER_COPIES)
            weaker = replace(pair, before=before, after=self.optimiser.run(before), caveats=caveats)
            return self.prove(weaker, name, folder)
        if found:
            sides = (found.before, found.after)
            if found.local:
                # The counterexample to the whole pipeline may be a false one of a later pass.
                result = replace(result, reason=found.local.reason, output=found.local.output)
            step = f"{found.step.name}, step {found.step.number} of {self.optimiser.passes}"
            about = f"The input of {step}." if found.local else f"It is wrong after {step}."
        else:
            sides = (
                self.optimiser.isolate(pair.before, name),
                self.optimiser.isolate(pair.after, name),
            )
            about = "The function before optimisation."
        sides = (
            self.optimiser.unrollable(sides[0], name),
            self.optimiser.unrollable(sides[1], name),
        )
        blame.write_reproducer(
            folder, sides, self.tool.arguments(name, result.unroll, result.undef), about
        )
        return Conclusion(result=result, guilty_pass=found.step.name if found else None)


def _numbered(module: Module) -> list[str]:
    return [name for name in module.functions if name.isdigit()]


def _beyond_the_tool(module: Module, name: str, found: blame.Blame | None) -> str | None:
    """alive-tv takes a recursive call for an unknown one: a pass that knows more seems wrong."""
    looks_through = found and (not found.local or "tailcall" in found.step.name.lower())
    if found and looks_through and name in module.references(name):
        return f"it calls itself, and alive-tv cannot follow {found.step.name} through that"
    return None

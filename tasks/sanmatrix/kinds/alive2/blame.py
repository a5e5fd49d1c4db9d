"""Bisects the optimiser's steps to the pass that broke a function, and writes a reproducer."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.kinds.alive2.alive_tv import AliveTv, Answer, Said
from sanmatrix.kinds.alive2.checker import Clock, Result
from sanmatrix.kinds.alive2.optimiser import Optimiser, Step
from sanmatrix.llvm.module import Module

_INTER_PROCEDURAL = re.compile(
    r"inline|attrs|ipsccp|globalopt|argpromo|deadarg|attributor", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True)
class Blame:
    step: Step
    # The counterexample, if the step is wrong by itself, whatever other functions do.
    local: Answer | None
    before: Module
    after: Module


def bisect(
    tool: AliveTv, optimiser: Optimiser, source: Module, name: str, failure: Result, clock: Clock
) -> Blame | None:
    """The first step after which the function is wrong, or None if time runs out."""

    def ask(before: Module, after: Module, quiet: bool = True) -> Answer:
        sides = (optimiser.unrollable(before, name).text, optimiser.unrollable(after, name).text)
        return tool.ask(sides, name, clock.left / 4, failure.unroll, failure.undef, quiet=quiet)

    after, steps = optimiser.run_until(source, -1)
    before, right, wrong = source, 0, len(steps)
    while wrong - right > 1:
        if clock.left <= 0:
            return None
        middle = (right + wrong) // 2
        module = optimiser.run_until(source, middle)[0]
        if name in module.functions and ask(source, module).said is Said.WRONG:
            after, wrong = module, middle
        else:
            before, right = module, middle
    if not steps or name not in before.functions:
        return None
    step = steps[wrong - 1]
    across = step.unit.startswith(("[module]", "(")) or _INTER_PROCEDURAL.search(step.name)
    # A pass on a callee changes only what this function is taken to know of that.
    own = not across and before.portable(name) != after.portable(name)
    answer = ask(before, after, quiet=False) if own else None
    local = answer if answer and answer.said is Said.WRONG else None
    if not local:
        before = source
    before, after = (optimiser.isolate(module, name) for module in (before, after))
    return Blame(step=step, local=local, before=before, after=after)


def write_reproducer(
    folder: Path, sides: tuple[Module, Module], check: list[str], about: str
) -> None:
    """Two files, and in the first the command that shows their difference."""
    command = shlex.join(["alive-tv", *check[1:], "reproducer.src.ll", "reproducer.tgt.ll"])
    head = "".join(f"; {line}\n" for line in f"{about}\n{command}".splitlines())
    (folder / "reproducer.src.ll").write_bytes(
        (head + sides[0].text).encode(errors="backslashreplace")
    )
    (folder / "reproducer.tgt.ll").write_bytes(sides[1].text.encode())

"""Pairs that alive-tv, and running both sides, must judge rightly before any result counts."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cell.journal import Work
from sanmatrix.judge.attempts import Answer, Attempt, FunctionAttempt, Proving, Role
from sanmatrix.kinds.alive2.both_sides import Fuzzer
from sanmatrix.kinds.alive2.cut_proof import Clock, CutProver

_SECONDS = 60
_FUNCTION = "define i32 @f(i32 noundef %x, ptr noundef %p) {{\nentry:\n{}\n  ret i32 %r\n}}\n"
_IR = files.table("kinds/alive2/controls.toml")
_SOURCES, _PACKET = _IR["sources"], _IR["packet"]


def _compare(cut_prover: CutProver, topic: str, shift: int) -> Answer:
    effect = "store i32 %x, ptr %p\n" if topic == "memory" else ""
    bodies = (_SOURCES[topic], f"{effect}%r = shl i32 %x, {shift}")
    source, target = map(_FUNCTION.format, bodies)
    return replace(cut_prover, unroll=2).compare((source, target), "f", Clock(_SECONDS))[0]


def takes_lifetimes(cut_prover: CutProver) -> bool:
    """Say whether alive-tv can read its LLVM's lifetime markers, which an old one cannot."""
    return _compare(cut_prover, "local", 1).proves


def _control(cut_prover: CutProver, name: str, topic: str, shift: int, role: Role) -> Attempt:
    return FunctionAttempt(
        id=name, role=role, proving=Proving(whole=_compare(cut_prover, topic, shift))
    )


def work(cut_prover: CutProver) -> list[Work]:
    ways = {"right": (1, Role.CONTROL), "wrong": (2, Role.MISCOMPILE)}
    return [
        Work(name, functools.partial(_control, cut_prover, name, topic, *how), control=True)
        for topic in _SOURCES
        for way, how in ways.items()
        for name in [f"control/{way}-{topic}"]
    ]


# What each target sends and returns, behind a magic number in a linked structure.
_TARGETS = {"right-run": (1, 2), "wrong-result": (1, 3), "wrong-call": (4, 2)}


def _run_control(runner: Fuzzer, name: str, folder: Path) -> Attempt:
    texts = [_PACKET.format(sent=a, result=b) for a, b in (_TARGETS["right-run"], _TARGETS[name])]
    ran = replace(runner, seconds=5).search((texts[0], texts[1]), "f", folder)
    role = Role.CONTROL if name == "right-run" else Role.MISCOMPILE
    return FunctionAttempt(id=f"control/{name}", role=role, ran=ran)


def run_work(runner: Fuzzer, scratch: Path, *, every: bool) -> list[Work]:
    """Return the controls for running: `every` pair, or one wrong pair beside proofs."""
    names = list(_TARGETS) if every else ["wrong-call"]
    return [
        Work(f"control/{n}", functools.partial(_run_control, runner, n, scratch / n), control=True)
        for n in names
    ]

"""Pairs that alive-tv must judge rightly before any of its results counts."""

from __future__ import annotations

import functools
from dataclasses import replace

from sanmatrix.cases import controls
from sanmatrix.cell.schedule import Work
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.queries import Clock, Result
from sanmatrix.records import Case, Status

_SECONDS = 60
_FUNCTION = "define i32 @f(i32 noundef %x, ptr noundef %p) {{\nentry:\n{}\n  ret i32 %r\n}}\n"
# Each source doubles `%x`.
_SOURCES = {
    "pair": "%r = mul i32 %x, 2",
    "local": """%s = alloca i32
        call void @llvm.lifetime.start.p0(i64 4, ptr %s)
        store i32 %x, ptr %s
        %v = load i32, ptr %s
        call void @llvm.lifetime.end.p0(i64 4, ptr %s)
        %r = add i32 %v, %v""",
    "memory": """store i32 %x, ptr %p
        %v = load i32, ptr %p
        %r = add i32 %v, %v""",
    "loop": """br label %loop
        loop:
        %first = phi i1 [true, %entry], [false, %loop]
        %sum = phi i32 [0, %entry], [%r, %loop]
        %r = add i32 %sum, %x
        br i1 %first, label %loop, label %end
        end:""",
}


def _compare(cut_prover: CutProver, topic: str, shift: int) -> Result:
    effect = "store i32 %x, ptr %p\n" if topic == "memory" else ""
    bodies = (_SOURCES[topic], f"{effect}%r = shl i32 %x, {shift}")
    source, target = map(_FUNCTION.format, bodies)
    return replace(cut_prover, unroll=2).compare((source, target), "f", Clock(_SECONDS))[0]


def takes_lifetimes(cut_prover: CutProver) -> bool:
    """An alive-tv that is older than its LLVM may not know that LLVM's markers."""
    return _compare(cut_prover, "local", 1).status is Status.VERIFIED


def _control(cut_prover: CutProver, name: str, topic: str, shift: int, wanted: Status) -> Case:
    result = _compare(cut_prover, topic, shift)
    case = Case(id=name, status=result.status, message=result.reason, detail=result.output)
    return controls.judged_as(case, wanted)


def work(cut_prover: CutProver) -> list[Work]:
    ways = {"right": (1, Status.VERIFIED), "wrong": (2, Status.FAILED)}
    return [
        Work(name, functools.partial(_control, cut_prover, name, topic, *how), control=True)
        for topic in _SOURCES
        for way, how in ways.items()
        for name in [f"control/{way}-{topic}"]
    ]

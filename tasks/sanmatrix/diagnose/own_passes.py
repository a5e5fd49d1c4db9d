"""Blames a compiler whose own optimiser makes wrong IR, and finds its pass if it can be limited."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.build import Build
from sanmatrix.diagnose import bisection
from sanmatrix.diagnose.variants import Variant
from sanmatrix.facts import Blame
from sanmatrix.frontends.base import Source
from sanmatrix.judge.runs import difference
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Observation

_MOST_PASSES = 1 << 24


def generated(variant: Variant, source: Source) -> Path:
    """All of a program's IR, as one module in text."""
    front_end = variant.program.front_end
    space, llvm = front_end.space, front_end.target.tools.llvm
    build = Build(space.new_scratch(), space.root, front_end.config.env)
    modules = front_end.emit(build, source) if front_end.generates_ir else [source.path]
    texts = [build.folder / f"part{number}.ll" for number in range(len(modules))]
    for module, text in zip(modules, texts, strict=True):
        text.write_bytes(files.as_ir(module.read_bytes()))
    whole = build.folder / "whole.ll"
    build.run([llvm.tool("llvm-link"), "-S", *texts, "-o", whole])
    return whole


def find(
    own: Variant, plain: Variant, fails: Callable[[Observation], bool], kept: CaseFiles
) -> Blame | None:
    """None unless the IR that it emits in this cell fails when it is built at O0 too."""
    front_end, source = own.program.front_end, own.program.source

    def is_wrong(module: Path) -> bool:
        return fails(plain.run(plain.build(plain.source(module, generated=True))))

    def limited(passes: int) -> Path:
        return generated(own, replace(source, flags=(*source.flags, *front_end.limited_to(passes))))

    if not front_end.generates_ir or not is_wrong(after := generated(own, source)):
        return None
    before = generated(plain, plain.program.source)
    what = f"the IR that it emits at {own.harness.cell.opt} fails unoptimised too"
    if front_end.limited_to(0) and not is_wrong(limited(0)):
        count = 1
        while count < _MOST_PASSES and not is_wrong(limited(count)):
            count *= 2
        right, wrong = bisection.search(count, lambda passes: is_wrong(limited(passes)))
        if count < _MOST_PASSES:
            flags = " ".join(front_end.limited_to(wrong))
            before, after = limited(right), limited(wrong)
            what = f"it first fails after its own pass {wrong} ({flags})"
    texts = {"before": before.read_bytes(), "after": after.read_bytes()}
    if texts["before"] == texts["after"]:
        return None
    diff = difference(texts["before"], texts["after"], ("before", "after"))
    kept.write({**{f"{side}.ll": text for side, text in texts.items()}, "ir.diff": diff.encode()})
    paths = {"before": "before.ll", "after": "after.ll", "difference": "ir.diff"}
    return Blame(
        side="front-end",
        message=f"{front_end.name}, not LLVM: {what}",
        files={
            k: files.relative(kept.path(name), front_end.space.root) for k, name in paths.items()
        },
    )

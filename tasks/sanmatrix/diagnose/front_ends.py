"""Bisects what a front end puts into its IR: the work of its own passes, and its promises."""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.diagnose import bisection
from sanmatrix.diagnose.variants import Fails, Variant
from sanmatrix.facts import Blame
from sanmatrix.judge.runs import difference
from sanmatrix.native import plugins
from sanmatrix.run.case_files import CaseFiles

_MOST_PASSES = 1 << 24


def own_pass(own: Variant, plain: Variant, fails: Fails, kept: CaseFiles) -> Blame | None:
    """Blame the compiler's own passes, if its IR for this cell also fails at O0."""
    front_end, source = own.program.front_end, own.program.source

    def is_wrong(module: Path) -> bool:
        return fails(plain.run(plain.build(plain.source(module, generated=True))))

    def limited(passes: int) -> Path:
        return own.whole_ir(replace(source, flags=(*source.flags, *front_end.limited_to(passes))))

    if not front_end.generates_ir or not is_wrong(after := own.whole_ir(source)):
        return None
    before = plain.whole_ir(plain.program.source)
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
    old, new = before.read_bytes(), after.read_bytes()
    if old == new:
        return None
    diff = difference(old, new, ("before", "after"))
    kept.write({"before.ll": old, "after.ll": new, "ir.diff": diff.encode()})
    names = {"before": "before.ll", "after": "after.ll", "difference": "ir.diff"}
    paths = {k: files.relative(kept.path(name), front_end.space.root) for k, name in names.items()}
    return Blame(side="front-end", message=f"{front_end.name}, not LLVM: {what}", files=paths)


def false_promise(variant: Variant, fails: Fails, kept: CaseFiles) -> Blame | None:
    """Find the promise in the program's IR without which it works, if there is one."""
    front_end, source = variant.program.front_end, variant.program.source
    space, tools = front_end.space, front_end.target.tools
    if front_end.language != "ir" or not (plugin := plugins.for_ir(tools).path):
        return None
    build = variant.scratch_build()
    whole, answer = variant.whole_ir(source), build.folder / "promises.json"
    opt = [str(tools.llvm.tool("opt")), f"-load-pass-plugin={plugin}", "-passes=sanmatrix-take"]

    def without(first: int, end: int) -> Path:
        path = space.new_scratch() / f"{source.path.stem}.ll"
        taken = [f"-sanmatrix-first={first}", f"-sanmatrix-end={end}"]
        build.run([*opt, *taken, f"-sanmatrix-answer={answer}", "-S", whole, "-o", path])
        return path

    def works(first: int, end: int) -> bool:
        instead = variant.source(without(first, end), generated=front_end.generates_ir)
        return not fails(variant.run(variant.build(instead)))

    if works(0, 0) or not works(0, len(promises := json.loads(answer.read_bytes()))):
        return None
    before, end = bisection.search(len(promises), lambda count: works(0, count))
    first = before if works(before, end) else 0
    others = f", and without the {before} before it" if first < before else ""
    kept.path("without.ll").write_bytes(without(first, end).read_bytes())
    return Blame(
        side="front-end",
        message=f"a promise of the front end: it works without {promises[end - 1]}{others}. "
        "irsan did not see that one broken, so if it is true, LLVM misuses it",
        files={"without": files.relative(kept.path("without.ll"), space.root)},
    )

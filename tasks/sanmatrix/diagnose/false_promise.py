"""Bisects the promises in a program's IR, for the one without which it works."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.build import Build
from sanmatrix.diagnose import bisection
from sanmatrix.diagnose.own_passes import generated
from sanmatrix.diagnose.variants import Variant
from sanmatrix.facts import Blame
from sanmatrix.native import plugins
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Observation


def find(variant: Variant, fails: Callable[[Observation], bool], kept: CaseFiles) -> Blame | None:
    """None if it has no IR of its own, or fails with all promises taken away."""
    front_end, source = variant.program.front_end, variant.program.source
    space, tools = front_end.space, front_end.target.tools
    if front_end.language != "ir" or not (plugin := plugins.for_ir(tools).path):
        return None
    build = Build(space.new_scratch(), space.root, front_end.config.env)
    whole, answer = generated(variant, source), build.folder / "promises.json"

    def without(first: int, end: int) -> Path:
        path = space.new_scratch() / f"{source.path.stem}.ll"
        argv = [
            str(tools.llvm.tool("opt")),
            f"-load-pass-plugin={plugin}",
            "-passes=sanmatrix-take",
        ]
        argv += [f"-sanmatrix-first={first}", f"-sanmatrix-end={end}"]
        build.run([*argv, f"-sanmatrix-answer={answer}", "-S", whole, "-o", path])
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

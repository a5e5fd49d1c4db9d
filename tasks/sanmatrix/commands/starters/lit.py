"""A lit suite that no build system configures."""

from __future__ import annotations

from dataclasses import replace

from sanmatrix.commands.starters import make, survey
from sanmatrix.commands.starters.scratch import Scratch
from sanmatrix.commands.starters.task import COMPILERS, Proposal, commands, folder


def propose(scratch: Scratch) -> Proposal | None:
    root = scratch.root
    configs = survey.texts_named(root, r"lit\.cfg(\.py)?")
    if not configs:
        return None
    folders = sorted({folder(path.parent) for path in configs})
    steps = [["lit", "-v", "-j{jobs}", *folders]]
    if any((root / name).is_file() for name in make.FILES):
        return replace(commands("a lit suite", [make.BUILD], steps, make.WHY), intercept=COMPILERS)
    takes_ours = any("CC" in text for text in configs.values())
    guess = "If the tests run a tool that must be built first, fill in `setup`."
    task = commands("a lit suite", [], steps, guess="" if takes_ours else guess)
    return replace(task, intercept=COMPILERS)

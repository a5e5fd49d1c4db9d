"""The task's pipeline of passes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sanmatrix.diagnose import bisection
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import IrTool


def options_in(flags: Sequence[str], rustflags: Sequence[str]) -> list[str]:
    """What the flags say to LLVM. Their front ends run no pass, so it is for our `opt`."""
    words = [flag for flag in flags if flag != "-Xclang"]
    found = [word for before, word in zip(["", *words], words, strict=False) if before == "-mllvm"]
    found += [word.removeprefix("-mllvm=") for word in words if word.startswith("-mllvm=")]
    rusts = (re.fullmatch(r"(?:-C|--codegen=)?llvm[-_]args=(.*)", flag) for flag in rustflags)
    return found + [word for each in rusts if each for word in each[1].split()]


def for_the_back_end(flags: Sequence[str]) -> list[str]:
    """The flags that choose a processor, and what the flags say to LLVM but for loading passes."""
    to_llvm = (each for each in options_in(flags, ()) if "-load-pass-plugin" not in each)
    own = [flag for flag in flags if flag.startswith("-m") and not flag.startswith("-mllvm")]
    return [*own, *(f"-mllvm={each}" for each in to_llvm)]


@dataclass(frozen=True)
class Optimiser:
    tool: IrTool
    passes: str
    options: Sequence[str] = ()

    @property
    def words(self) -> list[str]:
        return [f"-passes={self.passes}", *self.options]

    def run(self, module: Module) -> Module:
        return self.tool.read(self.tool.changed(module.text, self.words)[0], aliases=True)

    def run_until(self, module: Module, limit: int) -> tuple[str, list[str]]:
        """The IR after the first `limit` runs of a pass or after all, and their names."""
        text, said = self.tool.changed(module.text, [*self.words, bisection.flag(limit)])
        return text, [run.name for run in bisection.runs(said)]

"""LLVM's own tools on IR text: normalising, optimising, and taking one function out."""

from __future__ import annotations

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.compile.build import Build
from sanmatrix.llvm.flow import Flow
from sanmatrix.llvm.module import Module, with_names
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.workspace import Workspace

_BISECT = re.compile(r"^BISECT: running pass \((\d+)\) (.+?) on (.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Step:
    """One run of one pass."""

    number: int
    name: str
    unit: str


class Optimiser:
    def __init__(self, llvm: Llvm, space: Workspace, passes: str) -> None:
        self._space = space
        self.opt = llvm.tool("opt")
        self._extract = llvm.tool("llvm-extract")
        self.passes = passes

    def _apply(self, tool: Path, data: bytes, *words: str) -> tuple[str, str]:
        with tempfile.TemporaryDirectory(dir=self._space.scratch) as name:
            folder = Path(name)
            (folder / "in.ll").write_bytes(data)
            done = Build(folder, folder, self._space.env).run(
                [tool, "-S", *words, "in.ll", "-o", "out.ll"]
            )
            text = (folder / "out.ll").read_bytes().decode().replace("\r\n", "\n")
            return re.sub(r"\A; ModuleID.*\n(source_filename.*\n)?", "", text), done.text

    def read(self, data: bytes) -> Module:
        """Text or bitcode, in the one form that `Module` understands."""
        return Module(with_names(self._apply(self.opt, data, "--strip-debug")[0]))

    def run(self, module: Module, passes: str | None = None) -> Module:
        return Module(
            with_names(
                self._apply(self.opt, module.text.encode(), f"-passes={passes or self.passes}")[0]
            )
        )

    def unrollable(self, module: Module, name: str) -> Module:
        """Alive2's unroller mixes up values that leave an inner loop, unless they are in memory."""
        return self.run(module, "reg2mem") if Flow(module.functions[name]).nested else module

    def run_until(self, module: Module, limit: int) -> tuple[Module, list[Step]]:
        """The IR after the first `limit` steps (all, if -1), and those steps."""
        words = [f"-passes={self.passes}", f"-opt-bisect-limit={limit}"]
        text, said = self._apply(self.opt, module.text.encode(), *words)
        steps = [Step(int(n), name, unit.strip()) for n, name, unit in _BISECT.findall(said)]
        return Module(with_names(text)), steps

    def isolate(self, module: Module, name: str) -> Module:
        """One function, with declarations in place of the others."""
        words = [f"--func={name}", "--keep-const-init"]
        return Module(self._apply(self._extract, module.text.encode(), *words)[0])

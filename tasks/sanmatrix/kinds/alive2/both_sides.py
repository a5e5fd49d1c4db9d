"""Runs both sides of a function under libFuzzer. Agreement is no proof, but a difference is one."""

from __future__ import annotations

import collections
import contextlib
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.target import Target
from sanmatrix.diagnose import bisection
from sanmatrix.judge.attempts import BothSides
from sanmatrix.judge.proofs import BACK_END
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.llvm.preparing import Recipe, prepare
from sanmatrix.llvm.tool import IrError, IrTool, Sides
from sanmatrix.native import plugins

PROGRAM, INPUT = "both-sides", "input"
_MEMORY = 2 << 30
_SHOWN_INPUTS = 12


class _NotRun(Exception):
    """Why the function cannot be run."""


def _read(done: process.Finished) -> BothSides:
    said: dict[str, list[str]] = collections.defaultdict(list)
    for line in files.lines(done.stdout):
        word, _, rest = line.rstrip("\n").partition(" ")
        said[word].append(rest)
    if not (done.ok and said["blocks"]):
        raise _NotRun(f"its run broke off: {done.how}")
    inputs = said["input"][:_SHOWN_INPUTS] + ["..."] * bool(said["input"][_SHOWN_INPUTS:])
    return BothSides(
        agreed=int(said["agreed"][0]),
        reached=int(said["reached"][0]),
        blocks=int(said["blocks"][0]),
        obstacle="".join(said["obstacle"]),
        difference="".join(said["difference"]),
        detail="\n".join(inputs),
        guilty_pass=BACK_END if said["side"] == ["real"] else None,
    )


@dataclass(frozen=True)
class Fuzzer:
    ir: IrTool
    target: Target
    # The task's flags, which may choose the processor.
    flags: Sequence[str] = ()
    seed: int = 1
    # The processor's time for one function.
    seconds: float = 1

    def _build(self, sides: Sides, name: str, folder: Path) -> None:
        """Build the program that calls the sides. No pass runs on them, so their IR stands."""
        tools, clang = self.target.tools, str(self.target.tools.llvm.tool("clang"))
        files.fresh_folder(folder)
        question = {"function": name, "other": sides[1], "to": str(folder)}
        words = ["-passes=sanmatrix-driver", "-disable-output"]
        with self.ir.run(sides[0], words, **question) as (asked, _):
            if obstacle := (asked / "answer.json").read_text().strip('"'):
                raise _NotRun(obstacle)

        def must(argv: Sequence[str]) -> None:
            if not (done := process.run(argv, cwd=folder, timeout=300)).ok:
                errors = [line for line in done.text.splitlines() if "error" in line.lower()]
                raise _NotRun(f"it does not build: {errors[0] if errors else done.tail(1)}")

        opt, plugin = str(tools.llvm.tool("opt")), str(plugins.for_ir(tools).path)
        # Any broken promise ends the source's run. The target may hold poison that it does not use.
        for side, strict in (("0", True), ("1", False)):
            recipe = Recipe(opt, tools.llvm.triple, plugin, "", True, (), strict=strict)
            module = folder / f"{side}.ll"
            prepare(must, recipe, module, module, folder / f"checked{side}.ll", ())
        given = [clang, "-w", "-Xclang", "-disable-llvm-passes", "-fPIE", "-Qunused-arguments"]
        given += [*self.flags, "-g0"]
        must([*given, f"-{self.target.opt}", "-c", "2.ll"])
        link = [*self.target.link_flags, "-g0", str(plugins.driver(tools)), str(self._fuzzer)]
        link += [*self.target.platform.cxx_libraries, "-lm", "-pthread", "-o", PROGRAM]
        must([*given, "-O0", "checked0.ll", "checked1.ll", "2.o", *link])

    @property
    def _fuzzer(self) -> Path:
        llvm = self.target.tools.llvm
        machine = llvm.triple.partition("-")[0]
        every = llvm.runtimes("fuzzer_no_main*.a")
        fitting = [each for each in every if machine in f"{each.parent.name}/{each.name}"]
        if not (fitting or every):
            raise _NotRun(f"the LLVM in {llvm.prefix} has no libFuzzer")
        return (fitting or every)[0]

    def _execute(self, folder: Path, *words: str) -> BothSides:
        argv, limit = [str(folder / PROGRAM), *words], 10 * self.seconds + 60
        return _read(process.run(argv, cwd=folder, timeout=limit, memory_limit=_MEMORY))

    def search(self, sides: Sides, name: str, folder: Path) -> BothSides:
        """Look for a difference, which leaves the program and its input in `folder`."""
        try:
            self._build(sides, name, folder)
            ran = self._execute(folder, str(self.seed), str(self.seconds))
        except (_NotRun, IrError) as error:
            ran = BothSides(obstacle=str(error).strip().partition("\n")[0][:300])
        # What differs with no pass at all is our doing. If that cannot be tried, it stands.
        with contextlib.suppress(_NotRun, IrError):
            by_a_pass = ran.difference and ran.guilty_pass is None
            if by_a_pass and self._differs((sides[0], sides[0]), name, folder):
                ran = BothSides(obstacle="its source differs from itself")
        if not ran.difference:
            shutil.rmtree(folder, ignore_errors=True)
        return ran

    def _differs(self, sides: Sides, name: str, folder: Path) -> bool:
        """Say whether the sides differ on the input in `folder`, not counting the back end."""
        self._build(sides, name, folder / "again")
        ran = self._execute(folder / "again", str(folder / INPUT))
        shutil.rmtree(folder / "again")
        return bool(ran.difference) and ran.guilty_pass is None

    def _bisect(self, pair: Pair, source: str, name: str, folder: Path) -> tuple[str | None, int]:
        """Return the first pass after which the sides differ, and how many runs precede it."""
        if (optimiser := pair.optimiser) is None:
            return None, 0

        def differs(limit: int) -> bool:
            cut = self.ir.deep_cut(optimiser.run_until(pair.before, limit)[0], name)
            return bool(cut) and self._differs((source, cut), name, folder)

        with contextlib.suppress(_NotRun, IrError):
            # A pass that LLVM never skips is not among them.
            if not differs(0) and (passes := optimiser.run_until(pair.before, bisection.ALL)[1]):
                right = bisection.search(len(passes), differs)[0]
                return passes[right], right
        return None, 0

    def run(self, pair: Pair, name: str, folder: Path) -> BothSides:
        own, machine = self.target.tools.llvm.triple, pair.before.triple.partition("-")[0]
        if self.target.platform.system != "linux" or machine not in ("", own.partition("-")[0]):
            return BothSides(obstacle="this host cannot run it")
        if pair.before.symbols[name].local:
            if pair.optimiser is None:
                return BothSides(
                    obstacle="only its own module calls it, and the target may rely on how"
                )
            pair = pair.with_exported(name)
        source, target = (self.ir.deep_cut(side.text, name) for side in (pair.before, pair.after))
        ran = self.search((source, target), name, folder)
        if not ran.difference or ran.guilty_pass:
            return ran
        guilty, before = self._bisect(pair, source, name, folder)
        return replace(ran, guilty_pass=guilty, passes_before=before)

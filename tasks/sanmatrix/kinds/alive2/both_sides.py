"""Calls both sides of a function on many inputs. Agreement is no proof, but a difference is one."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import process
from sanmatrix.compile.target import Target
from sanmatrix.diagnose import bisection
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.llvm import plugins
from sanmatrix.llvm.preparing import Recipe, prepare
from sanmatrix.llvm.tool import IrError, IrTool

INPUTS = 1000
_SECONDS = 20
_MEMORY = 1 << 30
# The fields of a line that the driver prints, after the input's number.
_FIELDS = ("how it ends", "its result", "memory", "its calls")


class _NotRun(Exception):
    """Why the function cannot be run."""


@dataclass(frozen=True, kw_only=True)
class Ran:
    agreed: int = 0
    # Why it was not run, if it was not.
    obstacle: str = ""
    # What differs, the number of the input that shows it, and both sides' account of that input.
    difference: str = ""
    input: int | None = None
    detail: str = ""
    guilty_pass: str | None = None
    # How many runs of a pass come before that one.
    passes_before: int = 0


def _run(argv: list[str | Path], folder: Path, stdin: Path | None = None) -> process.Finished:
    return process.run(argv, cwd=folder, stdin=stdin, timeout=_SECONDS, memory_limit=_MEMORY)


@dataclass(frozen=True)
class Runner:
    ir: IrTool
    target: Target

    def _build(self, cut: str, source: str, name: str, program: Path, *, guarded: bool) -> None:
        """No pass runs on it, so the code is what the IR says."""
        tools, ready = self.target.tools, program.with_suffix(".ll")
        words = ["-passes=sanmatrix-driver", "-S", "-o", str(ready)]
        with self.ir.run(cut, words, function=name, other=source, guarded=guarded) as (folder, _):
            if obstacle := (folder / "answer.json").read_text().strip('"'):
                raise _NotRun(obstacle)

        def must(argv: list[str]) -> None:
            if not (done := process.run(argv, cwd=program.parent, timeout=300)).ok:
                raise _NotRun(f"it does not build: {done.tail(3)}")

        if guarded:
            opt, plugin = str(tools.llvm.tool("opt")), str(plugins.for_ir(tools).path)
            recipe = Recipe(opt, tools.llvm.triple, plugin, "", True, (), strict=True)
            prepare(must, recipe, ready, ready, ready := program.with_suffix(".checked.ll"), ())
        argv = [str(tools.llvm.tool("clang")), "-w", "-O0", "-Xclang", "-disable-llvm-passes"]
        argv += ["-fPIE", *self.target.link_flags, "-g0", str(ready), str(plugins.driver(tools))]
        must([*argv, "-lm", "-o", str(program)])

    def _differing(
        self, text: str, source: str, name: str, lines: Path, program: Path
    ) -> tuple[int, list[str], list[str]] | None:
        """The first input on which the function in `text` differs, with both lines."""
        cut = self.ir.cuts(text, [name], deep=True).get(name)
        if cut is None:
            raise _NotRun("it is gone")
        self._build(cut, source, name, program, guarded=False)
        printed = _run([program], program.parent, lines).stdout.decode().split("\n")[:-1]
        wanted = lines.read_text().splitlines()
        for old, new in zip(map(str.split, wanted), map(str.split, printed), strict=False):
            # The driver gives up where the target needs more memory than it has.
            if old != new and new[1] != "gives-up":
                return int(old[0]), old[1:], new[1:]
        if len(printed) < len(wanted):
            raise _NotRun("the target's run broke off")
        return None

    def _bisect(self, pair: Pair, source: str, name: str, lines: Path) -> tuple[str | None, int]:
        """The first run of a pass after which it differs on those inputs, and how many precede."""
        if pair.optimiser is None:
            return None, 0
        passes = pair.optimiser.run_until(pair.before, bisection.ALL)[1]

        def differs(limit: int) -> bool:
            assert pair.optimiser is not None
            text = pair.optimiser.run_until(pair.before, limit)[0]
            return bool(self._differing(text, source, name, lines, lines.with_name("between")))

        if differs(0):
            return None, 0
        right = bisection.search(len(passes), differs)[0]
        return passes[right], right

    def run(self, pair: Pair, name: str, folder: Path) -> Ran:
        """A difference leaves the programs `source` and `target` in `folder`."""
        try:
            ran = self._run(pair, name, folder)
        except (_NotRun, IrError) as error:
            ran = Ran(obstacle=str(error).strip().partition("\n")[0][:300])
        if not ran.difference:
            shutil.rmtree(folder, ignore_errors=True)
        return ran

    def _run(self, pair: Pair, name: str, folder: Path) -> Ran:
        own = self.target.tools.llvm.triple.partition("-")[0]
        if pair.before.symbols[name].local:
            raise _NotRun("only its own module calls it, and the optimiser may rely on how")
        if os.name == "nt" or pair.before.triple.partition("-")[0] not in ("", own):
            raise _NotRun("this host cannot run it")
        folder.mkdir()
        source, lines = self.ir.cuts(pair.before.text, [name], deep=True)[name], folder / "lines"
        self._build(source, source, name, folder / "source", guarded=True)
        # Each process has its own addresses, so a result that depends on those differs.
        runs = [_run([folder / "source", str(INPUTS)], folder).stdout.decode() for _ in range(2)]
        first, second = (text.split("\n")[:-1] for text in runs)
        if not (sound := sorted({*first} & {*second}, key=lambda line: int(line.split()[0]))):
            raise _NotRun(f"it is undefined or not deterministic on all of {INPUTS} inputs")
        lines.write_text("".join(f"{line}\n" for line in sound))
        found = self._differing(pair.after.text, source, name, lines, folder / "target")
        if found is None:
            return Ran(agreed=len(sound))
        # What differs with no pass at all is our doing, or the back end's freedom.
        if self._differing(pair.before.text, source, name, lines, folder / "between"):
            raise _NotRun("its source differs from itself")
        number, old, new = found
        what = next(field for field, a, b in zip(_FIELDS, old, new, strict=True) if a != b)
        told = {"how it ends": f"it {new[0]} where it {old[0]}"}
        told["its result"] = f"it returns {new[1]} for {old[1]}"
        shown = _run([folder / "source", "show", str(number)], folder).text.partition("\n")[0]
        guilty, before = self._bisect(pair, source, name, lines)
        return Ran(
            difference=told.get(what, f"it differs in {what}"),
            input=number,
            detail=f"input {number}, {shown}",
            guilty_pass=guilty,
            passes_before=before,
        )

"""Gets the IR from before and after optimisation, out of a source of any language."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.suffixes import IR
from sanmatrix.diagnose import bisection
from sanmatrix.errors import ConfigError
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.tool import Inlined, IrError, IrTool, Step
from sanmatrix.stored.suppressions import AFTER, BEFORE

UNSEEN = "a change that no pass reported"


@dataclass(frozen=True)
class Optimiser:
    """The task's pipeline of passes."""

    tool: IrTool
    passes: str
    options: Sequence[str] = ()

    @property
    def words(self) -> list[str]:
        return [f"-passes={self.passes}", *self.options]

    def pair(self, before: Module) -> Pair:
        after = self.tool.read(self.tool.changed(before.text, self.words)[0], aliases=True)
        return Pair(before, after, self.tool, self)

    def spellings(self, word: str) -> set[str]:
        """Return each way in which the pipeline names a pass, with its parameters."""
        with self.tool.run("", [*self.words, "-print-pipeline-passes", "-S"]) as (_, said):
            return {*re.findall(rf"(?<![\w-]){re.escape(word)}(?:<[^>]*>|(?![\w-]))", said)}

    def run_until(self, module: Module, limit: int) -> tuple[str, list[str]]:
        """Return the IR after the first `limit` runs of a pass, and the names of those runs."""
        text, said = self.tool.changed(module.text, [*self.words, bisection.flag(limit)])
        return text, [run.name for run in bisection.runs(said)]


class Pair:
    """One file before and after optimisation. Its functions are cut out once for all workers."""

    def __init__(
        self, before: Module, after: Module, tool: IrTool, optimiser: Optimiser | None = None
    ) -> None:
        self.before, self.after, self._tool = before, after, tool
        # None unless we ran it, and so can run it again.
        self.optimiser = optimiser
        # The functions that will be asked for.
        self.wanted: Collection[str] = before.functions
        # Those that its source file itself defines, if that was asked.
        self.own: Collection[str] = before.functions
        # Their names as their source spells them, where that is another.
        self.plain: dict[str, str] = {}
        self._lock = threading.Lock()
        self._cuts: dict[str, tuple[str, str | None, Inlined | None]] = {}
        self._steps: dict[str, list[Step]] = {}
        # The functions whose new promises are proved, and with True those whose every step is.
        self.proved: set[tuple[str, bool]] = set()

    def _along_with(self, name: str) -> Collection[str]:
        """Return the functions to look at in one go: the wanted ones, or else their callees."""
        if name in self.wanted:
            return self.wanted
        wanted = self.before.functions.keys() & self.wanted
        return self.before.functions.keys() & self.before.reachable(*wanted) - wanted | {name}

    def cuts(self, name: str) -> tuple[str, str | None, Inlined | None]:
        """Return its source, its target unless that is gone, and both with callees inlined."""
        with self._lock:
            if name not in self._cuts:
                sides, names = (self.before.text, self.after.text), self._along_with(name)
                old, new = (self._tool.cuts(side, names) for side in sides)
                inlined = self._tool.inlined(sides, names)
                self._cuts |= {each: (old[each], new.get(each), inlined.get(each)) for each in old}
        return self._cuts[name]

    def steps(self, name: str) -> list[Step]:
        """Return what the real pipeline did to it. The first step holds it as it was."""
        assert self.optimiser is not None
        with self._lock:
            if name not in self._steps:
                found: dict[str, list[Step]] = {each: [] for each in self._along_with(name)}
                for step in self._tool.trace(self.before.text, self.optimiser.words, found):
                    found[step.function].append(step)
                self._steps |= found
        steps, (source, target, _) = self._steps[name], self.cuts(name)
        # The chain must lead from the real source to the real target, whatever the trace missed.
        first = Step(function=name, name=UNSEEN, word="", across=False, gains=True, text=source)
        last = replace(first, text=target or "")
        if not steps or self._differ(steps[0], first):
            steps = [first, *(replace(first, text=step.text) for step in steps[:1]), *steps[1:]]
        return [*steps, last] if last.text and self._differ(steps[-1], last) else steps

    def _differ(self, one: Step, other: Step) -> bool:
        """Say whether two cuts differ once read, which reorders predecessors and more."""
        if one.text == other.text:
            return False
        read = {self._tool.changed(step.text, ["-passes=verify"])[0] for step in (one, other)}
        return len(read) > 1

    def with_exported(self, name: str) -> Pair:
        """Return the pair of an internal function, optimised as if other modules could call it."""
        assert self.optimiser is not None
        cut = self._tool.deep_cut(self.before.text, name)
        text = self._tool.changed(cut, ["-passes=sanmatrix-export"], function=name)[0]
        return self.optimiser.pair(self._tool.read(text))

    def changes(self, name: str) -> bool:
        """Return whether the optimiser changed the function's instructions."""
        old, new = (self._tool.read(cut or "", function=name) for cut in self.cuts(name)[:2])
        return old.function.shape != new.function.shape

    def why_needed(self, name: str) -> str | None:
        """Say why a function that is gone after optimisation must not be."""
        symbol = self.before.symbols[name]
        if name in self.after.functions:
            return None
        if not symbol.discardable:
            return "other modules may call it"
        used = any(name in each.references for each in self.after.functions.values())
        return "it is still used" if used and not symbol.elsewhere else None

    def word_for(self, guilty: str, name: str) -> str | None:
        """Return the pipeline's word for a pass that changed the function or one of its callees."""
        assert self.optimiser is not None
        names = {name, *self.before.reachable(name)} & self.before.functions.keys()
        every = list(self._tool.trace(self.before.text, self.optimiser.words, names))
        return next((step.word for step in every if step.name == guilty), None)

    def used(self, name: str, *, declared: bool = True) -> list[tuple[str, str]]:
        """Return the text of all that the function uses on each side, or of all that is defined."""
        return [
            (each, symbol.content if symbol.start is None else side.portable(each))
            for side in (self.before, self.after)
            for each in sorted(side.reachable(name) if name in side.functions else ())
            if (symbol := side.symbols[each]).defined or declared
        ]

    def digest(self, name: str) -> str:
        """Hash all that a verdict on the function depends on, callees included, and no more."""
        if name not in self.after.functions:
            return files.digest(self.before.text, self.after.text)
        words = self.optimiser and self.optimiser.words
        return files.digest(self.cuts(name)[:2], self.used(name), words)


class Sources:
    """Makes the pair of each file."""

    def __init__(self, front_ends: FrontEnds, optimiser: Optimiser, *, own: bool = False) -> None:
        """Make a source of pairs. With `own`, each names the functions of its own file."""
        self._own = own
        self._front_ends, self._config, self._optimiser = front_ends, front_ends.config, optimiser
        self._space, self._tools = self._config.space, self._config.target.tools
        # The flags of each front end that was run.
        self.flags: dict[str, list[str]] = {}

    def set_up(self, file: str) -> None:
        """Build the file's compiler, before work starts on several threads."""
        self._front_ends.of(self._space.root / file).set_up()

    def pair(self, file: str) -> Pair:
        path = self._space.root / file
        before, after = self._sides(path)
        module, tool = self._read(before), self._optimiser.tool
        if after:
            pair = Pair(module, self._read(after, aliases=True), tool)
        else:
            try:
                pair = self._optimiser.pair(module)
            except IrError as error:
                raise BuildError("opt failed on it", str(error)) from None
        if self._own:
            pair.own = _written_in(path, module, tool.files_of(files.as_ir(before.read_bytes())))
        return pair

    def _sides(self, path: Path) -> tuple[Path, Path | None]:
        """Return the file of each side. There is no second if our optimiser is to make it."""
        root = self._space.root
        if path.name.endswith(BEFORE):
            after = path.with_name(path.name.removesuffix(BEFORE) + AFTER)
            for side in (path, after):
                if not side.is_file():
                    raise ConfigError(f"{files.relative(side, root)} is missing from its pair.")
            return path, after
        front_end = self._front_ends.of(path)
        made = front_end.for_proofs(Build(self._space.new_scratch(), root, self._config.env), path)
        if made.flags:
            self.flags[front_end.name] = list(made.flags)
        return made.before, made.after

    def _read(self, path: Path, *, aliases: bool = False) -> Module:
        try:
            return self._optimiser.tool.read(files.as_ir(path.read_bytes()), aliases=aliases)
        except IrError as error:
            version = self._tools.llvm.version
            raise ConfigError(
                f"LLVM {version} cannot read {path.name}: it is broken, or from a newer LLVM.\n"
                + str(error).replace("in.ll", path.name)
            ) from None


def _written_in(source: Path, module: Module, places: dict[str, str]) -> Collection[str]:
    """Return the functions that the source itself defines, given the file of each function."""
    if source.suffix not in IR:
        if module.functions and not places:
            raise ConfigError(f"own_functions: the IR of {source.name} has no debug information.")
        if source.suffix == ".rs":
            # The root of a crate stands for its modules, which lie in its folder or below.
            return {name for name, file in places.items() if source.parent in Path(file).parents}
        return {name for name, file in places.items() if Path(file).name == source.name}
    # IR names the file that it was made from, which has another suffix.
    stem = source.name.partition(".")[0]
    own = {name for name, file in places.items() if Path(file).name.partition(".")[0] == stem}
    return own if places else module.functions

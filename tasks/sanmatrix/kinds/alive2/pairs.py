"""Gets the IR from before and after optimisation, out of a source of any language."""

from __future__ import annotations

import threading
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.suffixes import IR
from sanmatrix.errors import ConfigError
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.kinds.alive2.optimiser import Optimiser
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.portable import portable
from sanmatrix.llvm.tool import IrError, IrTool, Step
from sanmatrix.stored.suppressions import AFTER, BEFORE

UNSEEN = "a change that no pass reported"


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
        self._cuts: list[dict[str, str]] = []
        self._steps: dict[str, list[Step]] = {}

    def cuts(self, name: str) -> tuple[str, str | None]:
        """The second is None if the function is gone."""
        with self._lock:
            sides = (self.before, self.after)
            self._cuts = self._cuts or [self._tool.cuts(side.text, self.wanted) for side in sides]
        return self._cuts[0][name], self._cuts[1].get(name)

    def steps(self, name: str) -> list[Step]:
        """What the real pipeline did to it. The first holds it as it was."""
        assert self.optimiser is not None
        with self._lock:
            if not self._steps:
                for step in self._tool.trace(self.before.text, self.optimiser.words, self.wanted):
                    self._steps.setdefault(step.function, []).append(step)
        steps, ends = self._steps.get(name, []), self.cuts(name)
        # The chain must lead from the real source to the real target, whatever the trace missed.
        first, last = (
            Step(function=name, name=UNSEEN, word="", across=False, text=end or "") for end in ends
        )
        if not steps or self._differ(steps[0], first):
            steps = [first, *(replace(step, name=UNSEEN) for step in steps[:1]), *steps[1:]]
        return [*steps, last] if last.text and self._differ(steps[-1], last) else steps

    def _differ(self, one: Step, other: Step) -> bool:
        """Reading IR reorders predecessors and completes intrinsics, so both are read first."""
        if one.text == other.text:
            return False
        read = {self._tool.changed(step.text, ["-passes=verify"])[0] for step in (one, other)}
        return len(read) > 1

    def with_exported(self, name: str) -> Pair:
        """The pair of an internal function and what it uses, as if other modules could call it."""
        assert self.optimiser is not None
        cut = self._tool.cuts(self.before.text, [name], deep=True)[name]
        text = self._tool.changed(cut, ["-passes=sanmatrix-export"], function=name)[0]
        before = self._tool.read(text)
        return Pair(before, self.optimiser.run(before), self._tool, self.optimiser)

    def changes(self, name: str) -> bool:
        """Whether the optimiser changed the function's instructions."""
        old, new = (self._tool.read(cut or "", function=name) for cut in self.cuts(name))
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
        """The word in a pipeline for a pass that changed the function or one of its callees."""
        assert self.optimiser is not None
        names = {name, *self.before.reachable(name)} & self.before.functions.keys()
        every = list(self._tool.trace(self.before.text, self.optimiser.words, names))
        return next((step.word for step in every if step.name == guilty), None)

    def digest(self, name: str) -> str:
        """Of all that a verdict on the function depends on, callees included, and of no more."""
        if name not in self.after.functions:
            return files.digest(self.before.text, self.after.text)
        used = [
            (each, symbol.content if symbol.start is None else portable(side, each))
            for side in (self.before, self.after)
            for each in sorted(side.reachable(name))
            for symbol in [side.symbols[each]]
        ]
        return files.digest(self.cuts(name), used, self.optimiser and self.optimiser.words)


class Sources:
    """Makes the pair of each file."""

    def __init__(self, front_ends: FrontEnds, optimiser: Optimiser, *, own: bool = False) -> None:
        """With `own`, each pair says which functions its file itself defines."""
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
        build = Build(self._space.new_scratch(), self._space.root, self._config.env)
        if file.endswith(BEFORE):
            before, after = path, self._space.root / (file.removesuffix(BEFORE) + AFTER)
            for side in (before, after):
                if not side.is_file():
                    raise ConfigError(
                        f"{files.relative(side, self._space.root)} is missing from its pair."
                    )
            return self._with_own(self._given(before, after), before, path)
        front_end = self._front_ends.of(path)
        made = front_end.for_proofs(build, path)
        if made.flags:
            self.flags[front_end.name] = list(made.flags)
        pair = self._given(made.before, made.after) if made.after else self._optimised(made.before)
        return self._with_own(pair, made.before, path)

    def _with_own(self, pair: Pair, module: Path, source: Path) -> Pair:
        """IR names the file that it was made from, which has another suffix."""
        if not self._own:
            return pair
        written_in = self._optimiser.tool.files_of(files.as_ir(module.read_bytes()))
        if not written_in and source.suffix in IR:
            return pair
        if not written_in and pair.before.functions:
            raise ConfigError(f"own_functions: the IR of {source.name} has no debug information.")

        def is_the_source(name: str) -> bool:
            if source.suffix in IR:
                return Path(name).name.partition(".")[0] == source.name.partition(".")[0]
            return Path(name).name == source.name

        pair.own = {name for name, file in written_in.items() if is_the_source(file)}
        return pair

    def _read(self, path: Path, *, aliases: bool = False) -> Module:
        try:
            return self._optimiser.tool.read(files.as_ir(path.read_bytes()), aliases=aliases)
        except IrError as error:
            version = self._tools.llvm.version
            raise ConfigError(
                f"LLVM {version} cannot read {path.name}: it is broken, or from a newer LLVM.\n"
                + str(error).replace("in.ll", path.name)
            ) from None

    def _given(self, before: Path, after: Path) -> Pair:
        return Pair(self._read(before), self._read(after, aliases=True), self._optimiser.tool)

    def _optimised(self, path: Path) -> Pair:
        before, optimiser = self._read(path), self._optimiser
        try:
            return Pair(before, optimiser.run(before), optimiser.tool, optimiser)
        except IrError as error:
            raise BuildError("opt failed on it", str(error)) from None

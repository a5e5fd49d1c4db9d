"""Gets the IR from before and after optimisation, out of a source of any language."""

from __future__ import annotations

import contextlib
import re
import threading
import time
from collections.abc import Collection
from pathlib import Path

from sanmatrix import files, locks
from sanmatrix.compile import flags, rustflags
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.builder import Builder
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import ConfigError
from sanmatrix.kinds.alive2.optimiser import Optimiser
from sanmatrix.kinds.alive2.targets import AFTER, BEFORE
from sanmatrix.llvm.module import Module
from sanmatrix.llvm.portable import portable
from sanmatrix.llvm.tool import IrError, IrTool, Step
from sanmatrix.matrix import placeholders
from sanmatrix.matrix.model import Capture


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
        return self._steps.get(name, [])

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
    def __init__(self, builder: Builder, optimiser: Optimiser) -> None:
        self._builder, self._config, self._optimiser = builder, builder.config, optimiser
        self._space, self._tools = builder.config.space, builder.config.target.tools
        self._capturing = threading.Lock()
        # At -O0 a front end marks every function optnone and leaves out what the optimiser uses.
        self._level = builder.config.target.opt[1:].replace("0", "1")
        # The front end's flags, for each language that was compiled.
        self.flags: dict[str, list[str]] = {}

    def set_up(self, file: str) -> None:
        """Build the file's compiler, before work starts on several threads."""
        if isinstance(language := self._builder.language_of(self._space.root / file), Described):
            language.set_up()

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
            return self._given(before, after)
        language = self._builder.language_of(path)
        if isinstance(language, Described):
            return self._described(language, build, path)
        if language.name != "ir":
            path = self._front_end(language.name, build, path)
        return self._optimised(path)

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

    def _front_end(self, language: str, build: Build, source: Path) -> Path:
        """Unoptimised IR is not -O0 IR: it is what the optimiser would be given."""
        tools, output, env = self._tools, build.folder / "unoptimised.ll", {}
        if language == "rust":
            tool, env = tools.rust.rustc, tools.rust.env
            has_main = re.search(r"^(pub )?fn main\(", files.read_text(source), re.MULTILINE)
            words = [
                f"--crate-type={'bin' if has_main else 'lib'}",
                "--crate-name=proof",
                "-Cpanic=abort",
            ]
            # Otherwise a small function is left for other crates to inline, and has no IR here.
            words += ["-Zcross-crate-inline-threshold=never", "-Ccodegen-units=1", "--emit=llvm-ir"]
            words += rustflags.with_edition(
                rustflags.of_task(self._config.cell.settings, self._config.values)
            )
            words += [f"-Copt-level={self._level}", "-Cno-prepopulate-passes"]
        else:
            tool = tools.llvm.tool("clang++" if language == "c++" else "clang")
            # alive-tv cannot translate !tbaa.
            words = ["-fno-strict-aliasing", "-fno-discard-value-names", "-Qunused-arguments"]
            words += self._config.target.sysroot_flags
            words += flags.for_language(self._config.own_flags(language), language)
            words += [f"-O{self._level}", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm"]
        self.flags[language] = words
        build.run([tool, *words, source, "-o", output], env=env)
        return output

    def _described(self, language: Described, build: Build, source: Path) -> Pair:
        capture = language.compiler.capture
        if capture is None:
            if language.compiler.emits != "llvm-ir":
                raise ConfigError(f"{language.at}: it emits no IR, so proofs need its `capture`.")
            linked = build.folder / "linked.bc"
            build.run(
                [self._tools.llvm.tool("llvm-link"), *language.emit(build, source), "-o", linked]
            )
            return self._optimised(linked)
        values = language.values_for(source, build.folder, build.folder / source.stem)
        templates = filter(None, (capture.preopt, capture.postopt))
        paths = [self._space.root / placeholders.fill(template, values) for template in templates]
        with contextlib.ExitStack() as turn:
            # Two sources or cells may share a path outside {dir}, and would read each other's IR.
            if not all(path.is_relative_to(build.folder) for path in paths):
                turn.enter_context(self._capturing)
                lock = locks.in_project(self._space.root, "capture")
                turn.enter_context(locks.held(lock, "the capture's files", self._space.emit))
            return self._captured(language, capture, build, values, paths)

    def _captured(
        self,
        language: Described,
        capture: Capture,
        build: Build,
        values: placeholders.Values,
        paths: list[Path],
    ) -> Pair:
        earlier = {path: path.stat().st_ctime_ns for path in paths if path.exists()}
        # Two writes within one tick of the file clock could not be told apart.
        time.sleep(0.02 if earlier else 0)
        language.run_steps(build, capture.commands, values, capture.env)
        for path in paths:
            if not path.is_file() or path.stat().st_ctime_ns == earlier.get(path):
                raise BuildError(f"the capture commands did not write {path}", build.log)
        return self._given(*paths) if capture.postopt else self._optimised(paths[0])

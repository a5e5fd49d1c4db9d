"""A compiler that `[compilers.*]` describes."""

from __future__ import annotations

import contextlib
import functools
import shlex
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness, globs
from sanmatrix.compile import environment, flags
from sanmatrix.compile.build import Build, BuildError, Runner, files_named
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends import compiler_setup, link_inputs
from sanmatrix.frontends.base import FrontEnd, Modules, Planted, Product, Source
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.emitted import Emitted
from sanmatrix.frontends.ir import Ir
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.matrix import Compiler, axes, placeholders
from sanmatrix.matrix.keys import Words
from sanmatrix.matrix.model import Capture
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import Tool

_CAPTURING = threading.Lock()


class Described(FrontEnd):
    compiler: Compiler

    def __init__(self, config: BuildConfig, compiler: Compiler) -> None:
        super().__init__(config)
        self.name, self.compiler = compiler.name, compiler
        self._at = f"{config.cell.file}: compilers.{compiler.name}"
        self._ir = (
            Ir(config, is_optimised=compiler.optimised) if compiler.emits == "llvm-ir" else None
        )
        self.language, self.generates_ir = (Ir.language, True) if self._ir else (None, False)
        self._variants = variants = [v for v in compiler.when if axes.matches(v.where, config.cell)]
        self._flags = [*compiler.flags, *(flag for each in variants for flag in each.flags)]
        self._env = {**compiler.env, **{k: t for each in variants for k, t in each.env.items()}}
        # Every text of its build that may hold placeholders, but for its flags.
        self._texts = [*(word for words in compiler.build for word in words), *self._env.values()]

    @property
    def unsupported(self) -> str | None:
        allowed = self.compiler.sanitizers
        if allowed is None or self.target.sanitizer.name in allowed:
            return None
        return f"{self.name} supports only {', '.join(allowed)}"

    def limited_to(self, passes: int) -> Words:
        values = {"limit": str(passes)}
        return tuple(placeholders.fill_words(self.compiler.pass_limit, values))

    def gap(self, tool: Tool) -> str | None:
        return self._ir.gap(tool) if self._ir else None

    def takes(self, name: str) -> bool:
        """Say whether a program's further file goes to the compiler, and not to our link."""
        return self._ir is None or name.endswith(self.compiler.suffixes)

    @functools.cached_property
    def own_build(self) -> OwnBuild | None:
        """The build of the compiler itself, if that has the cell's sanitizer."""
        return compiler_setup.own_build(self.compiler, self.config)

    @property
    def under_test(self) -> tuple[OwnBuild, Mapping[str, str]] | None:
        return (self.own_build, self.compiler.options) if self.own_build else None

    @functools.cached_property
    def _values(self) -> placeholders.Values:
        """Its placeholders. The compiler itself is built for them, once."""
        folder = compiler_setup.run(self.compiler, self._at, self.config, self.own_build)
        opt = self.compiler.opt.get(self.target.opt, [f"-{self.target.opt}"])
        return {**self.config.values, "opt": list(opt), "setup": str(folder)}

    def set_up(self) -> None:
        _ = self._values

    @functools.cached_property
    def linkage(self) -> Linkage:
        words = [*self.compiler.link, *(word for each in self._variants for word in each.link)]
        filled = placeholders.fill_words(words, self._values)
        return link_inputs.build(self.config, filled, f"{self._at}.link")

    @property
    def is_linked(self) -> bool:
        """Whether its `linkage` has been built."""
        return "linkage" in vars(self)

    def controls(self, *, leak: bool) -> list[Planted]:
        """Return the package's controls in IR, linked as the compiler's output would be."""
        of_itself = [
            replace(each, id=f"{each.id}/{each.front_end.name}")
            for each in (self.own_build.controls(leak=False) if self.own_build else ())
        ]
        return [*(super().controls(leak=leak) if self._ir else ()), *of_itself]

    @functools.cached_property
    def _tool_env(self) -> dict[str, str]:
        tools = self.target.tool_variables(self.space.env, rust=self.compiler.uses_rust)
        own = self.config.cell.settings.env
        return {name: value for name, value in tools.items() if name not in own}

    @functools.cached_property
    def _key(self) -> object | None:
        """All that the compiler may read, but for its commands. The cell is not among that."""
        # A sanitized compiler is under test, so it always runs again.
        if not self.compiler.inputs or self.own_build:
            return None
        target, root, compiler = self.target, self.space.root, self.compiler
        literal = {name: globs.escape(str(self._values[name])) for name in ("root", "setup")}
        patterns = [
            placeholders.fill(each, {**self._values, **literal}) for each in compiler.inputs
        ]
        return (
            globs.digest(root, patterns, f"{self._at}.inputs"),
            globs.digest(root, compiler.setup_inputs, f"{self._at}.setup_inputs"),
            [repr(compiler), self._values["setup"], target.platform.name],
            [target.tools.llvm.identity, compiler.uses_rust and target.tools.rust.identity],
            [environment.key(self.config.env | self._tool_env), self.config.own_env],
        )

    def _values_for(self, source: Source, folder: Path, out: Path) -> placeholders.Values:
        own = placeholders.of_a_file(source.path, files.relative(source.path, self.space.root))
        values = {**self._values, **own, "dir": str(folder), "out": str(out)}
        words = [*placeholders.fill_words(self._flags, values), *source.flags, *source.more]
        return {**values, "flags": words}

    def _run(
        self,
        build: Build,
        commands: Sequence[Sequence[str]],
        values: placeholders.Values,
        more_env: Mapping[str, str],
        through: Runner | None = None,
    ) -> bytes:
        """Run the compiler's commands, and return the last one's stdout."""
        env = {k: placeholders.fill(text, values) for k, text in {**self._env, **more_env}.items()}
        if self.own_build and not through:
            env |= options.unjudged(self.space.scratch / "unjudged")
        output = b""
        for command in commands:
            argv = placeholders.fill_words(command, values)
            # What the commands name is an input, even if `inputs` forgot it.
            named = files_named(
                [*argv, shutil.which(argv[0], path=build.env.get("PATH")) or ""], build.cwd
            )
            build.depend_on(named)
            try:
                output = build.run(
                    argv,
                    env=self._tool_env | env,
                    judges_source=True,
                    stdout_is_output=self.compiler.stdout,
                    through=through,
                ).stdout
            except ToolError as error:
                raise ToolError(
                    f"{self._at}: {error}. Check the path, or build it in `setup`."
                ) from None
        return output

    def emit(self, build: Build, source: Source) -> list[Path]:
        """Run the compiler, and return its executable or its modules."""
        if not self.compiler.build:
            raise ConfigError(f"{self._at}: it has `capture` only. Running programs needs `build`.")
        suffix = ".ll" if self._ir else self.target.platform.executable_suffix
        out = build.folder / f"{source.path.stem}{suffix}"
        values = self._values_for(source, build.folder, out)
        build.depend_on([source.path, *source.more])
        build.by_lists = True
        printed = self._run(build, self.compiler.build, values, {}, source.through)
        if self.compiler.stdout:
            out.write_bytes(printed)
        literal = {k: globs.escape(v) if isinstance(v, str) else v for k, v in values.items()}
        patterns = [placeholders.fill(pattern, literal) for pattern in self.compiler.modules]
        made = {path for pattern in patterns for path in globs.expand(pattern, build.folder)}
        outputs = sorted(made | ({out} if out.is_file() else set()))
        if not any(path.stat().st_size for path in outputs):
            raise BuildError(
                f"{self.name} succeeded but made no output: it must write {{out}}"
                + (", or the matrix must set `stdout` or `modules`" if self._ir else ""),
                build.log,
            )
        return outputs

    def build(self, source: Source, linkage: Linkage) -> Product:
        given = [*source.flags, *source.more]
        links = flags.for_linker(given) if self._ir else []
        if "flags" not in placeholders.names(self._texts) and links != given:
            raise ConfigError(
                f"{self._at}.build: a case has {shlex.join(given)}, but no command takes it. "
                "Use {flags}."
            )
        whole = linkage + Linkage(libraries=tuple(links))
        if self._ir and source.generated:
            return self._ir.build(Source(source.path), whole)

        key = None
        if self._key is not None:
            stand_in = self._values_for(source, Path("dir"), Path("out"))
            filled = placeholders.fill_words([*self._texts, *self.compiler.modules], stand_in)
            key = [self._key, source.path, filled, list(self._env)]
        gets_level = "opt" in placeholders.names([*self._texts, *self._flags])
        gets_level |= any("opt" in variant.where for variant in self.compiler.when)
        if self.compiler.optimised and not gets_level and self.target.opt != "O0":
            what = f"it is `optimised` and has no {{opt}}, so {self.target.opt} does not reach it"
            self.config.space.not_checked(GapKind.NOT_OPTIMISED, what, self.name)
        if self._ir:
            return self._from_ir(self._ir, source, whole, key)

        def make(build: Build) -> Path:
            name = files.relative(source.path, build.cwd)
            build.units.append(Unit(name=name, origin=Origin.GENERATED, optimised=gets_level))
            return self.emit(build, source)[0]

        # It links by itself, and may find what the cell has built in ways that we do not see.
        cell = self.target.sanitizer.name, self.target.opt, self.target.axes
        key = key and [*key, cell, self.config.linker.key(whole)]
        return Product.of(self.config.cache.build(key, self.config.env, make), whole)

    def _from_ir(self, ir: Ir, source: Source, whole: Linkage, key: object | None) -> Product:
        """Build a program from its IR. `key` is for the compiler's half of the work."""
        cache, env, linker = self.config.cache, self.config.env, self.config.linker
        emit = functools.partial(self.emit, source=source)

        def finish(modules: Callable[[Build], list[Path]], build: Build) -> Path:
            return linker.link(build, ir.objects(build, modules(build), of=source.path), whole)

        if not cache.usable:
            return Product.of(cache.build(None, env, functools.partial(finish, emit)), whole)
        emitted = Emitted(cache, key, env, emit)
        try:
            built = cache.build(
                [ir.key, source.path, emitted.key, linker.key(whole)],
                env,
                functools.partial(finish, lambda build: emitted.copy_to(build.folder)),
            )
        except BuildError as error:
            error.log = emitted.log + error.log
            raise
        both = replace(built, log=emitted.log + built.log, reused=emitted.reused and built.reused)
        return Product.of(both, whole)

    def for_proofs(self, build: Build, source: Path) -> Modules:
        if self.compiler.capture:
            return self._captured(build, source, self.compiler.capture)
        if self._ir is None:
            raise ConfigError(f"{self._at}: it emits no IR, so proofs need its `capture`.")
        linked, link = build.folder / "linked.bc", self.target.tools.llvm.tool("llvm-link")
        build.run([link, *self.emit(build, Source(source)), "-o", linked])
        return Modules(linked)

    def _captured(self, build: Build, source: Path, capture: Capture) -> Modules:
        """Run a capture, and return copies of its modules, which no later one overwrites."""
        space, templates = self.space, filter(None, (capture.preopt, capture.postopt))
        values = self._values_for(Source(source), build.folder, build.folder / source.stem)
        paths = [space.root / placeholders.fill(template, values) for template in templates]
        with contextlib.ExitStack() as turn:
            # Two sources or cells may share a path outside {dir}, and would read each other's IR.
            if not all(path.is_relative_to(build.folder) for path in paths):
                turn.enter_context(_CAPTURING)
                turn.enter_context(space.locked("capture", "the capture's files"))
            began = freshness.now()
            self._run(build, capture.commands, values, capture.env)
            for path in paths:
                if not freshness.written_since(path, began):
                    raise BuildError(f"the capture commands did not write {path}", build.log)
            copies = [shutil.copyfile(path, space.new_scratch() / path.name) for path in paths]
        return Modules(copies[0], copies[1] if capture.postopt else None)

"""A compiler that `[compilers.*]` describes."""

from __future__ import annotations

import copy
import functools
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import environment, flags
from sanmatrix.compile.build import Build, BuildError, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages import setup
from sanmatrix.compile.languages.base import BuildConfig
from sanmatrix.compile.languages.ir import Ir
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.matrix import Compiler, axes, placeholders
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers.table import Tool


class Described:
    def __init__(self, config: BuildConfig, compiler: Compiler) -> None:
        self.name = compiler.name
        self.compiler = compiler
        self.at = f"{config.cell.file}: compilers.{compiler.name}"
        # What it links besides the program; the builder fills this in.
        self.linkage = Linkage()
        # Its placeholders, once it is set up.
        self.values: placeholders.Values = {}
        self._config = config
        self._target = config.target
        self._ir = Ir(config) if compiler.emits == "llvm-ir" else None
        self._variants = [v for v in compiler.when if axes.matches(v.where, config.cell)]
        self._space = config.space
        self._more_flags: Sequence[str] = ()

    @property
    def unsupported(self) -> str | None:
        allowed = self.compiler.sanitizers
        if allowed is None or self._target.sanitizer.name in allowed:
            return None
        return f"{self.name} supports only {', '.join(allowed)}"

    def gap(self, tool: Tool) -> str | None:
        return self._ir.gap(tool) if self._ir else None

    def with_flags(self, more: Sequence[str]) -> Described:
        links = flags.for_linker(more) if self._ir else []
        words = [word for command in self.compiler.build for word in command]
        if "flags" not in placeholders.names([*words, *self._env.values()]) and links != list(more):
            raise ConfigError(
                f"{self.at}.build: a case has {shlex.join(more)}, but no command takes it. "
                "Use {flags}."
            )
        other = copy.copy(self)
        other._more_flags = more
        other.linkage = replace(self.linkage, libraries=(*self.linkage.libraries, *links))
        return other

    def set_up(self) -> None:
        """Build the compiler, once."""
        if not self.values:
            folder = setup.run(
                self.compiler, self.at, self._target, self._space, self._config.cache
            )
            opt = self.compiler.opt.get(self._target.opt, [f"-{self._target.opt}"])
            self.values = {**self._config.values, "opt": list(opt), "setup": str(folder)}

    @property
    def link(self) -> list[str]:
        words = [
            *self.compiler.link,
            *(word for variant in self._variants for word in variant.link),
        ]
        return placeholders.fill_words(words, self.values)

    @property
    def _flags(self) -> list[str]:
        return [*self.compiler.flags, *(flag for v in self._variants for flag in v.flags)]

    @property
    def _env(self) -> dict[str, str]:
        return {**self.compiler.env, **{k: t for v in self._variants for k, t in v.env.items()}}

    @property
    def _gets_level(self) -> bool:
        texts = [word for command in self.compiler.build for word in command]
        used = placeholders.names([*texts, *self._env.values(), *self._flags])
        return "opt" in used or any("opt" in variant.where for variant in self.compiler.when)

    @functools.cached_property
    def _tool_env(self) -> dict[str, str]:
        tools = self._target.tool_variables(self._space.env, rust=self.compiler.uses_rust)
        return {
            name: value
            for name, value in tools.items()
            if name not in self._config.cell.settings.env
        }

    @functools.cached_property
    def _key(self) -> object | None:
        if not self.compiler.inputs:
            return None
        target, root, compiler = self._target, self._space.root, self.compiler
        literal = {name: globs.escape(str(self.values[name])) for name in ("root", "setup")}
        patterns = [placeholders.fill(pattern, literal) for pattern in compiler.inputs]
        return (
            globs.digest(root, patterns, f"{self.at}.inputs"),
            globs.digest(root, compiler.setup_inputs, f"{self.at}.setup_inputs"),
            repr(compiler),
            [target.sanitizer.name, target.opt, target.platform.name],
            [target.tools.llvm.identity, compiler.uses_rust and target.tools.rust.identity],
            environment.key(self._config.env),
            self._ir and self._ir.key,
        )

    def values_for(self, source: Path, folder: Path, out: Path) -> placeholders.Values:
        own = placeholders.of_a_file(source, files.relative(source, self._space.root))
        values = {**self.values, **own, "dir": str(folder), "out": str(out)}
        return {
            **values,
            "flags": [*placeholders.fill_words(self._flags, values), *self._more_flags],
        }

    def run_steps(
        self,
        build: Build,
        commands: Sequence[Sequence[str]],
        values: placeholders.Values,
        more_env: Mapping[str, str] | None = None,
    ) -> bytes:
        """Run the compiler's commands, and return the last one's stdout."""
        env = {
            k: placeholders.fill(text, values)
            for k, text in {**self._env, **(more_env or {})}.items()
        }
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
                ).stdout
            except ToolError as error:
                raise ToolError(
                    f"{self.at}: {error}. Check the path, or build it in `setup`."
                ) from None
        return output

    def emit(self, build: Build, source: Path) -> list[Path]:
        """Run the compiler, and return its executable or its modules."""
        if not self.compiler.build:
            raise ConfigError(f"{self.at}: it has `capture` only. Running programs needs `build`.")
        suffix = ".ll" if self._ir else self._target.platform.executable_suffix
        out = build.folder / f"{source.stem}{suffix}"
        values = self.values_for(source, build.folder, out)
        build.depend_on([source])
        printed = self.run_steps(build, self.compiler.build, values)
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

    def with_link(self, linkage: Linkage) -> Linkage:
        return replace(
            linkage,
            objects=(*linkage.objects, *self.linkage.objects),
            libraries=(*self.linkage.libraries, *linkage.libraries),
            cxx=linkage.cxx or self.linkage.cxx,
        )

    def build(self, source: Path, linkage: Linkage) -> Built:
        whole = self.with_link(linkage)

        def make(build: Build) -> Path:
            outputs = self.emit(build, source)
            if self._ir is None:
                name = files.relative(source, build.cwd)
                build.units.append(
                    Unit(name=name, origin=Origin.GENERATED, optimised=self._gets_level)
                )
                return outputs[0]
            objects = self._ir.compile(build, outputs, of=source)
            return self._config.linker.link(build, objects, whole)

        key = None
        if self._key is not None:
            stand_in = self.values_for(source, Path("dir"), Path("out"))
            words = [
                *(word for command in self.compiler.build for word in command),
                *self._env.values(),
            ]
            filled = placeholders.fill_words(words, stand_in)
            key = [self._key, repr(self._variants), source, self._config.linker.key(whole), filled]
        return self._config.cache.build(key, self._config.env, make)

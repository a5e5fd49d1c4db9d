"""C and C++."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags, opt_outs
from sanmatrix.compile.build import UNLISTED_INPUTS, Build, files_named
from sanmatrix.compile.cache import Built
from sanmatrix.compile.linker import Linkage
from sanmatrix.facts.units import REPLACED_NEW
from sanmatrix.frontends.base import FrontEnd, Modules, Planted, Product, Source, level_for_proofs
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.sanitizers import audit

_INCLUDE_OPTIONS = "-I|-iquote|-isystem|-idirafter|--include-directory"
_INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
# These may give search paths that we have not seen.
_UNSEEN_SEARCH = re.compile(r"@|--config|-Wp,(.*,)?-[Ii]|-Xpreprocessor|-iwith|--include-with")

_OPERATOR_NEW = re.compile(rb"operator\s+new")
_OF_A_TOOL = re.compile(r"\.module_[cd]tor|^__sanmatrix")
# No sanitizer reports these in C, and a reducer is quick to add them.
_NO_NEW_BUGS = ("-Werror=uninitialized", "-Werror=return-type", "-Werror=format")


class Clang(FrontEnd):
    """The front end for C. The other languages that clang compiles derive from it."""

    name = language = "c"
    driver = "clang"

    def __init__(self, config: BuildConfig) -> None:
        super().__init__(config)
        self._mentions = functools.cache(self._scan)

    def with_flags(self, more: Sequence[str]) -> Clang:
        return type(self)(replace(self.config, more_flags=more)) if more else self

    @functools.cached_property
    def _own_flags(self) -> list[str]:
        return flags.for_language(self.config.own_flags(self.name), self.name)

    @functools.cached_property
    def _flags(self) -> list[str]:
        return [*self.target.plugin_flags, *self.target.compile_flags(self._own_flags)]

    @functools.cached_property
    def key(self) -> object:
        llvm, env = self.target.tools.llvm, self.config.env
        return self.name, self._flags, llvm.identity, environment.clang_key(env)

    def compile(self, build: Build, source: Path, more: Sequence[str] = ()) -> Path:
        output, depfile = build.folder / "program.o", build.folder / "program.d"
        argv: list[str | Path] = [self.target.tools.llvm.tool(self.driver), *self._flags, *more]
        argv += ["-MD", "-MT", "program", "-MF", depfile]
        build.compile([*argv, "-c", "-x", self.name, source, "-o", output], judges_source=True)
        toolchain = str(self.target.tools.llvm.prefix) + os.sep
        own = [path for path in build.read_depfile(depfile) if not path.startswith(toolchain)]
        build.depend_on([source, *files_named(self._flags, build.cwd)])
        searched = flags.folders(self._flags, _INCLUDE_OPTIONS)
        for variable in _INCLUDE_VARIABLES:
            searched += build.env[variable].split(os.pathsep) if variable in build.env else []
        build.searched.update([*map(os.path.dirname, own), *(str(build.cwd / f) for f in searched)])
        build.reusable &= not any(self._mentions(path, UNLISTED_INPUTS) for path in own)
        build.reusable &= not any(map(_UNSEEN_SEARCH.match, self._flags))
        suspect = any(self._mentions(path, opt_outs.MENTION) for path in own)
        unit = opt_outs.unit(self.target, self.space, source, self._own_flags, build.cwd, suspect)
        hiding = opt_outs.hiding_calls(output)
        if any(self._mentions(path, _OPERATOR_NEW) for path in own):
            defined = audit.functions(self.target.tools.llvm.tool("llvm-nm"), output)
            hiding += tuple(sorted(defined & REPLACED_NEW))
        build.units.append(replace(unit, language=self.name, annotations=hiding))
        return output

    def _scan(self, path: str, pattern: re.Pattern[bytes]) -> bool:
        system = path.startswith("/usr/") and not Path(path).is_relative_to(self.space.root)
        return not system and bool(files.find_all(Path(path), pattern))

    def build_object(self, source: Path) -> Built:
        """Compile a file that the programs link, with coverage, and return its object."""
        more = self.target.coverage_flags()
        return self.config.cache.build(
            [self.key, source, more],
            self.config.env,
            lambda build: self.compile(build, source, more),
        )

    def _flags_of(self, source: Source) -> list[str]:
        beside = [f"-iquote{source.stands_for.parent}"] if source.stands_for else []
        return [*source.flags, *beside, *(_NO_NEW_BUGS if source.strict else ())]

    def build(self, source: Source, linkage: Linkage) -> Product:
        own, path = self.with_flags(self._flags_of(source)), source.path
        built = self.config.cache.build(
            [own.key, path, own.config.linker.key(linkage)],
            self.config.env,
            lambda build: own._link(build, path, linkage),
        )
        return Product.of(built, linkage)

    def _link(self, build: Build, source: Path, linkage: Linkage) -> Path:
        """Make the program. Without a main of its own, the linker is asked whether it is used."""
        made, linker, cxx = self.compile(build, source), self.config.linker, self.name == "c++"
        if not (linker.is_elf_lld and linkage.words) or files.find_all(made, rb"\0main\0"):
            return linker.link(build, [made], linkage, cxx)
        collected = linkage + Linkage(libraries=("-Wl,--gc-sections",))
        program, nm = (
            linker.link(build, [made], collected, cxx),
            self.target.tools.llvm.tool("llvm-nm"),
        )
        used = audit.functions(nm, made) & audit.functions(nm, program)
        if all(map(_OF_A_TOOL.search, used)):
            why = "it has no main, and the main that it is linked with uses none of its functions"
            build.units[0] = replace(build.units[0], unused=why)
        return program

    def for_proofs(self, build: Build, source: Path) -> Modules:
        """Return the IR that the optimiser would be given, which is not the IR of -O0."""
        # alive-tv cannot translate !tbaa.
        words = ["-fno-strict-aliasing", "-fno-discard-value-names", "-Qunused-arguments"]
        words += [*self.target.sysroot_flags, *self._own_flags]
        words += [f"-O{level_for_proofs(self.target.opt)}", "-Xclang", "-disable-llvm-passes"]
        words += ["-S", "-emit-llvm"]
        output = build.folder / "unoptimised.ll"
        build.run([self.target.tools.llvm.tool(self.driver), *words, source, "-o", output])
        return Modules(output, flags=tuple(words))


class ClangCxx(Clang):
    name = language = "c++"
    driver = "clang++"

    def controls(self, *, leak: bool) -> list[Planted]:
        return [*super().controls(leak=leak), *self.container_controls()]

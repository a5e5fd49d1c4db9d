"""Rust programs of one crate, built by rustc without Cargo."""

from __future__ import annotations

import functools
import json
import os
import re
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import environment, flags, rustflags
from sanmatrix.compile.build import Build, files_named
from sanmatrix.compile.linker import Linkage
from sanmatrix.compile.target import Target
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.base import (
    FrontEnd,
    Modules,
    Planted,
    Product,
    Source,
    level_for_proofs,
    planted,
)
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Trait

_ON_THE_HEAP, _ON_THE_STACK = "heap-use-after-free", "stack-buffer-overflow"


class Rustc(FrontEnd):
    name = language = "rust"

    @functools.cached_property
    def _flags(self) -> list[str]:
        own = rustflags.of_task(self.config.cell.settings, self.config.values)
        more = self.config.more_flags
        own += [flag for flag in more if flag not in flags.for_linker(more)]
        # A test asserts the same at every level.
        kept = ["-Cdebug-assertions=yes", "-Zub-checks=no"] * (self.target.opt != "O0")
        return [
            *rustflags.with_edition([*kept, *own]),
            *rustflags.of_cell(self.target, self.config.space),
            *rustflags.for_coverage(self.target),
            "--target",
            self.target.platform.rust_target,
        ]

    @functools.cached_property
    def _libraries(self) -> list[str]:
        return flags.for_linker(self.config.own_flags("link"))

    @functools.cached_property
    def _key(self) -> object:
        tools = self.target.tools
        identities = tools.rust.identity, tools.llvm.identity
        return self._flags, self._libraries, identities, environment.key(self.config.env)

    def controls(self, *, leak: bool) -> list[Planted]:
        """Return the controls, with a bug on the stack where ASan may not see Rust's heap."""
        if not _heap_is_in_doubt(self.target):
            return super().controls(leak=leak)
        kinds = [_ON_THE_STACK if t.control == _ON_THE_HEAP else t.control for t in self.tools]
        heap = _heap_control("rust", self, Source(planted(_ON_THE_HEAP, "rust")), "code in Rust")
        return [*self._planted(kinds, leak), heap]

    def for_proofs(self, build: Build, source: Path) -> Modules:
        has_main = re.search(r"^(pub )?fn main\(", files.read_text(source), re.MULTILINE)
        kind = "bin" if has_main else "lib"
        words = [f"--crate-type={kind}", "--crate-name=proof", "-Cpanic=abort"]
        # Otherwise a small function is left for other crates to inline, and has no IR here.
        words += ["-Zcross-crate-inline-threshold=never", "-Ccodegen-units=1", "--emit=llvm-ir"]
        words += rustflags.with_edition(
            rustflags.of_task(self.config.cell.settings, self.config.values)
        )
        words += [f"-Copt-level={level_for_proofs(self.target.opt)}", "-Cno-prepopulate-passes"]
        rust, output = self.target.tools.rust, build.folder / "unoptimised.ll"
        build.run([rust.rustc, *words, source, "-o", output], env=rust.env)
        return Modules(output, flags=tuple(words))

    def build(self, source: Source, linkage: Linkage) -> Product:
        own = Rustc(replace(self.config, more_flags=source.flags)) if source.flags else self
        key = [own._key, source.path, own.config.linker.key(linkage)]
        make = functools.partial(own._executable, source.path, linkage)
        return Product.of(self.config.cache.build(key, self.config.env, make), linkage)

    def _executable(self, source: Path, linkage: Linkage, build: Build) -> Path:
        rust, system = self.target.tools.rust, self.target.platform.system
        link = [*linkage.words, *self._libraries]
        # rustc names the C libraries before these, and the linker is not told of C++.
        link += self.target.platform.cxx_libraries if linkage.cxx else ()
        link += ["-lm", "-lc"] if link and system == "linux" else []
        listing = build.folder / "link.d"
        if system == "linux" and self.target.uses_lld:
            link += ["-Xlinker", f"--dependency-file={listing}"]
        argv = [str(rust.rustc), *self._flags, *(f"-Clink-arg={word}" for word in link)]
        argv += ["--crate-name=program", "--emit=link,dep-info", "--out-dir", str(build.folder)]
        build.run([*argv, str(source)], env=rust.env, judges_source=True)
        build.read_depfile(build.folder / "program.d")
        build.depend_on([source, *files_named([*self._flags, *self._libraries], build.cwd)])
        # Which crates stand behind these, rustc does not say.
        build.reusable &= not flags.folders([*self._flags, *link], "-L|--extern")
        # Nor which libraries stand behind -l, in a flag or in the source. Only lld does.
        build.read_depfile(listing)
        build.searched.update(filter(None, build.env.get("LIBRARY_PATH", "").split(os.pathsep)))
        program = build.folder / f"program{self.target.platform.executable_suffix}"
        name = files.relative(source, build.cwd)
        sets = audit.sets_rusts_allocator(self.target.tools.llvm.tool("llvm-nm"), program)
        idle = "--test" not in self._flags and files.find_all(source, rb"(?m)^\s*#\[test\]")
        why = 'its #[test] functions run only with rustflags = ["--test"]' if idle else ""
        own = Unit(name=name, origin=Origin.SOURCE, language=self.name, own_allocator=sets)
        build.units.append(replace(own, unused=why))
        return program


def _heap_is_in_doubt(target: Target) -> bool:
    """Say whether ASan may miss Rust's heap, because Rust does not call malloc here."""
    return bool(target.sanitizer.having(Trait.ADDRESSES)) and not target.platform.rust_uses_malloc


def _heap_control(group: str, front_end: FrontEnd, source: Source, place: str) -> Planted:
    """Return a control that reads a freed block. Missing it is a gap, and no error."""
    name = f"control/{group}/rust-heap"
    return Planted(
        id=name, front_end=front_end, source=source, finding=_ON_THE_HEAP, blind_spot=place
    )


def heap_of_runtime(clang: FrontEnd) -> Planted | str | None:
    """Return a control for a runtime's doubtful heap, or the place that can have none.

    It is a C program that calls the runtime's allocator. Link-time optimisation can hide that.
    """
    runtime, target, place = clang.config.runtime, clang.target, "the runtime"
    in_rust = runtime and any(unit.language == "rust" for unit in runtime.built.units)
    if not (runtime and in_rust and _heap_is_in_doubt(target)):
        return None
    defines = tuple(
        f"-DRUST_{entry.upper()}={json.dumps(name)}"
        for name in sorted(audit.functions(target.tools.llvm.tool("llvm-nm"), runtime.path))
        for entry in re.findall(r"__rust_(alloc|dealloc)$", name)
    )
    source = Source(planted("rust-heap", "c"), defines)
    return _heap_control("runtime", clang, source, place) if len(defines) == 2 else place

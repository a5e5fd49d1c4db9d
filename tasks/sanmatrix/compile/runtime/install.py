"""Builds a runtime when it is stale, and keeps it where no `make clean` removes it."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files, freshness, globs
from sanmatrix.compile import contents, environment, rustflags, stamps, variables
from sanmatrix.compile.build import Build, BuildError, files_named
from sanmatrix.compile.cache import BuildCache, Built
from sanmatrix.compile.linker import Linkage, thin_members
from sanmatrix.compile.runtime import cargo
from sanmatrix.compile.target import Target
from sanmatrix.compile.wrapper import install as wrapper_setup
from sanmatrix.events import Note
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.matrix.settings import RuntimeSettings
from sanmatrix.sanitizers import audit
from sanmatrix.workspace import Workspace

_CXX_SYMBOLS = ("Znw", "Zna", "Zdl", "ZSt", "ZNSt", "ZNKSt", "ZTV", "gxx_personality")
_CXX_ABI = ("cxa_throw", "cxa_guard")

# Refuses an archive by raising, or adds its members to the build's units.
Audit = Callable[[Path, Sequence[audit.Member], stamps.Stamps, Build, wrapper_setup.Wrapper], None]


@dataclass(frozen=True)
class Runtime:
    built: Built
    # Whether the archive, and all that it is known to be made from, is still as it was built.
    is_fresh: Callable[[], bool]
    uninstrumented: Sequence[str]

    @property
    def path(self) -> Path:
        return self.built.path

    @property
    def linkage(self) -> Linkage:
        facts = self.built.facts
        libraries = (str(self.path), *facts["link"])
        return Linkage(libraries=libraries, cxx=facts["cxx"], units=self.built.units)

    @property
    def sources(self) -> list[str]:
        inputs = self.built.manifest.inputs if self.built.manifest else {}
        return [path for path in inputs if os.path.basename(path) != "Cargo.lock"]


def build(
    cell: Cell, target: Target, space: Workspace, cache: BuildCache, file: str, check: Audit
) -> Runtime:
    """Build the library of a `runtime` cell among the working files, as `file`."""
    settings, root = cell.settings_as(RuntimeSettings), space.root
    values = target.placeholders(space)
    name = cell.name + ("+coverage" if target.coverage else "")
    path = space.folders.working / "runtime" / name / file
    work = space.folders.working / "work" / name
    values = {**values, "dir": str(work), "out": str(work / path.name)}
    values = variables.with_flags(cell, target, values)
    manifest = settings.manifest and cargo.manifest_at(
        settings.manifest, root, cell.key("manifest")
    )
    cwd, rust = manifest.parent if manifest else root, settings.uses_rust
    wrapper = wrapper_setup.Wrapper(cell, target, values)
    env = space.env | variables.instrumented(wrapper, space, cwd if rust else None)
    key = [
        repr(settings),
        [wrapper.config, wrapper_setup.program(target, space)],
        environment.key(env),
        [target.tools.llvm.identity, rust and target.tools.rust.identity],
        [files.file_digest(config) for config in rustflags.cargo_configs(cwd, env) if rust],
        declared := globs.inputs(root, settings.inputs, cell.key("inputs")),
    ]

    def make(build: Build) -> Path:
        space.emit(Note(f"building {path.name} ({cell.name})"))
        # Cargo keeps its registry dependencies as long as the flags and tools are the same.
        if not (manifest and build.repeated):
            files.fresh_folder(work)
        path.unlink(missing_ok=True)
        wrapper.install(space)
        build.reusable, build.by_lists = bool(manifest or declared), bool(declared)
        build.depend_on(root / each for each in declared)
        try:
            if manifest:
                words = placeholders.fill_words(settings.cargo_args, values)
                archive, link = cargo.make(build, manifest, words, target, settings.timeout)
            else:
                archive, link = _run_commands(build, settings, values), []
        finally:
            files.write_atomic(path.with_name("build.log"), build.log)
        archive = _whole(archive, build, target, space)
        members = audit.members(target.tools.llvm.tool("llvm-nm"), archive)
        found = stamps.read(archive)
        build.units += contents.units(target, space, found.objects, work)
        # A build script need not say which C files it compiles.
        build.depend_on(each.path for each in found.inputs if manifest and each.path.is_file())
        check(archive, members, found, build, wrapper)
        if not link and any(member.name.endswith(".rcgu.o") for member in members):
            link = list(target.platform.rust_libraries)
        undefined = (name.lstrip("_") for member in members for name in member.undefined)
        build.facts["cxx"] = any(name.startswith(_CXX_SYMBOLS + _CXX_ABI) for name in undefined)
        build.facts["link"] = [*placeholders.fill_words(settings.link, values), *link]
        return files.copy_atomic(archive, path)

    def is_fresh() -> bool:
        same_files = globs.inputs(root, settings.inputs, cell.key("inputs")) == declared
        return bool(same_files and built.manifest and cache.holds(built.manifest, env))

    # Commands may build in the source tree, where two cells would mix their objects.
    lock = f"build-{cell.name if manifest else cell.task}"
    with space.locked(lock, f"the build of {cell.task}"):
        built = cache.build_in_place(path.parent, key, Build(work, cwd, env), make)
    return Runtime(built, is_fresh, settings.uninstrumented)


def _run_commands(build: Build, settings: RuntimeSettings, values: placeholders.Values) -> Path:
    made = build.cwd / placeholders.fill(settings.artifact or "", values)
    commands = [placeholders.fill_words(command, values) for command in settings.build]
    # A script that a command names is an input too. What the commands change is their output.
    named = files_named((word for command in commands for word in command), build.cwd)
    before = freshness.digests(path for path in named if path != made)
    for command in commands:
        build.run(command, timeout=settings.timeout)
    if not made.is_file():
        raise BuildError(f"the commands did not make the artifact {made}", build.log)
    build.hashed |= {p: digest for p, digest in before.items() if files.file_digest(p) == digest}
    return made


def _whole(archive: Path, build: Build, target: Target, space: Workspace) -> Path:
    """A copy of a thin archive would name members that are not beside the copy."""
    if not thin_members(target.tools.llvm, archive):
        return archive
    whole = space.new_scratch() / archive.name
    build.run([target.tools.llvm.tool("llvm-ar"), "qcsL", whole, archive])
    return whole

"""Builds a runtime when it is stale, and keeps it where no `make clean` removes it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sanmatrix import files, freshness, globs
from sanmatrix.compile import contents, environment, rustflags, stamps, variables
from sanmatrix.compile.build import VARIABLE_READ, Build, BuildError, files_named
from sanmatrix.compile.cache import BuildCache, Built
from sanmatrix.compile.linker import Linkage, thin_members
from sanmatrix.compile.target import Target
from sanmatrix.compile.wrapper import install as wrapper_setup
from sanmatrix.errors import ConfigError
from sanmatrix.events import Note
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.matrix.settings import RuntimeSettings
from sanmatrix.sanitizers import audit
from sanmatrix.toolchain.rust import artifacts, cargo_messages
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


def build_archive(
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
    manifest = settings.manifest and _manifest_at(settings.manifest, root, cell.key("manifest"))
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
        wrapper.install(space)
        build.reusable, build.by_lists = bool(manifest or declared), bool(declared)
        build.depend_on(root / each for each in declared)
        try:
            if manifest:
                words = placeholders.fill_words(settings.cargo_args, values)
                archive, link = _run_cargo(build, manifest, words, target, settings.timeout)
            else:
                archive, link = _run_commands(build, settings, values), []
        finally:
            files.write_atomic(path.with_name("build.log"), build.log)
        archive = _whole(archive, build, target, space)
        members = audit.members(target.tools.llvm.tool("llvm-nm"), archive)
        found = stamps.read(archive)
        build.units += contents.units(target, space, found.objects, work)
        # No symbol shows which members have a tool that needs no attribute.
        if target.stamper.path and not (rust or target.sanitizer.instrumenting):
            build.units += contents.unstamped_units(
                contents.ContentsReader(target, space).read(archive, file)
            )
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
    """Return the archive, or a whole one if it is thin and so cannot be copied."""
    if not thin_members(target.tools.llvm, archive):
        return archive
    whole = space.new_scratch() / archive.name
    build.run([target.tools.llvm.tool("llvm-ar"), "qcsL", whole, archive])
    return whole


def _manifest_at(given: str, root: Path, key: str) -> Path:
    path = root / given.replace("\\", "/").replace("{root}/", "")
    path = path / "Cargo.toml" if path.is_dir() else path
    if not path.is_file():
        raise ConfigError(f"{key}: there is no {path}.")
    return path


def _run_cargo(
    build: Build, manifest: Path, arguments: Sequence[str], target: Target, timeout: float
) -> tuple[Path, list[str]]:
    """Build with Cargo, and return the archive and the libraries that it needs."""
    profile = "dev" if target.opt == "O0" else "release"
    c_log = build.folder / "clang.log"
    c_log.unlink(missing_ok=True)
    env = {
        f"CARGO_PROFILE_{profile.upper()}_OPT_LEVEL": target.opt[1:],
        "CARGO_TERM_QUIET": "false",
        # A build script need not say which C files it compiles, so clang is asked to.
        **dict.fromkeys(("CC_PRINT_OPTIONS", "CC_PRINT_HEADERS"), "1"),
        **dict.fromkeys(("CC_PRINT_OPTIONS_FILE", "CC_PRINT_HEADERS_FILE"), str(c_log)),
    }

    def cargo(command: str, *words: str) -> Any:
        argv = [str(target.tools.rust.cargo), command, "--manifest-path", str(manifest), *words]
        # We read what it says, whatever the environment or the project's configuration asks for.
        argv.insert(1, "--color=never")
        return build.run(argv, env=env, timeout=timeout, stdout_is_output=True)

    triple = target.platform.rust_target
    metadata = json.loads(
        cargo("metadata", "--format-version=1", "--filter-platform", triple).stdout
    )
    local = [package for package in metadata["packages"] if package["source"] is None]
    # Cargo goes by file times, and would take a changed file with an old time for fresh.
    cargo("clean", "--profile", profile, "--target", triple, *(f"-p{p['id']}" for p in local))
    done = cargo(
        "rustc",
        *("--lib", "--crate-type=staticlib", "--profile", profile, "--target", triple),
        "--message-format=json-render-diagnostics",
        *arguments,
        *("--", "--print=native-static-libs"),
    )
    messages = cargo_messages(done.stdout)
    archives = [path for path in artifacts(messages) if path.suffix in (".a", ".lib")]
    if not archives:
        raise BuildError("Cargo made no static library", build.log)
    build.read_depfile(archives[-1].with_suffix(".d"))
    # No message names the variables that rustc and the build scripts read. Cargo's records do.
    records = Path(metadata.get("build_directory", metadata["target_directory"]), triple)
    for path in (path for name in ("*.d", "output", "stdout") for path in records.rglob(name)):
        build.variables.update(
            VARIABLE_READ.findall(files.read_text(path)) if path.is_file() else ()
        )
    workspace = Path(metadata["workspace_root"])
    build.depend_on([workspace / "Cargo.toml", *(package["manifest_path"] for package in local)])
    scripted = [
        os.path.dirname(package["manifest_path"])
        for package in local
        if any("custom-build" in each["kind"] for each in package["targets"])
    ]
    build.depend_on(_read_by_clang(c_log, scripted, target.tools.llvm.prefix))
    # A build script may name a folder, or a file of its own making.
    folders = {path for path in build.inputs if os.path.isdir(path)}
    build.inputs -= folders
    # A build script need not say what it reads.
    build.watched |= {*folders, *scripted}
    build.by_lists |= bool(scripted)
    locks = (folder / "Cargo.lock" for folder in manifest.parents)
    build.hashed |= freshness.digests(locks)
    searched = [path.split("=", 1)[-1] for m in messages for path in m.get("linked_paths", ())]
    link = [f"-L{path}" for path in searched] + _native_libraries(
        done.stderr.decode(errors="replace")
    )
    return archives[-1], link


def _read_by_clang(log: Path, packages: list[str], toolchain: Path) -> list[Path]:
    """Return the sources and headers in clang's log of commands and headers."""
    lines = os.fsdecode(log.read_bytes()).splitlines() if log.exists() else []
    names = {line.rpartition(' "')[2][:-1] if '" "-cc1' in line else line for line in lines}
    # A build script runs in its package's folder.
    paths = {Path(package, re.sub(r"\\(.)", r"\1", name)) for package in packages for name in names}
    return [path for path in paths if os.path.isfile(path) and not path.is_relative_to(toolchain)]


def _native_libraries(said: str) -> list[str]:
    found = re.search(r"native-static-libs: (.*)", said)
    words = found[1].split() if found else []
    return [
        f"-l{word.removesuffix('.lib')}" if word.endswith(".lib") else word
        for word in words
        if word != "-lc" and not word.startswith("/")
    ]

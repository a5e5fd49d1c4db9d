"""Alive2's `alive-tv`: the first source that has one, held to the pins."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.pins import Alive2Pin, version_range
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.toolchain import alive2_sources as sources
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

COMMITS = {"v21.0": "913e1556032ee70a9ebf147b5a0c7e10086b7490"}

_DIRTY = "-dirty"
# What the loaders of glibc, musl and macOS say.
_UNLOADABLE = re.compile(
    r"error while loading shared libraries|Error loading shared library|symbol lookup error"
    r"|version `[^']+' not found|Library not loaded|Symbol not found"
)


@dataclass(frozen=True, kw_only=True)
class Alive2:
    path: Path
    version: str
    commit: str
    llvm: str
    source: str
    llvm_is_newer: bool = False

    @property
    def patched(self) -> bool:
        """It was built from `commit` with changes, as Homebrew's is for a newer LLVM."""
        return self.version.endswith(_DIRTY)

    @property
    def identity(self) -> str:
        """Changes when the program does, or the version of the LLVM that it loads."""
        return files.digest(files.file_digest(self.path), self.version, self.llvm)

    def describe(self) -> dict[str, object]:
        return {
            "version": self.version,
            "commit": self.commit,
            "patched": self.patched,
            "llvm": self.llvm,
            "llvm_is_newer": self.llvm_is_newer,
            "source": self.source,
            "path": str(self.path),
        }


def _revision(version: str) -> str:
    """The commit that a pin or a `git describe` names, in full where known; else its tag."""
    name = version.removesuffix(_DIRTY)
    if found := re.fullmatch(r"(?:.+-\d+-g)?([0-9a-f]{7,40})", name.lower()):
        return next((full for full in COMMITS.values() if full.startswith(found[1])), found[1])
    tag = f"v{name}" if name[:1].isdigit() else name
    return COMMITS.get(tag, tag)


def is_pinned(version: str, pin: str) -> bool:
    """Whether `version` is the pin by tag or by commit. A commit after the tag is not."""
    short, long = sorted((_revision(version), _revision(pin)), key=len)
    hashes = re.fullmatch(r"[0-9a-f]{14,}", short + long)
    return short == long or bool(hashes and len(short) >= 7 and long.startswith(short))


def _ask(path: Path, option: str, pattern: str, source: str) -> str:
    try:
        done = process.run([path, option], timeout=60)
    except ToolError as error:
        raise ToolError(
            f"{source}: {error}. It must be an executable for {host_name()}."
        ) from error
    if done.ok and (found := re.search(pattern, done.text)):
        return found[1]
    if _UNLOADABLE.search(done.text):
        raise ToolError(
            f"{source}: {path} cannot load a library. It needs the libLLVM and libz3 that it was "
            "linked with: install them, or add their folder to the loader's path "
            f"(LD_LIBRARY_PATH on Linux). The loader said: {done.tail(4)}"
        )
    said = " ".join(done.text.strip().splitlines()[:3])[:300] or "nothing"
    raise ToolError(
        f"{source}: {path} {option} gave no version as alive-tv does, so it cannot be held to the "
        f"pins. It exited with code {done.code} and said: {said}"
    )


def identify(path: Path, pin: Alive2Pin, llvm: Llvm, source: str) -> Alive2:
    if not path.is_file():
        raise ToolError(f"{source}: there is no file {path}. Name the alive-tv program itself.")
    version = _ask(path, "--help", r"Alive2.*\nversion (\S+)", source)
    if not is_pinned(version, pin.version):
        raise ToolError(
            f"{source}: {path} is Alive2 {version}, but the pin is {pin.version}. "
            "Use that version, or change tools.alive2.version."
        )
    linked = _ask(path, "--version", r"LLVM version (\d+\.\d+\.\d+)", source)
    if linked not in version_range(pin.llvm):
        raise ToolError(
            f"{source}: {path} is linked with LLVM {linked}, but the pin is {pin.llvm}. "
            "Use another build, or change tools.alive2.llvm."
        )
    if Version(linked).major < llvm.major:
        raise ToolError(
            f"{source}: {path} is linked with LLVM {linked}, which cannot read the IR of LLVM "
            f"{llvm.version}. Use one linked with LLVM {llvm.major}, or lower tools.llvm.version."
        )
    return Alive2(
        path=path,
        version=version,
        commit=_revision(version),
        llvm=linked,
        source=source,
        llvm_is_newer=Version(linked) > Version(llvm.version),
    )


@dataclass(frozen=True)
class _Install:
    """A source that fills a folder of the cache."""

    source: str
    name: str
    fill: Callable[[Path], None]


def _installs(
    pin: Alive2Pin,
    store: Store,
    root: Path,
    llvm: Llvm,
    fill: sources.Fill,
    inputs_digest: Callable[[], str],
) -> Iterator[_Install]:
    def name(*parts: object) -> str:
        key = files.digest(pin.version, pin.llvm, host_name(), llvm.major, *parts)
        return f"alive2-{pin.version}-{key[:16]}"

    if archive := pin.archives.get(host_name()):
        unpack = functools.partial(sources.from_archive, archive, store)
        yield _Install("archive", name(archive["sha256"].lower()), unpack)
    if pin.install:
        run = functools.partial(sources.from_commands, pin, store, root, llvm, fill)
        yield _Install("install", name(pin.install, inputs_digest()), run)


def _on_path() -> Iterator[Path]:
    """Every `alive-tv` on PATH, each once."""
    seen = set()
    for folder in filter(None, os.get_exec_path()):
        path = Path(folder, sources.PROGRAM).absolute()
        if os.path.isfile(path) and os.access(path, os.X_OK) and path.resolve() not in seen:
            seen.add(path.resolve())
            yield path


def _no_source(pin: Alive2Pin, passed_over: list[str]) -> ToolError:
    brew = "install Homebrew (there is no brew on PATH)"
    ways = (
        "name one in ALIVE_TV, or in tools.alive2.path",
        "put one on PATH",
        f"give the url and sha256 of a prebuilt one in tools.alive2.archives.{host_name()}",
        "give your own commands in tools.alive2.install",
        brew if pin.homebrew else "allow Homebrew's alive2 with tools.alive2.homebrew = true",
    )
    lines = [
        f"there is no alive-tv {pin.version} with LLVM {pin.llvm}, in the cache or elsewhere. "
        "Do one of these:",
        *(f"  - {way}" for way in ways),
        "sanmatrix's docs/reference/alive2-tool.md describes each. To check the optimiser with no "
        "alive-tv, by running both sides, add `-- --run-only` to this command.",
        *(f"Passed over on {reason}" for reason in passed_over),
    ]
    return ToolError("\n".join(lines))


def _first(
    pin: Alive2Pin, store: Store, root: Path, llvm: Llvm, lazy_installs: Iterator[_Install]
) -> Alive2:
    def held(folder: Path, source: str) -> Alive2:
        return identify(sources.program_in(folder) or folder / sources.PROGRAM, pin, llvm, source)

    for source, named in (
        ("ALIVE_TV", os.environ.get("ALIVE_TV")),
        ("tools.alive2.path", pin.path),
    ):
        if named:
            return identify(root.absolute() / os.path.expanduser(named), pin, llvm, source)

    installs = list(lazy_installs)
    for install in installs:
        if folder := store.find(install.name):
            try:
                return held(folder, install.source)
            except ToolError as error:
                raise ToolError(f"{error}\nTo install it again, delete {folder}.") from error

    passed_over = []
    for path in _on_path():
        try:
            return identify(path, pin, llvm, "PATH")
        except ToolError as error:
            passed_over.append(str(error))
            store.emit(Note(f"passed over on {error}"))

    if installs:
        first = installs[0]

        def fill_and_check(out: Path) -> None:
            first.fill(out)
            held(out, first.source)

        folder = store.ensure(first.name, f"alive-tv {pin.version}", fill_and_check)
        return held(folder, first.source)
    if pin.homebrew and (brew := shutil.which("brew")):
        return identify(sources.from_homebrew(brew, store), pin, llvm, "Homebrew")
    raise _no_source(pin, passed_over)


def provision(
    pin: Alive2Pin,
    store: Store,
    root: Path,
    llvm: Llvm,
    fill: sources.Fill,
    inputs_digest: Callable[[], str],
) -> Alive2:
    """The pinned `alive-tv`.

    `fill` expands the placeholders of one `install` command, given `dir`, `out` and `version`.
    `inputs_digest` hashes the files that `pin.inputs` names.
    """
    found = _first(pin, store, root, llvm, _installs(pin, store, root, llvm, fill, inputs_digest))
    if found.llvm_is_newer:
        store.emit(
            Note(
                f"alive-tv is linked with LLVM {found.llvm}, which is newer than the LLVM "
                f"{llvm.version} whose IR it checks"
            )
        )
    if found.patched:
        store.emit(Note(f"alive-tv is {found.version}: the pinned commit, built with changes"))
    return found

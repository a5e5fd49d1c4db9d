"""Alive2's `alive-tv`: the first source that has one, held to the pins."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from packaging.version import Version

from sanmatrix import files, locks, process
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.pins import Alive2Pin, version_range
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.toolchain import download
from sanmatrix.toolchain.llvm import EXE, Llvm
from sanmatrix.toolchain.store import Store

COMMITS = {"v21.0": "913e1556032ee70a9ebf147b5a0c7e10086b7490"}
PROGRAM = f"alive-tv{EXE}"
# A user's command may have to build LLVM first.
INSTALL_SECONDS = 6 * 3600

_DIRTY = "-dirty"
# What the loaders of glibc, musl and macOS say.
_UNLOADABLE = re.compile(
    r"error while loading shared libraries|Error loading shared library|symbol lookup error"
    r"|version `[^']+' not found|Library not loaded|Symbol not found"
)


@dataclass(frozen=True, kw_only=True)
class AliveTvBinary:
    path: Path
    version: str
    commit: str
    llvm: str
    source: str
    llvm_is_newer: bool = False

    @property
    def patched(self) -> bool:
        """Whether it was built from `commit` with changes, as Homebrew's is for a newer LLVM."""
        return self.version.endswith(_DIRTY)

    @property
    def identity(self) -> str:
        """The hash of the program, its version and the version of its LLVM."""
        return files.digest(files.file_digest(self.path), self.version, self.llvm)

    def describe(self) -> dict[str, object]:
        return {**asdict(self), "patched": self.patched, "path": str(self.path)}


def _revision(version: str) -> str:
    """Return the commit that a pin or a `git describe` names if known, or else its tag."""
    name = version.removesuffix(_DIRTY)
    if found := re.fullmatch(r"(?:.+-\d+-g)?([0-9a-f]{7,40})", name.lower()):
        return next((full for full in COMMITS.values() if full.startswith(found[1])), found[1])
    tag = f"v{name}" if name[:1].isdigit() else name
    return COMMITS.get(tag, tag)


def is_pinned(version: str, pin: str) -> bool:
    """Return whether `version` is the pin by tag or by commit. A commit after the tag is not."""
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


def identify(path: Path, pin: Alive2Pin, llvm: Llvm, source: str) -> AliveTvBinary:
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
    return AliveTvBinary(
        path=path,
        version=version,
        commit=_revision(version),
        llvm=linked,
        source=source,
        llvm_is_newer=Version(linked) > Version(llvm.version),
    )


def program_in(folder: Path) -> Path | None:
    """Return the `alive-tv` in `folder` or its `bin`, or the same under an archive's top folder."""
    for pattern in (PROGRAM, f"bin/{PROGRAM}", f"*/{PROGRAM}", f"*/bin/{PROGRAM}"):
        if found := sorted(path for path in folder.glob(pattern) if path.is_file()):
            return found[0]
    return None


def _run_logged(
    commands: Sequence[Sequence[str]], log: Path, cwd: Path | None, env: Mapping[str, str]
) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb", buffering=0) as stream:
        for argv in commands:
            stream.write(os.fsencode(f"$ {shlex.join(argv)}\n"))
            done = process.run(
                argv,
                timeout=INSTALL_SECONDS,
                cwd=cwd,
                env={**os.environ, **env},
                stdout=stream.write,
                stderr=stream.write,
                output_limit=1 << 40,
            )
            if not done.ok:
                exited = done.ending in (process.Ending.EXITED, process.Ending.OUTLIVED)
                how = f"exit code {done.code}" if exited else f"stopped after {done.seconds:.0f} s"
                tail = "\n".join(files.read_text(log)[-8000:].splitlines()[-20:])
                raise ToolError(
                    f"`{shlex.join(argv)}` did not install alive-tv ({how}). "
                    f"The end of {log}:\n{tail}"
                )


def _brewed(brew: str) -> Path | None:
    done = process.run([brew, "--prefix", "alive2"], timeout=300)
    prefix = os.fsdecode(done.stdout).strip()
    return program_in(Path(prefix)) if done.ok and prefix else None


def from_homebrew(brew: str, store: Store) -> Path:
    """Return Homebrew's own alive-tv. A copy would lose its libraries at an upgrade."""
    if found := _brewed(brew):
        return found
    log = store.folder / "logs" / "alive2-homebrew.log"
    try:
        with locks.held(store.folder / "tools" / "alive2-homebrew.lock", "alive-tv", store.emit):
            if not _brewed(brew):
                store.emit(Note(f"running `brew install alive2`; its output goes to {log}"))
                _run_logged([[brew, "install", "alive2"]], log, None, {})
    except OSError as error:
        raise ToolError(
            f"cannot write to {store.folder}: {error.strerror or error}. "
            "Set SANMATRIX_CACHE to a folder that can be written."
        ) from error
    if found := _brewed(brew):
        return found
    raise ToolError(
        f"`brew install alive2` ran, but `brew --prefix alive2` holds no {PROGRAM}. "
        "Try `brew reinstall alive2`."
    )


def _on_path() -> Iterator[Path]:
    """Yield every `alive-tv` on PATH, each once."""
    seen = set()
    for folder in filter(None, os.get_exec_path()):
        path = Path(folder, PROGRAM).absolute()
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


@dataclass(frozen=True)
class Origins:
    """The sources of `alive-tv`, which are tried in their order."""

    pin: Alive2Pin
    store: Store
    root: Path
    llvm: Llvm
    # It expands the placeholders of one `install` command, given `dir`, `out` and `version`.
    fill: Callable[[Sequence[str], Mapping[str, str]], list[str]]
    # It hashes the files that `pin.inputs` names.
    inputs_digest: Callable[[], str]

    def _held(self, folder: Path, source: str) -> AliveTvBinary:
        return identify(program_in(folder) or folder / PROGRAM, self.pin, self.llvm, source)

    def _unpack(self, out: Path, scratch: str) -> None:
        archive, packed = self.pin.archives[host_name()], Path(scratch, "archive")
        download.fetch(archive["url"], archive["sha256"], packed, "alive-tv", self.store.emit)
        download.unpack(packed, out)
        if not (program := program_in(out)):
            raise ToolError(
                f"{download.shown(archive['url'])} holds no {PROGRAM}. It must have {PROGRAM} or "
                f"bin/{PROGRAM}, at the top or in one folder."
            )
        # Some zip tools keep no modes.
        program.chmod(0o755)

    def _run_commands(self, out: Path, scratch: str) -> None:
        log, version = self.store.folder / "logs" / f"{out.name}.log", self.pin.version
        self.store.emit(Note(f"running tools.alive2.install; its output goes to {log}"))
        env = {"ALIVE2_VERSION": version, "LLVM_PREFIX": str(self.llvm.prefix), "PREFIX": str(out)}
        values = {"dir": scratch, "out": str(out), "version": version}
        _run_logged([self.fill(each, values) for each in self.pin.install], log, self.root, env)
        if not program_in(out):
            raise ToolError(
                f"tools.alive2.install ran, but left no {PROGRAM} or bin/{PROGRAM} in {{out}} "
                f"($PREFIX). Copy it there: {{dir}} is deleted afterwards. Its output is in {log}."
            )

    def _install(self, source: str, out: Path) -> None:
        # Beside the install, because the system's temporary folder is often small or `noexec`.
        work = tempfile.TemporaryDirectory(
            prefix=".work-", dir=out.parent, ignore_cleanup_errors=True
        )
        with work as scratch:
            (self._unpack if source == "archive" else self._run_commands)(out, scratch)
        self._held(out, source)

    def _cache_name(self, *parts: object) -> str:
        key = files.digest(self.pin.version, self.pin.llvm, host_name(), self.llvm.major, *parts)
        return f"alive2-{self.pin.version}-{key[:16]}"

    def _first(self) -> AliveTvBinary:
        pin, store, llvm = self.pin, self.store, self.llvm
        given = {"ALIVE_TV": os.environ.get("ALIVE_TV"), "tools.alive2.path": pin.path}
        for source, named in given.items():
            if named:
                return identify(self.root.absolute() / os.path.expanduser(named), pin, llvm, source)

        installs = {}
        if archive := pin.archives.get(host_name()):
            installs["archive"] = self._cache_name(archive["sha256"].lower())
        if pin.install:
            installs["install"] = self._cache_name(pin.install, self.inputs_digest())
        for source, name in installs.items():
            if folder := store.find(name):
                try:
                    return self._held(folder, source)
                except ToolError as error:
                    raise ToolError(f"{error}\nTo install it again, delete {folder}.") from error

        passed_over = []
        for path in _on_path():
            try:
                return identify(path, pin, llvm, "PATH")
            except ToolError as error:
                passed_over.append(str(error))
                store.emit(Note(f"passed over on {error}"))

        for source, name in installs.items():
            install = functools.partial(self._install, source)
            return self._held(store.ensure(name, f"alive-tv {pin.version}", install), source)
        if pin.homebrew and (brew := shutil.which("brew")):
            return identify(from_homebrew(brew, store), pin, llvm, "Homebrew")
        raise _no_source(pin, passed_over)

    def provision(self) -> AliveTvBinary:
        """Find or install the pinned `alive-tv`."""
        found, emit = self._first(), self.store.emit
        if found.llvm_is_newer:
            newer = f"which is newer than the LLVM {self.llvm.version} whose IR it checks"
            emit(Note(f"alive-tv is linked with LLVM {found.llvm}, {newer}"))
        if found.patched:
            emit(Note(f"alive-tv is {found.version}: the pinned commit, built with changes"))
        return found

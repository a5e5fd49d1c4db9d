"""Reuses programs, runtimes, compilers and proofs. A stale one would be a false pass.

An entry is found by a key of the settings, and is then checked against its manifest. A build in
the cache's own folder is never changed: it gets a new folder, and the entry is replaced atomically.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from sanmatrix import files, freshness, locks
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.linker import thin_members
from sanmatrix.events import Remark
from sanmatrix.facts.units import Unit
from sanmatrix.matrix.keys import Commands
from sanmatrix.process import Forker
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.workspace import Workspace

Make = Callable[[Build], Path]

# A build is only as good as the code and the tables that made it, in whichever room they are.
_CODE = files.package_digest("**/*.py", "**/*.toml")
_STAMP = "stamp.json"
# An entry, its draft, or the folder of a build. The project may keep other files beside them.
_OURS = re.compile(r"\.?[0-9a-f]{32}\.(json(\.[0-9a-f]{8}\.tmp)?|[0-9a-f]{8})")
# An #include names a header by at most this many of the last parts of its path.
_SPELLED_PARTS = 6


class Manifest(msgspec.Struct, kw_only=True):
    """What a build read and made."""

    key: str
    folder: str
    output: str
    # The digests of the output and of the inputs. A folder or an absent file has none.
    digest: str | None
    inputs: dict[str, str | None]
    # Whether the output can be run, and the digest of each variable that was read.
    runnable: bool
    variables: dict[str, str]
    watched: list[str]
    searched: list[str]
    # The files in the searched folders that bear an input's name, and so could hide it.
    rivals: list[str]
    log: str
    units: tuple[Unit, ...]
    facts: dict[str, Any]
    # If only the task's lists say what it read, the run that made it.
    run: str | None = None
    size: int = 0


def _read(path: Path) -> Manifest | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Manifest)
    except (OSError, ValueError):
        return None


@dataclass(frozen=True, kw_only=True)
class Built:
    path: Path
    log: str = ""
    units: tuple[Unit, ...] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    reused: bool = False
    manifest: Manifest | None = None
    # Whether it read nothing that its manifest leaves out.
    reusable: bool = True
    # The commands that made it. One that was reused has none.
    compiles: Commands = ()
    links: Commands = ()

    @property
    def identity(self) -> str | None:
        """The hash of its inputs and its result, or None if they are not all known."""
        if not ((made := self.manifest) and self.reusable):
            return None
        return files.digest(made.key, made.inputs, made.variables, made.digest)


def _made(build: Build, output: Path, made: Manifest | None = None) -> Built:
    return Built(
        path=output,
        log=build.log,
        units=tuple(build.units),
        facts=build.facts,
        manifest=made,
        reusable=build.reusable,
        compiles=tuple(build.compiles),
        links=tuple(build.links),
    )


class BuildCache:
    def __init__(
        self, space: Workspace, llvm: Llvm, forker: Forker, max_mib: int, run: str, trusting: bool
    ) -> None:
        """Open the cache. Unless `trusting`, a user's list of inputs holds for one `run`."""
        self._space, self._llvm, self._forker = space, llvm, forker
        self._folder, self.run, self.trusting = space.folders.cache, run, trusting
        # Each searched folder is listed once in a cell.
        self._listing = functools.cache(_listing)
        self._found: dict[frozenset[str], dict[str, list[str]]] = {}
        # Every file that `build` is known to have read in this cell.
        self.inputs: set[str] = set()
        self.usable = max_mib > 0
        if self.usable:
            try:
                self._enter(max_mib << 20)
            except OSError as error:
                space.emit(Remark(f"no build is reused: {self._folder}: {error.strerror}"))
                self.usable = False

    def _enter(self, limit: int) -> None:
        """Show other runs that this one uses the cache, so that they remove nothing from it."""
        mine = files.marked(self._folder) / "users" / f"{secrets.token_hex(8)}.lock"
        with contextlib.ExitStack() as stack:
            stack.callback(prune, self._folder, limit)
            with locks.held(self._folder / "prune.lock", "the build cache", lambda event: None):
                stack.enter_context(locks.held(mine, "the build cache", self._space.emit))
            self._space.cleanup.push(stack.pop_all())

    def build(self, key: object | None, env: Mapping[str, str], make: Make) -> Built:
        """Call `make`, unless an earlier build with this key still holds. None is no key."""
        if key is None or not self.usable:
            build = Build(self._space.new_scratch(), self._space.root, env, self._forker)
            try:
                built = _made(build, make(build))
            except BuildError:
                shutil.rmtree(build.folder, ignore_errors=True)
                raise
        else:
            name = files.digest(key, self._folder, _CODE)[:32]
            folder = self._folder / f"{name}.{secrets.token_hex(4)}"
            build = Build(folder, self._space.root, env, self._forker)
            built = self._reuse_or_make(self._folder / f"{name}.json", name, build, make)
        read = built.manifest.inputs if built.manifest else build.inputs
        self.inputs.update(path for path in read if not path.startswith(f"{self._folder}{os.sep}"))
        return built

    def build_in_place(self, stamps: Path, key: object, build: Build, make: Make) -> Built:
        """Build or reuse in a folder outside the cache, whose lock the caller holds."""
        return self._reuse_or_make(stamps / _STAMP, files.digest(key, _CODE), build, make)

    def _reuse_or_make(self, entry: Path, key: str, build: Build, make: Make) -> Built:
        earlier = _read(entry)
        build.repeated = earlier is not None and earlier.key == key
        if earlier and build.repeated and self.holds(earlier, build.env):
            with contextlib.suppress(OSError):
                os.utime(entry)
            return Built(
                path=Path(earlier.output),
                log=earlier.log,
                units=earlier.units,
                facts=earlier.facts,
                reused=True,
                manifest=earlier,
            )
        entry.unlink(missing_ok=True)
        build.folder.mkdir(parents=True, exist_ok=True)
        began = time.time_ns()
        output = make(build)
        # Other entries are in the key by their content, and a build's own files are no inputs.
        ours = tuple(f"{folder}{os.sep}" for folder in (self._folder, build.folder))
        build.inputs = {path for path in build.inputs if not path.startswith(ours)}
        made = self._describe(key, build, output, began)
        if made and build.reusable:
            made.size = _size(build.folder) if build.folder.parent == self._folder else 0
            files.write_json(entry, msgspec.to_builtins(made), indent=None)
        return _made(build, output, made)

    def _describe(self, key: str, build: Build, output: Path, began_ns: int) -> Manifest | None:
        """Return a build's manifest, or None if an input is unreadable or changed meanwhile."""
        began = began_ns - int(freshness.TICK * 1e9)
        inputs = dict(build.hashed)
        for given in (build.inputs | self._files_in(build.watched)) - inputs.keys():
            for path in (given, *thin_members(self._llvm, given)):
                inputs[path] = files.file_digest(path)
                if not inputs[path] or freshness.written_since(path, began):
                    return None
        return Manifest(
            key=key,
            folder=str(build.folder),
            output=str(output),
            digest=files.file_digest(output),
            inputs=inputs,
            runnable=os.access(output, os.X_OK),
            variables={name: files.digest(build.env.get(name)) for name in build.variables},
            watched=sorted(build.watched),
            searched=sorted(build.searched),
            rivals=self._rivals(inputs, build.searched),
            log=build.log,
            units=tuple(build.units),
            facts=build.facts,
            run=self.run if build.by_lists else None,
        )

    def holds(self, manifest: Manifest, env: Mapping[str, str]) -> bool:
        digests = {**manifest.inputs, manifest.output: manifest.digest}
        return (
            (self.trusting or manifest.run in (None, self.run))
            and os.path.exists(manifest.output)
            and os.access(manifest.output, os.X_OK) == manifest.runnable
            and all(files.digest(env.get(name)) == was for name, was in manifest.variables.items())
            and not freshness.changed(digests)
            and self._files_in(manifest.watched) <= manifest.inputs.keys()
            and self._rivals(manifest.inputs, manifest.searched) == manifest.rivals
        )

    def _files_in(self, folders: Iterable[str]) -> set[str]:
        walked = (path for folder in folders for path in files.walk(folder, self._space.root))
        return set(filter(os.path.isfile, walked))

    def _rivals(self, inputs: Iterable[str], searched: Collection[str]) -> list[str]:
        # Most programs of a cell have the same folders, and nearly the same inputs.
        known, rivals = self._found.setdefault(frozenset(searched), {}), set()
        for path in inputs:
            if path not in known:
                known[path] = self._namesakes(path, searched)
            rivals.update(known[path])
        return sorted(rivals)

    def _namesakes(self, path: str, folders: Iterable[str]) -> list[str]:
        parts = re.split(r"[/\\]", path)[1:]
        spellings = [parts[-count:] for count in range(1, _SPELLED_PARTS + 1)]
        stem, suffix = os.path.splitext(parts[-1])
        spellings += [[f"{stem}.a"], [f"{stem}.so"]] if suffix in (".a", ".so") else []
        listed = (
            os.path.join(folder, *spelling)
            for folder in folders
            for spelling in spellings
            if spelling[0] in self._listing(folder)
        )
        return list(filter(os.path.isfile, listed))


def _listing(folder: str) -> frozenset[str]:
    try:
        return frozenset(os.listdir(folder))
    except OSError:
        return frozenset()


def _size(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(folder)
        for name in names
    )


def prune(folder: Path, limit: int) -> bool:
    """Keep the most recently used builds that fit in `limit` bytes. False if a run is using it."""
    with contextlib.suppress(OSError), locks.held(folder / "prune.lock", "", lambda event: None):
        for user in folder.glob(f"users/{'[0-9a-f]' * 16}.lock"):
            if locks.is_held(user):
                return False
            user.unlink(missing_ok=True)
        kept: set[str] = set()
        for entry in sorted(folder.glob("*.json"), key=os.path.getmtime, reverse=True):
            if made := _read(entry):
                limit -= made.size + entry.stat().st_size
                kept |= {entry.name, os.path.basename(made.folder)} if limit >= 0 else set()
        for path in folder.iterdir():
            if path.name in kept or not _OURS.fullmatch(path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink()
        return True
    return False

"""What a build read and made, and whether all of that is still as it was."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from sanmatrix import files, freshness, process
from sanmatrix.compile.build import Build
from sanmatrix.errors import ToolError
from sanmatrix.facts.units import Unit
from sanmatrix.toolchain.llvm import Llvm

# An #include names a header by at most this many of the last parts of its path.
_SPELLED_PARTS = 6
_THIN = b"!<thin>\n"


class Manifest(msgspec.Struct, kw_only=True):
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


def read(path: Path) -> Manifest | None:
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Manifest)
    except (OSError, ValueError):
        return None


def write(path: Path, manifest: Manifest) -> None:
    files.write_json(path, msgspec.to_builtins(manifest), indent=None)


def thin_members(llvm: Llvm, path: str | Path) -> list[str]:
    """The files that a thin archive (`ar T`) names; its content says nothing of theirs."""
    if not (os.fspath(path).endswith((".a", ".lib")) and os.path.isfile(path)):
        return []
    with open(path, "rb") as stream:
        if stream.read(len(_THIN)) != _THIN:
            return []
    done = process.run([llvm.tool("llvm-ar"), "t", os.path.abspath(path)], timeout=600)
    if not done.ok:
        raise ToolError(f"llvm-ar cannot read {path}: {done.tail(3)}")
    return os.fsdecode(done.stdout).splitlines()


class Freshness:
    """Writes and checks the manifests of one cell. It lists each searched folder once."""

    def __init__(self, root: Path, llvm: Llvm, run: str, *, trusting: bool) -> None:
        """A list of inputs may be incomplete. Unless `trusting`, it holds only within one `run`."""
        self._root, self._llvm, self.run, self._trusting = root, llvm, run, trusting
        self._listings: dict[str, frozenset[str]] = {}
        self._found: dict[frozenset[str], dict[str, list[str]]] = {}

    def describe(self, key: str, build: Build, output: Path, began_ns: int) -> Manifest | None:
        """None if an input is unreadable, or changed while the build ran."""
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
            (self._trusting or manifest.run in (None, self.run))
            and os.path.exists(manifest.output)
            and os.access(manifest.output, os.X_OK) == manifest.runnable
            and all(files.digest(env.get(name)) == was for name, was in manifest.variables.items())
            and not freshness.changed(digests)
            and self._files_in(manifest.watched) <= manifest.inputs.keys()
            and self._rivals(manifest.inputs, manifest.searched) == manifest.rivals
        )

    def _files_in(self, folders: Iterable[str]) -> set[str]:
        walked = (path for folder in folders for path in files.walk(folder, self._root))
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

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = frozenset(os.listdir(folder))
            except OSError:
                self._listings[folder] = frozenset()
        return self._listings[folder]

"""The IR that a compiler wrote for one program. It is cached apart from what we build of it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from sanmatrix import freshness
from sanmatrix.compile.build import Build
from sanmatrix.compile.cache import BuildCache


class Emitted:
    def __init__(
        self,
        cache: BuildCache,
        key: object | None,
        env: Mapping[str, str],
        emit: Callable[[Build], list[Path]],
    ) -> None:
        """Run `emit`, or take its earlier output. No key means that it always runs."""

        def make(build: Build) -> Path:
            modules = emit(build)
            build.reusable &= key is not None
            build.facts |= {"folder": str(build.folder), "modules": list(map(str, modules))}
            build.hashed |= freshness.digests(modules)
            return modules[0]

        built = cache.build(["emitted", key], env, make)
        self.log, self.reused = built.log, built.reused
        self._folder = Path(built.facts["folder"])
        self._modules = list(map(Path, built.facts["modules"]))
        self._name = self._folder.name.encode()
        self._own = [path for path in self._modules if path.is_relative_to(self._folder)]
        # IR that names its folder may refer to anything in there.
        if any(self._name in path.read_bytes() for path in self._own):
            self._own = sorted(path for path in self._folder.rglob("*") if path.is_file())

    def _named(self, path: Path) -> Path:
        return path.relative_to(self._folder) if path in self._own else path

    @property
    def key(self) -> object:
        """Its content, whichever folder it was written in."""
        contents = [path.read_bytes().replace(self._name, b"") for path in self._own]
        return (
            list(map(self._named, self._modules)),
            list(map(self._named, self._own)),
            [hashlib.sha256(each).hexdigest() for each in contents],
        )

    def copy_to(self, folder: Path) -> list[Path]:
        """Copy the modules as if the compiler had written them in another cache folder."""
        # All names there are of one length, so this keeps strings and bitcode whole.
        name = folder.name.encode()
        for path in self._own:
            copy = folder / self._named(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes().replace(self._name, name))
            os.chmod(copy, path.stat().st_mode)
        return [folder / self._named(module) for module in self._modules]

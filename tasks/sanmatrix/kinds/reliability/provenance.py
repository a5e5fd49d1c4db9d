"""What a result was made from, and whether that held still while it ran."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files, revision
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.errors import EvidenceError
from sanmatrix.matrix import Cell, Matrix, Settings
from sanmatrix.toolchain.toolbox import Toolbox
from sanmatrix.workspace import Workspace

# Fingerprints are compared across releases, so what is hashed keeps the first release's form:
# these keys in this order, with fixed values for those that `reliability` does not have.
_HASHED = """on needs job_minutes include exclude timeout budget shards flags rustflags sources
    runtime controls serial cwd env threads_env options suppressions known tolerate min_passed setup
    steps rust audit manifest cargo_args build artifact install_as inputs link uninstrumented probe
    fields lifecycles wrong_workload profiles max_growth_mib list unroll passes min_verified
    memory_mib"""
_FIXED: dict[str, object] = {
    **dict.fromkeys(("serial", "setup", "steps", "audit", "cargo_args", "build", "link"), ()),
    **dict.fromkeys(("min_passed", "rust", "manifest", "artifact", "install_as", "list")),
    **dict.fromkeys(("passes", "min_verified")),
    "unroll": 16,
    "memory_mib": 4096,
}


def _spelled(settings: Settings) -> str:
    """A key of a later release counts only where it is set."""
    given, unset = vars(settings), vars(type(settings)())
    values = {name: _FIXED.get(name, given.get(name)) for name in _HASHED.split()}
    values |= {name: value for name, value in given.items() if value != unset[name]}
    return f"Settings({', '.join(f'{name}={value!r}' for name, value in values.items())})"


class Provenance:
    def __init__(
        self, matrix: Matrix, space: Workspace, tools: Toolbox, declared: Iterable[Path]
    ) -> None:
        self._matrix, self._space, self._tools = matrix, space, tools
        self._digests: dict[str, str | None] = {}
        self._began = time.time_ns()
        self._declared = {Path(os.path.normpath(path)) for path in declared}
        self.add([matrix.path, *self._declared])

    def add(self, paths: Iterable[str | Path]) -> None:
        """Take in source files. Build output and the tools' own files are none."""
        space, tools = self._space, self._tools
        ours = [
            space.root / "build",
            space.folders.output,
            space.scratch,
            tools.store.folder,
            files.PACKAGE,
        ]
        ours += [Path(tool["prefix"]) for tool in tools.used.values() if "prefix" in tool]
        for path in (Path(os.path.normpath(path)) for path in paths):
            inside = path.is_relative_to(space.root)
            if any(map(path.is_relative_to, ours)) or not (inside or self._is_nearby(path)):
                continue
            between = [
                part for part in (path, *path.parents) if not space.root.is_relative_to(part)
            ]
            if link := next((part for part in between if part.is_symlink()), None):
                raise EvidenceError(
                    f"{files.relative(link, space.root)} is a symbolic link, so the revision does "
                    "not say what was tested. Put the file itself there."
                )
            self._digests.setdefault(
                Path(os.path.relpath(path, space.root)).as_posix(), files.file_digest(path)
            )
        files.write_json(space.results / "sources.json", dict(sorted(self._digests.items())))

    def fingerprint(self, cell: Cell) -> str:
        matrix, settings, own = self._matrix, cell.settings, cell.axes.items()
        sources = {name: d for name, d in self._digests.items() if name != matrix.path.name}
        later = (key for each in matrix.compilers.values() for key in each.later_keys)
        return files.digest(
            sources,
            _spelled(settings),
            repr(self._tools.pins),
            repr(matrix.compilers),
            *own,
            *later,
        )

    def _is_nearby(self, path: Path) -> bool:
        """Whether a file outside the root is the project's, as `../src/a.c` is, or the system's."""
        root = self._space.root
        shares_a_folder = path.parts[:2] == root.parts[:2] and path.parts[1] not in ("usr", "opt")
        return path in self._declared or shares_a_folder

    def start(self) -> None:
        """From now on nothing may be written to a source, not even its old content."""
        self._began = time.time_ns()

    def check(self, declared: Iterable[Path], runtime: Runtime | None, commit: str | None) -> None:
        """Raise `EvidenceError` if the result is not about one state of the sources."""
        root = self._space.root
        self.add(declared)
        changed = [
            name
            for name, digest in sorted(self._digests.items())
            if files.file_digest(root / name) != digest
            or (digest and (root / name).stat().st_ctime_ns >= self._began)
        ]
        if changed:
            raise EvidenceError(
                f"the result is rejected: {', '.join(changed[:5])} changed during the run."
            )
        if runtime and not runtime.is_fresh():
            raise EvidenceError(
                f"the result is rejected: the runtime {runtime.path.name} is stale."
            )
        commits = {(text or "").removesuffix("-dirty") for text in (revision.of(root), commit)}
        if len(commits) > 1:
            raise EvidenceError(
                "the result is rejected: another commit was checked out during the run."
            )

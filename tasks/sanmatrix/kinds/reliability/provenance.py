"""What a result was made from, and whether that held still while it ran."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path

from sanmatrix import files, freshness, revision
from sanmatrix.compile.runtime import Runtime
from sanmatrix.errors import EvidenceError
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.stored import fingerprint
from sanmatrix.toolchain.toolbox import Toolbox
from sanmatrix.workspace import Workspace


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
        sources = {name: d for name, d in self._digests.items() if name != self._matrix.path.name}
        return fingerprint.of_a_run(sources, cell, self._tools.pins, self._matrix.compilers)

    def _is_nearby(self, path: Path) -> bool:
        """Say whether a file outside the root is the project's, as `../src/a.c` is."""
        root = self._space.root
        shares_a_folder = path.parts[:2] == root.parts[:2] and path.parts[1] not in ("usr", "opt")
        return path in self._declared or shares_a_folder

    def start(self) -> None:
        """Note the time from which any write to a source counts, even of its old content."""
        self._began = freshness.now()

    def check(self, declared: Iterable[Path], runtime: Runtime | None, commit: str | None) -> None:
        """Raise `EvidenceError` if the result is not about one state of the sources."""
        root = self._space.root
        self.add(declared)
        before = {str(root / name): digest for name, digest in sorted(self._digests.items())}
        changed = [os.path.relpath(path, root) for path in freshness.changed(before, self._began)]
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

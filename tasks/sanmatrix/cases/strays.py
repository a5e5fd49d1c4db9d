"""Finds the files among a task's programs that look as if they count, and do not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from sanmatrix.records.gaps import GapKind, Unchecked

# Windows adds .txt to a name, and hides that it did.
_LOOKALIKE = re.compile(r"(.+)(\.expected|\.stdin)(\.txt)?", re.IGNORECASE)


def _exists_as(folder: Path, name: str, read: str) -> bool:
    """A file system that ignores case reads the file under the name that is asked for."""
    return name == read or ((folder / read).exists() and (folder / read).samefile(folder / name))


def _in_folder(folder: Path, programs: set[str]) -> Iterator[tuple[str, str, GapKind]]:
    names = set(os.listdir(folder))
    stems = {PurePosixPath(name).stem: name for name in names if not _LOOKALIKE.fullmatch(name)}
    suffixes = tuple({PurePosixPath(name).suffix for name in programs} - {""})
    for name in sorted(names - programs):
        # Editors and macOS keep files of their own under such names.
        if name.startswith((".#", "._")):
            continue
        if found := _LOOKALIKE.fullmatch(name):
            owner = found[1] if found[1] in names else stems.get(found[1])
            read = f"{owner}{found[2].lower()}"
            if owner is None:
                yield (
                    name,
                    f"it is not read, since there is no {found[1]}",
                    GapKind.OUTPUT_NOT_COMPARED,
                )
            elif owner in programs and not _exists_as(folder, name, read):
                yield name, f"it is not read. Name it {read}", GapKind.OUTPUT_NOT_COMPARED
        elif name.startswith(".") and name.endswith(suffixes):
            yield (
                name,
                "it did not run, since a wildcard passes over a name with a dot first",
                GapKind.NOT_RUN,
            )


def among(root: Path, ids: Sequence[str]) -> Iterator[Unchecked]:
    """Each such file in the programs' folders, with what is wrong."""
    folders: dict[PurePosixPath, set[str]] = {}
    for path in map(PurePosixPath, ids):
        folders.setdefault(path.parent, set()).add(path.name)
    for folder, programs in folders.items():
        for name, why, kind in _in_folder(root / folder, programs):
            yield Unchecked(kind, why, str(folder / name))

"""Finds the files among a task's programs that look as if they count, and do not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from sanmatrix import files
from sanmatrix.facts.gaps import GapKind, Unchecked

# A *shape* is the path of a program's expectation from its folder. These stand for its stem, its
# name, and its path from the root.
STEM, NAME, CASE = "\x01", "\x02", "\x03"
# Editors and macOS keep files of their own under the first two, and projects under the others.
_NO_EXPECTATION = (".#", "._", "CMakeLists.", "README", "LICENSE")
# What other harnesses call an expected output.
_OF_OTHERS = (".out", ".stdout", ".expect", ".output", ".golden")


def _unread(
    folder: Path, names: set[str], programs: set[str], shape: str
) -> Iterator[tuple[Path, str]]:
    place = Path(os.path.normpath(folder / shape))
    before, mark, after = re.split(f"({STEM}|{NAME}|$)", place.name, maxsplit=1)
    if not (mark and place.parent.is_dir()):
        return
    # Windows adds .txt to a name, and hides that it did.
    alike = re.compile(rf"{re.escape(before)}(.+){re.escape(after)}(\.txt)?", re.IGNORECASE)
    owners = names if place.parent != folder else {n for n in names if not alike.fullmatch(n)}
    # A program comes before another file with its stem.
    stems = {PurePosixPath(name).stem: name for name in (*sorted(owners), *sorted(programs))}
    for path in sorted(place.parent.iterdir()):
        found = alike.fullmatch(path.name)
        if not found or path.name.startswith(_NO_EXPECTATION) or path.is_dir():
            continue
        owner = found[1] if found[1] in names and path.name != found[1] else None
        owner = stems.get(found[1], owner) if owner not in programs else owner
        if owner is None and path.name not in programs:
            yield path, f"it is not read, since there is no {found[1]}"
        elif owner in programs:
            part = PurePosixPath(owner).stem if mark == STEM else owner
            right = path.with_name(f"{before}{part}{after}")
            # A file system that ignores case reads it under the name that is asked for.
            if path != right and not (right.exists() and right.samefile(path)):
                yield path, f"it is not read. Name it {right.name}"


def among(
    root: Path, ids: Sequence[str], shapes: Sequence[str], read: Iterable[Path]
) -> Iterator[Unchecked]:
    """Yield a gap for each stray file beside the programs, except those that are `read`."""
    folders: dict[PurePosixPath, set[str]] = {}
    for case in map(PurePosixPath, ids):
        folders.setdefault(case.parent, set()).add(case.name)
    taken = {Path(os.path.normpath(path)) for path in read}
    unread: dict[Path, str] = {}
    for folder, programs in folders.items():
        names = set(os.listdir(root / folder))
        for shape in (each.replace(CASE, f"{folder}/{NAME}") for each in shapes):
            unread.update(_unread(root / folder, names, programs, shape))
            # Several folders of programs may share one of expectations.
            for name in programs:
                own = shape.replace(STEM, PurePosixPath(name).stem).replace(NAME, name)
                taken.add(Path(os.path.normpath(root / folder / own)))
        suffixes = tuple({PurePosixPath(name).suffix for name in programs} - {""})
        stems = programs | {PurePosixPath(name).stem for name in programs}
        for name in sorted(names - programs):
            if name[0] == "." and name.endswith(suffixes) and not name.startswith(_NO_EXPECTATION):
                why = "it did not run, since a wildcard passes over a name with a dot first"
                yield Unchecked(GapKind.NOT_RUN, why, str(folder / name))
            elif name.endswith(_OF_OTHERS) and PurePosixPath(name).stem in stems:
                path, why = root / folder / name, "it is not read. Set expect.stdout_file"
                unread.update({} if path in unread or os.access(path, os.X_OK) else {path: why})
    for path, why in sorted(unread.items()):
        if path not in taken:
            yield Unchecked(GapKind.OUTPUT_NOT_COMPARED, why, files.relative(path, root))

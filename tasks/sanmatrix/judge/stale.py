"""The account of code: each object in the programs that ran, against the stamp inside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.stamps import Input, Stamp, Stamps
from sanmatrix.errors import some
from sanmatrix.facts.gaps import GapKind, Unchecked

REBUILD = "Build into {dir} and run the whole cell again, or rebuild everything (make -B)."


@dataclass(frozen=True, kw_only=True)
class Today:
    """The cell and the project's files, as they are now."""

    tag: str
    root: Path
    # The digest of each file that a stamp names. A file that is gone has none.
    digests: Mapping[Path, str | None]
    # Those that were written during this run, and each input that this run compiled.
    rewritten: frozenset[Path] = frozenset()
    compiled: frozenset[Input] = frozenset()
    # Each object that an earlier run left outside `{dir}`, with a newer build file if one is known.
    left_over: Mapping[Stamp, str | None] = field(default_factory=dict)


def _other_cell(found: Stamps, today: Today) -> str | None:
    others = sorted(found.tags - {today.tag})
    if not others:
        return None
    cell, own = (tag.partition("/")[0] for tag in (others[0], today.tag))
    sources = [each.source for each in found.objects if each.tag == others[0]]
    named = some(sorted({files.relative(source, today.root) for source in sources}), 3)
    how = f"for {cell}" if cell != own else "with other flags, axis values or tools"
    return f"holds objects that were built {how}" + (f": {named}" if named else "")


def _differing(found: Stamps, today: Today) -> Iterator[tuple[Input, str]]:
    """Yield each input that has changed, with the sources of the objects that read it.

    A harness may compile a file, and then write the next test over it. That object is not stale.
    """
    for each in sorted(found.inputs - today.compiled, key=lambda each: each.path):
        if today.digests[each.path] != each.digest:
            readers = (stamp.source for stamp in found.objects if each.short in stamp.inputs)
            if names := sorted({files.relative(path, today.root) for path in readers}):
                yield each, some(names, 3)


def stale(found: Stamps, today: Today) -> str | None:
    """Return what is known to be out of date in a program, a library or an archive."""
    if other := _other_cell(found, today):
        return f"{other}. {REBUILD}"
    for stamp in sorted(filter(today.left_over.get, found.objects), key=lambda each: each.source):
        source, newer = files.relative(stamp.source, today.root), today.left_over[stamp]
        return f"holds an object of {source} that was built before {newer} changed. {REBUILD}"
    for each, sources in _differing(found, today):
        if today.digests[each.path] and each.path not in today.rewritten:
            changed = files.relative(each.path, today.root)
            return (
                f"holds an object of {sources} that was built before {changed} changed. Does the "
                f"build know that it depends on that file? {REBUILD}"
            )
    return None


def doubts(every: Iterable[Stamps], today: Today) -> Iterator[Unchecked]:
    """Yield a gap for each object that an earlier run built from partly unknown inputs."""
    for stamp in today.left_over:
        what = "an earlier run built it, and its rule or the variables of that may have changed"
        yield Unchecked(GapKind.MAYBE_STALE, what, files.relative(stamp.source, today.root))
    for found in every:
        for each, sources in _differing(found, today):
            how = "was rewritten during the run" if today.digests[each.path] else "is gone"
            what = f"this run did not compile it, and a file that it was built from {how}"
            yield Unchecked(GapKind.MAYBE_STALE, what, sources)

"""Gives the gaps that were found their levels, by the task's keys, and says like ones once."""

from __future__ import annotations

from collections.abc import Iterable

from sanmatrix.errors import some
from sanmatrix.evidence.rules import is_excused
from sanmatrix.matrix import Settings
from sanmatrix.records.gaps import Gap, GapKind, Level, Unchecked


def _level(found: Unchecked, settings: Settings) -> Level:
    """A file counts before a kind, and a kind before "all"."""
    if found.kind is GapKind.UNCHECKED_CODE and is_excused(
        found.place or "", settings.uninstrumented
    ):
        return Level.ALLOWED
    if found.level is Level.ALLOWED:
        return Level.ALLOWED
    for name in (found.kind.value, "all"):
        if name in settings.deny or name in settings.allow:
            return Level.DENIED if name in settings.deny else Level.ALLOWED
    return found.level


def settle(found: Iterable[Unchecked], settings: Settings) -> list[Gap]:
    alike: dict[tuple[GapKind, str, Level], set[str]] = {}
    for each in found:
        places = alike.setdefault((each.kind, each.what, _level(each, settings)), set())
        places.update([each.place] if each.place else [])
    return [
        Gap(
            kind=kind.value,
            message=f"{some(sorted(places), 3)}: {what}" if places else what,
            level=level,
            count=len(places) or 1,
        )
        for (kind, what, level), places in alike.items()
    ]

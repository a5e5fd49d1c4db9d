"""Turns a cell's inventory into gaps, and gives all gaps their levels."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sanmatrix.errors import some
from sanmatrix.facts.gaps import Gap, GapKind, Level, Unchecked
from sanmatrix.judge import code, processes
from sanmatrix.judge.expected import Excuses, Terms
from sanmatrix.judge.inventory import RUST, Inventory
from sanmatrix.sanitizers.table import Trait


def in_inventory(
    inventory: Inventory, terms: Terms, excuses: Excuses, failed: Collection[str]
) -> Iterator[Unchecked]:
    """The processes of a case that has `failed` add nothing to that."""
    sanitizer, patterns = terms.sanitizer, excuses.uninstrumented
    in_rust = RUST in inventory.heaps
    units = (replace(unit, own_allocator=False) if in_rust else unit for unit in inventory.units)
    found = [gap for unit in units for gap in code.gaps(unit, sanitizer, terms.opt)]
    passing = [(case, each) for case, each in inventory.processes if case not in failed]
    found += processes.gaps(passing, terms, inventory.heaps)
    found += processes.suppressed(inventory.suppressed, terms.suppressions, sanitizer)
    if sanitizer.having(Trait.PROMISES) and not any(
        unit.language == "ir" for unit in inventory.units
    ):
        what = "no LLVM IR reached sanmatrix, so irsan checked no more than ASan and UBSan do"
        found.append(Unchecked(GapKind.UNCHECKED_PROMISE, what))
    # What excuses an object excuses its source.
    sources = {
        unit.name
        for unit in (inventory.units if patterns else ())
        if any(code.is_excused(alias, patterns) for alias in unit.aliases)
    }
    for gap in found:
        excused = gap.kind is GapKind.UNCHECKED_CODE and gap.place in sources
        yield replace(gap, level=Level.ALLOWED) if excused else gap
    for place in () if in_rust else sorted(inventory.unseen_rust_heaps):
        what = "ASan does not see Rust's heap here, unless a #[global_allocator] calls malloc"
        yield Unchecked(GapKind.OWN_ALLOCATOR, what, place, Level.DENIED)


def _level(found: Unchecked, excuses: Excuses) -> Level:
    """A file counts before a kind, and a kind before "all"."""
    if found.kind is GapKind.UNCHECKED_CODE and code.is_excused(
        found.place or "", excuses.uninstrumented
    ):
        return Level.ALLOWED
    if found.level is Level.ALLOWED:
        return Level.ALLOWED
    for name in (found.kind.value, "all"):
        if name in excuses.deny or name in excuses.allow:
            return Level.DENIED if name in excuses.deny else Level.ALLOWED
    return found.level


def settle(found: Iterable[Unchecked], excuses: Excuses) -> list[Gap]:
    """Return the gaps with their levels, and like ones as one."""
    alike: dict[tuple[GapKind, str, Level], set[str]] = {}
    for each in found:
        places = alike.setdefault((each.kind, each.what, _level(each, excuses)), set())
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

"""Turns a cell's whole inventory into its gaps."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sanmatrix.evidence import processes, rules
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.records.gaps import GapKind, Level, Unchecked
from sanmatrix.sanitizers.table import Sanitizer


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What the cell asked for, and what its task excuses."""

    sanitizer: Sanitizer
    opt: str
    # The sanitizer's options, and the task's suppressions by tool.
    options: Mapping[str, str]
    suppressions: Mapping[str, str]
    # The `uninstrumented` of the task and of its runtime.
    uninstrumented: Sequence[str]


def gaps(inventory: Inventory, terms: Terms, failed: Collection[str]) -> Iterator[Unchecked]:
    """The processes of a case that has `failed` add nothing to that."""
    sanitizer, patterns = terms.sanitizer, terms.uninstrumented
    found = [gap for unit in inventory.units for gap in rules.gaps(unit, sanitizer, terms.opt)]
    passing = [(case, each) for case, each in inventory.processes if case not in failed]
    found += processes.gaps(passing, sanitizer, terms.options)
    found += processes.suppressed(inventory.suppressed, terms.suppressions, sanitizer)
    if sanitizer.has("irsan") and not any(unit.language == "ir" for unit in inventory.units):
        what = "no LLVM IR reached sanmatrix, so irsan checked no more than ASan and UBSan do"
        found.append(Unchecked(GapKind.UNCHECKED_PROMISE, what))
    # What excuses an object excuses its source.
    sources = {
        unit.name
        for unit in (inventory.units if patterns else ())
        if any(rules.is_excused(alias, patterns) for alias in unit.aliases)
    }
    for gap in found:
        named = gap.place in sources or rules.is_excused(gap.place or "", patterns)
        if gap.kind is GapKind.UNCHECKED_CODE and named:
            yield replace(gap, level=Level.ALLOWED)
        elif not (gap.kind is GapKind.OWN_ALLOCATOR and inventory.caught_in_own_heap):
            yield gap
    for place in () if inventory.caught_in_rust_heap else sorted(inventory.unseen_rust_heaps):
        what = "ASan does not see Rust's heap here, unless a #[global_allocator] calls malloc"
        yield Unchecked(GapKind.OWN_ALLOCATOR, what, place, Level.DENIED)

"""What a piece of work built and ran. Workers return these, and the cell adds them up."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path

import msgspec

from sanmatrix.compile.linker import Linkage
from sanmatrix.facts.units import Process, Unit
from sanmatrix.frontends.base import Product
from sanmatrix.run.launch import Observation


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """The package's controls are left out, since they are no code of the project."""

    units: tuple[Unit, ...] = ()
    # The objects of the code under test, and the libraries that were linked as they are.
    objects: tuple[Path, ...] = ()
    prebuilt: tuple[Path, ...] = ()
    # Each process with its case. Of those that are alike, one is kept.
    processes: tuple[tuple[str, Process], ...] = ()
    suppressed: tuple[Counter[str], ...] = ()
    # The planted bugs of the project that were caught in a heap of its own, and in Rust's.
    caught_in_own_heap: tuple[str, ...] = ()
    caught_in_rust_heap: tuple[str, ...] = ()
    # Where a control has shown that ASan does not see Rust's heap.
    unseen_rust_heaps: tuple[str, ...] = ()

    @classmethod
    def of_linkage(cls, linkage: Linkage) -> Inventory:
        objects = tuple(map(Path, linkage.objects))
        return cls(units=linkage.units, objects=objects, prebuilt=linkage.prebuilt)

    @classmethod
    def of_product(cls, product: Product) -> Inventory:
        return total([cls(units=product.units), cls.of_linkage(product.linkage)])

    @classmethod
    def of_run(cls, case: str, seen: Observation) -> Inventory:
        suppressed = (Counter(seen.suppressed),) if seen.suppressed else ()
        return total(
            [cls(processes=tuple((case, p) for p in seen.processes), suppressed=suppressed)]
        )

    @classmethod
    def of_control(cls, case: str, seen: Observation, kind: str | None) -> Inventory:
        """For the run of a planted bug of the project's own."""
        in_own_heap = in_rust_heap = False
        for finding in (each for each in seen.findings if each.kind == kind):
            process = seen.found_in.get(finding.identity)
            # Rust's global allocator is entered by these functions.
            in_rust_heap |= bool(re.search(r"__rust_(alloc|realloc|dealloc)", finding.report))
            in_own_heap |= kind == "use-after-poison" or bool(process and process.own_malloc)
        return cls(
            caught_in_own_heap=(case,) * (in_own_heap or in_rust_heap),
            caught_in_rust_heap=(case,) * in_rust_heap,
        )

    def as_json(self) -> object:
        processes = [
            {"case": case, "argv": each.argv, "program": each.program}
            | {"libraries": sorted(set(each.libraries.values())), "hooks": each.hooks}
            | {"own_malloc": each.own_malloc, "checked_leaks": each.checked_leaks}
            for case, each in self.processes
            if each.sanitized
        ]
        units = msgspec.to_builtins(sorted(self.units, key=lambda unit: unit.name))
        return {"units": units, "processes": processes}


def _likeness(case: str, each: Process) -> object:
    alike = (each.program, each.argv, each.ended, each.checked_leaks, each.hooks, each.options)
    ends = (each.died, each.replaced, each.confined, each.witnessed, each.forked, each.log == "")
    return case, alike, ends, each.sanitized, each.own_malloc


def total(parts: Iterable[Inventory]) -> Inventory:
    """All that the parts hold, each thing once."""
    every = list(parts)
    whole = {
        field.name: [item for part in every for item in getattr(part, field.name)]
        for field in fields(Inventory)
    }
    processes: dict[object, tuple[str, Process]] = {}
    for case, each in whole.pop("processes"):
        like = processes.get(key := _likeness(case, each))
        processes[key] = case, replace(each, times=each.times + like[1].times) if like else each
    suppressed = tuple(whole.pop("suppressed"))
    once = {name: tuple(dict.fromkeys(items)) for name, items in whole.items()}
    return Inventory(processes=tuple(processes.values()), suppressed=suppressed, **once)

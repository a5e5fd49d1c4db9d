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

RUST = "Rust's global allocator"
_IN_A_HEAP = re.compile(r"(?!stack-|global-|dynamic-stack-|segv)")


@dataclass(frozen=True, kw_only=True)
class Inventory:
    """What a cell built and ran, without the package's own controls."""

    units: tuple[Unit, ...] = ()
    # The objects of the code under test, and the libraries that were linked as they are.
    objects: tuple[Path, ...] = ()
    prebuilt: tuple[Path, ...] = ()
    # Each process with its case. Of those that are alike, one is kept.
    processes: tuple[tuple[str, Process], ...] = ()
    suppressed: tuple[Counter[str], ...] = ()
    # The heaps in which a control of the project was caught: Rust's, or that of a file's malloc.
    heaps: tuple[str, ...] = ()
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
    def of_control(cls, seen: Observation, kind: str | None) -> Inventory:
        """Return the heaps in which a planted bug of the project's own was caught."""
        heaps = []
        for finding in (f for f in seen.findings if f.kind == kind and _IN_A_HEAP.match(f.kind)):
            process = seen.found_in.get(finding.identity)
            poisoned_in_rust = "poison" in finding.kind and (finding.file or "").endswith(".rs")
            # Rust's global allocator is entered by these functions.
            if poisoned_in_rust or re.search(r"__rust_(alloc|realloc|dealloc)", finding.report):
                heaps.append(RUST)
            heaps += [process.own_malloc] if process else []
        return cls(heaps=tuple(heaps))

    def as_json(self) -> object:
        processes = [
            {"case": case, "argv": each.argv, "program": each.program}
            | {"libraries": sorted(set(each.libraries.values())), "hooks": each.hooks}
            | {"own_malloc": bool(each.own_malloc), "checked_leaks": each.checked_leaks}
            for case, each in self.processes
            if each.sanitized
        ]
        units = msgspec.to_builtins(sorted(self.units, key=lambda unit: unit.name))
        return {"units": units, "processes": processes}


def outline(each: Process) -> object:
    """Return the facts of a process that decide its gaps."""
    ends = each.ended, each.died, each.replaced, each.stopped, each.fault, each.checked_leaks
    code = each.code and min(each.code, 0), each.lost_code
    marks = each.own, each.sanitized, each.confined, each.witnessed, each.forked, each.log == ""
    return ends, code, marks, each.own_malloc, each.hides_runtime, each.hooks, each.threaded


def total(parts: Iterable[Inventory]) -> Inventory:
    """Merge inventories, keeping each thing once."""
    every = list(parts)
    whole = {
        field.name: [item for part in every for item in getattr(part, field.name)]
        for field in fields(Inventory)
    }
    processes: dict[object, tuple[str, Process]] = {}
    for case, each in whole.pop("processes"):
        given = each.argv, each.options, each.unset, each.variables.get("RUSTFLAGS")
        like = processes.get(key := (case, each.program, given, outline(each)))
        processes[key] = case, replace(each, times=each.times + like[1].times) if like else each
    suppressed = tuple(whole.pop("suppressed"))
    once = {name: tuple(dict.fromkeys(items)) for name, items in whole.items()}
    return Inventory(processes=tuple(processes.values()), suppressed=suppressed, **once)

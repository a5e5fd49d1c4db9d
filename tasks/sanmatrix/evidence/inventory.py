"""The list of all that a cell built and ran."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.records.inventory import Process, Unit
from sanmatrix.run.launch import Observation


@dataclass
class Inventory:
    """Workers only add to it. Controls are left out, since they are no code of the project."""

    units: dict[Unit, None] = field(default_factory=dict)
    # Each process with its case. Of those that are alike, one is kept.
    processes: dict[object, tuple[str, Process]] = field(default_factory=dict)
    suppressed: list[Counter[str]] = field(default_factory=list)
    # Whether a control of the project's own was caught in a heap that is not the sanitizer's.
    heap_is_annotated: bool = False
    # Where a control has shown that ASan does not see Rust's heap, and whether one of the
    # project's own was caught in that heap.
    unseen_rust_heaps: list[str] = field(default_factory=list)
    rust_heap_is_seen: bool = False

    def add(self, units: Iterable[Unit]) -> None:
        self.units.update(dict.fromkeys(units))

    def add_run(self, case: str, seen: Observation) -> None:
        for each in seen.processes:
            alike = (each.program, each.argv, each.ended, each.checked_leaks, each.hooks)
            also = (each.options, each.sanitized, each.own_malloc, each.died, each.replaced)
            self.processes.setdefault((case, *alike, *also, each.log == ""), (case, each))
        self.suppressed += [Counter(seen.suppressed)] if seen.suppressed else []

    def add_control(self, seen: Observation, kind: str | None) -> None:
        """Take in the run of a planted bug of the project's own."""
        for finding in seen.findings:
            process = seen.found_in.get(finding.identity)
            replaced = process is not None and process.own_malloc
            # Rust's global allocator is entered by these functions.
            by_rust = re.search(r"__rust_(alloc|realloc|dealloc)", finding.report) is not None
            in_own_heap = kind == "use-after-poison" or replaced or by_rust
            self.heap_is_annotated |= finding.kind == kind and in_own_heap
            self.rust_heap_is_seen |= finding.kind == kind and by_rust

    def write(self, path: Path) -> None:
        processes = [
            {"case": case, "argv": each.argv, "program": each.program}
            | {"libraries": sorted(set(each.libraries.values())), "hooks": each.hooks}
            | {"own_malloc": each.own_malloc, "checked_leaks": each.checked_leaks}
            for case, each in self.processes.values()
            if each.sanitized
        ]
        units = msgspec.to_builtins(sorted(self.units, key=lambda unit: unit.name))
        files.write_json(path, {"units": units, "processes": processes}, indent=None)

"""Turns a finished cell's inventory into its gaps, and its counts into its coverage."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cell.running import AnyRun
from sanmatrix.evidence import coverage, objects, processes, rules
from sanmatrix.harness.programs import Harness
from sanmatrix.records.gaps import GapKind, Level, Unchecked


def state_gaps(run: AnyRun, harness: Harness) -> None:
    target, builder, inventory = run.target, harness.builder, harness.inventory
    linked = [*builder.shared, *([builder.runtime.built] if builder.runtime else [])]
    inventory.add(unit for built in linked for unit in built.units)
    for path in builder.prebuilt if any(tool.checks for tool in target.sanitizer.tools) else ():
        inventory.add(objects.prebuilt(target, path, run.space.root))
    found = [
        gap for unit in inventory.units for gap in rules.gaps(unit, target.sanitizer, target.opt)
    ]
    # A process of a case that failed has said enough by that.
    failed = {case.id for case in run.journal.cases if case.is_red}
    passing = [(case, each) for case, each in inventory.processes.values() if case not in failed]
    found += processes.gaps(passing, target.sanitizer, harness.executor.options)
    found += processes.suppressed(inventory.suppressed, harness.executor.rules, target.sanitizer)
    excused = builder.runtime.uninstrumented if builder.runtime else ()
    patterns = [*excused, *run.settings.uninstrumented]
    # What excuses an object excuses its source.
    sources = {u.name for u in inventory.units if u.output and rules.is_excused(u.output, patterns)}
    for gap in found:
        named = gap.place in sources or rules.is_excused(gap.place or "", excused)
        if gap.kind is GapKind.UNCHECKED_CODE and named:
            run.space.emit(replace(gap, level=Level.ALLOWED))
        elif not (gap.kind is GapKind.OWN_ALLOCATOR and inventory.heap_is_annotated):
            run.space.emit(gap)
    for place in () if inventory.rust_heap_is_seen else sorted(inventory.unseen_rust_heaps):
        what = "ASan does not see Rust's heap here, unless a #[global_allocator] calls malloc"
        run.space.emit(Unchecked(GapKind.OWN_ALLOCATOR, what, place, Level.DENIED))
    inventory.write(run.space.results / "inventory.json")


def measure_coverage(
    run: AnyRun, harness: Harness, binaries: Sequence[Path] = (), folders: Sequence[Path] = ()
) -> None:
    """Of what the programs link, and of a project's own `binaries` with counts in `folders`."""
    if not run.target.coverage:
        return
    builder, root, patterns = harness.builder, run.space.root, run.settings.coverage
    chosen = (
        None
        if isinstance(patterns, bool)
        else set(globs.find(root, patterns, run.cell.key("coverage")))
    )

    def wanted(name: str) -> bool:
        if chosen is not None:
            return name in chosen
        return not (os.path.isabs(name) or name.startswith("build/"))

    linked = [built.path for built in builder.shared]
    linked += [builder.runtime.path] if builder.runtime else []
    every, counts = [*linked, *binaries], [harness.profiles, *folders]
    run.journal.cover(coverage.measure(run.target.tools.llvm, run.space, every, counts, wanted))

"""Closes a cell's accounts: its inventory gives its gaps, and its counts give its coverage."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile import objects
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.evidence import ledger
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.run import coverage
from sanmatrix.run.execute import Executor


def close(run: AnyRun, executor: Executor, runtime: Runtime | None) -> None:
    target, journal = run.target, run.journal
    if runtime:
        journal.take(Inventory.of_linkage(runtime.linkage))
    for path in journal.inventory.prebuilt if any(t.checks for t in target.sanitizer.tools) else ():
        journal.take(Inventory(units=tuple(objects.prebuilt(target, path, run.space.root))))
    terms = ledger.Terms(
        sanitizer=target.sanitizer,
        opt=target.opt,
        options=executor.options,
        suppressions=executor.rules,
        uninstrumented=[*(runtime.uninstrumented if runtime else ()), *run.settings.uninstrumented],
    )
    inventory, failed = journal.inventory, {case.id for case in journal.cases if case.is_red}
    for gap in ledger.gaps(inventory, terms, failed):
        journal(gap)
    files.write_json(run.space.results / "inventory.json", inventory.as_json(), indent=None)


def measure_coverage(run: AnyRun, runtime: Runtime | None, folders: Sequence[Path]) -> None:
    """Of the runtime and the inventory's objects, by the counts in `folders`."""
    if not run.target.coverage:
        return
    root, patterns = run.space.root, run.settings.coverage
    chosen = (
        None
        if isinstance(patterns, bool)
        else set(globs.find(root, patterns, run.cell.key("coverage")))
    )

    def wanted(name: str) -> bool:
        if chosen is not None:
            return name in chosen
        return not (os.path.isabs(name) or files.output_around((root / name).parent, root))

    every = [*run.journal.inventory.objects, *([runtime.path] if runtime else [])]
    run.journal.cover(coverage.measure(run.target.tools.llvm, run.space, every, folders, wanted))

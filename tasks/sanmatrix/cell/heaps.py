"""Reads what a cell's processes have shown of heaps. `native/heaps/evidence.c` leaves the files."""

from __future__ import annotations

import os

from sanmatrix import files
from sanmatrix.cell.running import AnyRun
from sanmatrix.judge.attempts import HeapsAttempt, Role
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.sanitizers.table import FOR_RACES, Trait


def attempt(run: AnyRun) -> HeapsAttempt:
    every, target = sorted(run.space.heap_notes.iterdir()), run.target
    caught = {
        log.stem
        for log in every
        for report in (llvm.parse(files.lines(log)).reports if log.suffix[1:].isdigit() else ())
        if log.stem.endswith(report.kind) or (report.counts and log.stem.endswith("history"))
    }
    by_asan = bool(target.sanitizer.having(Trait.ADDRESSES))
    # A race is the same in any heap.
    blind = target.sanitizer is not FOR_RACES and any(t.has_a_heap for t in target.sanitizer.tools)
    return HeapsAttempt(
        role=Role.CONTROL,
        heaps=[each for each in target.described if by_asan or (blind and not each.built_in)],
        followed=target.watched and by_asan,
        forces=bool(run.settings.collect_every),
        noted={path.name for path in every},
        caught=caught,
        pools=[os.readlink(path) for path in every if path.is_symlink()],
    )

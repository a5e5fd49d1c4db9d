"""Reads what a cell's processes have shown of heaps. `native/heaps/evidence.c` leaves the files."""

from __future__ import annotations

import os

from sanmatrix import files
from sanmatrix.cell.running import AnyRun
from sanmatrix.judge.attempts import HeapsAttempt, Role
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.sanitizers.table import Trait


def attempt(run: AnyRun) -> HeapsAttempt:
    every, target = sorted(run.space.heap_notes.iterdir()), run.target
    caught = {
        log.stem
        for log in every
        for report in (llvm.parse(files.lines(log)).reports if log.suffix[1:].isdigit() else ())
        if log.stem.endswith(report.kind) or (report.counts and log.stem.endswith("history"))
    }
    return HeapsAttempt(
        role=Role.CONTROL,
        heaps=target.described if target.sanitizer.having(Trait.ADDRESSES) else (),
        followed=target.watched,
        forces=bool(run.settings.collect_every),
        noted={path.name for path in every},
        caught=caught,
        pools=[os.readlink(path) for path in every if path.is_symlink()],
    )

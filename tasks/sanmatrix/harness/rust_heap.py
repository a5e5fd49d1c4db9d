"""Finds out whether ASan sees Rust's heap, on a platform where Rust does not call malloc.

A control that reads a freed block tells. If it goes unseen the cell has a gap, since the rest
of ASan still works.
"""

from __future__ import annotations

import json
import re
from dataclasses import replace

from sanmatrix.cases import controls
from sanmatrix.compile.target import Target
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.run.launch import Expectation
from sanmatrix.sanitizers import audit

KIND = "heap-use-after-free"
_RUNTIME = "control/runtime/rust-heap"


def is_in_doubt(target: Target) -> bool:
    return target.sanitizer.has("asan") and not target.platform.rust_uses_malloc


def _of_runtime(harness: Harness) -> Program | None:
    """A C program that calls the runtime's own allocator, whichever that is."""
    builder = harness.builder
    assert builder.runtime is not None
    names = audit.functions(harness.target.tools.llvm.tool("llvm-nm"), builder.runtime.path)
    flags = tuple(
        f"-DRUST_{entry.upper()}={json.dumps(name)}"
        for name in sorted(names)
        for entry in re.findall(r"__rust_(alloc|dealloc)$", name)
    )
    if len(flags) != 2:
        return None
    return Program(
        id=_RUNTIME,
        source=controls.shipped("rust-heap", "c"),
        language=builder.builtin["c"],
        expected=Expectation(finding=KIND, flags=flags),
        linkage=builder.runtime_only,
    )


def probes(harness: Harness) -> list[Program]:
    """One for the Rust in the runtime, and one for programs in Rust."""
    builder, found = harness.builder, []
    if not is_in_doubt(harness.target):
        return []
    if builder.runtime and any(unit.language == "rust" for unit in builder.runtime.built.units):
        if program := _of_runtime(harness):
            found.append(program)
        else:
            # Link-time optimisation has hidden its allocator, so nothing shows that ASan sees it.
            harness.inventory.unseen_rust_heaps.append("the runtime")
    if (rust := builder.builtin["rust"]) in builder.in_use:
        source, expected = controls.shipped(KIND, "rust"), Expectation(finding=KIND)
        found.append(
            Program(id="control/rust/rust-heap", source=source, language=rust, expected=expected)
        )
    return found


def check(harness: Harness, program: Program) -> Case:
    case = harness.check(program)
    if case.status is not Status.MISSED:
        return controls.verdict(case)
    harness.inventory.unseen_rust_heaps.append(
        "the runtime" if program.id == _RUNTIME else "code in Rust"
    )
    return replace(case, status=Status.SKIPPED, message="a read of a freed block went unseen")

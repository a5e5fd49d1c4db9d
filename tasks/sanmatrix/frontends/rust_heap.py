"""The controls that show whether ASan sees Rust's heap, where Rust does not call malloc.

Each reads a freed block. If that goes unseen the cell has a gap, since the rest of ASan works.
"""

from __future__ import annotations

import json
import re

from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.compile.target import Target
from sanmatrix.frontends.base import FrontEnd, Planted, Source, planted
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Trait

KIND = "heap-use-after-free"
IN_THE_RUNTIME = "the runtime"


def is_in_doubt(target: Target) -> bool:
    return bool(target.sanitizer.having(Trait.ADDRESSES)) and not target.platform.rust_uses_malloc


def is_in(runtime: Runtime) -> bool:
    return any(unit.language == "rust" for unit in runtime.built.units)


def of_programs(rust: FrontEnd) -> Planted:
    return Planted(
        id="control/rust/rust-heap",
        front_end=rust,
        source=Source(planted(KIND, "rust")),
        finding=KIND,
        blind_spot="code in Rust",
    )


def of_runtime(clang: FrontEnd, runtime: Runtime) -> Planted | None:
    """A C program that calls the runtime's allocator. Link-time optimisation can hide that."""
    names = audit.functions(clang.target.tools.llvm.tool("llvm-nm"), runtime.path)
    flags = tuple(
        f"-DRUST_{entry.upper()}={json.dumps(name)}"
        for name in sorted(names)
        for entry in re.findall(r"__rust_(alloc|dealloc)$", name)
    )
    if len(flags) != 2:
        return None
    return Planted(
        id="control/runtime/rust-heap",
        front_end=clang,
        source=Source(planted("rust-heap", "c"), flags),
        finding=KIND,
        blind_spot=IN_THE_RUNTIME,
    )

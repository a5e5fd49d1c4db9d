"""Which entries of GitHub's cache hold a job's tools. An entry never changes once it is saved."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from sanmatrix import files, globs
from sanmatrix.cell.kind import Tools
from sanmatrix.matrix import Cell, Matrix, expand
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain.store import folder_name

# A workflow cannot repeat a step, so it has this many ready: two LLVMs, Rust, its standard
# library or alive-tv, and the rest.
SLOTS = 5
# The workflow's SANMATRIX_CACHE.
FOLDER = "~/.sanmatrix"


@dataclass(frozen=True)
class Entry:
    key: str
    # Patterns, one a line, as actions/cache takes them.
    path: str


def _large(matrix: Matrix, cell: Cell, needed: Tools) -> Iterator[tuple[str, object]]:
    """The start of the folder name of each large tool, with what else decides its content."""
    pins, sanitizer = matrix.pins_of(cell), SANITIZERS[cell.sanitizer or "none"]
    other = expand.cell_at(matrix, matrix.tasks[cell.task], {**cell.point, **cell.other_side})
    for version in sorted({pins.llvm.version, matrix.pins_of(other).llvm.version}):
        yield f"llvm-{version}-", version
    if needed.rust:
        yield f"rust-nightly-{pins.rust.nightly}", None
        if needed.rust_std and sanitizer.rust and pins.rust.build_std:
            yield f"rust-std-{sanitizer.rust}-", pins.rust
    if needed.alive2:
        key = f"{matrix.path.name}: tools.alive2.inputs"
        inputs = globs.digest(matrix.root, pins.alive2.inputs, key)
        yield f"alive2-{pins.alive2.version}-", [pins.alive2, pins.llvm, inputs]


def _digest(*patterns: str) -> str:
    paths = sorted(path for pattern in patterns for path in files.PACKAGE.glob(pattern))
    return files.digest(list(map(files.file_digest, paths)))


def entries(matrix: Matrix, cell: Cell, needed: Tools) -> list[Entry]:
    """One for each large tool, which all jobs of a platform share, and last one for the rest."""
    sanitizer, tools = SANITIZERS[cell.sanitizer or "none"], f"{FOLDER}/tools"
    # Another sanmatrix may install the same pins under other names.
    installers = _digest("toolchain/*.py")

    def key(name: str, content: object) -> str:
        hashed = files.digest(installers, content)[:16]
        return "-".join(["sanmatrix", cell.platform, name.rstrip("-"), hashed])

    large = [
        Entry(key(folder_name(name), content), f"{tools}/{folder_name(name)}*")
        for name, content in _large(matrix, cell, needed)
    ]
    rest = [
        large,
        _digest("native/*.py", "native/*.toml", "native/*/*.[ch]", "native/*/*.cpp"),
        [tool.name for tool in sanitizer.tools if not tool.clang],
        # Whether the plugins for IR and for proofs are among them.
        needed.wrapper or (bool(sanitizer.tools) and needed.ir),
        needed.proofs,
        cell.other_side.get("sanitizer"),
    ]
    patterns = [f"{tools}/*", *(f"!{each.path}" for each in large)]
    return [*large, Entry(key("helpers", rest), "\n".join(patterns))]

"""The fingerprint of a reliability run, which users compare across releases.

It hashes a text of the matrix's keys. These tables fix that text, whatever live types are named.
"""

from __future__ import annotations

from collections.abc import Mapping

from sanmatrix import files
from sanmatrix.facts.extras import Profile
from sanmatrix.matrix import Cell, Compiler
from sanmatrix.matrix.model import Capture, When
from sanmatrix.pins import Alive2Pin, LlvmPin, Pins, RustPin

# The first release's keys in their order, with fixed values for those that `reliability` lacks.
_FIRST = """on needs job_minutes include exclude timeout budget shards flags rustflags sources
    runtime controls serial cwd env threads_env options suppressions known tolerate min_passed setup
    steps rust audit manifest cargo_args build artifact install_as inputs link uninstrumented probe
    fields lifecycles wrong_workload profiles max_growth_mib list unroll passes min_verified
    memory_mib"""
_FIXED: dict[str, object] = {
    **dict.fromkeys(("serial", "setup", "steps", "audit", "cargo_args", "build", "link"), ()),
    **dict.fromkeys(("min_passed", "rust", "manifest", "artifact", "install_as", "list")),
    **dict.fromkeys(("passes", "min_verified")),
    "unroll": 16,
    "memory_mib": 4096,
}
# A key of a later release counts only where it is set.
_LATER = "pass_over deny allow intercept sysroot watch collect_every"
_LATER_OF_A_COMPILER = "sanitize options optimised pass_limit"
# The name and the keys of each table.
_TABLES: dict[type, str] = {
    Pins: "Pins llvm rust alive2",
    LlvmPin: "LlvmPin version",
    RustPin: "RustPin nightly fallback build_std",
    Alive2Pin: "Alive2Pin version llvm path archives install inputs homebrew",
    Profile: "Profile seconds cycles rounds",
    When: "Variant where flags env link",
    Capture: "Capture commands env preopt postopt",
    Compiler: """Compiler name suffixes emits setup setup_inputs rust build stdout modules link opt
        flags env when sanitizers inputs controls audit capture""",
}


def _table(name: str, values: Mapping[str, object]) -> str:
    return f"{name}({', '.join(f'{key}={_spelled(value)}' for key, value in values.items())})"


def _spelled(value: object) -> str:
    if type(value) in _TABLES:
        name, *keys = _TABLES[type(value)].split()
        return _table(name, {key: getattr(value, key) for key in keys})
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_spelled(each)}' for key, each in value.items())}}}"
    if isinstance(value, tuple):
        return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
    return repr(value)


def of_a_run(
    sources: Mapping[str, str | None], cell: Cell, pins: Pins, compilers: Mapping[str, Compiler]
) -> str:
    given, unset = vars(cell.settings), vars(type(cell.settings)())
    values = {key: _FIXED.get(key, given.get(key)) for key in _FIRST.split()}
    values |= {
        key: given[key] for key in [*values, *_LATER.split()] if given.get(key) != unset.get(key)
    }
    later = (
        f"{name}.{key}={_spelled(value)}"
        for name, compiler in compilers.items()
        for key in _LATER_OF_A_COMPILER.split()
        if (value := getattr(compiler, key))
    )
    own = (heap for heap in cell.heaps if not heap.built_in)
    heaps = ([h.redzone, h.quarantine, [(r.key, r.text) for r in h.roles]] for h in own)
    texts = _table("Settings", values), _spelled(pins), _spelled(compilers)
    return files.digest(sources, *texts, *cell.axes.items(), *later, *heaps)

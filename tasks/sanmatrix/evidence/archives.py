"""Decides from an archive's members whether the runtime is really instrumented."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sanmatrix.errors import some
from sanmatrix.sanitizers.audit import Member
from sanmatrix.sanitizers.table import Sanitizer

# Rust puts its standard library into every archive. Checks there say nothing of the user's code.
_STD = re.compile(
    r"(std|core|alloc|std_detect|panic_(unwind|abort)|unwind|hashbrown|addr2line|gimli|object"
    r"|memchr|miniz_oxide|adler2?|libc|cfg_if|rustc_\w+|windows_\w+)-[0-9a-f]{16}\."
)
# The compiler's own helpers and the allocator's entry points are never instrumented.
_BUILTINS = re.compile(r"(compiler|profiler)_builtins-|[0-9a-f]{16}-\w+\.o(bj)?$")
_SHIM = re.compile(r"__rust_|__rdl_|__rg_|__rustc")


@dataclass(frozen=True)
class Inspection:
    members: int
    with_checks: int
    not_checked: list[str]
    # Why it must not be used in this cell.
    refusal: str | None = None


def _named(members: Sequence[Member]) -> str:
    names = list(dict.fromkeys(re.sub(r"-[0-9a-f]{16}\..*", " (Rust)", m.name) for m in members))
    return some(names)


def _is_builtin(member: Member) -> bool:
    helpers = all(name.startswith(("_", ".")) for name in member.functions)
    return bool(_BUILTINS.match(member.name) and (helpers or "_builtins-" in member.name)) or all(
        _SHIM.search(name) for name in member.functions
    )


def inspect(members: Sequence[Member], sanitizer: Sanitizer, exempt: Sequence[str]) -> Inspection:
    std = [m for m in members if _STD.match(m.name) and not _is_builtin(m)]
    own = [m for m in members if not _STD.match(m.name) and not _is_builtin(m)]
    if not own:
        return Inspection(0, 0, [], "the archive holds no code of its own")
    checked = [m for m in own if any(m.uses(tool.checks) for tool in sanitizer.tools)]
    gaps = []
    for tool in sanitizer.tools:
        if tool.checks and not tool.attribute:
            if not any(member.uses(tool.checks) for member in own):
                gaps.append(f"the runtime has no checks of {tool.title}")
            elif std:
                gaps.append(f"the runtime's Rust code: {tool.title} cannot check Rust")
    refusal = None
    if tool_needed := sanitizer.instrumenting:
        title, checks, marker = tool_needed.title, tool_needed.checks, tool_needed.marker
        # Code with no memory access rightly has no checks, but it still starts the runtime.
        plain = [m for m in own if not (m.uses(marker) or m.uses(checks))]
        allowed = [m for m in plain if any(fnmatch.fnmatchcase(m.name, glob) for glob in exempt)]
        if not any(member.uses(checks) for member in own):
            refusal = (
                f"none of its {len(own)} members has {title} checks. Its build must pass on CFLAGS "
                "or the Rust flags, and must not reuse objects of another build"
            )
        elif len(allowed) < len(plain):
            refusal = (
                f"{_named([m for m in plain if m not in allowed])} was compiled without {title}. "
                "Build it with CC and CFLAGS or, if it is assembly, list it in `uninstrumented`"
            )
        if allowed:
            gaps.append(f"{_named(allowed)} in the runtime: listed in `uninstrumented`")
        # rustc gives every function the attribute. clang gives it to none that comes as IR.
        idle = [m for m in own if m.uses(marker) and not (m.uses(checks) or ".rcgu." in m.name)]
        if idle := [
            m for m in idle if any("_ctor" not in f and "_dtor" not in f for f in m.functions)
        ]:
            gaps.append(
                f"{_named(idle)} in the runtime: it has no checks of {title}, so it touches no "
                f"memory, or is IR without the {tool_needed.attribute} attribute"
            )
        if std and not any(member.uses(checks) for member in std):
            gaps.append("Rust's standard library in the runtime: it was not rebuilt")
    return Inspection(len(own), len(checked), gaps, refusal)

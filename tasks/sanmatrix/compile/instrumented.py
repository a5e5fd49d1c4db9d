"""Reads which checks a file holds, as units. `judge.code.vouching` says what those show."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import stamps
from sanmatrix.compile.target import Target
from sanmatrix.errors import some
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.audit import Member
from sanmatrix.sanitizers.table import Tool
from sanmatrix.toolchain.llvm import Llvm

# Rust puts its standard library into every archive. Checks there say nothing of the user's code.
_STD = re.compile(
    r"(std|core|alloc|std_detect|panic_(unwind|abort)|unwind|hashbrown|addr2line|gimli|object"
    r"|memchr|miniz_oxide|adler2?|libc|cfg_if|rustc_\w+|windows_\w+)-[0-9a-f]{16}\."
)
# The compiler's own helpers and the allocator's entry points are never instrumented.
_BUILTINS = re.compile(r"(compiler|profiler)_builtins-|[0-9a-f]{16}-\w+\.o(bj)?$")
_SHIM = re.compile(r"__rust_|__rdl_|__rg_|__rustc")
# So many functions are disassembled first. A check is usually among them.
_FIRST_LOOK = 30


def _is_builtin(member: Member) -> bool:
    helpers = all(name.startswith(("_", ".")) for name in member.functions)
    return bool(_BUILTINS.match(member.name) and (helpers or "_builtins-" in member.name)) or all(
        _SHIM.search(name) for name in member.functions
    )


def units(
    target: Target, path: Path, origin: Origin, members: Sequence[Member] | None = None
) -> Iterator[Unit]:
    """Yield a unit for each member that has code. An object file is its own one member."""
    nm, tools = target.tools.llvm.tool("llvm-nm"), target.sanitizer.tools
    # A tool that has no attribute leaves no symbol in code where it has nothing to check.
    quiet = {tool.name for tool in tools if not tool.attribute and stamps.is_tagged(path)}
    for member in audit.members(nm, path) if members is None else members:
        if _is_builtin(member):
            continue
        checks = frozenset(tool.name for tool in tools if member.uses(tool.checks))
        # Code with no memory access rightly has no checks, but it still starts the runtime.
        started = {tool.name for tool in tools if member.uses(tool.marker)}
        has_code = any("_ctor" not in name and "_dtor" not in name for name in member.functions)
        rust = ".rcgu." in member.name
        yield Unit(
            name=re.sub(r"-[0-9a-f]{16}\..*", " (Rust)", member.name),
            origin=Origin.SYSTEM if _STD.match(member.name) else origin,
            language="rust" if rust else None,
            tools=frozenset(checks | started | quiet),
            checks=checks if has_code else None,
        )


def prebuilt(target: Target, path: Path, root: Path) -> Unit:
    """Return a prebuilt library as one unit, or those of its members that lack what others have."""
    name, needed = files.relative(path, root), target.sanitizer.instrumenting
    every = [each for each in units(target, path, Origin.RUNTIME) if each.origin is Origin.RUNTIME]
    tools = frozenset(tool for each in every for tool in each.tools or ())
    if needed and needed.name in tools:
        with_code = (each for each in every if each.checks is not None)
        if plain := [each.name for each in with_code if needed.name not in (each.tools or ())]:
            part, left = f"{some(plain, 3)} of {name}", tools - {needed.name}
            return Unit(name=part, aliases=(name,), origin=Origin.RUNTIME, tools=left)
    return Unit(name=name, origin=Origin.RUNTIME, tools=tools)


def has_checks(llvm: Llvm, path: Path, tool: Tool, audited: Sequence[str], is_object: bool) -> bool:
    """Return whether any function, or an `audited` one, calls the tool's checks."""
    nm, objdump = map(llvm.tool, ("llvm-nm", "llvm-objdump"))
    own = audit.members(nm, path)[0]
    # An object has no runtime in it, so its calls are checks.
    imported = own if is_object else audit.members(nm, path, dynamic=True)[0]
    if imported.uses(tool.checks) and not audited:
        return True
    return (own.has(tool.checks) or imported.has(tool.checks)) and any(
        globs.matches([function], audited or ["*"])
        for most in (_FIRST_LOOK, None)
        for function, _ in audit.check_sites(nm, objdump, path, tool, own, most)
    )

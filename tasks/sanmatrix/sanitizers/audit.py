"""Looks for real sanitizer checks in archives and executables.

The names in a linked binary prove nothing: the runtime brings them all. What counts is an
undefined check function in an object, or a call to one in a binary.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.sanitizers.table import RUNTIME_NAMES, Tool

_SYMBOL = re.compile(r"([0-9a-fA-F-]{8,}| {8,}) (\S) (.+)")
# The label that the assembler puts at the start of each Mach-O section.
_SECTION_START = re.compile(r"ltmp\d+")
_FUNCTION = re.compile(r"([0-9a-f]+) <(.+)>:")
_TARGET = re.compile(r"0x([0-9a-f]+)(?: <([^+>@]+)(?:@plt)?>| <.*)?$")
_SLOT = re.compile(r"([0-9a-f]+) R_\w+\s+(?:\*ABS\*\+0x([0-9a-f]+)|(\w+))")
# The runtimes call their own check functions, and a PLT entry only passes a call on.
_RUNTIME_FUNCTION = re.compile(
    rf"\.|_*(interceptor|{RUNTIME_NAMES}|sanitizer)[_.]|.*@plt$"
    rf"|_Z+NK?\d+__({RUNTIME_NAMES}|sanitizer|interception)"
)


@dataclass
class Member:
    """One object file."""

    name: str
    functions: dict[str, int] = field(default_factory=dict)
    undefined: set[str] = field(default_factory=set)

    def uses(self, pattern: str | None) -> bool:
        return any(_is(pattern, name) for name in self.undefined)

    def has_function(self, pattern: str | None) -> bool:
        return any(_is(pattern, name) for name in self.functions)

    def has(self, pattern: str | None) -> bool:
        return self.uses(pattern) or self.has_function(pattern)


def _is(pattern: str | None, symbol: str) -> bool:
    # Mach-O puts an underscore before every name, and a DLL import gets `__imp_`.
    return pattern is not None and re.fullmatch(f"(?:_|__imp_)?(?:{pattern})", symbol) is not None


def _each_line(argv: list[str | Path], take: Callable[[str], None]) -> None:
    done = process.run(argv, timeout=600, stdout=process.by_line(take), output_limit=1 << 40)
    if not done.ok:
        raise ToolError(f"{Path(argv[0]).name} cannot read {argv[-1]}: {done.tail(3)}")


def members(nm: Path, path: Path, *, dynamic: bool = False) -> list[Member]:
    """Return the members of an archive; an object or a binary is one member."""
    found = [Member(path.name)]

    def take(line: str) -> None:
        if symbol := _SYMBOL.fullmatch(line):
            name = symbol[3].partition("@")[0]
            if symbol[2] == "U":
                found[-1].undefined.add(name)
            elif symbol[2] in "TtW" and not _SECTION_START.fullmatch(name):
                found[-1].functions[name] = int(symbol[1].strip("-") or "0", 16)
        elif line.endswith(":"):
            found.append(Member(line[:-1].removeprefix(f"{path}(").removesuffix(")")))

    _each_line([nm, "--quiet", *(["--dynamic"] if dynamic else []), path], take)
    for member in found:
        # A member of a Windows import library only names what a DLL defines, each name twice.
        imported = {name for name in member.functions if f"__imp_{name}" in member.functions}
        for name in imported:
            del member.functions[name], member.functions[f"__imp_{name}"]
    return found[1:] or found


def functions(nm: Path, path: Path) -> set[str]:
    """Return the functions that an archive, an object or a binary defines."""
    return {name for member in members(nm, path) for name in member.functions}


def sets_rusts_allocator(nm: Path, path: Path) -> bool:
    """Say whether Rust code has a #[global_allocator], and so does not call std's own."""
    if not files.find_all(path, rb"__rust_alloc\0"):
        return False
    every = members(nm, path)
    defining = [member for member in every if member.has_function(r"\w*__rust_alloc")]
    return any(not member.has(r"\w*__rdl_alloc") for member in defining)


def outside_the_runtime(binary: Member) -> list[str]:
    """Return the functions that no name shows to be a static runtime's, the last first."""
    functions = binary.functions
    runtime = {at for name, at in functions.items() if _RUNTIME_FUNCTION.match(name)}
    return sorted(
        (n for n in functions if functions[n] not in runtime), key=lambda n: -functions[n]
    )


def check_sites(
    nm: Path,
    objdump: Path,
    binary: Path,
    tool: Tool,
    own: Member | None = None,
    most: int | None = None,
) -> list[tuple[str, int]]:
    """Return the name and address of each function outside the runtime that calls checks.

    A stripped binary that holds the runtime has none that can be told from the runtime's own.
    `own` are the binary's symbols if they have been read, and `most` limits the functions read.
    """
    with binary.open("rb") as stream:
        elf = stream.read(4) == b"\x7fELF"
    own = own or members(nm, binary)[0]
    names = own.functions
    if elf and not names and not members(nm, binary, dynamic=True)[0].uses(tool.checks):
        return []
    addresses = {address for name, address in names.items() if _is(tool.checks, name)}
    slots: set[int] = set()

    def take_slot(line: str) -> None:
        # Rust calls through the global offset table, so a call shows only the slot's address.
        if (slot := _SLOT.match(line)) and (
            int(slot[2], 16) in addresses if slot[2] else _is(tool.checks, slot[3])
        ):
            slots.add(int(slot[1], 16))

    # A static program has no slots, and objdump refuses to list them.
    with contextlib.suppress(ToolError):
        if elf:
            _each_line([objdump, "--dynamic-reloc", binary], take_slot)

    sites: dict[tuple[str, int], None] = {}
    current: tuple[str, int] | None = None

    def take(line: str) -> None:
        nonlocal current
        if line.endswith(">:") and (start := _FUNCTION.fullmatch(line)):
            ours = _RUNTIME_FUNCTION.match(start[2]) and start[2] != ".text"
            current = None if ours else (start[2], int(start[1], 16))
        elif current and "symbol stub for: " in line:
            if _is(tool.checks, line.rpartition(" ")[2]):
                sites[current] = None
        elif current and (target := line.endswith(">") and _TARGET.search(line)):
            calls_check = int(target[1], 16) in slots or _is(tool.checks, target[2] or "")
            if calls_check:
                sites[current] = None

    # A static runtime is most of a small program. A comma or a long list would break the option.
    wanted = outside_the_runtime(own)[:most] if elf and addresses else []
    listed = ",".join(wanted)
    fits = 0 < len(listed) < 100_000 and listed.count(",") < len(wanted)
    part = [f"--disassemble-symbols={listed}"] if fits else []
    _each_line([objdump, "--disassemble", "--no-show-raw-insn", *part, binary], take)
    return list(sites)


def links(path: Path, tool: Tool) -> bool:
    """Return whether a file holds the tool's runtime or starts it. That alone shows no checks."""
    return bool(tool.marker and _links(path, tool.marker, files.file_digest(path)))


@functools.cache
def _links(path: Path, marker: str, _content: str | None) -> set[bytes]:
    return files.find_all(path, f"(?:{marker})\0".encode())


def has_a_runtime(path: Path) -> bool:
    """Say whether a program has any sanitizer's runtime, also a stripped one or GCC's."""
    return bool(files.find_all(path, rb"Sanitizer\0|__sanitizer_|libclang_rt\."))

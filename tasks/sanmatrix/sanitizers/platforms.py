"""How building and running differ on each platform. The rows are in platforms.toml."""

from __future__ import annotations

import platform as _python_platform
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sanmatrix import files
from sanmatrix.sanitizers.table import Sanitizer, Trait


@dataclass(frozen=True, kw_only=True)
class Platform:
    name: str
    system: str
    rust_target: str
    runner: str
    # Whether ASan looks for leaks there.
    leaks: bool = False
    # Whether a preloaded library can watch every process of a suite there.
    preloads: bool = False
    # Whether the compiler wrapper, which is POSIX C, can be built there.
    wraps_compiler: bool = True
    options: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    # Variables that the compiler needs, each with the command that prints its value.
    asked_env: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    debug_flags: tuple[str, ...] = ("-g",)
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    # They make the linker take the first of two definitions, and pass over an undefined symbol.
    lenient_link_flags: tuple[str, ...] = ()
    # What every link needs, also one that the project's own build system runs.
    c_runtime_flags: tuple[str, ...] = ()
    # What a link needs for C++, if its driver is not clang++.
    cxx_libraries: tuple[str, ...] = ()
    # What a Rust static library needs from the system.
    rust_libraries: tuple[str, ...] = ()
    # Whether Rust's own allocator takes its blocks from malloc, where a sanitizer sees them.
    rust_uses_malloc: bool = True
    executable_suffix: str = ""
    archive: str = "lib{}.a"
    # The host that can run its programs under QEMU, and the tools that work there.
    emulated_on: str | None = None
    emulated_tools: tuple[str, ...] = ()

    def gap(self, sanitizer: Sanitizer) -> str | None:
        """Return why the sanitizer cannot exist here, if it cannot."""
        return next(
            (t.absent[self.system] for t in sanitizer.tools if self.system in t.absent), None
        )

    def known_fault(self, sanitizer: Sanitizer, llvm_major: int) -> str | None:
        """Return the cause and the cure, if correct programs are known to crash here."""
        if not (self.system == "windows" and sanitizer.having(Trait.ADDRESSES) and llvm_major < 22):
            return None
        # ASan moved the variable of a `catch` into its own frame, where the runtime cannot fill it.
        return (
            f"LLVM {llvm_major}'s ASan on Windows crashes C++ that uses the object of a `catch`. "
            'For such code, set tools.llvm.version = "22".'
        )

    def known_hang(self, sanitizer: Sanitizer, llvm_major: int) -> str | None:
        """Return the cause and the cure, if every program is known to hang on this host."""
        release = tuple(map(int, re.findall(r"\d+", _python_platform.mac_ver()[0])))
        if (
            self.system == "macos"
            and sanitizer.having(Trait.ADDRESSES)
            and llvm_major < 22
            and release >= (26, 4)
        ):
            return (
                f"LLVM {llvm_major}'s ASan hangs at its start on macOS 26.4 and later. "
                'Set tools.llvm.version = "22".'
            )
        return None


def _rows() -> Iterator[Platform]:
    rows = files.table("sanitizers/platforms.toml")
    for name, row in rows.items():
        like = rows[row.pop("like")] if "like" in row else {}
        yield files.row_as(Platform, {**like, **row, "name": name})


PLATFORMS = {row.name: row for row in _rows()}


def host_name() -> str:
    """Return this machine's platform name, which need not be one of `PLATFORMS`."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    # On Windows, platform.machine() starts a WMI query, which is slow and aborts under Wine.
    windows = sys.platform == "win32"
    machine = sysconfig.get_platform().partition("-")[2] if windows else _python_platform.machine()
    machine = machine.lower()
    arm = "arm64" if system == "macos" else "aarch64"
    return f"{system}-{ {'amd64': 'x86_64', 'arm64': arm}.get(machine, machine) }"

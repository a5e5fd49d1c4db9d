"""One row for each platform: how building and running differ there."""

from __future__ import annotations

import platform as _python_platform
import re
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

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
        """Why the sanitizer cannot exist here, if it cannot."""
        return next(
            (t.absent[self.system] for t in sanitizer.tools if self.system in t.absent), None
        )

    def known_hang(self, sanitizer: Sanitizer, llvm_major: int) -> str | None:
        """The cause and the cure, if every program is known to hang at its start on this host."""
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


_LINUX = Platform(
    name="linux-x86_64",
    system="linux",
    rust_target="x86_64-unknown-linux-gnu",
    runner="ubuntu-24.04",
    leaks=True,
    preloads=True,
    compile_flags=("-fPIC",),
    link_flags=("-pthread", "-lm"),
    lenient_link_flags=("-Wl,-z,muldefs,-z,lazy,--unresolved-symbols=ignore-all",),
    cxx_libraries=("-lstdc++",),
    rust_libraries=("-ldl", "-lrt", "-lutil"),
)
_ROWS = (
    _LINUX,
    replace(
        _LINUX,
        name="linux-aarch64",
        rust_target="aarch64-unknown-linux-gnu",
        runner="ubuntu-24.04-arm",
        emulated_on="linux-x86_64",
        emulated_tools=("asan", "ubsan"),
    ),
    Platform(
        name="macos-arm64",
        system="macos",
        rust_target="aarch64-apple-darwin",
        runner="macos-15",
        # A finding ends the process with SIGABRT there, unless told otherwise.
        options={"abort_on_error": "0", "log_to_syslog": "0"},
        env={"MallocNanoZone": "0"},
        # Only Apple's own clang finds the SDK by itself.
        asked_env={"SDKROOT": ("xcrun", "--show-sdk-path")},
        cxx_libraries=("-lc++",),
        rust_libraries=("-liconv",),
    ),
    Platform(
        name="windows-x86_64",
        system="windows",
        rust_target="x86_64-pc-windows-msvc",
        runner="windows-2025",
        debug_flags=("-g", "-gcodeview"),
        # ASan's DLL and Rust both use the dynamic C runtime.
        compile_flags=("-fms-runtime-lib=dll", "-D_CRT_SECURE_NO_WARNINGS"),
        # Only C objects ask for it by themselves, and clang picks ASan's thunk by the macro.
        c_runtime_flags=("-D_DLL", "-Wl,-nodefaultlib:libcmt,-defaultlib:msvcrt"),
        rust_libraries=("-lkernel32", "-lntdll", "-luserenv", "-lws2_32", "-ldbghelp"),
        # It calls HeapAlloc, and ASan's option for hooking that has faults of its own.
        rust_uses_malloc=False,
        executable_suffix=".exe",
        wraps_compiler=False,
        archive="{}.lib",
    ),
)
PLATFORMS = {row.name: row for row in _ROWS}


def host_name() -> str:
    """This machine as a platform name. It need not be one of `PLATFORMS`."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    # On Windows, platform.machine() starts a WMI query, which is slow and aborts under Wine.
    windows = sys.platform == "win32"
    machine = sysconfig.get_platform().partition("-")[2] if windows else _python_platform.machine()
    machine = machine.lower()
    arm = "arm64" if system == "macos" else "aarch64"
    return f"{system}-{ {'amd64': 'x86_64', 'arm64': arm}.get(machine, machine) }"

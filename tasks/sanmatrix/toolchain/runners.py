"""What runs a program for us: Valgrind, Dr. Memory, or QEMU with another machine's libraries."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.sanitizers.table import TOOLS
from sanmatrix.sanitizers.wrappers import WRAPPERS
from sanmatrix.toolchain import conda
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

# Debian's QEMU 7.2 hangs under ASan.
_QEMU = "10.2.2"
_TRIPLE = "aarch64-conda-linux-gnu"


def wrapper(name: str, store: Store) -> tuple[Path, str]:
    """The tool and its version. The system's Valgrind comes first: it knows the system's libc."""
    row = WRAPPERS[name]
    if found := shutil.which(name):
        path = Path(found)
    elif row.release:
        title, specs = f"{TOOLS[name].title} {row.release}", [f"{name} =={row.release}"]
        path = conda.environment(store, name, title, specs) / "bin" / name
    else:
        raise ToolError(f"{name} is not on PATH. {row.cure}")
    done = process.run([path, row.version_flag], timeout=60)
    if not (version := re.search(r"\d+\.\d+\.\d+", done.text)):
        raise ToolError(f"{path} does not say its version: {done.tail(3)}")
    return path, version[0]


@dataclass(frozen=True)
class Emulator:
    """Builds for linux-aarch64 and runs the result, on an x86-64 host."""

    prefix: Path
    llvm: Llvm
    version: str = _QEMU

    @property
    def _sysroot(self) -> Path:
        return self.prefix / _TRIPLE / "sysroot"

    @property
    def flags(self) -> list[str]:
        # The cross runtimes are in a resource folder without clang's own headers.
        resources = self.prefix / "lib" / "clang" / str(self.llvm.major)
        return [
            f"--target={_TRIPLE}",
            f"--sysroot={self._sysroot}",
            f"--gcc-toolchain={self.prefix}",
            f"-resource-dir={resources}",
            f"-isystem{self.llvm.resource_folder / 'include'}",
        ]

    @property
    def command(self) -> list[str]:
        libraries = next((self.prefix / "lib" / "gcc" / _TRIPLE).iterdir())
        qemu = self.prefix / "bin" / "qemu-execve-aarch64"
        return [str(qemu), "-L", str(self._sysroot), "-E", f"LD_LIBRARY_PATH={libraries}"]


def emulator(llvm: Llvm, store: Store) -> Emulator:
    specs = [
        f"compiler-rt{llvm.major}_linux-aarch64 =={llvm.version}",
        f"qemu-execve-aarch64 =={_QEMU}",
    ]
    specs += [f"{name}_linux-aarch64" for name in ("sysroot", "libgcc-devel", "libstdcxx-devel")]
    return Emulator(
        conda.environment(store, "aarch64", "QEMU and the aarch64 libraries", specs), llvm
    )

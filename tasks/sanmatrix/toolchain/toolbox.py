"""The tools of one run. Each is provisioned when it is first asked for."""

from __future__ import annotations

import functools
import re
import shutil
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

from sanmatrix import process
from sanmatrix.errors import ToolError
from sanmatrix.events import Listener, Note
from sanmatrix.pins import Pins
from sanmatrix.sanitizers.table import TOOLS
from sanmatrix.sanitizers.wrappers import WRAPPERS
from sanmatrix.toolchain import conda, llvm, rust
from sanmatrix.toolchain.store import Store

Made = TypeVar("Made")

# Debian's QEMU 7.2 hangs under ASan.
_QEMU = "10.2.2"
_TRIPLE = "aarch64-conda-linux-gnu"


def _wrapper(name: str, store: Store) -> tuple[Path, str]:
    """Return a tool and its version. The system's Valgrind comes first, for its libc."""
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
    llvm: llvm.Llvm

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


class Toolbox:
    def __init__(self, pins: Pins, emit: Listener, *, one_of_several: bool = False) -> None:
        """Make an empty toolbox. `one_of_several` says that its LLVM is a value of an axis."""
        self.pins, self._one_of_several = pins, one_of_several
        self.store = Store(emit)
        # What the record says of each tool.
        self.used: dict[str, dict[str, Any]] = {}
        self._made: dict[object, object] = {}
        self._making = threading.RLock()

    @functools.cached_property
    def llvm(self) -> llvm.Llvm:
        found = llvm.provision(self.pins.llvm, self.store, one_of_several=self._one_of_several)
        self.used["llvm"] = found.describe()
        self.store.emit(Note(f"using LLVM {found.version} ({found.source})"))
        return found

    @functools.cached_property
    def rust(self) -> rust.RustToolchain:
        found = rust.provision(self.pins.rust, self.store)
        self.used["rust"] = found.describe()
        self.store.emit(Note(f"using {found}"))
        return found

    @functools.cached_property
    def emulator(self) -> Emulator:
        specs = [
            f"compiler-rt{self.llvm.major}_linux-aarch64 =={self.llvm.version}",
            f"qemu-execve-aarch64 =={_QEMU}",
            *(f"{name}_linux-aarch64" for name in ("sysroot", "libgcc-devel", "libstdcxx-devel")),
        ]
        prefix = conda.environment(self.store, "aarch64", "QEMU and the aarch64 libraries", specs)
        self.used["qemu"] = {"version": _QEMU}
        return Emulator(prefix, self.llvm)

    def once(self, name: object, provision: Callable[[], Made]) -> Made:
        """Provision a tool once, although several workers may ask for it at the same time."""
        with self._making:
            if name not in self._made:
                self._made[name] = provision()
        return cast(Made, self._made[name])

    @functools.cached_property
    def system_flags(self) -> list[str]:
        found = llvm.system_flags(self.llvm, self.store)
        self.used["llvm"]["sysroot"] = "system" if found else "private"
        return found

    def wrapper(self, name: str) -> Path:
        path, version = self.once(("wrapper", name), lambda: _wrapper(name, self.store))
        self.used[name] = {"version": version, "path": str(path)}
        return path

    def rust_sysroot(self, target: str, sanitizer: str | None, env: Mapping[str, str]) -> Path:
        return self.once(
            ("sysroot", target, sanitizer),
            lambda: rust.sysroot(self.store, self.rust, target, sanitizer, env),
        )

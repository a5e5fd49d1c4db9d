"""The tools of one run. Each is provisioned when it is first asked for."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from sanmatrix.events import Listener, Note
from sanmatrix.pins import Pins
from sanmatrix.toolchain import llvm, runners, rust
from sanmatrix.toolchain.store import Store

Made = TypeVar("Made")


class Toolbox:
    def __init__(self, pins: Pins, emit: Listener, *, one_of_several: bool = False) -> None:
        """`one_of_several` says that its LLVM is a value of an axis."""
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
    def emulator(self) -> runners.Emulator:
        found = runners.emulator(self.llvm, self.store)
        self.used["qemu"] = {"version": found.version}
        return found

    def once(self, name: object, provision: Callable[[], Made]) -> Made:
        """A tool that a room above this one makes. Workers may ask for it at once."""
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
        path, version = self.once(("wrapper", name), lambda: runners.wrapper(name, self.store))
        self.used[name] = {"version": version, "path": str(path)}
        return path

    def rust_sysroot(self, target: str, sanitizer: str | None, env: Mapping[str, str]) -> Path:
        return self.once(
            ("sysroot", target, sanitizer),
            lambda: rust.sysroot(self.store, self.rust, target, sanitizer, env),
        )

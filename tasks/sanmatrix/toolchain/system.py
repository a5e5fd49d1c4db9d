"""Lets the provisioned clang see the system's headers and libraries, where the host has them."""

from __future__ import annotations

import os
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

ROOT = Path("/")
_PROBE = "#include <pthread.h>\n#include <string>\nint main() { return std::string().size(); }\n"


def flags(llvm: Llvm, store: Store) -> list[str]:
    """Empty if a program cannot be built against the system: clang then keeps its own sysroot."""
    wanted = [f"--sysroot={ROOT}"]
    if not (header := ROOT / "usr/include/pthread.h").is_file():
        return []

    def try_out(folder: Path) -> None:
        (folder / "probe.cpp").write_text(_PROBE)
        argv: list[str | Path] = [llvm.tool("clang++"), *wanted, "probe.cpp", "-o", "works"]
        process.run([*argv, *["-fuse-ld=lld"] * bool(llvm.find("ld.lld"))], cwd=folder, timeout=300)

    made_of = files.digest(llvm.identity, ROOT, os.stat(header).st_ctime_ns)
    folder = store.ensure(f"system-{made_of[:12]}", "a probe of the system's headers", try_out)
    return wanted if (folder / "works").is_file() else []

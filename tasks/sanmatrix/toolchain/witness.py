"""Builds the witness from the sources in the package, once for each clang."""

from __future__ import annotations

from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store

SOURCES = files.PACKAGE / "sanitizers" / "witness"
NAME = "libsanmatrix-witness.so"


def provision(llvm: Llvm, store: Store) -> Path:
    def build(folder: Path) -> None:
        argv: list[str | Path] = [llvm.tool("clang"), "-O1", "-shared", "-fPIC", "-fno-builtin"]
        argv += ["-fvisibility=hidden", *(["-fuse-ld=lld"] if llvm.find("ld.lld") else [])]
        argv += [*sorted(SOURCES.glob("*.c")), "-ldl", f"-Wl,-soname,{NAME}", "-o", folder / NAME]
        if not (done := process.run(argv, timeout=600)).ok:
            raise ToolError(f"cannot build the witness with {argv[0]}:\n{done.tail(25)}")

    sources = [files.file_digest(path) for path in sorted(SOURCES.iterdir())]
    name = f"witness-{files.digest(llvm.identity, sources)[:12]}"
    return store.ensure(name, "the witness", build) / NAME

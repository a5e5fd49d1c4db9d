"""Builds our small native helpers from the sources in the package, once for each clang."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store


@dataclass(frozen=True)
class Helper:
    title: str
    folder: Path
    output: str
    flags: tuple[str, ...] = ()

    @property
    def sources(self) -> list[Path]:
        return sorted(self.folder.glob("*.[ch]"))


_LIBRARY = "libsanmatrix-witness.so"
WITNESS = Helper(
    "the witness",
    files.PACKAGE / "sanitizers" / "witness",
    _LIBRARY,
    ("-shared", "-fPIC", "-fno-builtin", "-fvisibility=hidden", "-ldl", f"-Wl,-soname,{_LIBRARY}"),
)
WRAPPER = Helper("the compiler wrapper", files.PACKAGE / "compile" / "wrapper", "wrapper")
FORK_SERVER = Helper(
    "the fork server",
    files.PACKAGE / "process" / "forkserver",
    "libsanmatrix-fork.so",
    ("-shared", "-fPIC", "-ldl"),
)


def provision(
    helper: Helper, llvm: Llvm, store: Store, env: Mapping[str, str] | None = None
) -> Path:
    def build(folder: Path) -> None:
        argv: list[str | Path] = [llvm.tool("clang"), "-O1", "-o", folder / helper.output]
        argv += [source for source in helper.sources if source.suffix == ".c"]
        lld = "linux" in llvm.triple and llvm.find("ld.lld")
        done = process.run(
            [*argv, *helper.flags, *(["-fuse-ld=lld"] if lld else [])], env=env, timeout=600
        )
        if not done.ok:
            raise ToolError(f"cannot build {helper.title} with {argv[0]}:\n{done.tail(25)}")

    made_of = files.digest(llvm.identity, [files.file_digest(path) for path in helper.sources])
    return store.ensure(f"{helper.folder.name}-{made_of[:12]}", helper.title, build) / helper.output

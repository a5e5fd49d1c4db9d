"""Builds our small native helpers from the sources in the package, once for each clang."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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


_LIBRARY = "libsanmatrix-witness.so"
WITNESS = Helper(
    "the witness",
    files.PACKAGE / "sanitizers" / "witness",
    _LIBRARY,
    ("-shared", "-fPIC", "-fno-builtin", "-fvisibility=hidden", "-ldl", f"-Wl,-soname,{_LIBRARY}"),
)
_METER = ("-O2", "-shared", "-fPIC", "-fno-builtin", "-fvisibility=hidden", "-ldl", "-pthread")
# By whether the process has a sanitizer's heap.
METERS = {
    sanitized: Helper(
        "the meter",
        files.PACKAGE / "sanitizers" / "meter",
        "libsanmatrix-meter.so",
        _METER if sanitized else (*_METER, "-DOWN_HEAP"),
    )
    for sanitized in (False, True)
}
WRAPPER = Helper("the compiler wrapper", files.PACKAGE / "compile" / "wrapper", "wrapper")
FORK_SERVER = Helper(
    "the fork server",
    files.PACKAGE / "process" / "forkserver",
    "libsanmatrix-fork.so",
    ("-shared", "-fPIC", "-ldl"),
)


def name_for(name: str, llvm: Llvm, sources: Path, *more: object) -> str:
    """The name of its install, which changes with LLVM and with the sources."""
    made_of = [files.file_digest(path) for path in sorted(sources.glob("*.[ch]*"))]
    return f"{name}-{files.digest(llvm.identity, made_of, more)[:12]}"


def run(
    title: str,
    argv: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> None:
    done = process.run(argv, cwd=cwd, env=env, timeout=1800)
    if not done.ok:
        raise ToolError(f"cannot build {title} with {argv[0]}:\n{done.tail(25)}")


def provision(
    helper: Helper, llvm: Llvm, store: Store, env: Mapping[str, str] | None = None
) -> Path:
    def build(folder: Path) -> None:
        argv: list[str | Path] = [llvm.tool("clang"), "-O1", "-o", folder / helper.output]
        argv += sorted(helper.folder.glob("*.c"))
        lld = "linux" in llvm.triple and llvm.find("ld.lld")
        run(helper.title, [*argv, *helper.flags, *(["-fuse-ld=lld"] if lld else [])], env=env)

    name = name_for(helper.folder.name, llvm, helper.folder, helper.flags)
    return store.ensure(name, helper.title, build) / helper.output

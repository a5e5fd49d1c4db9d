"""Our plugins for `opt` and the C that goes with each: for checks in IR, and for proofs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.errors import ToolError
from sanmatrix.events import Remark
from sanmatrix.llvm import building
from sanmatrix.toolchain import native
from sanmatrix.toolchain.toolbox import Toolbox

SOURCES = Path(__file__).with_name("plugin")
_TITLE = "the plugin for LLVM IR"


@dataclass(frozen=True)
class Plugin:
    # None if it cannot be had, for the reason in `lack`.
    path: Path | None
    lack: str = ""


def _provision(tools: Toolbox) -> Plugin:
    llvm, store = tools.llvm, tools.store

    def build(folder: Path) -> None:
        units = [building.as_one_unit(SOURCES)]
        building.plugin(_TITLE, units, folder / "sanmatrix.so", ["llvm"], llvm, store)
        load = [f"-load-pass-plugin={folder / 'sanmatrix.so'}", "-sanmatrix-checks"]
        native.run(_TITLE, [llvm.tool("opt"), *load, "-disable-output"])
        load = [f"-fpass-plugin={folder / 'sanmatrix.so'}", "-S", "-o", os.devnull]
        native.run(_TITLE, [llvm.tool("clang"), *load, "-x", "c", os.devnull])

    if "windows" in llvm.triple:
        return Plugin(None, "LLVM loads no plugins on Windows")
    try:
        folder = store.ensure(native.name_for("ir-plugin", llvm, SOURCES), _TITLE, build)
    except ToolError as error:
        store.emit(Remark(f"{_TITLE} is not used: {error}"))
        return Plugin(None, str(error).partition("\n")[0].rstrip(".:"))
    return Plugin(folder / "sanmatrix.so")


def for_ir(tools: Toolbox) -> Plugin:
    return tools.once("ir-plugin", lambda: _provision(tools))


def for_proofs(tools: Toolbox) -> Path:
    llvm, store, title = tools.llvm, tools.store, "the plugin for proofs"
    sources = SOURCES.with_name("proofs")

    def build(folder: Path) -> None:
        units = [building.as_one_unit(sources)]
        building.plugin(title, units, folder / "proofs.so", ["llvm"], llvm, store)

    if lack := for_ir(tools).lack:
        raise ToolError(f"proofs need our plugins for opt: {lack}.")
    protocol = files.file_digest(SOURCES.with_name("driver") / "protocol.h")
    name = native.name_for("proof-plugin", llvm, sources, for_ir(tools).path, protocol)
    return tools.once(name, lambda: store.ensure(name, title, build)) / "proofs.so"


def _archive(tools: Toolbox, room: str, title: str, flags: Sequence[str], *needs: Path) -> Path:
    llvm, sources = tools.llvm, SOURCES.with_name(room)

    def build(folder: Path) -> None:
        argv: list[str | Path] = [llvm.tool("clang"), *flags, "-fPIC", "-c"]
        native.run(title, [*argv, *sorted(sources.glob("*.c"))], folder)
        native.run(title, [llvm.tool("llvm-ar"), "rcs", "lib.a", *folder.glob("*.o")], folder)

    def install() -> Path:
        return tools.store.ensure(
            native.name_for(f"ir-{room}", llvm, sources, flags, *needs), title, build
        )

    return tools.once((room, *flags), install) / "lib.a"


def ir_runtime(tools: Toolbox, machine: Sequence[str]) -> Path:
    """An archive, so that only a program with checks in IR gets its code."""
    # A report's stack must lead through its functions to the check.
    flags = [*machine, "-O0", "-fno-omit-frame-pointer", "-fvisibility=hidden"]
    return _archive(tools, "runtime", "the runtime of the checks in IR", flags)


def shared_ir_runtime(tools: Toolbox) -> Path:
    """The same for preloading, where a JIT's code looks for it."""
    llvm, sources, title = tools.llvm, SOURCES.with_name("runtime"), "the runtime for JITs"

    def build(folder: Path) -> None:
        argv: list[str | Path] = [llvm.tool("clang"), "-shared", "-fPIC", "-fno-omit-frame-pointer"]
        native.run(title, [*argv, *sorted(sources.glob("*.c")), "-o", folder / "libubsan-ir.so"])

    return (
        tools.store.ensure(native.name_for("ir-jit", llvm, sources), title, build)
        / "libubsan-ir.so"
    )


def irsan_flags(tools: Toolbox) -> list[str]:
    """They let irsan see what C and C++ do, and how their functions expect to be called."""
    if (plugin := for_ir(tools)).path is None:
        raise ToolError(f"irsan needs our plugin for LLVM: {plugin.lack}.")
    marking = ["-Xclang", "-default-function-attr", "-Xclang", "sanmatrix-observed"]
    return [f"-fpass-plugin={plugin.path}", *marking]


def irsan_runtime(tools: Toolbox) -> Path:
    flags = [irsan_flags(tools)[0], "-O2", "-fvisibility=hidden", "-fno-builtin"]
    # A report's stack must lead through its functions to the check.
    flags += ["-fno-omit-frame-pointer", "-fno-optimize-sibling-calls"]
    return _archive(tools, "irsan", "irsan's runtime", flags, ir_runtime(tools, []))


def driver(tools: Toolbox) -> Path:
    """The `main` that calls both sides of a function on libFuzzer's inputs."""
    return _archive(tools, "driver", "the driver for running both sides", ["-O2"])

"""Our plugin for `opt`, from `plugin/`, and the runtime of its checks, from `runtime/`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.errors import ToolError
from sanmatrix.events import Remark
from sanmatrix.llvm import building
from sanmatrix.toolchain.toolbox import Toolbox

SOURCES = Path(__file__).with_name("plugin")
_RUNTIME = Path(__file__).with_name("runtime")
_TITLE = "the plugin for LLVM IR"


@dataclass(frozen=True)
class Plugin:
    # None if it cannot be had, for the reason in `lack`.
    path: Path | None
    lack: str = ""


def _provision(tools: Toolbox) -> Plugin:
    llvm, store = tools.llvm, tools.store

    def build(folder: Path) -> None:
        building.plugin(_TITLE, SOURCES, folder / "sanmatrix.so", ["llvm"], llvm, store)
        load = [f"-load-pass-plugin={folder / 'sanmatrix.so'}", "-sanmatrix-checks"]
        building.run(_TITLE, [llvm.tool("opt"), *load, "-disable-output"])

    if "windows" in llvm.triple:
        return Plugin(None, "LLVM loads no plugins on Windows")
    try:
        folder = store.ensure(building.name_for("ir-plugin", llvm, SOURCES), _TITLE, build)
    except ToolError as error:
        store.emit(Remark(f"{_TITLE} is not used: {error}"))
        return Plugin(None, str(error).partition("\n")[0].rstrip(".:"))
    return Plugin(folder / "sanmatrix.so")


def for_ir(tools: Toolbox) -> Plugin:
    return tools.once("ir-plugin", lambda: _provision(tools))


def ir_runtime(tools: Toolbox, machine: Sequence[str]) -> Path:
    """An archive, so that only a program with checks in IR gets its code."""
    llvm, title = tools.llvm, "the runtime of the checks in IR"

    def build(folder: Path) -> None:
        # A report's stack must lead through these functions to the check.
        argv: list[str | Path] = [llvm.tool("clang"), *machine, "-O0", "-fno-omit-frame-pointer"]
        argv += ["-fPIC", "-fvisibility=hidden", "-c", *sorted(_RUNTIME.glob("*.c"))]
        building.run(title, argv, folder)
        building.run(
            title, [llvm.tool("llvm-ar"), "rcs", "libubsan_ir.a", *folder.glob("*.o")], folder
        )

    name = building.name_for("ir-runtime", llvm, _RUNTIME, machine)
    return tools.once(name, lambda: tools.store.ensure(name, title, build)) / "libubsan_ir.a"

"""Builds the union sanitizer from the sources in the package, once for each clang."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.llvm import building
from sanmatrix.toolchain import native
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.toolchain.store import Store
from sanmatrix.toolchain.toolbox import Toolbox

_SOURCES = files.PACKAGE / "sanitizers" / "union"
_TITLE = "the union sanitizer"


@dataclass(frozen=True)
class Union:
    folder: Path

    @property
    def compile_flags(self) -> list[str]:
        plugin = self.folder / "unionsan-plugin.so"
        # The last two make clang emit lifetime markers at O0 too.
        return [
            f"-fplugin={plugin}",
            f"-fpass-plugin={plugin}",
            "-Xclang",
            "-fsanitize-address-use-after-scope",
        ]

    @property
    def link_flags(self) -> list[str]:
        # A shared runtime gives a program and its libraries one shadow memory.
        library = f"-Wl,--push-state,--no-as-needed,{self.folder / 'libunionsan.so'},--pop-state"
        return [library, f"-Wl,-rpath,{self.folder}"]


def _provision(llvm: Llvm, store: Store) -> Path:
    def build(folder: Path) -> None:
        plugin = folder / "unionsan-plugin.so"
        # The front end and the pass use the same names from different namespaces.
        units = [[each] for each in sorted(_SOURCES.glob("*.cpp"))]
        building.plugin(_TITLE, units, plugin, ("clang", "llvm"), llvm, store)
        argv: list[str | Path] = [llvm.tool("clang"), "-O2", "-g", "-shared", "-fPIC"]
        argv += ["-fvisibility=hidden", "-pthread", "-ldl", *sorted(_SOURCES.glob("*.c"))]
        native.run(_TITLE, [*argv, "-Wl,-soname,libunionsan.so", "-o", folder / "libunionsan.so"])

    return store.ensure(native.name_for("unionsan", llvm, _SOURCES), _TITLE, build)


def of(tools: Toolbox) -> Union:
    folder = tools.once("union", lambda: _provision(tools.llvm, tools.store))
    tools.used["union"] = {"build": folder.name}
    return Union(folder)

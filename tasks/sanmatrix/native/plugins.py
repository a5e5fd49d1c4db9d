"""The flags that load our plugins, and what happens where a part cannot be had."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.errors import ToolError
from sanmatrix.events import Remark
from sanmatrix.native import parts
from sanmatrix.toolchain.toolbox import Toolbox

_OWN_STRINGS = """#include_next <bits/c++config.h>
#undef _GLIBCXX_EXTERN_TEMPLATE
#define _GLIBCXX_EXTERN_TEMPLATE -1
"""


@dataclass(frozen=True)
class Plugin:
    # None if it cannot be had, for the reason in `lack`.
    path: Path | None
    lack: str = ""

    def flags(self, needed_by: str | None = None) -> list[str]:
        """Return the flags with which clang loads it."""
        if needed_by and not self.path:
            raise ToolError(f"{needed_by} needs our plugin for LLVM: {self.lack}.")
        return [f"-fpass-plugin={self.path}"] if self.path else []


def for_ir(tools: Toolbox) -> Plugin:
    def attempt() -> Plugin:
        try:
            return Plugin(parts.provision("ir-plugin", tools))
        except ToolError as error:
            tools.store.emit(Remark(f"{parts.PARTS['ir-plugin'].title} is not used: {error}"))
            return Plugin(None, str(error).partition("\n")[0].rstrip(".:"))

    if "windows" in tools.llvm.triple:
        return Plugin(None, "LLVM loads no plugins on Windows")
    return tools.once("plugin-or-lack", attempt)


def fork_server(tools: Toolbox) -> Path | None:
    """Return the library that forks tools, or None where they must be started plainly."""

    def attempt() -> Path | None:
        if sys.platform == "linux" and " " not in str(tools.store.folder):
            with contextlib.suppress(ToolError):
                return parts.provision("forkserver", tools)
        return None

    return tools.once("fork-server", attempt)


def for_proofs(tools: Toolbox) -> Path:
    if lack := for_ir(tools).lack:
        raise ToolError(f"proofs need our plugins for opt: {lack}.")
    return parts.provision("proof-plugin", tools)


def driver(tools: Toolbox) -> Path:
    return parts.provision("ir-driver", tools)


def for_heaps(tools: Toolbox, heaps: Sequence[object], *, irsan: bool) -> Plugin:
    """Return the plugin at a path beside which it finds the description of these heaps."""
    if not (heaps and (path := for_ir(tools).path)):
        return for_ir(tools)

    def install(folder: Path) -> None:
        (folder / "heaps.json").write_bytes(msgspec.json.encode({"heaps": heaps, "irsan": irsan}))
        (folder / path.name).symlink_to(path)

    name, title = f"described-{files.digest(path, heaps, irsan)[:12]}", "the heaps' description"
    return Plugin(tools.once(name, lambda: tools.store.ensure(name, title, install)) / path.name)


def union_flags(tools: Toolbox) -> list[str]:
    plugin = parts.provision("unionsan-plugin", tools)
    # This makes clang emit lifetime markers at O0 too.
    markers = ["-Xclang", "-fsanitize-address-use-after-scope"]
    return [f"-fplugin={plugin}", f"-fpass-plugin={plugin}", *markers]


def link_flags(name: str, tools: Toolbox) -> list[str]:
    """Return the flags that link a part which is a tool's shared runtime."""
    library = parts.provision(name, tools)
    tools.used[parts.PARTS[name].folder] = {"build": library.parent.name}
    needed = f"-Wl,--push-state,--no-as-needed,{library},--pop-state"
    return [needed, f"-Wl,-rpath,{library.parent}"]


def string_flags(tools: Toolbox) -> list[str]:
    """Return the flags with which libstdc++ has each program compile its own strings."""

    def install(folder: Path) -> None:
        files.write_atomic(folder / "bits" / "c++config.h", _OWN_STRINGS)

    return [f"-isystem{tools.store.ensure('own-strings', 'a header for strings', install)}"]

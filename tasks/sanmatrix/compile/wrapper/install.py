"""Sets the wrapper up for one cell, in a lasting folder: build systems remember its path."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import flags, tags
from sanmatrix.compile.target import Target
from sanmatrix.errors import UnsupportedError
from sanmatrix.sanitizers.table import TOOLS
from sanmatrix.toolchain import native
from sanmatrix.workspace import Workspace

_CXX_NAMES = {"gcc": "g++", "cc": "c++", "clang": "clang++"}
# No two of these go together.
_RIVALS = ("address", "hwaddress", "thread", "memory", "leak", "type")


def program(target: Target, space: Workspace) -> Path | None:
    tools, possible = target.tools, target.platform.wraps_compiler
    return (
        native.provision(native.WRAPPER, tools.llvm, tools.store, space.env) if possible else None
    )


def _last_flags(target: Target) -> list[str]:
    """They follow the project's own. A -fno-sanitize among those stands."""
    sanitizer = target.sanitizer
    ours = {tool.clang for tool in sanitizer.tools} | ({"leak"} if sanitizer.has("asan") else set())
    too_new = {tool.clang for tool in TOOLS.values() if tool.since > target.tools.llvm.major}
    words = [f"-fno-sanitize={','.join(name for name in _RIVALS if name not in ours | too_new)}"]
    words += [flag for tool in sanitizer.tools for flag in tool.last_flags]
    if sanitizer.tools or target.opt == "O0":
        # It hides calls from the interceptors, and warns at -O0. Some projects pass it by -Wp.
        words.append("-Wp,-U_FORTIFY_SOURCE")
    return [*words, *target.debug_flags, *tags.flags(target), f"-{target.opt}"]


@dataclass(frozen=True, kw_only=True)
class Wrapper:
    folder: Path
    target: Target
    # The task's `flags` and `intercept`.
    own_flags: Sequence[str]
    intercept: Sequence[str]

    @property
    def calls(self) -> Path:
        """The log of its calls."""
        return self.folder / "calls"

    @property
    def modules(self) -> Path:
        """The log of the IR that it prepared."""
        return self.folder / "modules"

    @property
    def installed(self) -> float:
        """The file system's time when the build began."""
        return (self.folder / "config").stat().st_mtime

    @property
    def profiles(self) -> Path:
        """Where a program leaves its coverage if it has lost its environment."""
        return self.folder / "profiles"

    def variables(self, path: str) -> dict[str, str]:
        """What is added to an environment whose PATH is `path`."""
        if not self.target.platform.wraps_compiler:
            if self.intercept:
                raise UnsupportedError(f"`intercept` does not work on {self.target.platform.name}.")
            return {}
        env = {
            "CC": str(self.folder / "bin" / "clang"),
            "CXX": str(self.folder / "bin" / "clang++"),
        }
        first = os.pathsep.join([str(self.folder / "path"), path])
        return {**env, "PATH": first} if self.intercept else env

    @property
    def config(self) -> dict[str, Sequence[str | Path]]:
        """Lists of words, each by the letter that main.c knows it by."""
        target, llvm = self.target, self.target.tools.llvm
        helper = [sys.executable, "-I", "-S", "-B", str(Path(__file__).with_name("with_ir.py"))]
        helper += [str(self.folder), json.dumps(target.recipe(self.own_flags))]
        plain_link = [flag for flag in target.link_flags if not flag.startswith(("-Wl,", "-Q"))]
        undefined = target.sanitizer.tools and target.platform.system == "linux"
        return {
            "c": [llvm.tool("clang")],
            "+": [llvm.tool("clang++")],
            "g": [self.calls],
            # Before the project's words, and after them.
            "b": [*plain_link, *target.first_flags, "-Wno-override-module"],
            "a": [*_last_flags(target), *target.coverage_flags(self.profiles)],
            # The task's flags for compiling and for linking, unless CFLAGS or LDFLAGS brought them.
            "t": flags.for_compiler(self.own_flags),
            "T": flags.for_linker(self.own_flags),
            # For each link. A shared library leaves the runtime's symbols to its program.
            "l": [flag for flag in target.link_flags if flag.startswith("-Wl,")],
            "s": ["-Wl,-z,undefs"] if undefined else [],
            # What it becomes if an input is IR.
            "p": helper,
        }

    def install(self, space: Workspace) -> None:
        """Write it, with empty logs."""
        built = program(self.target, space)
        files.fresh_folder(self.folder)
        for log in (self.calls, self.modules, self.folder / "config"):
            log.touch()
        if built is None:
            return
        words = (letter + str(word) for letter, some in self.config.items() for word in some)
        (self.folder / "config").write_bytes(b"".join(os.fsencode(w) + b"\0" for w in words))
        names = {*self.intercept, *filter(None, map(_CXX_NAMES.get, self.intercept))}
        for name in ("bin/clang", "bin/clang++", *(f"path/{name}" for name in names)):
            (self.folder / name).parent.mkdir(exist_ok=True)
            files.link_or_copy(built, self.folder / name)
        # CMake looks for llvm-ar and its kin beside the compiler.
        for tool in (self.target.tools.llvm.prefix / "bin").iterdir():
            if tool.name.startswith(("llvm-", "clang-scan-deps")) or "lld" in tool.name:
                (self.folder / "bin" / tool.name).symlink_to(tool)

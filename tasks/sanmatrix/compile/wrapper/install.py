"""Sets the wrapper up for one cell, in a lasting folder: build systems remember its path."""

from __future__ import annotations

import functools
import json
import os
import re
import secrets
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files, freshness
from sanmatrix.compile import flags, stamps
from sanmatrix.compile.target import Target
from sanmatrix.errors import UnsupportedError
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.native import parts
from sanmatrix.sanitizers.table import TOOLS, Trait
from sanmatrix.workspace import Workspace

_CXX_NAMES = {"gcc": "g++", "cc": "c++", "clang": "clang++"}
# A project's own is taken back, so that the cell checks what its name says.
_RIVALS = ("address", "hwaddress", "thread", "memory", "leak", "type")
_YEAR_2001 = 10**9
CATCHING = parts.PARTS["catching"].output
# The names in `intercept` that stand for a way into LLVM, and not for a C compiler.
LLVM_WAY = re.compile(r"(opt|llc|lli|libLLVM)(-[\d.]+)?")


def program(target: Target, space: Workspace) -> Path | None:
    tools, possible = target.tools, target.platform.wraps_compiler
    return parts.provision("wrapper", tools, env=space.env) if possible else None


def _last_flags(target: Target, tag: str) -> list[str]:
    """Return the flags that follow the project's own. Its -fno-sanitize still stands."""
    sanitizer = target.sanitizer
    ours = {tool.clang for tool in sanitizer.tools} | (
        {"leak"} if sanitizer.having(Trait.LEAKS_BY_PLATFORM) else set()
    )
    too_new = {tool.clang for tool in TOOLS.values() if tool.since > target.tools.llvm.major}
    words = [f"-fno-sanitize={','.join(name for name in _RIVALS if name not in ours | too_new)}"]
    words += [flag for tool in sanitizer.tools for flag in tool.last_flags]
    if sanitizer.tools or target.opt == "O0":
        # It hides calls from the interceptors, and warns at -O0. Some projects pass it by -Wp.
        words.append("-Wp,-U_FORTIFY_SOURCE")
    level = [f"-{target.opt}", "-Xclang", f"-{target.opt}"]
    return [*words, *target.debug_flags, *stamps.flags(tag, target), *level]


class Wrapper:
    def __init__(self, cell: Cell, target: Target, values: placeholders.Values) -> None:
        """Describe the wrapper for a build into `{dir}`, which is installed beside that."""
        self.cell, self.target, self.values = cell, target, values
        self.folder, self.tag = Path(f"{values['dir']}.cc"), stamps.tag(cell, target)
        self.own_flags = placeholders.fill_words(cell.settings.flags, values)
        self.intercept = cell.settings.intercept
        self.ways = {found[1] for found in map(LLVM_WAY.fullmatch, self.intercept) if found}
        if self.ways and not target.watched:
            raise UnsupportedError(f"`intercept` catches {min(self.ways)} only on Linux.")
        # The stamps of what it compiled in this run. A compiler cache's hit leaves none there.
        self.log = self.folder / "stamps"
        # The same for the earlier runs of a build that is kept.
        self.earlier_log = self.folder / "earlier-stamps"
        # Where a program leaves its coverage if it has lost its environment.
        self.profiles = self.folder / "profiles"

    @property
    def began(self) -> int:
        """The time when this run began."""
        return int((self.folder / "began").read_text())

    def begin(self) -> None:
        """Start a run."""
        self.log.touch()
        with self.earlier_log.open("ab") as stream:
            stream.write(self.log.read_bytes())
        self.log.write_bytes(b"")
        (self.folder / "began").write_text(str(freshness.now()))

    def variables(self, path: str) -> dict[str, str]:
        """Return what is added to an environment whose PATH is `path`."""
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

    @functools.cached_property
    def config(self) -> dict[str, Sequence[str | Path]]:
        """The wrapper's lists of words, each under the letter that main.c knows it by."""
        target, llvm = self.target, self.target.tools.llvm
        recipe = target.recipe(self.own_flags)._replace(plugin=str(target.stamper.path or ""))
        helper = [sys.executable, "-I", "-S", "-B", str(Path(__file__).with_name("with_ir.py"))]
        helper += [str(self.folder), json.dumps(recipe)]
        plain_link = [flag for flag in target.link_flags if not flag.startswith(("-Wl,", "-Q"))]
        undefined = target.sanitizer.tools and target.platform.system == "linux"
        return {
            "c": [llvm.tool("clang")],
            "+": [llvm.tool("clang++")],
            # Its folder, the first words of each stamp's order, and the flag that has it stamped.
            "d": [self.folder],
            "m": [self.tag, self.log],
            "P": target.stamper.flags(),
            # Before the project's words, and after them.
            "b": [*plain_link, *target.first_flags, "-Wno-override-module"],
            "a": [*_last_flags(target, self.tag), *target.coverage_flags(self.profiles)],
            # The task's flags for compiling and for linking, unless CFLAGS or LDFLAGS brought them.
            "t": flags.for_compiler(self.own_flags),
            "T": flags.for_linker(self.own_flags),
            # For each link. A shared library leaves the runtime's symbols to its program.
            "l": [flag for flag in target.link_flags if flag.startswith("-Wl,")],
            "s": ["-Wl,-z,undefs"] if undefined else [],
            # The cell's sanitizers, and the flag with which a task keeps its assertions.
            "f": target.sanitizer.fsanitize.split(","),
            "u": ["-UNDEBUG"] if "-UNDEBUG" in self.own_flags else [],
            # What it becomes if an input is IR.
            "p": helper,
            # For the stand-ins of LLVM's tools: ours, their machine, and the cell's level.
            "L": [llvm.prefix / "bin"],
            "M": [target.triple.partition("-")[0]],
            "O": [f"-{target.opt}" if target.opt[1:].isdigit() else "-O2"],
        }

    def _made_unique(self, built: Path) -> Path:
        """Copy the wrapper so that a compiler cache, which cannot see its flags, tells it apart.

        It knows a compiler by its content, or by its size and time, so those follow the flags.
        Coverage needs each compilation in the log, so nothing is reused for it.
        """
        digest = files.digest(self.config, self.target.coverage and secrets.token_hex())
        own = Path(shutil.copy(built, self.folder / "wrapper"))
        # macOS would refuse a program that has grown beyond its signature.
        if self.target.platform.system == "linux":
            with own.open("a") as stream:
                stream.write(digest)
        os.utime(own, (int(digest[:7], 16) + _YEAR_2001,) * 2)
        return own

    def install(self, space: Workspace) -> None:
        """Write it, with an empty log."""
        built = program(self.target, space)
        files.fresh_folder(self.folder)
        self.begin()
        if built is None:
            return
        (self.folder / "plans").mkdir()
        words = (letter + str(word) for letter, some in self.config.items() for word in some)
        (self.folder / "config").write_bytes(b"".join(os.fsencode(w) + b"\0" for w in words))
        names = {*self.intercept, *filter(None, map(_CXX_NAMES.get, self.intercept))}
        own, api = self._made_unique(built), ["emitter", "library"] * ("libLLVM" in self.ways)
        links = [f"path/{name}" for name in names if not LLVM_WAY.fullmatch(name)]
        links += [f"tools/for-{name}" for name in ("jit", *self.ways, *api)]
        for name in ("bin/clang", "bin/clang++", "linker/ld.lld", *links):
            (self.folder / name).parent.mkdir(exist_ok=True)
            files.link_or_copy(own, self.folder / name)
        if self.ways:
            (self.folder / "caught").mkdir()
            library = parts.provision("catching", self.target.tools, env=space.env)
            files.link_or_copy(library, self.folder / "tools" / CATCHING)
        # CMake looks for llvm-ar and its kin beside the compiler.
        for tool in (self.target.tools.llvm.prefix / "bin").iterdir():
            if tool.name.startswith("llvm-") or "lld" in tool.name:
                (self.folder / "bin" / tool.name).symlink_to(tool)
        self._write_scanner()

    def _write_scanner(self) -> None:
        """Write a script for CMake's clang-scan-deps, which installs that at its first call."""
        llvm, script = self.target.tools.llvm, self.folder / "bin" / "clang-scan-deps"
        words = [sys.executable, "-I", "-B", str(Path(__file__).with_name("scan_deps.py"))]
        words += [str(llvm.prefix), llvm.version, json.dumps(list(map(str, self.config["b"])))]
        script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        script.chmod(0o755)

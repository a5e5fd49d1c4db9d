"""Links objects into a program, with the cell's sanitizer runtime."""

from __future__ import annotations

import functools
import os
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile import flags, instrumented
from sanmatrix.compile.build import Build, files_named
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError
from sanmatrix.facts.units import Unit
from sanmatrix.matrix.keys import Commands
from sanmatrix.sanitizers.table import Trait
from sanmatrix.toolchain.llvm import Llvm
from sanmatrix.workspace import Workspace

_THIN = b"!<thin>\n"


def thin_members(llvm: Llvm, path: str | Path) -> list[str]:
    """Return the files that a thin archive (`ar T`) names and does not hold."""
    if not (os.fspath(path).endswith((".a", ".lib")) and os.path.isfile(path)):
        return []
    with open(path, "rb") as stream:
        if stream.read(len(_THIN)) != _THIN:
            return []
    done = process.run([llvm.tool("llvm-ar"), "t", os.path.abspath(path)], timeout=600)
    if not done.ok:
        raise ToolError(f"llvm-ar cannot read {path}: {done.tail(3)}")
    return os.fsdecode(done.stdout).splitlines()


@dataclass(frozen=True, kw_only=True)
class Linkage:
    """What is linked into a program besides its own code."""

    objects: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    cxx: bool = False
    # What went into the objects, their languages, and the calls of clang that made them.
    units: tuple[Unit, ...] = ()
    languages: tuple[str, ...] = ()
    compiles: Commands = ()
    # The libraries of which nothing is known but what they hold.
    prebuilt: tuple[Path, ...] = ()

    def __add__(self, later: Linkage) -> Linkage:
        joined = {name: own + getattr(later, name) for name, own in vars(self).items()}
        return replace(Linkage(**joined), cxx=self.cxx or later.cxx)

    @property
    def words(self) -> list[str]:
        return [*self.objects, *self.libraries]


class Linker:
    def __init__(
        self,
        target: Target,
        space: Workspace,
        own_flags: Sequence[str],
        env: Mapping[str, str],
        *,
        preloaded: bool,
    ) -> None:
        self._target = target
        self._root = space.root
        self._env = env
        self._own = flags.for_language(own_flags, "link")
        self.is_elf_lld = target.platform.system == "linux" and target.uses_lld
        # The shared runtime refuses to start behind a library that the user preloads.
        self._before = [*target.link_flags, *([] if preloaded else self._shared_asan())]
        self._plans: dict[tuple[str, ...], list[str] | None] = {}
        self._lock = threading.Lock()
        self._stand_in = space.new_scratch() / "stand-in.o"
        self._stand_in.touch()
        self._homes = space.root, space.folders.working / "work"
        self._named = {*map(os.path.normpath, files_named(self._own, space.root))}
        self._units = functools.cache(self._of_a_library)

    def _of_a_library(self, name: str) -> list[Unit]:
        """Return the unit of a project's file that the flags or -l gave to the linker."""
        is_own = name in self._named or any(map(Path(name).is_relative_to, self._homes))
        is_own &= bool(re.search(r"\.(a|o|so[.\d]*)$", name))
        checked = any(tool.checks for tool in self._target.sanitizer.tools)
        if not (is_own and checked):
            return []
        return [instrumented.prebuilt(self._target, Path(name), self._root)]

    def key(self, linkage: Linkage) -> object:
        """Return all that a link depends on, but for the program's own objects."""
        llvm = self._target.tools.llvm
        read = (each for word in linkage.words for each in (word, *thin_members(llvm, word)))
        contents = [files.file_digest(word) or word for word in read]
        return self._before, self._own, self._target.platform.link_flags, contents, linkage.cxx

    def _shared_asan(self) -> list[str]:
        """Return the flags for ASan's shared runtime, which links far faster than the static."""
        target = self._target
        if (
            not (self.is_elf_lld and target.sanitizer.having(Trait.SHARED_RUNTIME))
            or target.emulated
        ):
            return []
        if library := target.shared_runtime:
            return ["-shared-libasan", "-Xlinker", "-rpath", "-Xlinker", str(library.parent)]
        return []

    def link(
        self, build: Build, objects: Sequence[Path], linkage: Linkage, cxx: bool = False
    ) -> Path:
        target = self._target
        program = build.folder / f"program{target.platform.executable_suffix}"
        driver = str(target.tools.llvm.tool("clang++" if cxx or linkage.cxx else "clang"))
        after = [*linkage.words, *self._own, *target.platform.link_flags]
        if self.is_elf_lld and linkage.libraries:
            after.append("-Wl,--gc-sections")
        plan = self._plan(driver, after) if self.is_elf_lld else None
        if plan is None:
            build.link([driver, *self._before, *objects, *after, "-o", program])
            # Without the linker's own list, the files behind -l are unknown.
            build.reusable &= not flags.folders(self._own, "-l|-L|-framework")
            build.reusable &= not flags.folders(linkage.libraries, "-L")
        else:
            swaps = {str(self._stand_in): objects, f"{self._stand_in}.out": [program]}
            argv = [str(word) for planned in plan for word in swaps.get(planned, [planned])]
            depfile = build.folder / "link.d"
            build.link([*argv, "--threads=1", f"--dependency-file={depfile}"])
            read = dict.fromkeys(map(os.path.normpath, build.read_depfile(depfile)))
            known = {*linkage.words, *map(str, objects)}
            build.units += (u for path in read if path not in known for u in self._units(path))
            build.searched.update(os.path.join(self._root, f) for f in flags.folders(plan, "-L"))
        build.depend_on(files_named(self._own, self._root))
        # These are in the key by their content, and may have been built a moment ago.
        build.inputs -= set(linkage.words)
        if target.platform.system == "macos":
            # The debug information stays in the objects; without a dSYM, frames have no lines.
            build.link([target.tools.llvm.tool("dsymutil"), program])
        return program

    def _plan(self, driver: str, after: list[str]) -> list[str] | None:
        """Return the ld.lld command that clang would run, which saves starting clang."""
        argv = (driver, *self._before, str(self._stand_in), *after, "-o", f"{self._stand_in}.out")
        with self._lock:
            if argv not in self._plans:
                done = process.run([*argv, "-###"], cwd=self._root, env=self._env, timeout=60)
                commands = flags.planned(done.stderr)
                simple = done.ok and len(commands) == 1 and Path(commands[0][0]).name == "ld.lld"
                self._plans[argv] = commands[0] if simple else None
            return self._plans[argv]

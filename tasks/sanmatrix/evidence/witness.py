"""Shows that a process with real checks in it ran during the steps."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import tags
from sanmatrix.compile.target import Target
from sanmatrix.errors import ToolError, some
from sanmatrix.records import Case, Status
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.run.witness import Process
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool
from sanmatrix.workspace import Workspace

# CMake, Autoconf and Meson run programs with our flags while they configure. Those are no tests.
_PROBE = re.compile("/cmTC_|/conftest$|/meson-private/")
_SYSTEM = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/bin/", "/bin/")
_CURE = (
    "The build must use CC, CFLAGS, CXXFLAGS and LDFLAGS (or the Rust flags) and build into {dir}, "
    "and the steps must run what it built, unstripped."
)


class Witness:
    """On Linux a preloaded library sees every program. Elsewhere only the sanitizer's logs do."""

    def __init__(
        self,
        target: Target,
        space: Workspace,
        work: Path,
        audited: Sequence[str] = (),
        *,
        with_runtime: bool,
    ) -> None:
        self._target, self._space = target, space
        self._audited, self._with_runtime = audited, with_runtime
        self._work = work
        self._began = space.new_scratch().stat().st_mtime
        self._logs: list[Path] = []
        self._processes: list[Process] = []

    @property
    def options(self) -> dict[str, str]:
        """The sanitizer options that it needs. A verbose runtime writes a log in every process."""
        return {} if self._target.witness else {"verbosity": "1"}

    def take(self, launch: Launch, seen: Observation) -> None:
        self._logs.append(launch.logs)
        self._processes += (each for each in seen.processes if not _PROBE.search(each.program))

    @property
    def saw_none_end(self) -> bool:
        """Whether it is known that no sanitized program has run to its end."""
        ended = any(each.sanitized and each.ended for each in self._processes)
        return bool(self._target.witness) and not ended

    def controls(self) -> list[Case]:
        """One for the cell's main tool. Another tool's lack of checks is only said."""
        ran = list(self._ran())
        for name, path in ran:
            if others := tags.other_cells(self._target, path, with_runtime=self._with_runtime):
                message = f"{name} ran, but holds objects that were built for {others}. {tags.CURE}"
                return [Case(id="evidence/fresh", status=Status.MISSED, message=message)]
        cases = [self._control(tool, ran) for tool in self._target.sanitizer.tools]
        if cases and not cases[0].is_red:
            self._say_what_is_plain(self._target.sanitizer.tools[0], ran)
        for tool, case in zip(self._target.sanitizer.tools[1:], cases[1:], strict=True):
            if case.is_red:
                self._space.not_checked(f"no program that ran had checks of {tool.title}")
        return cases[:1] + [case for case in cases[1:] if not case.is_red]

    def _made(self) -> Iterator[Path]:
        """The object files that the commands left, in `{dir}` or in the tree."""
        root = self._space.root
        for name in {*files.walk(self._work, root), *files.walk(root, root)}:
            # CMake compiles probes of its own, and rustc is given no CFLAGS.
            if name.endswith((".o", ".obj")) and not re.search(r"CompilerId|\.rcgu\.", name):
                with contextlib.suppress(OSError):
                    if os.stat(name).st_mtime >= self._began:
                        yield Path(name)

    def _say_what_is_plain(self, tool: Tool, ran: Sequence[tuple[str, Path]]) -> None:
        """One part of a project can set flags of its own, while its tests keep ours."""
        target, space = self._target, self._space
        sign = f"{tool.marker}|{tool.checks}".encode()
        # An object without the tag shows by its symbols only whether it has an attribute's checks.
        if tool.checks is None or not (tool.attribute or tags.flags(target)):
            return
        own = [path for _, path in ran if any(map(path.is_relative_to, (space.root, self._work)))]
        # Cargo keeps build scripts and macros apart from what it builds for the target.
        tools = [self._work / "target" / profile for profile in ("debug", "release")]
        plain = {
            path.name
            for path in (*own, *self._made())
            if not any(map(path.is_relative_to, tools))
            and not (tags.is_tagged(path) or files.find_all(path, sign))
        }
        if plain:
            space.not_checked(
                f"{some(sorted(plain))}: built without the cell's flags, so {tool.title} "
                "sees no access in there"
            )

    def _control(self, tool: Tool, ran: Sequence[tuple[str, Path]]) -> Case:
        seen, message = self._programs(tool, ran) if self._target.witness else self._objects(tool)
        status = Status.PASSED if seen else Status.MISSED
        return Case(id=f"evidence/{tool.name}", status=status, message=message)

    def _ran(self) -> Iterator[tuple[str, Path]]:
        """The programs and libraries that ran, the system's aside: each one's name and file."""
        ours = str(self._target.tools.store.folder / "tools")
        names = {n for each in self._processes for n in (each.program, *each.libraries.values())}
        for name in sorted(set(map(os.path.realpath, names))):
            if not name.startswith((*_SYSTEM, ours)) and os.path.isfile(name):
                yield files.relative(name, self._space.root), Path(name)
        for copy in filter(None, (each.copy for each in self._processes)):
            yield "a program that has since been removed", Path(copy)

    def _programs(self, tool: Tool, ran: Sequence[tuple[str, Path]]) -> tuple[bool, str]:
        llvm, patterns = self._target.tools.llvm, self._audited or ("*",)
        linked = None
        for name, path in ran:
            if tool.wraps and any(map(path.is_relative_to, (self._space.root, self._work))):
                return True, f"{name} ran under {tool.title}"
            if not (tool.marker and _mentions(path, tool.marker)):
                continue
            if tool.checks is None:
                return True, f"{name} ran with {tool.title} linked"
            linked = linked or name
            sites = audit.check_sites(llvm.tool("llvm-nm"), llvm.tool("llvm-objdump"), path, tool)
            if count := sum(n for site, n in sites.items() if _named(site.function, patterns)):
                return True, f"{name} ran, with {count} check sites"
        if linked:
            where = f" in {', '.join(patterns)}" if self._audited else ""
            return False, (
                f"{linked} ran with the {tool.title} runtime linked, but no program that ran has "
                f"checks{where}. {_CURE}"
            )
        return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"

    def _objects(self, tool: Tool) -> tuple[bool, str]:
        target, space = self._target, self._space
        if not any(any(folder.iterdir()) for folder in self._logs if folder.is_dir()):
            return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"
        if tool.checks is None:
            space.not_checked("that the project's own programs ran: only Linux shows it")
            return True, f"a program ran under {tool.title}"
        space.not_checked("that the programs which ran are those with checks: only Linux shows it")
        for path in sorted(self._work.rglob("*")):
            # CMake compiles probes of its own with the flags.
            if path.suffix in (".o", ".obj", ".a", ".lib", ".rlib") and "CompilerId" not in str(
                path
            ):
                try:
                    members = audit.members(target.tools.llvm.tool("llvm-nm"), path)
                except ToolError:
                    continue
                if any(member.uses(tool.checks) for member in members):
                    return True, f"a program ran with {tool.title}, and {path.name} has checks"
        return False, f"no object in {{dir}} has checks of {tool.title}. {_CURE}"


def _named(function: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(function, pattern) for pattern in patterns)


def _mentions(path: Path, marker: str) -> bool:
    """A quick look before the slow disassembly: is it a binary, and does it name the runtime?"""
    return all(files.find_all(path, sign) for sign in (marker.encode() + b"\0", rb"\A\x7fELF"))

"""Gathers the units of a project that builds itself, and shows that one with checks ran."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import objects, tags
from sanmatrix.compile.wrapper import log, periods
from sanmatrix.errors import ToolError
from sanmatrix.evidence import rules
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind
from sanmatrix.records.inventory import Origin, Process, Unit
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool

_OWN = (Origin.SOURCE, Origin.GENERATED)
_CURE = (
    "The build must use CC and CXX (or the Rust flags), and the steps must run what it built, "
    'unstripped. If it names its compiler itself, set intercept = ["gcc", "cc", "clang"].'
)


class SuiteEvidence:
    def __init__(self, build: OwnBuild, audited: Sequence[str] = ()) -> None:
        self._wrapper, self._target, self._space = build.wrapper, build.target, build.space
        self._work, self._audited = build.folder, audited
        self._logged = False
        # The project's programs and libraries that ran, each with its file.
        self._ran: dict[Path, Unit] = {}

    @property
    def binaries(self) -> list[Path]:
        """What ran, and what was built and perhaps never ran."""
        built = (path for call in log.calls(self._wrapper) for path in call.outputs)
        return [*self._ran, *filter(Path.is_file, dict.fromkeys(built))]

    def take(self, launch: Launch, seen: Observation) -> tuple[Observation, list[Process]]:
        """Note what a launch ran. Returns the run without probes, and the project's processes."""
        self._logged |= launch.logs.is_dir() and any(launch.logs.iterdir())
        tests = [each for each in seen.processes if not log.PROBE.search(each.program)]
        names = {name for each in tests for name in (each.program, *each.libraries.values())}
        gone = {
            each.copy: each.program
            for each in tests
            if each.copy and not os.path.exists(each.program)
        }
        for file, name in sorted({**{os.path.realpath(n): n for n in names}, **gone}.items()):
            path = Path(file)
            if path not in self._ran and path.is_file() and self._is_the_projects(path, Path(name)):
                self._ran[path] = self._module(path, files.relative(name, self._space.root))
        wrapped = any(tool.wraps for tool in self._target.sanitizer.tools)
        return replace(seen, processes=tests), [
            each
            for each in tests
            if each.sanitized or (wrapped and Path(each.program) in self._ran)
        ]

    def _is_the_projects(self, path: Path, name: Path) -> bool:
        """By where it lies, or by the cell's tag. Any other is the system's, or unknown."""
        root, ours = self._space.root, self._target.tools.store.folder / "tools"
        where = path if name.exists() else name
        if where.is_relative_to(self._work):
            # Cargo keeps build scripts and macros apart from what it builds for the target.
            return not any(
                where.is_relative_to(self._work / "target" / p) for p in ("debug", "release")
            )
        if where.is_relative_to(ours) or where.is_relative_to(self._wrapper.folder):
            return False
        if where.is_relative_to(root):
            between = (each for each in where.parents if not root.is_relative_to(each))
            if not any((folder / "pyvenv.cfg").exists() for folder in between):
                return True
        return tags.is_tagged(path)

    def _module(self, path: Path, name: str) -> Unit:
        target, tagged = self._target, tags.is_tagged(path)
        tools = {
            tool.name
            for tool in target.sanitizer.tools
            if tool.wraps
            or (tagged and tool.checks and not tool.attribute)
            or files.find_all(path, f"(?:{tool.marker})\0".encode())
        }
        return Unit(
            name=name,
            origin=Origin.SOURCE,
            tools=frozenset(tools),
            ran=True,
            built_for=tags.other_cells(target, path),
            own_allocator=audit.sets_rusts_allocator(target.tools.llvm.tool("llvm-nm"), path),
        )

    def _has_checks(self, path: Path, tool: Tool) -> bool:
        """Disassembling is slow, so the symbols are asked first."""
        nm, objdump = map(self._target.tools.llvm.tool, ("llvm-nm", "llvm-objdump"))
        symbols = [audit.members(nm, path, dynamic=dynamic)[0] for dynamic in (True, False)]
        if symbols[0].uses(tool.checks) and not self._audited:
            return True
        if not any(each.has(tool.checks) for each in symbols):
            return False
        return any(
            globs.matches([site.function], self._audited or ["*"])
            for start in dict.fromkeys((audit.end_of_runtime(symbols[1]), 0))
            for site in audit.check_sites(nm, objdump, path, tool, start)
        )

    def _look_for_checks(self, tool: Tool) -> None:
        """One unit is evidence enough, so the smallest are tried first."""
        for path in sorted(filter(Path.is_file, self._ran), key=os.path.getsize):
            unit = self._ran[path]
            if tool.checks and tool.name in (unit.tools or ()) and self._has_checks(path, tool):
                self._ran[path] = replace(unit, checks=frozenset({*(unit.checks or ()), tool.name}))
                return

    def _left_objects(self) -> Iterator[Path]:
        """Those in `{dir}`, and those that a run of this cell wrote elsewhere in the tree."""
        root, by_hand = self._space.root, periods.between_runs(self._wrapper.folder)
        for name in {*files.walk(self._work, root), *files.walk(root, root)}:
            # rustc's objects are not the wrapper's, and have the cell's flags.
            if name.endswith((".o", ".obj")) and not (".rcgu." in name or log.PROBE.search(name)):
                path = Path(name)
                with contextlib.suppress(OSError):
                    new = path.stat().st_mtime >= self._wrapper.installed
                    if new and (path.is_relative_to(self._work) or not by_hand(path)):
                        yield path

    def _objects(self) -> Iterator[Unit]:
        """The objects that the wrapper did not compile: linked, or left in `{dir}` or the tree."""
        calls = log.calls(self._wrapper)
        ours = {path for call in calls for path in call.outputs}
        compiled = {
            p.name
            for c in calls
            if any(i.suffix.lower() != ".s" for i in c.inputs)
            for p in c.outputs
        }
        found = {path for call in calls for path in call.inputs if path.suffix in (".o", ".a")}
        found.update(self._left_objects())
        for path in sorted(found):
            if not (path in ours and path.name in compiled) and self._is_the_projects(path, path):
                with contextlib.suppress(ToolError):
                    units = objects.units(self._target, path, Origin.SOURCE)
                    # The wrapper's own are listed already, but another compiler's may share a name.
                    yield from (u for u in units if not (u.tools and u.name in compiled))

    def controls(self, *, with_runtime: bool) -> tuple[list[Case], Inventory]:
        """Complete the inventory. Only the main tool must be shown; another's lack is said."""
        sanitizer = self._target.sanitizer
        units = list(log.units(self._wrapper, self._space, self._work))
        for unit in self._ran.values():
            # A cell may link the plain runtime in place of an excluded one.
            if said := rules.left_by_others(unit, [f"none-{self._target.opt}"] * with_runtime):
                message = f"{unit.name} ran, but {said}"
                return [
                    Case(id="evidence/fresh", status=Status.MISSED, message=message)
                ], Inventory()
        cases: list[Case] = []
        for tool in sanitizer.tools:
            shown, message = (
                self._ran_with(tool) if self._target.witness else self._built_with(tool)
            )
            status = Status.PASSED if shown else Status.MISSED
            if shown or not cases:
                cases.append(Case(id=f"evidence/{tool.name}", status=status, message=message))
            elif not cases[0].is_red:
                what = f"no program that ran had checks of {tool.title}"
                self._space.not_checked(GapKind.UNCHECKED_CODE, what)
        if cases and not cases[0].is_red:
            # Where a second tool is missing throughout, that has been said.
            lacking = {tool.name for tool in sanitizer.tools[len(cases) :]}
            found = [*self._ran.values(), *(self._objects() if sanitizer.tools[0].checks else ())]
            units += (replace(unit, tools=(unit.tools or frozenset()) | lacking) for unit in found)
        return cases, Inventory(units=tuple(units))

    def _ran_with(self, tool: Tool) -> tuple[bool, str]:
        self._look_for_checks(tool)
        if unit := rules.vouching(self._ran.values(), tool, _OWN):
            return True, f"{unit.name} ran with {'checks of ' if tool.checks else ''}{tool.title}"
        if linked := [unit.name for unit in self._ran.values() if tool.name in (unit.tools or ())]:
            where = f" in {', '.join(self._audited)}" if self._audited else ""
            return False, (
                f"{linked[0]} ran with the {tool.title} runtime linked, but no program that ran "
                f"has checks{where}. {_CURE}"
            )
        return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"

    def _built_with(self, tool: Tool) -> tuple[bool, str]:
        if not self._logged:
            return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"
        which = "those with checks" if tool.checks else "the project's own"
        self._space.not_checked(
            GapKind.UNWATCHED, f"that the programs which ran are {which}: only Linux shows it"
        )
        if tool.checks is None:
            return True, f"a program ran under {tool.title}"
        for path in sorted(self._work.rglob("*")):
            if path.suffix in (".o", ".obj", ".a", ".lib", ".rlib") and not log.PROBE.search(
                path.as_posix()
            ):
                with contextlib.suppress(ToolError):
                    if rules.vouching(objects.units(self._target, path, Origin.SOURCE), tool, _OWN):
                        return True, f"a program ran with {tool.title}, and {path.name} has checks"
        return False, f"no object in {{dir}} has checks of {tool.title}. {_CURE}"

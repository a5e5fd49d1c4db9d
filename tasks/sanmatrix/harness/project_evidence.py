"""The controls that show that a project's own build ran with checks, and is the cell's own."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.compile import contents, objects, stamps
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.errors import ToolError, some
from sanmatrix.evidence import code, rules
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness.project_binaries import Binary, Sample, objects_in
from sanmatrix.records import Case, Status
from sanmatrix.records.gaps import GapKind
from sanmatrix.records.inventory import Origin, Unit
from sanmatrix.sanitizers import audit
from sanmatrix.sanitizers.table import Tool

_CURE = (
    "The build must use CC and CXX (or the Rust flags), and the steps must run what it built, "
    'unstripped. If it names its compiler itself, set intercept = ["gcc", "cc", "clang"].'
)


_BUILD_FILE = re.compile(
    r"(?i)(GNU)?makefile(\.\w+)?|.*\.(mk|mak|cmake|ninja)|CMakeLists\.txt|meson\.(build|options)"
    r"|meson_options\.txt|configure(\.ac)?|SCons(truct|cript)"
)


def _outdated(idle: Collection[stamps.Stamp], root: Path, began: int) -> dict[stamps.Stamp, str]:
    """Those of the objects that lie in the source tree, and are older than a build file.

    make does not build an object again when its rule changes, and only `{dir}` is ever emptied.
    """
    times: dict[Path, int] = {}
    for name in files.walk(root, root) if idle else ():
        with contextlib.suppress(OSError):
            times[Path(name)] = os.stat(name).st_ctime_ns
    old = [path for path in times if times[path] < began]
    newest = max(
        (p for p in old if _BUILD_FILE.fullmatch(p.name)), key=times.__getitem__, default=None
    )
    if newest is None:
        return {}
    built = (p for p in old if times[p] < times[newest] and p.is_file())
    built = (p for p in built if p.suffix in (".o", ".a", ".so") or os.access(p, os.X_OK))
    left = (stamp for path in built for stamp in stamps.read(path).objects if stamp in idle)
    return dict.fromkeys(left, files.relative(newest, root))


def today(wrapper: Wrapper, root: Path, every: Sequence[stamps.Stamps]) -> code.Today:
    """The files that these stamps name, as they are now."""
    paths = {each.path for found in every for each in found.inputs}
    digests = {path: files.file_digest(path) for path in paths}
    began, logged = wrapper.began, stamps.read(wrapper.log)
    idle = {stamp for found in every for stamp in found.objects} - logged.objects
    return code.Today(
        tag=wrapper.tag,
        root=root,
        digests=digests,
        rewritten=frozenset(p for p in paths if digests[p] and p.stat().st_ctime_ns >= began),
        compiled=logged.inputs,
        outdated=_outdated(idle, root, began),
    )


@dataclass(frozen=True)
class ProjectEvidence:
    build: OwnBuild
    samples: Sequence[Sample]
    # Globs of the functions in which checks must be present.
    audited: Sequence[str] = ()

    @property
    def binaries(self) -> list[Binary]:
        every = (each for sample in self.samples for each in sample.binaries)
        return list({(each.unit, each.contents): each for each in every}.values())

    def controls(self) -> tuple[list[Case], Inventory]:
        """Only the main tool must be shown; another's lack is said."""
        build, sanitizer, binaries = self.build, self.build.target.sanitizer, self.binaries
        # Where nothing shows which programs ran, all that was built stands in for them.
        held = [(each.unit.name, each.contents.stamps) for each in binaries]
        if not build.target.watched:
            left = objects_in([build.folder], build.space.root)
            held = [(path.name, build.reader.stamps_of(path)) for path in left]
        now = today(build.wrapper, build.space.root, [found for _, found in held])
        for name, found in held:
            if said := code.stale(found, now):
                message = f"{name} ran, but {said}"
                return [
                    Case(id="evidence/fresh", status=Status.MISSED, message=message)
                ], Inventory()
        cases = list(self._of_tools())
        if cases and cases[0].is_red:
            return cases, Inventory()
        for gap in code.doubts((found for _, found in held), now):
            build.space.emit(gap)
        self._say_what_is_unread()
        stamped = {stamp for _, found in held for stamp in found.objects}
        units = list(contents.units(build.target, build.space, stamped, build.folder))
        # Where a second tool is missing throughout, that has been said.
        lacking = {tool.name for tool in sanitizer.tools[len(cases) :]}
        for each in binaries:
            units.append(replace(each.unit, tools=(each.unit.tools or frozenset()) | lacking))
            if each.has_plain_go:
                name = f"the Go half of {each.unit.name}"
                go = Unit(name=name, origin=Origin.SOURCE, tools=frozenset(), ran=True)
                units.append(replace(go, aliases=(each.unit.name,)))
            # A binary without the sanitizer is a gap as a whole.
            if each.unit.tools and build.target.stamper.path:
                units += contents.unstamped_units(each.contents)
        return cases, Inventory(units=tuple(units))

    def _say_what_is_unread(self) -> None:
        say, lack = self.build.space.not_checked, self.build.target.stamper.lack
        if lack and self.build.target.platform.wraps_compiler:
            say(GapKind.MAYBE_STALE, f"its objects have no stamps: {lack}", "the build")
        for each in self.binaries:
            if each.contents.unstamped is None and each.unit.tools:
                what = "it is stripped, so nothing shows what it was linked from"
                say(GapKind.UNCHECKED_CODE, what, each.unit.name)
        if lost := sorted({name for sample in self.samples for name in sample.lost}):
            what = "the suite deleted more programs than are kept, so these were not read"
            say(GapKind.UNCHECKED_CODE, f"{what}: {some(lost, 3)}")

    def _of_tools(self) -> Iterator[Case]:
        target = self.build.target
        for index, tool in enumerate(target.sanitizer.standing_alone):
            shown, message = self._ran_with(tool) if target.watched else self._built_with(tool)
            if shown or index == 0:
                status = Status.PASSED if shown else Status.MISSED
                yield Case(id=f"evidence/{tool.name}", status=status, message=message)
            else:
                what = f"no program that ran had checks of {tool.title}"
                self.build.space.not_checked(GapKind.UNCHECKED_CODE, what)
            if not shown:
                return

    def _has_checks(self, path: Path, tool: Tool) -> bool:
        """Disassembling is slow, so the symbols are asked first."""
        nm, objdump = map(self.build.target.tools.llvm.tool, ("llvm-nm", "llvm-objdump"))
        if path.is_relative_to(self.build.wrapper.folder):
            # A JIT loaded this object. It has no runtime in it, so its calls are checks.
            return audit.members(nm, path)[0].uses(tool.checks) and not self.audited
        symbols = [audit.members(nm, path, dynamic=dynamic)[0] for dynamic in (True, False)]
        if symbols[0].uses(tool.checks) and not self.audited:
            return True
        if not any(each.has(tool.checks) for each in symbols):
            return False
        return any(
            globs.matches([site.function], self.audited or ["*"])
            for start in dict.fromkeys((audit.end_of_runtime(symbols[1]), 0))
            for site in audit.check_sites(nm, objdump, path, tool, start)
        )

    def _ran_with(self, tool: Tool) -> tuple[bool, str]:
        """One binary is evidence enough, so the smallest are tried first."""
        linked = [each for each in self.binaries if tool.name in (each.unit.tools or ())]
        present = (each for each in linked if each.path.is_file())
        for each in sorted(present, key=lambda each: os.path.getsize(each.path)):
            if not tool.checks or self._has_checks(each.path, tool):
                checks = "checks of " if tool.checks else ""
                return True, f"{each.unit.name} ran with {checks}{tool.title}"
        if linked:
            where = f" in {', '.join(self.audited)}" if self.audited else ""
            return False, (
                f"{linked[0].unit.name} ran with the {tool.title} runtime linked, but no program "
                f"that ran has checks{where}. {_CURE}"
            )
        return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"

    def _built_with(self, tool: Tool) -> tuple[bool, str]:
        build = self.build
        if not any(sample.logged for sample in self.samples):
            return False, f"no program with {tool.title} in it ran during the steps. {_CURE}"
        which = "those with checks" if tool.checks else "the project's own"
        build.space.not_checked(
            GapKind.UNWATCHED, f"that the programs which ran are {which}: only Linux shows it"
        )
        if tool.checks is None:
            return True, f"a program ran under {tool.title}"
        for path in objects_in([build.folder], build.space.root):
            with contextlib.suppress(ToolError):
                units = objects.units(build.target, path, Origin.SOURCE)
                if rules.vouching(units, tool, [Origin.SOURCE]):
                    return True, f"a program ran with {tool.title}, and {path.name} has checks"
        return False, f"no object in {{dir}} has checks of {tool.title}. {_CURE}"

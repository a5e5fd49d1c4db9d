"""Reads what the programs of a project's own build were made of, for the judge."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness
from sanmatrix.compile import contents, instrumented, stamps
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.errors import ToolError, some
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.judge import code
from sanmatrix.judge.attempts import Inspection, OwnBuildAttempt, Role
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.stale import Today
from sanmatrix.run import samples
from sanmatrix.run.samples import Binary, Sample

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


def today(wrapper: Wrapper, root: Path, every: Sequence[stamps.Stamps]) -> Today:
    """The files that these stamps name, as they are now."""
    paths = {each.path for found in every for each in found.inputs}
    began, logged = wrapper.began, stamps.read(wrapper.log)
    idle = {stamp for found in every for stamp in found.objects} - logged.objects
    return Today(
        tag=wrapper.tag,
        root=root,
        digests={path: files.file_digest(path) for path in paths},
        rewritten=frozenset(path for path in paths if freshness.written_since(path, began)),
        compiled=logged.inputs,
        outdated=_outdated(idle, root, began),
    )


def binaries_of(taken: Iterable[Sample]) -> list[Binary]:
    every = (each for sample in taken for each in sample.binaries)
    return list({(each.unit, each.contents): each for each in every}.values())


def _unread(build: OwnBuild, taken: Sequence[Sample]) -> Iterator[Unchecked]:
    target = build.target
    if target.stamper.lack and target.platform.wraps_compiler:
        what = f"its objects have no stamps: {target.stamper.lack}"
        yield Unchecked(GapKind.MAYBE_STALE, what, "the build")
    for each in binaries_of(taken):
        if each.contents.unstamped is None and each.unit.tools:
            what = "it is stripped, so nothing shows what it was linked from"
            yield Unchecked(GapKind.UNCHECKED_CODE, what, each.unit.name)
    if lost := sorted({name for sample in taken for name in sample.lost}):
        what = "the suite deleted more programs than are kept, so these were not read"
        yield Unchecked(GapKind.UNCHECKED_CODE, f"{what}: {some(lost, 3)}")
    for tool in () if target.watched else target.sanitizer.standing_alone:
        which = "those with checks" if tool.checks else "the project's own"
        yield Unchecked(
            GapKind.UNWATCHED, f"that the programs which ran are {which}: only Linux shows it"
        )


def _in_what_ran(
    search: Inspection, build: OwnBuild, binaries: Sequence[Binary], audited: Sequence[str]
) -> Inspection:
    """One binary is evidence enough, so the smallest are tried first."""
    tool, llvm = search.tool, build.target.tools.llvm
    linked = [each for each in binaries if tool.name in (each.unit.tools or ())]
    present = (each for each in linked if each.path.is_file())
    for each in sorted(present, key=lambda each: os.path.getsize(each.path)):
        of_a_jit = each.path.is_relative_to(build.wrapper.folder)
        if not tool.checks or instrumented.has_checks(llvm, each.path, tool, audited, of_a_jit):
            found = f"ran with {'checks of ' if tool.checks else ''}{tool.title}"
            return replace(
                search, units=(replace(each.unit, checks=frozenset({tool.name})),), found=found
            )
    for each in linked:
        where = f" in {', '.join(audited)}" if audited else ""
        cause = (
            f"{each.unit.name} ran with the {tool.title} runtime linked, but no program that ran "
            f"has checks{where}. {_CURE}"
        )
        return replace(search, cause=cause)
    return search


def _in_what_was_built(search: Inspection, build: OwnBuild) -> Inspection:
    """A log has shown that some program ran with the tool, but nothing shows which."""
    tool = search.tool
    if tool.checks is None:
        program = Unit(name="a program", origin=Origin.SOURCE, tools=frozenset({tool.name}))
        return replace(search, units=(program,), found=f"ran under {tool.title}")
    for path in samples.objects_in([build.folder], build.space.root):
        with contextlib.suppress(ToolError):
            units = tuple(instrumented.units(build.target, path, Origin.SOURCE))
            if code.vouching(units, tool):
                return replace(
                    search, units=units, found=f"has checks, and a program ran with {tool.title}"
                )
    return replace(search, cause=f"no object in {{dir}} has checks of {tool.title}. {_CURE}")


def attempt(
    build: OwnBuild, taken: Sequence[Sample], audited: Sequence[str] = (), suffix: str = ""
) -> OwnBuildAttempt:
    """`audited` are globs of the functions in which checks must be present."""
    target, space, binaries = build.target, build.space, binaries_of(taken)
    held = [(each.unit.name, each.contents.stamps) for each in binaries]
    # Where nothing shows which programs ran, all that was built stands in for them.
    if not target.watched:
        left = samples.objects_in([build.folder], space.root)
        held = [(path.name, build.reader.stamps_of(path)) for path in left]
    searches = []
    for index, tool in enumerate(target.sanitizer.standing_alone):
        what = f"no program that ran had checks of {tool.title}"
        search = Inspection(
            id=f"evidence/{tool.name}",
            tool=tool,
            cause=f"no program with {tool.title} in it ran during the steps. {_CURE}",
            needed=index == 0,
            otherwise=Unchecked(GapKind.UNCHECKED_CODE, what),
        )
        if target.watched:
            search = _in_what_ran(search, build, binaries, audited)
        elif any(sample.logged for sample in taken):
            search = _in_what_was_built(search, build)
        searches.append(search)
    stamped = {stamp for _, found in held for stamp in found.objects}
    units = list(contents.units(target, space, stamped, build.folder))
    for each in binaries:
        units.append(each.unit)
        if each.has_plain_go:
            go = replace(each.unit, name=f"the Go half of {each.unit.name}", own_allocator=False)
            units.append(replace(go, tools=frozenset(), aliases=(each.unit.name,)))
        # A binary without the sanitizer is a gap as a whole.
        if each.unit.tools and target.stamper.path:
            units += contents.unstamped_units(each.contents)
    counted = samples.for_coverage(build, binaries) if target.coverage else ()
    return OwnBuildAttempt(
        id=suffix,
        role=Role.CONTROL,
        inventory=Inventory(objects=tuple(counted)),
        stamps=held,
        today=today(build.wrapper, space.root, [found for _, found in held]),
        inspections=tuple(searches),
        units=tuple(units),
        unread=tuple(_unread(build, taken)),
    )

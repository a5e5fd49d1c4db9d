"""Reads what the programs of a project's own build were made of, for the judge."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness, revision
from sanmatrix.compile import contents, instrumented, stamps
from sanmatrix.compile.flags import switching_off
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.errors import ToolError, some
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.judge import code
from sanmatrix.judge.attempts import Inspection, OwnBuildAttempt, Role
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.stale import Today
from sanmatrix.run import reach, samples
from sanmatrix.run.samples import Binary, Sample
from sanmatrix.sanitizers.table import Tool

_CURE = (
    "The build must use CC and CXX (or the Rust flags), and the steps must run what it built, "
    'unstripped. If it names its compiler itself, set intercept = ["gcc", "cc", "clang"].'
)


_BUILD_FILE = re.compile(
    r"(?i)(GNU)?makefile(\.\w+)?|.*\.(mk|mak|cmake|ninja)|CMakeLists\.txt|meson\.(build|options)"
    r"|meson_options\.txt|configure(\.ac)?|SCons(truct|cript)"
)
_MAKEFILES = ("GNUmakefile", "Makefile", "makefile")
_DEFAULT_FLAGS = re.compile(r"(?m)^(?:export +)?C(?:XX)?FLAGS\s*\?=((?:\\\n|[^#\n])*)")


def _left_over(
    idle: Collection[stamps.Stamp], ran: Iterable[Path], root: Path, began: int
) -> dict[stamps.Stamp, str | None]:
    """Return those of the objects that an earlier run left outside `{dir}`.

    make does not build an object again when its rule changes, and only `{dir}` is ever emptied.
    Each object comes with a build file that is known to be newer, if there is one.
    """
    tree = freshness.tree(root, ran) if idle else {}
    old = {root / name: changed for name, (*_, changed) in tree.items() if changed < began}
    rules = (path for path in old if _BUILD_FILE.fullmatch(path.name))
    newest = max(rules, key=old.__getitem__, default=None)
    built = (p for p in old if p.suffix in (".o", ".a", ".so") or os.access(p, os.X_OK))
    return {
        stamp: files.relative(newest, root) if newest and old[path] < old[newest] else None
        for path in sorted(filter(Path.is_file, built), key=old.__getitem__, reverse=True)
        for stamp in stamps.read(path).objects
        if stamp in idle
    }


def today(
    wrapper: Wrapper, root: Path, every: Sequence[stamps.Stamps], ran: Iterable[Path] = ()
) -> Today:
    """Return the present state of the files in these stamps. `ran` lie outside `{dir}`."""
    paths = {each.path for found in every for each in found.inputs}
    began, logged = wrapper.began, stamps.read(wrapper.log)
    idle = {stamp for found in every for stamp in found.objects} - logged.objects
    return Today(
        tag=wrapper.tag,
        root=root,
        digests={path: files.file_digest(path) for path in paths},
        rewritten=frozenset(path for path in paths if freshness.written_since(path, began)),
        compiled=logged.inputs,
        left_over=_left_over(idle, ran, root, began),
    )


def _lost_macros(linked: Collection[stamps.Stamp], env: Mapping[str, str]) -> Iterator[Unchecked]:
    """Yield each -D that the task or a makefile gives, and that reached no object."""
    asked = [env.get(name, "") for name in ("CFLAGS", "CXXFLAGS", "CPPFLAGS") if linked]
    texts = {"it is in `env`, and the build did not pass it on": " ".join(asked)}
    for path in {each.folder / name for each in linked for name in _MAKEFILES}:
        defaults = _DEFAULT_FLAGS.findall(files.read_text(path)) if path.is_file() else ()
        texts[f"the cell's flags replace a `?=` in {path.name} that has it"] = " ".join(defaults)
    given = {"-DNDEBUG", *(flag for stamp in linked for flag in stamp.flags)}
    for what, text in texts.items():
        for flag in sorted({*re.findall(r"(?<!\S)-D(?!_FORTIFY)[\w=]+(?!\S)", text)} - given):
            yield Unchecked(GapKind.NOT_RUN, f"{what}. Put it in `flags`", flag)


def _unread(
    build: OwnBuild, taken: Sequence[Sample], binaries: Sequence[Binary]
) -> Iterator[Unchecked]:
    target = build.target
    if target.stamper.lack and target.platform.wraps_compiler:
        what = f"its objects have no stamps: {target.stamper.lack}"
        yield Unchecked(GapKind.MAYBE_STALE, what, "the build")
    for each in binaries:
        if each.contents.unstamped is None and each.unit.tools:
            what = "it is stripped, so nothing shows what it was linked from"
            yield Unchecked(GapKind.UNCHECKED_CODE, what, each.unit.name)
    linked = {stamp for each in binaries for stamp in each.contents.stamps.objects}
    for stamp in stamps.read(build.wrapper.log).objects - linked if target.watched else ():
        replaces = any(name.startswith("_Zn") for name in stamp.symbols)
        if replaces and target.sanitizer.tools and stamp.source not in {s.source for s in linked}:
            what = "no program ran with its operator new. In an archive, the sanitizer's own wins"
            yield Unchecked(
                GapKind.UNCHECKED_CODE, what, files.relative(stamp.source, build.space.root)
            )
    read = {each.path for binary in binaries for each in binary.contents.stamps.inputs}
    yield from revision.left_over(build.space.root, read, build.wrapper.began)
    yield from _lost_macros(linked, build.config.cell.settings.env)
    if lost := sorted({name for sample in taken for name in sample.lost}):
        what = "the suite deleted or replaced these files before they could be read"
        yield Unchecked(GapKind.UNCHECKED_CODE, f"{what}: {some(lost, 3)}")
    for tool in () if target.watched else target.sanitizer.standing_alone:
        which = "those with checks" if tool.checks else "the project's own"
        yield Unchecked(
            GapKind.UNWATCHED, f"that the programs which ran are {which}: only Linux shows it"
        )


def _is_ours(binary: Binary, tool: Tool) -> bool:
    """Return whether its stamps show that all of it was compiled for the tool."""
    objects = binary.contents.stamps.objects
    off = any(each.suspect or switching_off(each.flags, tool.clang or "") for each in objects)
    return bool(objects) and binary.contents.unstamped == () and not off


def _in_what_ran(
    search: Inspection, build: OwnBuild, binaries: Sequence[Binary], audited: Sequence[str]
) -> Inspection:
    """Look for checks in the binaries that ran. One is enough, so the smallest go first."""
    tool, llvm = search.tool, build.target.tools.llvm
    linked = [each for each in binaries if tool.name in (each.unit.tools or ())]
    present = (each for each in linked if each.path.is_file())
    for each in sorted(present, key=lambda each: os.path.getsize(each.path)):
        of_a_jit = each.path.parent.parent == build.wrapper.folder
        if not tool.checks or instrumented.has_checks(llvm, each.path, tool, audited, of_a_jit):
            found = f"ran with {'checks of ' if tool.checks else ''}{tool.title}"
            return replace(
                search, units=(replace(each.unit, checks=frozenset({tool.name})),), found=found
            )
    if linked == binaries != [] and not audited and all(_is_ours(each, tool) for each in linked):
        what = f"it was built with {tool.title}, and has no access to check"
        idle = Unchecked(GapKind.UNCHECKED_CODE, what, linked[0].unit.name)
        return replace(search, needed=False, otherwise=idle)
    for each in linked:
        where = f" in {', '.join(audited)}" if audited else ""
        cause = (
            f"{each.unit.name} ran with the {tool.title} runtime linked, but no program that ran "
            f"has checks{where}. {_CURE}"
        )
        return replace(search, cause=cause)
    return search


def _in_what_was_built(search: Inspection, build: OwnBuild) -> Inspection:
    """Look for checks in the built objects, where nothing shows which programs ran."""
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
    """Return what a project's own build made. Checks must be in the `audited` functions."""
    target, space = build.target, build.space
    binaries = list({(b.unit, b.contents): b for each in taken for b in each.binaries}.values())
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
    processes = (each for sample in taken for each in sample.processes)
    callers = [each.path for each in binaries if each.unit.tools]
    # An installed copy of the project's own library is among its binaries.
    own = {os.path.basename(each.unit.name) for each in binaries}
    used = reach.libraries(processes, callers, target, space.root)
    units += (each for each in used if each.name not in own)
    unseen = not any(tool.checks for tool in target.sanitizer.tools)
    for each in binaries:
        units.append(each.unit)
        if each.has_plain_go:
            go = replace(each.unit, name=f"the Go half of {each.unit.name}", own_allocator=False)
            units.append(replace(go, tools=frozenset(), aliases=(each.unit.name,)))
        # A binary without the sanitizer is a gap as a whole.
        if (each.unit.tools or unseen) and target.stamper.path:
            units += contents.unstamped_units(each.contents)
    outside = (each.path for each in binaries if not each.path.is_relative_to(build.folder))
    counted = samples.for_coverage(build, binaries) if target.coverage else ()
    return OwnBuildAttempt(
        id=suffix,
        role=Role.CONTROL,
        inventory=Inventory(objects=tuple(counted)),
        stamps=held,
        today=today(build.wrapper, space.root, [found for _, found in held], outside),
        inspections=tuple(searches),
        units=tuple(units),
        unread=tuple(_unread(build, taken, binaries)),
    )

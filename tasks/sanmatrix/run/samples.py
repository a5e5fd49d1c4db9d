"""Gathers what the programs and libraries of a project's own build are made of, as they run."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, freshness, process
from sanmatrix.compile import opt_outs, stamps
from sanmatrix.compile.build import BUILD_TIMEOUT
from sanmatrix.compile.contents import Contents
from sanmatrix.compile.stamps import Stamp
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Origin, Process, Unit
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.frontends.unjudged import PROBE
from sanmatrix.process import schedule
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.sanitizers import audit


@dataclass(frozen=True, kw_only=True)
class Binary:
    """A program or a library of the project that ran."""

    # The file, or the witness's copy of it.
    path: Path
    unit: Unit
    contents: Contents
    # Whether Go compiled a part of it, with none of the cell's sanitizers.
    has_plain_go: bool = False


@dataclass(frozen=True, kw_only=True)
class Sample:
    """What one launch ran of the project."""

    # The launch, less the probes of a build system.
    seen: Observation
    binaries: tuple[Binary, ...] = ()
    # The processes of the project that the cell's tools watched.
    processes: tuple[Process, ...] = ()
    # The programs and libraries that were deleted or replaced before they could be read.
    lost: tuple[str, ...] = ()
    # Whether a sanitizer wrote a log.
    logged: bool = False


def _is_the_projects(build: OwnBuild, path: Path, name: Path) -> bool:
    """Say whether a program is the project's, by its place, its age or a cell's tag."""
    root, work, ours = build.space.root, build.folder, build.target.tools.store.folder / "tools"
    where = Path(os.path.realpath(name))
    if where.is_relative_to(work):
        # Cargo keeps build scripts and macros apart from what it builds for the target.
        return not any(where.is_relative_to(work / "target" / p) for p in ("debug", "release"))
    if where.is_relative_to(ours) or where.is_relative_to(build.wrapper.folder):
        return where.is_relative_to(build.wrapper.folder / "caught")
    if where.is_relative_to(root) or freshness.written_since(path, build.wrapper.began):
        between = (each for each in where.parents if not root.is_relative_to(each))
        if not any((folder / "pyvenv.cfg").exists() for folder in between):
            return True
    return stamps.is_tagged(path)


def library_name(path: str) -> str | None:
    found = re.search(r"[^/]+\.so(?=[.\d]*$)", path)
    return found[0] if found else None


def shown(build: OwnBuild, path: str) -> str:
    inside = Path(path).is_relative_to(build.folder)
    return "{dir}/" * inside + files.relative(path, build.folder if inside else build.space.root)


def _binary(build: OwnBuild, path: Path, name: str) -> Binary:
    target, read = build.target, build.reader.read(path, name)
    tools = {
        tool.name
        for tool in target.sanitizer.standing_alone
        if tool.wraps
        or (read.stamps.tags and tool.checks and not tool.attribute)
        or audit.links(path, tool)
    }
    unit = Unit(
        name=name,
        origin=Origin.SOURCE,
        tools=frozenset(tools),
        ran=True,
        own_allocator=audit.sets_rusts_allocator(target.tools.llvm.tool("llvm-nm"), path),
    )
    # Go keeps the settings of its build in the program.
    go = files.find_all(path, rb"\nbuild\t-(compiler=gc|asan=true|msan=true)\b")
    checked = any(f"{tool}=true".encode() in go for tool in tools)
    return Binary(path=path, unit=unit, contents=read, has_plain_go=bool(go) and not checked)


def _inputs(build: OwnBuild, words: Sequence[Path]) -> tuple[str, ...]:
    """Return the project's sources among a compiler's words, or else the first object it links."""
    given = (path for path in words if path.suffix in SUFFIXES and path.is_file())
    old = [path for path in given if not freshness.written_since(path, build.wrapper.began)]
    links = not any(path.suffix in SUFFIXES or PROBE.search(str(path)) for path in words)
    objects = [path for path in words if links and path.suffix == ".o"]
    return tuple(shown(build, str(path)) for path in old or objects[:1])


def sample(build: OwnBuild, launch: Launch, seen: Observation) -> Sample:
    """Call it when the launch has ended, before a later one can replace its programs."""
    tests = [p for p in seen.processes if not PROBE.search(p.program)]
    names = {name for each in tests for name in (each.program, *each.libraries.values())}
    # A harness may delete a program, or write the next one over it.
    copies = {each.copy: each.program for each in tests if each.copy}
    every = {**{os.path.realpath(name): name for name in names}, **copies}
    # A test may load an installed copy in place of the library that was built.
    made = (files.walk(top, build.space.root) for top in (build.folder, build.space.root))
    built = set(filter(None, map(library_name, itertools.chain(*made))))
    loaded = {name for each in tests if each.sanitized for name in each.libraries.values()}
    installed = {name for name in loaded if library_name(name) in built}
    by_content: dict[object, Binary] = {}
    for file, name in sorted(every.items(), key=lambda each: each[0] in copies):
        path = Path(file)
        if path.is_file() and (name in installed or _is_the_projects(build, path, Path(name))):
            key = files.file_digest(path)
            by_content[key] = by_content.get(key) or _binary(build, path, shown(build, name))
    for path in sorted({Path(name) for each in tests for name, _ in each.loaded.values()}):
        if path.is_file():
            by_content[path] = _binary(build, path, path.name)
    binaries = tuple(by_content.values())
    wrapped = any(tool.wraps for tool in build.target.sanitizer.tools)
    known = {each.unit.name: each for each in binaries}
    heaps = {
        tool.name for tool in build.target.sanitizer.tools if tool.has_a_heap and not tool.wraps
    }
    for test in tests:
        test.tested = bool(own_file := known.get(shown(build, test.program)))
        is_later = freshness.written_since(test.program, int((test.started + 0.001) * 1e9))
        if (
            own_file
            and own_file.contents.stamps.tags
            and test.witnessed
            and not (test.copy or is_later)
        ):
            test.hides_runtime = not test.sanitized and bool(heaps & (own_file.unit.tools or set()))
        by = test.parent
        if test.code and by and Path(by.program).is_relative_to(build.wrapper.folder):
            test.compiles = _inputs(build, [Path(test.cwd, word) for word in by.argv])
    own = tuple(p for p in tests if p.sanitized or (wrapped and p.tested))
    kept = set(copies.values())
    lost = [
        each.program
        for each in (tests if build.target.sanitizer.instrumenting else own)
        if os.path.isabs(each.program)
        and not (each.sanitized if each.program in kept else os.path.exists(each.program))
    ]
    lost += (name for name in loaded if not os.path.exists(name))
    return Sample(
        seen=replace(seen, processes=tests),
        binaries=binaries,
        processes=own,
        lost=tuple(shown(build, name) for name in lost),
        logged=launch.logs.is_dir() and any(launch.logs.iterdir()),
    )


def objects_in(folders: Sequence[Path], root: Path) -> list[Path]:
    """Return the objects, archives and libraries in the folders, whether or not they ran."""
    found = {Path(name) for folder in folders for name in files.walk(folder, root)}
    suffixes = (".o", ".obj", ".a", ".lib", ".rlib", ".so", ".dylib")
    return sorted(p for p in found if p.suffix in suffixes and not PROBE.search(p.as_posix()))


def _compiled_again(build: OwnBuild, stamp: Stamp) -> Path | None:
    target, output = build.target, build.space.new_scratch() / "again.o"
    flags = target.compile_flags(opt_outs.without_outputs(stamp.flags))
    argv = [str(target.tools.llvm.tool("clang")), *flags, *target.coverage_flags(), "-w", "-c"]
    # Its folder may be gone with it, and then held nothing that it needs.
    cwd = stamp.folder if stamp.folder.is_dir() else build.space.root
    argv += [str(stamp.source), "-o", str(output)]
    if process.run(argv, cwd=cwd, env=build.space.env, timeout=BUILD_TIMEOUT).ok:
        return output
    what = "its object is gone and it does not compile again, so coverage leaves it out"
    build.space.not_checked(GapKind.NOT_MEASURED, what, str(stamp.source))
    return None


def for_coverage(build: OwnBuild, ran: Sequence[Binary]) -> list[Path]:
    """Return what ran, other built files, and a new object of each source in neither."""
    root, wrapper = build.space.root, build.wrapper
    found = [each.path for each in ran]
    covered = {stamp.source for each in ran for stamp in each.contents.stamps.objects}
    for path in objects_in([build.folder, root], root):
        sources = {each.source for each in stamps.read(path).objects if each.tag == wrapper.tag}
        if new := {source for source in sources - covered if source.is_file()}:
            found.append(path)
            covered |= new
    logged = stamps.read(wrapper.earlier_log).objects | stamps.read(wrapper.log).objects
    gone = {
        each.source: each
        for each in sorted(logged, key=repr)
        if each.source not in covered and each.source.is_relative_to(root) and not each.facts
        if each.source.is_file() and not PROBE.search(each.source.as_posix())
    }
    again = schedule.mapped(
        lambda each: _compiled_again(build, each), gone.values(), build.space.jobs
    )
    return [*found, *filter(None, again)]

"""Finds the code that the checks did not reach: it never ran, or it ran without them."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile import stamps
from sanmatrix.compile.target import Target
from sanmatrix.facts.units import Origin, Process, Unit
from sanmatrix.folders import Folders
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.frontends.unjudged import PROBE
from sanmatrix.run.doubts import plain_libraries
from sanmatrix.run.samples import Sample, library_name, shown
from sanmatrix.sanitizers import audit

# The calls into these are checked, by the sanitizer or as those of a heap.
_OF_A_LANGUAGE = re.compile(r"lib((std)?c\+\+(abi)?|atomic|omp|archer|clang_rt|gc)\.")


def libraries(
    processes: Iterable[Process], callers: Sequence[Path], target: Target, root: Path
) -> Iterator[Unit]:
    """Yield each library without checks that the `callers` name, and that a process loaded."""
    if not (tool := target.sanitizer.instrumenting):
        return
    loaded = {name for each in processes if each.sanitized for name in each.libraries.values()}
    others = frozenset(each.name for each in target.sanitizer.tools if each is not tool)
    for path in plain_libraries((n for n in loaded if not _OF_A_LANGUAGE.search(n)), tool):
        named = re.escape(os.fsencode(path.name))
        if not path.is_relative_to(root) and any(files.find_all(each, named) for each in callers):
            yield Unit(name=path.name, origin=Origin.UNKNOWN, tools=others)


def plain(
    processes: Sequence[Process], case: str, target: Target, folders: Folders
) -> tuple[Unit, ...]:
    """Return what a program that sanmatrix built ran without the checks.

    That is the program itself, or else the programs and libraries that it used.
    """
    tool, ours = target.sanitizer.instrumenting, target.tools.store.folder / "tools"
    root, homes = folders.root, (f"{folders.root}/", f"{folders.working}/", f"{folders.output}/")
    if not (tool and processes):
        return ()
    if not (checked := [Path(each.program) for each in processes if each.sanitized]):
        return (Unit(name=case, origin=Origin.GENERATED, tools=frozenset()),)
    used = {each.program for each in processes if each.cwd and not each.sanitized}
    used.update(name for each in processes for name in each.libraries.values())
    own = {Path(name).resolve() for name in used if name.startswith(homes)}
    return *libraries(processes, checked, target, root), *(
        Unit(name=files.relative(path, root), origin=Origin.SOURCE, tools=frozenset())
        for path in sorted(own)
        if str(path).startswith(homes) and not path.is_relative_to(ours)
        if not (audit.links(path, tool) or stamps.is_tagged(path))
    )


def of_build(build: OwnBuild, taken: Sequence[Sample]) -> dict[str, bool]:
    """Return each program of the build and each source of its libraries, and whether it ran.

    A copy of a program that ran has run too. Outside `{dir}`, a program that another build left
    beside those counts, since make may skip it.
    """
    root, ours = build.space.root, build.folder
    ran = {s for sample in taken for b in sample.binaries for s in b.contents.stamps.objects}
    sources, is_whole = {stamp.source for stamp in ran}, not any(each.lost for each in taken)
    started = {Path(each.program) for sample in taken for each in sample.seen.processes}
    beside = {Path(each.program).parent for sample in taken for each in sample.processes}
    found = {}
    if name := build.config.cell.settings.runtime:
        lacking = [b.contents.lacks_runtime for sample in taken for b in sample.binaries]
        found[f"the runtime {name}"] = not (is_whole and all(lacking))

    def own(path: Path) -> set[stamps.Stamp]:
        made = build.reader.stamps_of(path).objects
        return {s for s in made if s.tag == build.wrapper.tag and s.source.is_relative_to(root)}

    for path in map(Path, itertools.chain(files.walk(ours, root), files.walk(root, root))):
        if path in started:
            found[shown(build, str(path))] = True
        elif path.is_symlink() or PROBE.search(path.as_posix()):
            continue
        elif path.suffix == ".a" or library_name(path.name):
            held = {s for s in own(path) if is_whole and stamps.NO_FUNCTION not in s.symbols}
            found |= {shown(build, str(each.source)): each.source in sources for each in held}
        elif _is_a_program(path) and (
            (held := own(path)) or (path.parent in beside and not path.is_relative_to(ours))
        ):
            found[shown(build, str(path))] = bool(held) and held <= ran
    return found


def _is_a_program(path: Path) -> bool:
    if not (os.access(path, os.R_OK | os.X_OK) and path.is_file()):
        return False
    with path.open("rb") as stream:
        return bool(re.match(rb"(?s)\x7fELF.*/ld-[\w-]+\.so", stream.read(4096)))

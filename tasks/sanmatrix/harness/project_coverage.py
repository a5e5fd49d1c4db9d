"""Finds the line maps of all that a project's own build compiled, for its coverage."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

from sanmatrix import process
from sanmatrix.compile import opt_outs, stamps
from sanmatrix.compile.build import BUILD_TIMEOUT
from sanmatrix.compile.stamps import Stamp
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness.project_binaries import PROBE, Binary, objects_in
from sanmatrix.records.gaps import GapKind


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


def objects(build: OwnBuild, ran: Sequence[Binary]) -> list[Path]:
    """What ran, what else lies in the tree, and a new object of each source that is in neither."""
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
    with futures.ThreadPoolExecutor(build.space.jobs) as pool:
        again = pool.map(lambda stamp: _compiled_again(build, stamp), gone.values())
        return [*found, *filter(None, again)]

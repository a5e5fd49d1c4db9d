"""Names what went wrong in a set-up that succeeded, which belongs to no case."""

from __future__ import annotations

import re
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts.gaps import GapKind
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.parsers import llvm
from sanmatrix.workspace import Workspace

# Where CMake, Autoconf, Meson and the cc crate try the compiler out. That is no code of a project.
PROBE = re.compile(
    r"/(cmTC_|(CMakeScratch|CMakeTmp|CompilerId[A-Z]\w*|meson-private)/"
    r"|(conftest|flag_check)(\.\w+)?$)"
)
_REJECTED = re.compile(r"(?m)^([\w./+-]{1,200}):\d+:\d+: (?:fatal )?error: ")
# CMake's own variables are often given for a language that the project does not have.
_UNUSED = re.compile(r"specified variables were not used by the project:\s+((?:\S+\n +)*\S+)")


def say_reports(space: Workspace, name: str, log: str, folder: Path | None) -> None:
    """Make a gap of each report in `log` and `folder`, except those of a build system's probes."""
    reports = llvm.parse_output(log.splitlines()).reports
    for path in sorted(folder.glob("*")) if folder else ():
        reports += llvm.parse(files.lines(path)).reports
    for source in dict.fromkeys(_REJECTED.findall(log)):
        if (space.root / source).is_file() and not PROBE.search(f"/{source}"):
            what = f"it went on although {files.relative(source, space.root)} did not compile"
            space.not_checked(GapKind.NOT_JUDGED, what, name)
    for unused in (n for n in " ".join(_UNUSED.findall(log)).split() if not n.startswith("CMAKE_")):
        space.not_checked(GapKind.NOT_RUN, "CMake says that nothing uses it", f"-D{unused}")
    for finding in findings.distinct(findings.to_finding(each, space.root) for each in reports):
        if not any(PROBE.search(f"/{each.file or each.module}") for each in finding.frames):
            what = f"a program that it ran had a {finding.kind} at {finding.place}"
            space.not_checked(GapKind.NOT_JUDGED, what, name)

"""Names the reports of programs that a set-up ran, which belong to no case."""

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


def say_reports(space: Workspace, name: str, log: str, folder: Path | None) -> None:
    """Make a gap of each report in `log` and `folder`, except those of a build system's probes."""
    reports = llvm.parse_output(log.splitlines()).reports
    for path in sorted(folder.glob("*")) if folder else ():
        reports += llvm.parse(files.lines(path)).reports
    for finding in findings.distinct(findings.to_finding(each, space.root) for each in reports):
        if not any(PROBE.search(f"/{each.file or each.module}") for each in finding.frames):
            what = f"a program that it ran had a {finding.kind} at {finding.place}"
            space.not_checked(GapKind.NOT_JUDGED, what, name)

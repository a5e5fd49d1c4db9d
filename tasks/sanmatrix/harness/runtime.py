"""Gets a cell its runtime: built for that cell, and refused unless it is instrumented."""

from __future__ import annotations

from collections.abc import Sequence

from sanmatrix import files
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.runtime import install
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.compile.target import Target
from sanmatrix.errors import EvidenceError
from sanmatrix.evidence import archives
from sanmatrix.matrix import Cell, expand
from sanmatrix.matrix.settings import RuntimeSettings
from sanmatrix.sanitizers.audit import Member


def build(run: AnyRun, cell: Cell) -> Runtime:
    """The library of a `runtime` cell. Raises `EvidenceError` if it is not instrumented."""
    target, settings = Target.of(cell, run.target.tools), cell.settings_as(RuntimeSettings)

    def audit(members: Sequence[Member], made: Build) -> None:
        seen = archives.inspect(members, target.sanitizer, settings.uninstrumented)
        if seen.refusal:
            raise EvidenceError(f"the runtime {cell.task} is not instrumented: {seen.refusal}.")
        made.caveats += seen.not_checked
        made.facts["audit"] = {"members": seen.members, "members_with_checks": seen.with_checks}

    runtime = install.build(cell, target, run.space, run.cache, audit)
    for gap in runtime.built.caveats:
        run.space.not_checked(gap)
    target.tools.used["runtime"] = {
        "archive": files.relative(runtime.path, run.space.root),
        "sha256": files.file_digest(runtime.path),
        **runtime.built.facts["audit"],
    }
    return runtime


def named_by(run: AnyRun) -> Runtime | None:
    """The runtime that the cell's task names."""
    if run.settings.runtime is None:
        return None
    task, cell = run.matrix.tasks[run.settings.runtime], run.cell
    point = {"sanitizer": cell.sanitizer, "opt": cell.opt, "platform": cell.platform}
    needed = expand.cell_at(run.matrix, task, point)
    if needed.absent and not run.target.sanitizer.instrumenting:
        run.space.not_checked(f"the runtime: {needed.name} is excluded, so the plain one is used")
        needed = expand.cell_at(run.matrix, task, {**point, "sanitizer": "none"})
    if needed.absent:
        raise EvidenceError(f"this cell needs {needed.name}, which is excluded: {needed.absent}")
    try:
        return build(run, needed)
    except BuildError as error:
        raise EvidenceError(
            f"the runtime {task.name} did not build: {error}\n{error.tail}"
        ) from None

"""Gets a cell its runtime: built for that cell, and refused unless it is instrumented."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cell.own_build import today
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile import instrumented
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.compile.runtime import Runtime, build_archive
from sanmatrix.compile.stamps import Stamps
from sanmatrix.compile.target import Target
from sanmatrix.compile.wrapper.install import Wrapper
from sanmatrix.errors import EvidenceError
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.judge import code, stale
from sanmatrix.matrix import Cell, expand, placeholders
from sanmatrix.matrix.settings import RuntimeSettings
from sanmatrix.sanitizers.audit import Member, sets_rusts_allocator
from sanmatrix.stored import ownership
from sanmatrix.workspace import Workspace


def _places(cell: Cell, target: Target, space: Workspace) -> list[Path]:
    """Return where the archive is installed. Raises if someone else's file lies there."""
    default = target.platform.archive.format(f"{cell.task}_{target.sanitizer.name}")
    given = cell.settings_as(RuntimeSettings).install_as or default
    asked = Path(placeholders.fill(given, {**target.placeholders(space), "opt": cell.opt}))
    folder = space.folders.output / "runtime" / (cell.name + "+coverage" * target.coverage)
    places = [ownership.claim(folder / asked.name, space.root, "archive")]
    if "/" in given.replace("\\", "/") or asked.parent != Path():
        cure = f"Name another file in {cell.key('install_as')}."
        places.append(ownership.claim(space.root / asked, space.root, "archive", cure))
    return places


def build(run: AnyRun, cell: Cell) -> Runtime:
    """Build a `runtime` cell's library. Raises `EvidenceError` if it is not instrumented."""
    cell = replace(cell, heaps=run.cell.heaps)
    target = Target.of(cell, run.target.tools, coverage=run.target.coverage)
    settings = cell.settings_as(RuntimeSettings)

    def audit(
        archive: Path, members: Sequence[Member], found: Stamps, made: Build, wrapper: Wrapper
    ) -> None:
        sets = sets_rusts_allocator(target.tools.llvm.tool("llvm-nm"), archive)
        whole = Unit(name=cell.task, origin=Origin.RUNTIME, own_allocator=sets)
        if said := stale.stale(found, today(wrapper, run.space.root, [found])):
            raise EvidenceError(f"the runtime {cell.task} {said}")
        units = list(instrumented.units(target, archive, Origin.RUNTIME, members))
        from_c = sum(not (each.facts or each.suspect) for each in found.objects)
        if refusal := code.refusal(units, target.sanitizer, settings.uninstrumented, from_c):
            raise EvidenceError(f"the runtime {cell.task} is not instrumented: {refusal}.")
        own = [unit for unit in units if unit.origin is Origin.RUNTIME]
        made.units = [*(replace(unit, origin=Origin.RUNTIME) for unit in made.units), whole, *own]
        checked = sum(bool(unit.checks) for unit in own)
        made.facts["audit"] = {"members": len(own), "members_with_checks": checked}

    copies = _places(cell, target, run.space)
    runtime = build_archive(cell, target, run.space, run.cache, copies[0].name, audit)
    files.marked(copies[0].parent)
    for copy in copies:
        if files.file_digest(copy) != files.file_digest(runtime.path):
            files.copy_atomic(runtime.path, copy)
    built = {
        "archive": files.relative(copies[0], run.space.root),
        "sha256": files.file_digest(runtime.path),
        **runtime.built.facts["audit"],
    }
    # The first is the cell's own, and later ones are for a comparison.
    target.tools.used.setdefault("runtime", built)
    return runtime


def cell_for(run: AnyRun, **changes: str) -> Cell | None:
    """Return the cell of the runtime that the run's task names, if it names one."""
    if run.settings.runtime is None:
        return None
    task, cell = run.matrix.tasks[run.settings.runtime], run.cell
    # An axis that only the runtime has, has one value. Its LLVM is always the cell's.
    point = {axis: cell.point.get(axis, values[0]) for axis, values in task.axes.items()}
    point.pop("llvm", None)
    point |= {"llvm": cell.llvm} if cell.llvm else {}
    return expand.cell_at(run.matrix, task, point | changes)


def named_by(run: AnyRun) -> Runtime | None:
    """Build the runtime that the cell's task names, if it names one."""
    if (needed := cell_for(run)) is None:
        return None
    if needed.absent and not run.target.sanitizer.instrumenting:
        what = f"{needed.name} is excluded, so the plain one is used"
        run.space.not_checked(GapKind.UNCHECKED_CODE, what, "the runtime")
        needed = cell_for(run, sanitizer="none") or needed
    if needed.absent:
        raise EvidenceError(f"this cell needs {needed.name}, which is excluded: {needed.absent}")
    try:
        return build(run, needed)
    except BuildError as error:
        said = error.kept(run.space.results / "runtime.log", run.space.root)
        raise EvidenceError(f"the runtime {needed.task} did not build: {error}\n{said}") from None

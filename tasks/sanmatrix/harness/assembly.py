"""Puts a cell's harness together: for the cell itself, or for other values of its axes."""

from __future__ import annotations

from dataclasses import replace

from sanmatrix.cases import discovery, known
from sanmatrix.cases.expectations import Expectations
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile import variables
from sanmatrix.compile.runtime.install import Runtime
from sanmatrix.events import Event
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.frontends.registry import FrontEnds
from sanmatrix.harness import runtime
from sanmatrix.harness.programs import Harness
from sanmatrix.matrix import placeholders
from sanmatrix.matrix.axes import Point
from sanmatrix.matrix.entries import Expect
from sanmatrix.records.gaps import Unchecked
from sanmatrix.run.execute import Executor


def front_ends(
    run: AnyRun, linked: Runtime | None = None, own_build: placeholders.Values | None = None
) -> FrontEnds:
    """`own_build` holds the further placeholders of a project that builds itself."""
    values = {
        **run.values,
        **({"runtime": str(linked.path)} if linked else {}),
        **(own_build or {}),
    }
    if own_build is None:
        values["setup"] = str(discovery.setup_folder(run.matrix, run.cell))
    config = BuildConfig(
        cell=run.cell,
        target=run.target,
        space=run.space,
        cache=run.cache,
        values=variables.with_flags(run.cell, run.target, values),
        runtime=linked,
        flags_from_env=own_build is not None,
    )
    return FrontEnds(config, run.matrix.compilers.values())


def harness(
    run: AnyRun,
    linked: Runtime | None = None,
    own_build: placeholders.Values | None = None,
    *,
    expect: Expect | None = None,
    leaks: bool = True,
) -> Harness:
    defaults = known.run_options(run.cell, under_a_runner=own_build is not None)
    return Harness(
        front_ends=front_ends(run, linked, own_build),
        executor=Executor(run.cell, run.target, run.space, defaults, leaks=leaks),
        expectations=Expectations(run.cell, expect or Expect(), run.space.root),
        rerun=run.rerun,
        profiles=run.space.new_scratch(),
    )


def without_gaps(run: AnyRun) -> AnyRun:
    """The run, with its logs and its gaps kept out of the record."""

    def emit(event: Event) -> None:
        if not isinstance(event, Unchecked):
            run.space.emit(event)

    return replace(run, space=replace(run.space, results=run.space.new_scratch(), emit=emit))


def harness_at(run: AnyRun, own: Harness, point: Point) -> Harness:
    """The harness `own` of the run's cell, under other values of some axes.

    Another opt level reaches only the programs and what is compiled with them: the runtime and the
    entries of `cases` stay those of the cell's own level.
    """
    run = without_gaps(run)
    level, other = run.at({**point, "opt": run.cell.opt}), run.at(point)
    other.target.tools.llvm.require_runtimes(other.target.sanitizer)
    same = level.cell == run.cell
    linked = own.front_ends.config.runtime if same else runtime.named_by(level)
    expectations = Expectations(level.cell, own.expectations.expect, run.space.root)
    return replace(harness(other, linked), expectations=expectations)

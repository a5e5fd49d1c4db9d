"""The programs of a task as a whole: reading them, their controls, and what they left out."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cases import discovery
from sanmatrix.cell import checking, compilers, controls, heaps, own_build
from sanmatrix.cell.compilers import Audit
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.journal import Work
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile import instrumented, opt_outs
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError, UnsupportedError
from sanmatrix.facts.gaps import GapKind
from sanmatrix.judge import requests
from sanmatrix.judge.attempts import Attempt, BuildAttempt, Measurement, Obstructed
from sanmatrix.judge.cell import SOURCES
from sanmatrix.judge.expected import Terms
from sanmatrix.judge.inventory import Inventory
from sanmatrix.run import coverage
from sanmatrix.sanitizers.table import RACES

_EDITS_FLAGS = "CCC_OVERRIDE_OPTIONS"


def program_ids(run: AnyRun, harness: Harness) -> list[str]:
    ids = discovery.program_ids(run.matrix, run.cell)
    outputs = harness.expectations.outputs_among(ids)
    return [case for case in ids if case not in outputs]


def read(harness: Harness, ids: Sequence[str]) -> tuple[list[Program], list[Obstructed]]:
    """Return the programs, and the files that cannot be read as programs."""
    programs, broken = [], []
    for case in ids:
        try:
            programs.append(harness.program(case))
        except (ConfigError, OSError, UnicodeError) as error:
            broken.append(Obstructed(id=case, why=str(error)))
    refusals = [each.unsupported for each in {program.front_end for program in programs}]
    if refusals and all(refusals) and not broken:
        raise UnsupportedError("; ".join(sorted(map(str, refusals))) + ".")
    return programs, broken


def prepare(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> list[Work] | None:
    """Get ready to run `programs`, and return the controls that they call for.

    If what all of them link does not build, that becomes the cell's one case, and None is returned.
    """
    try:
        return _prepare(run, harness, programs)
    except BuildError as error:
        failure = checking.failure_of(error, run.space.results / "sources.log", run.space.root)
        failure = replace(failure, message=f"what every program links did not build: {error}")
        run.journal.add(BuildAttempt(id=SOURCES, failure=failure, rerun=run.rerun()))
        return None


def _of_the_task(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> Sequence[Program]:
    """Return all programs of the task, also in a shard or a narrowed run."""
    in_part = run.request.narrowed or run.request.shard
    return read(harness, program_ids(run, harness))[0] if in_part else programs


def _prepare(run: AnyRun, harness: Harness, programs: Sequence[Program]) -> list[Work]:
    key, cells = run.cell.key("controls"), run.matrix.siblings(run.cell)
    planted = controls.read_own(harness, run.settings.controls, key, cells)
    in_use = harness.prepare([*programs, *planted])
    supplied, audits = controls.supplied_by(harness, in_use), []
    for front_end in in_use:
        linked = Inventory.of_linkage(harness.front_ends.linkage_of(front_end))
        run.journal.add(Attempt(inventory=linked))
        own = controls.read_compilers(harness, front_end)
        if front_end.compiler and not front_end.generates_ir:
            every = [p for p in _of_the_task(run, harness, programs) if p.front_end is front_end]
            audits += Audit(harness, front_end.compiler).work(own, every)
        else:
            planted += own
    further = [each for each in harness.prepare(planted) if each not in in_use]
    supplied += [each.controls(leak=False) for each in further]
    return [*controls.shipped(harness, supplied), *controls.own(harness, planted), *audits]


def review(run: AnyRun, harness: Harness, programs: Sequence[Program], ids: Sequence[str]) -> None:
    """Say what the finished cases leave out. `ids` are all programs of the task."""
    space, done = run.space, run.journal.cases

    def others() -> list[Program]:
        used = {p.front_end for p in programs}
        planted = [p for each in used for p in controls.read_compilers(harness, each)]
        return [*planted, *_of_the_task(run, harness, programs)]

    for attempt in list(compilers.acceptances(harness, programs, done, others)):
        run.journal.add(attempt)
    for each in (each for each in harness.compilers.values() if each.samples):
        taken = list(each.samples.values())
        run.journal.add(own_build.attempt(each.build, taken, suffix=f"/{each.name}"))
    for front_end in dict.fromkeys(p.front_end for p in programs):
        if front_end.compiler and not front_end.generates_ir:
            own = [p for p in harness.ran if p.front_end is front_end]
            audit = Audit(harness, front_end.compiler)
            planted = controls.read_compilers(harness, front_end)
            for gap in (*audit.unchecked_programs(own, planted), *audit.unchecked_sources(own)):
                space.emit(gap)
    for stray in harness.expectations.strays(ids):
        space.emit(stray)
    for program in programs:
        for what in program.expected.caveats:
            space.not_checked(GapKind.OUTPUT_NOT_COMPARED, what, program.id)


def _uses_threads(run: AnyRun) -> bool:
    """Say whether a rule, a file of the project or something that ran names the pool's size."""
    root, compilers, own = run.space.root, run.matrix.compilers.values(), run.settings.threads_env
    rules = (*run.matrix.overrides, *run.settings.cases, *(w for c in compilers for w in c.when))
    if any("threads" in rule.where for rule in rules):
        return True
    processes = (each for _, each in run.journal.inventory.processes if own)
    ran = {name for p in processes for name in (p.copy or p.program, *p.libraries.values())}
    # The matrix names `threads_env` without reading it.
    named = rb"SANMATRIX_THREADS|\{threads\}"
    either = named + b"|" + re.escape(own.encode()) if own else named
    every = filter(Path.is_file, map(Path, itertools.chain(ran, files.walk(root, root))))
    found = (files.find_all(p, named if p == run.matrix.path else either) for p in every)
    return bool(own and not run.target.watched) or any(found)


def close(run: AnyRun, harness: Harness, *profiles: Path) -> None:
    """Give the judge the terms of the accounts, and the lines that `profiles` say were reached."""
    target, journal, root = run.target, run.journal, run.space.root
    if linked := harness.front_ends.config.runtime:
        journal.add(Attempt(inventory=Inventory.of_linkage(linked.linkage)))
        excused = (*linked.uninstrumented, *journal.excuses.uninstrumented)
        journal.excuses = replace(journal.excuses, uninstrumented=excused)
    prebuilt = journal.inventory.prebuilt if any(t.checks for t in target.sanitizer.tools) else ()
    units = tuple(instrumented.prebuilt(target, path, root) for path in prebuilt)
    units += tuple(opt_outs.in_rust(root) if "rust" in target.tools.used else ())
    journal.add(Attempt(inventory=Inventory(units=units)))
    journal.add(heaps.attempt(run))
    if target.sanitizer.tools and _EDITS_FLAGS in run.settings.env:
        run.space.not_checked(GapKind.WEAKENED, "it changes clang's flags unseen", _EDITS_FLAGS)
    if (run.cell.threads or 1) > 1 and not _uses_threads(run):
        name = run.settings.threads_env or "SANMATRIX_THREADS"
        what = f"no file of the project names {name}. Set `threads_env` to what it reads"
        run.space.not_checked(GapKind.NOT_RUN, what, f"{run.cell.threads} threads")
    inventory, executor = journal.inventory, harness.executor
    given = list(map(str, executor.suppressions.values()))
    races = not requests.unreportable(RACES, run.matrix.siblings(run.cell))
    pool = ("SANMATRIX_THREADS", run.settings.threads_env or "") * ((run.cell.threads or 1) > 1)
    asked = target.sanitizer, target.opt, executor.options, executor.rules
    journal.expect(terms=Terms(*asked, given, races, variables=(*run.settings.env, *pool)))
    files.write_json(run.space.results / "inventory.json", inventory.as_json(), indent=None)
    if not target.coverage:
        return
    patterns, key = run.settings.coverage, run.cell.key("coverage")
    chosen = None if isinstance(patterns, bool) else set(globs.find(root, patterns, key))

    def wanted(name: str) -> bool:
        if chosen is not None:
            return name in chosen
        return not (os.path.isabs(name) or files.output_around((root / name).parent, root))

    every = [*inventory.objects, *([linked.path] if linked else [])]
    folders = [harness.profiles, *profiles]
    measured = coverage.measure(target.tools.llvm, run.space, every, folders, wanted)
    for name in sorted((chosen or set()) - measured.keys() - {u.name for u in inventory.units}):
        if unbuilt := coverage.of_unbuilt(root / name):
            what = "nothing built it, so each of its statements counts as missed"
            run.space.not_checked(GapKind.NOT_MEASURED, what, name)
            measured[name] = unbuilt
    journal.add(Measurement(coverage=measured))

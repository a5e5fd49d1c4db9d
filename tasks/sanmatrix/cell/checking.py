"""Takes one program through its build and its runs. Cases and controls both go through here."""

from __future__ import annotations

import functools
import os
import re
import shutil
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases import diagnostics
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.facts import Finding
from sanmatrix.facts.gaps import GapKind
from sanmatrix.frontends.base import Product
from sanmatrix.judge import known, programs, runs
from sanmatrix.judge.attempts import (
    Attempt,
    BuildFailure,
    Comparison,
    Inapplicable,
    Obstructed,
    ProgramAttempt,
)
from sanmatrix.judge.inventory import Inventory, total
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.matrix import axes
from sanmatrix.process import Finished
from sanmatrix.run import compilations, reach
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.compilations import Compilation
from sanmatrix.run.launch import Launch, Observation

_HINTS = {
    r'(?m)undefined (symbol: main$|reference to `main.)|"_main", referenced': (
        ". It has no main: list it in the task's `sources` or `exclude`"
    ),
    "file not found": '. A folder of headers goes in the task\'s flags, as "-Iinclude"',
    "undefined symbol": ". What the programs share goes in the task's sources, and -l in its flags",
}


def failure_of(error: BuildError, log: Path, root: Path) -> BuildFailure:
    """Keep the log of a build that failed, and return its facts."""
    return BuildFailure(
        message=str(error),
        detail=error.kept(log, root),
        rejected=error.rejected,
        hung=error.hung,
        broke_down=error.broke_down,
    )


def check(harness: Harness, program: Program) -> Attempt:
    if reason := harness.skip_reason(program):
        return Inapplicable(id=program.id, role=program.role, why=reason)
    start = time.monotonic()
    kept = CaseFiles(harness.space.results, program.id, "controls" if program.control else "cases")
    through = None if program.control else harness.compilation(program.front_end, harness.profiles)
    try:
        attempt: Attempt = _attempt(harness, program, through, kept)
    except (ConfigError, UnicodeError) as error:
        attempt = Obstructed(why=str(error))
    for launch, seen in through.runs if through else ():
        if through and any(
            not f.known for f in known.mark(harness.excuses.known, program.id, seen.findings)
        ):
            kept.logs(launch)
            attempt = replace(attempt, replay=kept.replay(through.compiler.executor, launch))
            break
    if through:
        through.clear()
    return replace(
        attempt,
        id=program.id,
        role=program.role,
        seconds=time.monotonic() - start,
        rerun=harness.rerun(*program.narrowing),
        files=kept.if_any,
    )


def _attempt(
    harness: Harness, program: Program, through: Compilation | None, kept: CaseFiles
) -> Attempt:
    expected, source = program.expected, replace(program.source, through=through)
    # With no text to expect, any orderly failure of its compiler would be a rejection.
    if (
        not through
        and harness.target.witness
        and (expected.compile_fail == "" or program.transient)
    ):
        watched = functools.partial(compilations.watched, harness.target.witness, harness.space)
        source = replace(source, through=watched)
    try:
        built: Product | BuildError = harness.build(replace(program, source=source))
    except BuildError as error:
        built = error
    attempt = ProgramAttempt(
        id=program.id,
        expected=expected,
        unsaid=diagnostics.unsaid(expected, built.log, source.path),
        compilations=tuple(seen for _, seen in through.runs) if through else (),
    )
    if isinstance(built, BuildError):
        failure = failure_of(built, kept.path("build.log"), harness.space.root)
        hints = (hint for sign, hint in _HINTS.items() if re.search(sign, built.tail))
        named, place = diagnostics.places(built.last_words, source.path)
        failure = replace(failure, names_the_source=named, place=place)
        hint = "" if program.control else next(hints, "")
        return replace(attempt, failure=replace(failure, hint=hint))
    if attempt.unsaid:
        kept.write({"build.log": built.log.encode(errors="replace")})
    program = replace(program, product=built)
    try:
        if expected.compile_fail is None:
            if program.front_end.compiler and not (program.control or program.transient):
                harness.ran.append(program)
            attempt = _compared(
                harness, _run(harness, attempt, program, built, kept), program, kept
            )
    except ToolError as error:
        return Obstructed(why=str(error))
    finally:
        if program.transient:
            built.discard()
    return attempt


def _located(harness: Harness, program: Program, finding: Finding) -> Finding:
    """Tie a finding that has no source line to its program, since all have a `main`."""
    own = next((frame for frame in finding.frames if not frame.inlined), None)
    in_ir = own is not None and own.in_ir and not own.unit
    function = own.function if own else finding.function
    if (finding.file and not in_ir) or harness.front_ends.is_shared(function):
        return finding
    narrower, file = files.digest(finding.identity, program.id)[:16], finding.file or program.id
    if finding.likeness:
        return replace(finding, file=file, likeness=narrower)
    broader = finding.broader and files.digest(finding.broader, program.id)[:16]
    narrower = finding.fingerprint if finding.cause else narrower
    return replace(finding, file=file, fingerprint=narrower, broader=broader)


def _run(
    harness: Harness, attempt: ProgramAttempt, program: Program, product: Product, kept: CaseFiles
) -> ProgramAttempt:
    """Run the program as often as asked, and keep the first run of each outcome."""
    first: dict[object, tuple[Case, Launch, Observation]] = {}
    times: Counter[object] = Counter()
    inventory = Inventory() if program.control else Inventory.of_product(product)
    for _ in range(program.repeat):
        seen = harness.executor.execute(launch := harness.launch(program, product))
        notes = tuple(note.replace(f"{harness.space.root}/", "") for note in seen.notes)
        found = tuple(_located(harness, program, each) for each in seen.findings)
        seen = replace(seen, findings=found, notes=notes)
        ran = (
            Inventory.of_control(seen, program.expected.finding)
            if program.control
            else Inventory.of_run(program.id, seen)
        )
        if not program.control:
            plain = reach.plain(seen.processes, program.id, harness.target, harness.space.folders)
            ran = replace(ran, units=plain)
        inventory = total([inventory, ran])
        case = programs.of_run(program.id, seen, program.expected, harness.excuses)
        times[like := (case.status, notes, *(each.identity for each in found))] += 1
        if first.setdefault(like, (case, launch, seen))[1] is not launch:
            shutil.rmtree(launch.scratch, ignore_errors=True)
        if program.until_failure and case.status is not Status.PASSED:
            break
    case, launch, seen = min(first.values(), key=lambda each: runs.gravity(each[0]))
    replay, homes = None, (harness.space.root, program.source.path.parent)
    for name in {name for each in seen.processes for name in each.missed if name[:1] != "/"}:
        if launch.cwd not in homes and any(os.path.isfile(home / name) for home in homes):
            what = f"it did not find {name} in its working folder. Set `cwd`"
            harness.space.not_checked(GapKind.NOT_RUN, what, program.id)
    if program.keep or case.status is not Status.PASSED:
        kept.logs(launch, seen.finished)
        replay = kept.replay(harness.executor, launch, product)
    held = []
    for key, (_, launch, seen) in first.items():
        shutil.rmtree(launch.scratch, ignore_errors=True)
        found = (
            kept.renamed(seen.findings, product, harness.space.root) if replay else seen.findings
        )
        held.append((replace(seen, findings=found), times[key]))
    return replace(
        attempt,
        runs=tuple(held),
        repeated=program.repeat > 1,
        reused=product.reused,
        builds=() if program.control else (harness.identity(program, product),),
        inventory=inventory,
        caveats=(*harness.caveats(product), *program.expected.caveats),
        replay=replay,
    )


def _compared(
    harness: Harness, attempt: ProgramAttempt, own: Program, kept: CaseFiles
) -> ProgramAttempt:
    if not (side := harness.other) or own.control or own.expected.finding:
        return attempt
    here = axes.spelled({axis: harness.cell.point[axis] for axis in harness.point})
    comparison = Comparison(here=here, there=axes.spelled(harness.point))
    other = side.program(own.id)
    runs_there = not side.skip_reason(other) and other.expected.compile_fail is None
    if not (runs_there and programs.is_comparable(harness.judged(attempt))):
        return replace(attempt, comparison=comparison)
    try:
        other = replace(other, product=(product := side.build(other)))
    except BuildError as error:
        failure = failure_of(error, kept.path("build.log"), harness.space.root)
        return replace(attempt, comparison=replace(comparison, failure=failure))
    rounds: list[tuple[Finished, Finished]] = []
    while programs.wants_another(rounds):
        ours, theirs = harness.observe(own), side.observe(other)
        rounds.append((ours.finished, theirs.finished))
        comparison = replace(comparison, findings=theirs.findings)
    builds = (*attempt.builds, side.identity(other, product))
    if own.transient:
        product.discard()
    return replace(attempt, builds=builds, comparison=replace(comparison, rounds=tuple(rounds)))

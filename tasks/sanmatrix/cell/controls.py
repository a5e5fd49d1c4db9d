"""Takes controls down the path of the cell's programs: their link, flags, runtime and options."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from dataclasses import replace

from sanmatrix import globs
from sanmatrix.cases import directives, discovery
from sanmatrix.cell import checking
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.journal import Work
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import ConfigError, some
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.frontends.base import FrontEnd, Planted
from sanmatrix.frontends.rust import heap_of_runtime
from sanmatrix.judge import requests
from sanmatrix.judge.attempts import Attempt, Inapplicable, ProgramAttempt, Role
from sanmatrix.judge.inventory import Inventory
from sanmatrix.judge.verdict import Status
from sanmatrix.matrix import Cell

# A task's timeout may be shorter than the symbolizer needs for a report.
_MIN_TIMEOUT = 60
_HIDDEN = "link-time optimisation has hidden its allocator"


def as_control(harness: Harness, program: Program, role: Role = Role.CONTROL) -> Program:
    timeout = max(program.expected.timeout or harness.cell.settings.timeout, _MIN_TIMEOUT)
    only_finding = program.expected.finding is not None
    expected = replace(program.expected, timeout=timeout, only_finding=only_finding)
    return replace(program, role=role, expected=expected)


def _program(harness: Harness, planted: Planted) -> Program:
    expected = replace(directives.read(planted.source.path, planted.id), finding=planted.finding)
    source, front_end = planted.source, planted.front_end
    program = Program(id=planted.id, source=source, front_end=front_end, expected=expected)
    return as_control(harness, program)


def _linked(harness: Harness, program: Program) -> Attempt:
    """Check a control with as much of what its front end's programs link as it can take.

    That code may bring a `main`, or need symbols that only those programs define. The linker is
    then told to pass over both. A control never goes without what a runtime asks of the link.
    """
    attempt, front_ends = checking.check(harness, program), harness.front_ends
    if harness.judged(attempt).status is not Status.BUILD_ERROR:
        return attempt
    whole, runtime = front_ends.linkage_of(program.front_end), front_ends.runtime
    lenient = whole + Linkage(libraries=harness.target.platform.lenient_link_flags)
    tried = checking.check(harness, replace(program, linkage=lenient))
    ran = harness.judged(tried).status not in (Status.BUILD_ERROR, Status.CRASH)
    # Without a program of its own, the linked code may not even start.
    if ran and _starts(harness, program, lenient):
        return tried
    for linkage in (runtime, Linkage(libraries=runtime.libraries[1:])):
        if harness.judged(
            alone := checking.check(harness, replace(program, linkage=linkage))
        ).facts:
            what = "they do not link with the task's own code, which could hide a report"
            place = f"the controls of {program.front_end.name}"
            return replace(alone, gaps=(Unchecked(GapKind.NOT_MEASURED, what, place),))
    return attempt


def _starts(harness: Harness, program: Program, linkage: Linkage) -> bool:
    """Return whether the front end's clean program passes with this linkage."""
    every = program.front_end.controls(leak=False)
    clean = next(each for each in every if not (each.finding or each.exits_wrongly))
    trial = replace(_program(harness, clean), id=f"{program.id}/clean", linkage=linkage)
    return not harness.judged(checking.check(harness, trial)).is_red


def _check_planted(harness: Harness, planted: Planted) -> Attempt:
    # What a planted bug of the package was caught in says nothing of the project's heaps.
    attempt = replace(_linked(harness, _program(harness, planted)), inventory=Inventory())
    if isinstance(attempt, ProgramAttempt):
        attempt = replace(
            attempt, blind_spot=planted.blind_spot, known_hang=harness.target.known_hang
        )
    return replace(attempt, role=Role.WRONG_EXIT) if planted.exits_wrongly else attempt


def supplied_by(harness: Harness, front_ends: Sequence[FrontEnd]) -> list[list[Planted]]:
    """Return each front end's controls. Only one gets a leak, and each that links own code."""
    every, leak = [], harness.executor.leaks
    for each in front_ends:
        every.append(
            each.controls(leak=leak or (harness.executor.leaks and bool(each.linkage.words)))
        )
        leak &= not every[-1]
    return every


def shipped(harness: Harness, supplied: Sequence[list[Planted]] = ()) -> list[Work]:
    """Return the work for the `supplied` controls, or for those in C if there are none."""
    front_ends = harness.front_ends
    planted: list[Planted] = []
    for controls in supplied:
        # Several front ends may take the controls of one language, each down its own path.
        taken = {each.id for each in planted} & {each.id for each in controls}
        planted += [
            replace(each, id=f"{each.id}/{each.front_end.name}") if taken else each
            for each in controls
        ]
    if not planted:
        planted += front_ends.built_in["c"].controls(leak=harness.executor.leaks)
    work = []
    if isinstance(heap := heap_of_runtime(front_ends.built_in["c"]), Planted):
        planted.append(heap)
    elif heap:
        name, unseen = "control/runtime/rust-heap", Inventory(unseen_rust_heaps=(heap,))
        hidden = Inapplicable(id=name, role=Role.CONTROL, why=_HIDDEN, inventory=unseen)
        work.append(Work(name, lambda: hidden, control=True))
    check = functools.partial(functools.partial, _check_planted, harness)
    return [*(Work(each.id, check(each), control=True) for each in planted), *work]


def demand_reportable(kinds: Collection[str | None], cells: Sequence[Cell], key: str) -> None:
    if kinds and requests.unreportable(kinds, cells):
        named = some(sorted(map(str, kinds)), 3)
        raise ConfigError(f"{key}: no cell of the task has a sanitizer that reports {named}.")


def read_own(
    harness: Harness, patterns: Sequence[str], key: str, cells: Sequence[Cell] = ()
) -> list[Program]:
    """Read the project's planted bugs, and return those that this cell can report."""
    found = globs.find(harness.space.root, patterns, key)
    programs = [
        harness.program(case, control=True)
        for case in found
        if not case.endswith(discovery.SIBLINGS)
    ]
    for program in programs:
        if program.expected.finding is None:
            raise ConfigError(f'{key}: {program.id} needs a "sanmatrix: finding KIND" line.')
    if cells:
        demand_reportable({program.expected.finding for program in programs}, cells, key)
    planted = (as_control(harness, program) for program in programs)
    return [program for program in planted if harness.skip_reason(program) is None]


def read_compilers(harness: Harness, front_end: FrontEnd) -> list[Program]:
    """Return the planted bugs of a described compiler that this cell can report."""
    key = f"{harness.cell.file}: compilers.{front_end.name}.controls"
    return read_own(harness, front_end.compiler.controls, key) if front_end.compiler else []


def own(harness: Harness, programs: Sequence[Program]) -> list[Work]:
    return [
        Work(p.id, functools.partial(checking.check, harness, p), control=True) for p in programs
    ]

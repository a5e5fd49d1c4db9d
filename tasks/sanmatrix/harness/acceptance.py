"""Shows that each compiler works. A missing or broken one rejects every program, as expected."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from sanmatrix.cases import diagnostics
from sanmatrix.compile.build import BuildError
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import ProgramRun, Rejection

# How many further programs a compiler is given, to show that it accepts one.
_FURTHER_PROGRAMS = 12


def _expects_words(program: Program) -> bool:
    return bool(program.expected.compile_fail or program.expected.compile_output.strip())


def _has_answered(program: Program, case: Case) -> bool:
    matched = isinstance(case.facts, Rejection) and _expects_words(program)
    return matched or isinstance(case.facts, ProgramRun)


def _refusal(harness: Harness, program: Program) -> str | None:
    """What the compiler said, unless it accepted the program or printed the expected words."""
    try:
        harness.build(program)
    except BuildError as error:
        unsaid = diagnostics.unsaid(program.expected, error.log, program.source.path)
        return error.tail if unsaid or not _expects_words(program) else None
    return None


def missed(
    harness: Harness,
    programs: Sequence[Program],
    done: Iterable[Case],
    others: Callable[[], Sequence[Program]],
) -> Iterator[Case]:
    """A failed control for each compiler that accepted no program and matched no message.

    A shard or a narrowed run may hold only rejections, so some `others` of the task are tried.
    """
    cases = {case.id: case for case in done}
    ran = [p for p in programs if p.id in cases and cases[p.id].status is not Status.SKIPPED]
    for front_end in dict.fromkeys(program.front_end for program in ran):
        own = [program for program in ran if program.front_end is front_end]
        planted = (p for p in front_end.controls(leak=False).planted if p.front_end is front_end)
        if any(not each.source.generated for each in planted):
            continue
        if any(cases[p.id].is_red or _has_answered(p, cases[p.id]) for p in own):
            continue
        further = [p for p in others() if p.front_end is front_end and p.id not in cases]
        further.sort(key=lambda p: p.expected.compile_fail is not None and not _expects_words(p))
        tried = itertools.islice((p for p in further if not p.expected.skip), _FURTHER_PROGRAMS)
        if all(_refusal(harness, program) is not None for program in tried):
            yield Case(
                id=f"control/{front_end.name}/accepts",
                status=Status.MISSED,
                message=f"{front_end.name} accepted no program and printed no expected message, so "
                "it may be broken. Add a program that compiles, or give `compile-fail` its text",
                detail=_refusal(harness, own[0]) or "",
            )

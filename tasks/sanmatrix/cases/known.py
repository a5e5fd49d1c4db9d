"""All that `known` means: what an entry accepts, how programs then run, and when it is stale."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanmatrix.cases.names import OF_STEP, Exists, Patterns, among
from sanmatrix.matrix import Cell, axes
from sanmatrix.matrix.settings import Known
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import Execution
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import LEAK, TOOLS

# A leak or a race must leave the program's own exit code and output to be judged. A finding that
# stops a program must still not look like success, in case its report is lost.
ACCEPTING = {"exitcode": "0", "abort_on_error": "1"}


def entries(cell: Cell) -> list[Known]:
    return [entry for entry in cell.settings.known if axes.matches(entry.where, cell)]


def resolved(known: Iterable[Known], exists: Exists) -> list[Known]:
    """The entries, for cases whose exact names `exists` knows."""
    return [replace(entry, exact=bool(entry.case and exists(entry.case))) for entry in known]


def of_programs(cell: Cell, root: Path) -> list[Known]:
    return resolved(entries(cell), lambda name: os.path.isfile(root / name))


def run_options(cell: Cell, *, under_a_runner: bool = False) -> dict[str, str]:
    """The sanitizer options that keep an accepted finding from failing its program."""
    known = entries(cell)
    if not known:
        return {}
    # A test that a known finding stops must exit 0, or its runner would fail the whole step.
    halting = options.halting(cell.settings.options, cell.settings.flags)
    harmless = {LEAK, *TOOLS["tsan"].proving} - halting
    quietly = under_a_runner and any(entry.kind not in harmless for entry in known)
    return {**ACCEPTING, "abort_on_error": "0"} if quietly else ACCEPTING


@functools.cache
def _pattern(text: str, exact: bool) -> Patterns:
    return Patterns([text], lambda _: exact)


def _accepts(entry: Known, case: str, finding: Finding) -> bool:
    # Earlier releases gave fingerprints that several bugs share. One counts within one case.
    in_one_case = entry.case is not None or finding.file == case
    older = (finding.identity, finding.former) if in_one_case else ()
    return (
        entry.fingerprint in (None, finding.fingerprint, *older)
        and entry.kind in (None, finding.kind)
        and (entry.case is None or bool(_pattern(entry.case, entry.exact).naming(case)))
    )


def mark(known: Sequence[Known], case: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Give each accepted finding its entry's reason."""
    return tuple(
        replace(finding, known=next((e.reason for e in known if _accepts(e, case, finding)), None))
        for finding in findings
    )


def apart(step: Case, command: str) -> list[Case]:
    """A step whose findings are all accepted, as a case that passes and one that holds them."""
    passed = replace(step, status=Status.PASSED, message=command, findings=())
    return [passed, *([replace(step, id=f"{step.id}/known", seconds=0.0)] if step.findings else [])]


def tests_named(known: Sequence[Known], step: str) -> list[str]:
    """The tests that entries name, which a step that broke off may have had."""
    named = (entry.case for entry in known if entry.case and OF_STEP in entry.case)
    return [case for case in named if _pattern(case.partition(OF_STEP)[0], False).naming(step)]


def _name(entry: Known) -> str:
    return (
        f"{entry.key} ({' in '.join(filter(None, (entry.fingerprint or entry.kind, entry.case)))})"
    )


def _ran_to_the_end(case: Case) -> bool:
    return isinstance(case.facts, Execution) and case.facts.complete


def _broke_off(case: Case) -> bool:
    """Whether a failure kept it from its end. What is skipped or accepted is so in every run."""
    failed = case.is_red or (case.tolerated and case.facts is not None)
    return failed and not _ran_to_the_end(case)


@dataclass(frozen=True)
class Review:
    # Why entries fail the cell.
    stale: list[str] = field(default_factory=list)
    # Those that only all shards together can call stale, and whether each may be needed here.
    matched: dict[str, bool] = field(default_factory=dict)


def review(
    known: Sequence[Known], cases: Iterable[Case], every_id: Sequence[str], *, narrowed: bool
) -> Review:
    result, done = Review(), {case.id: case for case in cases}
    exists = among(every_id)
    named = Patterns((entry.case for entry in known if entry.case), exists).named(every_id)
    for entry in resolved(known, exists):
        if entry.flaky:
            continue
        covered = named.get(entry.case, ()) if entry.case else every_id
        here = [done[case] for case in covered if case in done]
        matched = any(_accepts(entry, case.id, f) for case in here for f in case.findings)
        # Whatever broke a case off may have come before the known finding.
        matched |= any(map(_broke_off, here))
        ran = any(map(_ran_to_the_end, here))
        if len(here) < len(covered):
            if (ran or matched) and not narrowed:
                result.matched[_name(entry)] = matched
        elif not matched and (ran or not (covered or narrowed)):
            why = "it matched no finding" if covered else "the task has no such case"
            result.stale.append(
                f"stale known entry {_name(entry)}: {why}. Remove it, limit it by axis, or mark "
                "it flaky."
            )
    return result

"""What an entry of `known` accepts, and when it is stale."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from sanmatrix.cases.names import OF_STEP, Exists, Patterns, among
from sanmatrix.errors import some
from sanmatrix.facts import Finding
from sanmatrix.facts.extras import Execution, StepRun
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge.expected import Expected
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.matrix.settings import Known


def resolved(known: Iterable[Known], exists: Exists) -> list[Known]:
    """Mark the entries whose `case` is the exact name of a case."""
    return [replace(entry, exact=bool(entry.case and exists(entry.case))) for entry in known]


@functools.cache
def _pattern(text: str, exact: bool) -> Patterns:
    return Patterns([text], lambda _: exact)


def _accepts(entry: Known, case: str, finding: Finding) -> bool:
    # Earlier releases gave fingerprints that several bugs share. One counts within one case.
    in_one_case = entry.case is not None or finding.file == case
    older = (finding.identity, finding.former) if in_one_case else ()
    return (
        entry.fingerprint in (None, finding.fingerprint, finding.broader, *older)
        and entry.kind in (None, finding.kind)
        and (entry.case is None or bool(_pattern(entry.case, entry.exact).naming(case)))
    )


def _reason(entry: Known, finding: Finding) -> str:
    is_older = bool(finding.broader) and entry.fingerprint == finding.broader
    newer = "the fingerprint of its cause" if finding.cause else "its narrower fingerprint"
    return entry.reason + f" ({newer} is {finding.fingerprint})" * is_older


def mark(known: Sequence[Known], case: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Give each accepted finding its entry's reason."""
    return tuple(
        replace(f, known=next((_reason(e, f) for e in known if _accepts(e, case, f)), None))
        for f in findings
    )


def _possible_ids(known: Sequence[Known], record: Record, expected: Expected) -> list[str]:
    """Return the ids of the cases, and of those that other shards or a broken step may have."""
    whole = {c.id for c in record.cases if isinstance(c.facts, StepRun) and c.facts.complete}
    tests = [entry.case for entry in known if entry.case and OF_STEP in entry.case]
    every = [*(case.id for case in record.cases), *expected.cases]
    for step in expected.cases:
        every += [f"{step}/other shards"] if record.is_a_part else []
        if record.is_a_part or step not in whole:
            every += [t for t in tests if _pattern(t.partition(OF_STEP)[0], False).naming(step)]
    return list(dict.fromkeys(every))


def _name(entry: Known) -> str:
    return (
        f"{entry.key} ({' in '.join(filter(None, (entry.fingerprint or entry.kind, entry.case)))})"
    )


def _ran_to_the_end(case: Case) -> bool:
    return isinstance(case.facts, Execution) and case.facts.complete


def _broke_off(case: Case) -> bool:
    """Say whether a failure stopped a case early. A skip or an accepted finding is none."""
    failed = case.is_red or (case.tolerated and case.facts is not None)
    return failed and not _ran_to_the_end(case)


def review(
    known: Sequence[Known], record: Record, expected: Expected
) -> tuple[list[str], dict[str, bool]]:
    """Return why entries are stale, and whether each that other shards may need matched here."""
    stale, shared, done = [], {}, {case.id: case for case in record.cases}
    every_id = expected.every or _possible_ids(known, record, expected)
    exists, narrowed = among(every_id), expected.narrowed
    named = Patterns((entry.case for entry in known if entry.case), exists).named(every_id)
    # A step that has tests ran through those, in whichever shard they are.
    split = {name.partition(OF_STEP)[0] for name in (*done, *record.left) if OF_STEP in name}
    for entry in (each for each in resolved(known, exists) if not each.flaky):
        covered = named.get(entry.case, ()) if entry.case else every_id
        here = [done[case] for case in covered if case in done]
        matched = any(_accepts(entry, case.id, f) for case in here for f in case.findings)
        # Whatever broke a case off may have come before the known finding.
        matched |= any(map(_broke_off, here))
        ran = any(_ran_to_the_end(case) for case in here if case.id not in split)
        # No shard knows whether another has a test, so each says whether it has it itself.
        of_a_test = record.is_a_part and OF_STEP in (entry.case or "")
        if len(here) < len(covered) or of_a_test:
            if (ran or matched or of_a_test) and not narrowed:
                shared[_name(entry)] = matched or bool(here and not ran)
        elif not matched and (ran or not (covered or narrowed)):
            why = "it matched no finding" if covered else "the task has no such case"
            stale.append(stale_entry(_name(entry), why))
    return stale, shared


def _with_its_callers(bug: Finding) -> str:
    callers = " < ".join(frame.function or "?" for frame in bug.frames[:3])
    return f'fingerprint = "{bug.fingerprint}" ({callers})'


def too_wide(known: Sequence[Known], cases: Sequence[Case]) -> Iterator[tuple[str, bool]]:
    """Yield the cure for each entry, by kind or of an earlier release, that has several bugs.

    With it comes whether a fingerprint has several in one process. Otherwise they may be one bug
    of a library, which several programs reach.
    """
    found = [(case.id, each) for case in cases for each in case.findings if not each.cause]
    for entry in known:
        named = entry.fingerprint
        hits = [(c, f) for c, f in found if named in (None, f.broader) and _accepts(entry, c, f)]
        bugs = {finding.fingerprint: finding for _, finding in hits}
        if len(bugs) > 1:
            narrower = some(list(map(_with_its_callers, bugs.values())), len(bugs) if named else 2)
            places = {(case, each.command, each.fingerprint) for case, each in hits}
            cure = f"Replace it with those that you mean: {narrower}"
            in_one = bool(named) and len(places) > len({place[:2] for place in places})
            yield f"the known entry {_name(entry)} matches {len(bugs)} bugs. {cure}", in_one


def all_expected(case: Case) -> Iterator[Unchecked]:
    """Yield a gap if a case expects one kind of finding, and has it at several places."""
    places = sorted({each.place for each in case.findings if each.kind == case.expected})
    if places[1:] and not case.is_red:
        what = f"its one expected {case.expected} accepts those at {some(places, 3)}"
        yield Unchecked(GapKind.SUPPRESSED, what, case.id)


def stale_entry(name: str, why: str) -> str:
    return f"stale known entry {name}: {why}. Remove it, limit it by axis, or mark it flaky."

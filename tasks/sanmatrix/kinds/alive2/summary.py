"""The end of a run: how often each caveat came, what timed out, and how far functions got."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from sanmatrix.errors import some
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import THOROUGH
from sanmatrix.records.gaps import GapKind, Unchecked

_NAMED = 20
_DEPTHS = ("proved", "run thoroughly", "run shallowly", "not checked", "inlined away", "failed")


def depth(case: Case) -> str:
    if case.is_red or not (proof := case.proof):
        return "failed"
    if case.status in (Status.VERIFIED, Status.INLINED):
        return "proved" if case.status is Status.VERIFIED else "inlined away"
    if not proof.agreed:
        return "not checked"
    return "run thoroughly" if proof.ran_thoroughly else "run shallowly"


def gaps(cases: Sequence[Case]) -> Iterator[Unchecked]:
    """For the functions that have no proof, and were meant to be run."""
    for case in cases:
        why = f": {case.proof.not_run}" if case.proof and case.proof.not_run else ""
        if depth(case) == "run shallowly":
            what = f"its inputs reached under {THOROUGH:.0%} of its blocks{why}"
            yield Unchecked(GapKind.NOT_RUN, what, case.title)
        elif depth(case) == "not checked" and why:
            yield Unchecked(GapKind.NOT_RUN, f"it could not be run{why}", case.title)


def lines(cases: Sequence[Case]) -> Iterator[str]:
    # What follows a colon names the blocks, passes or attributes of one function.
    kinds = (kind for case in cases for kind in {each.partition(":")[0] for each in case.caveats})
    for caveat, count in collections.Counter(kinds).most_common():
        yield f"{count} with the caveat: {caveat}"
    late = (case.proof for case in cases if case.status is Status.TIMEOUT)
    if names := sorted(proof.plain or proof.function for proof in late if proof):
        yield f"{len(names)} timed out: {some(names, _NAMED)}"
    counts = collections.Counter(map(depth, cases))
    shown = [*_DEPTHS[:4], *(name for name in _DEPTHS[4:] if counts[name])]
    yield ", ".join(f"{counts[name]} {name}" for name in shown)

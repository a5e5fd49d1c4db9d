"""The end of a run: how often each caveat came, what timed out, and how far functions got."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from sanmatrix.errors import some
from sanmatrix.judge.expected import Suppression
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.kinds.alive2.pairs import Pair

_NAMED = 20
_DEPTHS = ("proved", "run thoroughly", "run shallowly", "not checked")


def _depth(case: Case) -> str:
    if case.is_red or not (proof := case.proof):
        return "failed"
    if case.status in (Status.VERIFIED, Status.INLINED):
        return "proved" if case.status is Status.VERIFIED else "inlined away"
    if not proof.agreed:
        return "not checked"
    return "run thoroughly" if proof.ran_thoroughly else "run shallowly"


def lines(cases: Sequence[Case]) -> Iterator[str]:
    # What follows a colon names the blocks, passes or attributes of one function.
    kinds = (kind for case in cases for kind in {each.partition(":")[0] for each in case.caveats})
    for caveat, count in collections.Counter(kinds).most_common():
        yield f"{count} with the caveat: {caveat}"
    late = (case.proof for case in cases if case.status is Status.TIMEOUT)
    if names := sorted(proof.plain or proof.function for proof in late if proof):
        yield f"{len(names)} timed out: {some(names, _NAMED)}"
    counts = collections.Counter(map(_depth, cases))
    shown = [*_DEPTHS, *(each for each in ("inlined away", "failed") if counts[each])]
    yield ", ".join(f"{counts[each]} {each}" for each in shown)


def unneeded(
    entries: Mapping[str, Suppression], cases: Iterable[Case], pairs: Mapping[str, Pair], root: Path
) -> list[str]:
    """Return why entries could go, for the functions that this run looked at."""
    verified = {case.id for case in cases if case.status is Status.VERIFIED}
    lines = []
    for case, entry in entries.items():
        if case in verified:
            lines.append(f"{case} is verified now")
        elif not (root / entry.file).is_file():
            lines.append(f"{case} names a file that is gone")
        elif entry.file in pairs and entry.function not in pairs[entry.file].before.functions:
            lines.append(f"{case} names a function that is gone")
    return lines

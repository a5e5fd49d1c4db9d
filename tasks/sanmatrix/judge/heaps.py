"""Judges the evidence that the described heaps were followed, and names pools that are not."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge.attempts import HeapsAttempt
from sanmatrix.judge.verdict import Case, Status

_CONTROLS = ("heap-buffer-overflow", "heap-use-after-free", "history")
_RAN, _FORCED = "evidence/heaps", "evidence/collect_every"


def of_any_run(attempt: HeapsAttempt) -> Iterator[Case | Unchecked]:
    for heap in attempt.heaps:
        for kind in (kind for kind in _CONTROLS if f"{heap.name} {kind}" in attempt.noted):
            name = f"control/heaps/{heap.name}/{kind}"
            if f"{heap.name} {kind}" in attempt.caught:
                yield Case(id=name, status=Status.PASSED, message="it was reported, as expected")
            else:
                message = "the planted bug went unseen. Check the task's options."
                yield Case(id=name, status=Status.MISSED, message=message)
        if f"{heap.name} stack" in attempt.noted:
            what = "its objects on a stack are not checked. Give it static or allocated memory"
            yield Unchecked(GapKind.OWN_ALLOCATOR, what, f"heaps.{heap.name}")
        if not attempt.followed:
            what = "a described heap is followed only on Linux, without emulation"
            yield Unchecked(GapKind.OWN_ALLOCATOR, what, f"heaps.{heap.name}")
    for call in attempt.pools:
        function = call.partition("(")[0]
        table = f"[heaps.{re.sub('[^A-Za-z0-9]+', '_', function).strip('_').lower()}]"
        what = "it hands out pieces of a larger block, where ASan sees no bug. Describe it:"
        pasted = f"{table}\nallocate = [{json.dumps(call)}]"
        yield Unchecked(GapKind.OWN_ALLOCATOR, f"{what}\n{pasted}", function)


def of_all_cases(attempt: HeapsAttempt) -> Iterator[tuple[str, Case | Unchecked | None]]:
    """Yield each thing that some case must show, with what follows if none has."""
    noted, ran = attempt.noted, any(" ran " in each for each in attempt.noted)
    heaps = attempt.heaps if attempt.followed else ()
    for heap in heaps:
        for number, role in enumerate(heap.roles):
            name, place = f"{_RAN}/{heap.name}/{number + 1}", f"heaps.{heap.name}.{role.key}"
            why = (
                "matches nothing in the programs that ran. It may be misspelt, unused or a macro, "
                "and then the function that the macro calls is the one to name"
            )
            if f"{heap.name} unfit {number}" in noted:
                why = "does not fit the arguments or the result of that function"
            missed = Case(id=name, status=Status.MISSED, message=f'{place}: "{role.text}" {why}')
            found = f"{heap.name} found {number}" in noted
            yield name, None if found else missed
            what = "no case used it, so nothing shows that it is described rightly"
            idle = Unchecked(GapKind.NOT_RUN, what, f"{place} {role.text}", unless=f"{name}/ran")
            has_run = role.key == "inside" or f"{heap.name} ran {number}" in noted
            yield from [(f"{name}/ran", None if has_run else idle)] if found else []
    if heaps:
        message = "no described function ran. If the task uses no such heap, give it heaps = []"
        yield _RAN, None if ran else Case(id=_RAN, status=Status.MISSED, message=message)
    if heaps and attempt.forces:
        message = "no collection was forced. `collect` needs all its arguments, with no _"
        unforced = Case(id=_FORCED, status=Status.MISSED, message=message)
        yield _FORCED, None if any(each.endswith(" forced") for each in noted) else unforced

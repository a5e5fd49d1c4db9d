"""Judges the evidence that the described heaps were followed, and names pools that are not."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge.attempts import HeapsAttempt
from sanmatrix.judge.verdict import Case, Status

_CONTROLS = ("heap-buffer-overflow", "heap-use-after-free", "history")
_ENDING = ("alive", "free", "destroy", "reset")
_UNSEEN = {
    "stack": "its objects on a stack are not checked. Give it static or allocated memory",
    "foreign": "it was given an address to free that is foreign, empty or from a function that is "
    "not described",
    "reused": "it handed out a live object again, so the end of that one went unseen. Describe "
    "the function that frees or resets it",
    "empty": "its empty objects are not checked. Ask for at least one byte in sanitized builds",
}
_MATCHES_NOTHING = (
    "matches nothing in the programs that ran. It may be misspelt, unused or a macro. For a macro, "
    "name the function that it calls"
)


def weigh(attempt: HeapsAttempt) -> Iterator[Case | Unchecked]:
    for heap in attempt.heaps:
        for kind in (kind for kind in _CONTROLS if f"{heap.name} {kind}" in attempt.noted):
            name = f"control/heaps/{heap.name}/{kind}"
            if f"{heap.name} {kind}" in attempt.caught:
                yield Case(id=name, status=Status.PASSED, message="it was reported, as expected")
            else:
                message = "the planted bug went unseen. Check the task's options."
                yield Case(id=name, status=Status.MISSED, message=message)
        for event, what in _UNSEEN.items():
            if f"{heap.name} {event}" in attempt.noted:
                yield Unchecked(GapKind.OWN_ALLOCATOR, what, f"heaps.{heap.name}")
        if attempt.forces and heap.has("collect") and not any(map(heap.has, _ENDING)):
            what = "a collection ends none of its objects. Describe `alive` or `free`"
            yield Unchecked(GapKind.OWN_ALLOCATOR, what, f"heaps.{heap.name}")
        if not attempt.followed:
            what = "a described heap is followed only by ASan, on Linux without emulation"
            yield Unchecked(GapKind.OWN_ALLOCATOR, what, f"heaps.{heap.name}")
    for call in attempt.pools:
        function = call.partition("(")[0]
        table = f"[heaps.{re.sub('[^A-Za-z0-9]+', '_', function).strip('_').lower()}]"
        what = "it hands out pieces of a larger block, where ASan sees no bug. Describe it:"
        pasted = f"{table}\nallocate = [{json.dumps(call)}]"
        yield Unchecked(GapKind.OWN_ALLOCATOR, f"{what}\n{pasted}", function)


def idle_roles(attempt: HeapsAttempt) -> Iterator[tuple[Unchecked, bool]]:
    """Yield the gap of each function that was found, with whether it has run after all."""
    for heap in (each for each in attempt.heaps if not each.built_in):
        for number, role in enumerate(heap.roles):
            if role.key != "inside" and f"{heap.name} found {number}" in attempt.noted:
                what = "no case used it, so nothing shows that it is described rightly"
                place = f'heaps.{heap.name}.{role.key} "{role.text}"'
                gap = Unchecked(GapKind.NOT_RUN, what, place, unless=place)
                yield gap, f"{heap.name} ran {number}" in attempt.noted


def demands(attempt: HeapsAttempt) -> Iterator[tuple[str, bool]]:
    """Yield each error that some case of the cell must avert, with whether one has."""
    noted, heaps = attempt.noted, [h for h in attempt.heaps if attempt.followed and not h.built_in]
    for heap in heaps:
        for number, role in enumerate(heap.roles):
            place = f'heaps.{heap.name}.{role.key}: "{role.text}"'
            found, unfit = (f"{heap.name} {word} {number}" in noted for word in ("found", "unfit"))
            yield f"{place} {_MATCHES_NOTHING}", found or unfit
            if found or unfit:
                yield f"{place} does not fit the arguments or the result of that function", found
    if heaps:
        idle = "no described function ran. If the task uses no such heap, give it heaps = []"
        yield idle, any(each.startswith(f"{h.name} ran ") for each in noted for h in heaps)
    if attempt.heaps and attempt.followed and attempt.forces:
        unforced = "no collection was forced. Lower collect_every, or give `collect` no _"
        yield unforced, any(each.endswith(" forced") for each in noted)

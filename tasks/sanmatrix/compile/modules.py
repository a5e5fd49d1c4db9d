"""The unit of a module of IR that has been prepared for a sanitizer."""

from __future__ import annotations

from collections.abc import Sequence

from sanmatrix.compile.target import Target
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.llvm.preparing import Prepared

_OFF = "disable_sanitizer_instrumentation"


def unit(target: Target, name: str, origin: Origin, given: Sequence[str], facts: Prepared) -> Unit:
    return Unit(
        name=name,
        origin=origin,
        language="ir",
        flags=tuple(given),
        unmarked=tuple(facts.unmarked),
        optnone=tuple(facts.optnone),
        switched_off=tuple((f"{name}: {function}", _OFF) for function in facts.switched_off),
        constructs=tuple(facts.constructs),
        unread=target.plugin.lack,
    )

"""Differences between the two sides that alive-tv passes over, and so calls correct."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sanmatrix.llvm.module import DISCARDABLE, Call, Module

# Promises that hold if all that the function calls keeps them too. alive-tv looks at none.
_INHERITED = ("nounwind", "nosync", "norecurse")
_METADATA = ("invariant.load", "invariant.group", "noalias", "fpmath")
_TARGET = re.compile(r"^target (?:datalayout|triple) = .*", re.MULTILINE)


def listed(names: Iterable[str], sigil: str) -> str:
    shown = list(names)
    return ", ".join(sigil + name for name in shown[:6]) + (", ..." if len(shown) > 6 else "")


def _changed_globals(before: Module, after: Module, names: Iterable[str]) -> list[str]:
    shared = (name for name in names if name in before.globals and name in after.globals)
    return sorted(name for name in shared if before.content(name) != after.content(name))


def _called_otherwise(before: Module, after: Module, name: str) -> list[str]:
    """The callees in other modules that get their arguments in a way that they did not before."""
    earlier = before.outside_calls
    return sorted(
        {
            call.callee or "(indirect)"
            for call in after.calls(name)
            if call.callee in earlier and call.passing not in earlier[call.callee]
        }
    )


def _new_promises(before: Module, after: Module, name: str) -> Iterator[str]:
    def keeps(call: Call, word: str) -> bool:
        said = {*call.attributes, *(after.attributes(call.callee) if call.callee else ())}
        if word == "norecurse":
            return call.callee != name and bool(said & {word, "nocallback"})
        # A plain memcpy is not marked nosync only because a volatile one exists.
        return word in said or (word == "nosync" and (call.callee or "").startswith("llvm."))

    gained = set(after.attributes(name)) - set(before.attributes(name))
    for word in _INHERITED:
        if word in gained and not all(keeps(call, word) for call in after.calls(name)):
            yield word
    if "speculatable" in gained:
        yield "speculatable"
    old, new = before.functions[name], after.functions[name]
    if "noalias" in set(new.prefix.split()) - set(old.prefix.split()):
        yield "a noalias result"
    for kind in _METADATA:
        if f", !{kind} " in new.body and f", !{kind} " not in old.body:
            yield f"!{kind}"


def in_function(before: Module, after: Module, name: str) -> Iterator[str]:
    """The caveats of a proof of one function."""
    old, new = before.functions[name], after.functions[name]
    used = before.references(name) | after.references(name)
    if changed := _changed_globals(before, after, used):
        yield f"changed initialisers were not compared: {listed(changed, '@')}"
    miscalled = after.miscalled(name) - before.miscalled(name)
    if calls := sorted({*miscalled, *_called_otherwise(before, after, name)}):
        yield f"alive-tv ignores that these get the wrong convention: {listed(calls, '@')}"
    if not old.discardable and (old.linkage, old.passing) != (new.linkage, new.passing):
        yield "its linkage or calling convention changed, which was not compared"
    if promises := list(_new_promises(before, after, name)):
        yield f"alive-tv does not check what it gained: {', '.join(promises)}"
    if set(_TARGET.findall(before.text)) - set(_TARGET.findall(after.text)):
        yield "the data layout or the triple changed"
    if "optnone" in before.attributes(name):
        yield "it is marked optnone, so nothing was optimised"


def outside_functions(before: Module, after: Module) -> list[str]:
    """The globals that other modules can see, and that changed or went. No proof covers them."""
    exported = {
        name
        for name, text in before.globals.items()
        if not text.startswith((*DISCARDABLE, "extern"))
        # These only keep symbols alive, and the optimiser sorts them.
        and name not in ("llvm.used", "llvm.compiler.used")
    }
    gone = exported - after.globals.keys() - after.functions.keys()
    return sorted({*gone, *_changed_globals(before, after, exported)})

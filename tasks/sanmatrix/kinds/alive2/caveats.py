"""What a proof is known to cover. Any other difference between the two sides is a caveat.

For each entry of these lists, the tests have a wrong pair that alive-tv refutes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from sanmatrix.errors import listed
from sanmatrix.llvm.module import Definition, Module

_INSTRUCTIONS = """ret br switch unreachable fneg add fadd sub fsub mul fmul udiv sdiv fdiv urem
    srem shl lshr ashr and or xor alloca load store getelementptr trunc zext sext fptoui
    fptosi uitofp sitofp fptrunc fpext ptrtoint bitcast icmp fcmp phi select extractelement
    insertelement shufflevector extractvalue insertvalue freeze"""
_INTRINSICS = """abs smin smax umin umax bswap bitreverse ctlz cttz ctpop fshl fshr scmp ucmp
    sadd.sat uadd.sat ssub.sat usub.sat sadd.with.overflow uadd.with.overflow ssub.with.overflow
    usub.with.overflow smul.with.overflow umul.with.overflow fabs copysign floor ceil trunc sqrt fma
    fmuladd memcpy memmove memset assume expect trap lifetime.start lifetime.end vector.reduce.add
    vector.reduce.and vector.reduce.or vector.reduce.xor"""
# The kinds of callee, and the markers of a call.
CALLS = {"direct", "indirect", "library", "allocator", "deallocator", "variadic", "tail", "notail"}
# What either side may be made of.
CONSTRUCTS = {*_INSTRUCTIONS.split(), *(f"llvm.{each}" for each in _INTRINSICS.split())}
CONSTRUCTS |= {f"{each} call" for each in CALLS}
# What the target may gain. These promise nothing, and alive-tv checks the rest.
_HINTS = {"cold", "hot", "noinline", "inlinehint", "alwaysinline", "uwtable", "nomerge"}
_HINTS |= {"optsize", "minsize", "ssp", "sspstrong", "sspreq", '"min-legal-vector-width"'}
_HINTS |= {"!llvm.loop", "!prof", "!unpredictable", "!nosanitize"}
ON_A_FUNCTION = {"memory", "nofree", "noreturn", "willreturn"}
ON_A_RESULT = {"nonnull", "noundef", "range", "align", "nofpclass"}
ON_A_RESULT |= {"dereferenceable", "dereferenceable_or_null"}
ON_A_PARAMETER = {"captures(none)", "nocapture", "readonly", "writeonly", "readnone", "returned"}
ON_A_PARAMETER |= {"noundef"}
METADATA = {"!range", "!nonnull", "!align", "!noundef", "!dereferenceable"}
METADATA |= {"!dereferenceable_or_null"}


def _beyond(new: Iterable[str], old: Iterable[str], covered: set[str]) -> list[str]:
    def kind(attribute: str) -> str:
        return attribute.replace("(", " ").replace("=", " ").partition(" ")[0]

    return sorted(each for each in {*new} - {*old} if not {each, kind(each)} & (covered | _HINTS))


def changed_globals(before: Module, after: Module, names: Iterable[str]) -> list[str]:
    shared = (name for name in names if name in before.globals and name in after.globals)
    return sorted(n for n in shared if before.globals[n].content != after.globals[n].content)


def _miscalled(old: Definition, new: Definition) -> list[str]:
    """Return the callees that get their arguments in a way that they did not before."""
    ways = {(call.callee, call.passing, call.miscalled) for call in old.calls}
    earlier = {call.callee for call in old.calls}
    return sorted(
        {
            call.callee or "(indirect)"
            for call in new.calls
            if (call.miscalled or call.callee in earlier)
            and (call.callee, call.passing, call.miscalled) not in ways
        }
    )


def _gained(old: Definition, new: Definition, name: str) -> Iterator[str]:
    """Yield what only the target says, and neither alive-tv nor `gains.cpp` has checked."""
    yield from _beyond(new.attributes, old.attributes, ON_A_FUNCTION)
    yield from (f"a {each} result" for each in _beyond(new.result, old.result, ON_A_RESULT))
    for was, now in zip(old.parameters, new.parameters, strict=False):
        yield from (f"{each} on a parameter" for each in _beyond(now, was, ON_A_PARAMETER))
    yield from _beyond(new.marks, old.marks, METADATA)
    for call in new.calls:
        alike = [each for each in old.calls if each.callee == call.callee]
        had = [word for each in alike for word in (*each.attributes, *each.declared)]
        # A call that the target brings in is new with all that it says.
        news = (*call.attributes, *call.declared) if alike and call.callee != name else ()
        implied = {"mustprogress", "nocallback", "norecurse", "nosync"}
        implied |= {"nounwind"} if "nounwind" in old.attributes else set()
        yield from (f"{each} on a call" for each in _beyond(news, had, ON_A_FUNCTION | implied))


def in_function(before: Module, after: Module, name: str) -> Iterator[str]:
    """Yield the caveats of a proof of one function, from its two cuts."""
    old, new = before.function, after.function
    if changed := changed_globals(before, after, before.globals):
        yield f"changed initialisers were not compared: {listed(changed, '@')}"
    if calls := _miscalled(old, new):
        yield f"alive-tv ignores that these get the wrong convention: {listed(calls, '@')}"
    was, now = before.symbols[name], after.symbols[name]
    if not was.discardable and (was.linkage, old.passing) != (now.linkage, new.passing):
        yield "its linkage or calling convention changed, which was not compared"
    if gained := list(dict.fromkeys(_gained(old, new, name))):
        yield f"alive-tv does not check what it gained: {', '.join(gained)}"
    if unknown := sorted({*old.constructs, *new.constructs} - CONSTRUCTS):
        yield f"alive-tv is not known to get these right: {', '.join(unknown)}"
    if "volatile" in itertools.chain(old.marks, new.marks):
        yield "alive-tv takes its volatile accesses for plain ones"
    if before.layout not in ("", after.layout) or before.triple not in ("", after.triple):
        yield "the data layout or the triple changed"
    if "optnone" in old.attributes:
        yield "it is marked optnone, so nothing was optimised"


def outside_functions(before: Module, after: Module) -> list[str]:
    """Return the exported globals that changed or went, which no proof covers."""
    exported = {
        name
        for name, symbol in before.globals.items()
        if symbol.defined
        and not symbol.discardable
        # These only keep symbols alive, and the optimiser sorts them.
        and name not in ("llvm.used", "llvm.compiler.used")
    }
    # An alias has become a copy of the function that it stands for.
    moved = (
        name
        for name in exported & after.functions.keys()
        for old in after.functions.keys() & before.symbols[name].references
        if len({after.portable(each).partition("{\n")[2] for each in (name, old)}) > 1
    )
    gone = exported - after.symbols.keys()
    return sorted({*gone, *moved, *changed_globals(before, after, exported)})

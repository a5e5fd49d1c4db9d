"""What units show, and what they leave unchecked."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from sanmatrix import globs
from sanmatrix.compile.flags import switching_off
from sanmatrix.errors import some
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import REPLACED_NEW, Origin, Unit
from sanmatrix.sanitizers.table import Sanitizer, Tool, Trait

_OWN = (Origin.SOURCE, Origin.GENERATED)
_IGNORE_LIST = re.compile(r"-fsanitize-(ignore|black)list=.*")
# The other sanitizers of clang, and the checks that -fsanitize=undefined leaves out.
_NOT_UBSANS = re.compile(
    r"(hw|kernel-)?address|thread|memory|leak|type|memtag|coverage|\S+-stack|k?cfi\S*"
    r"|(unsigned|implicit|nullability)\S*|float-divide-by-zero"
)

# The account of IR: each attribute, flag, kind of metadata, bundle and intrinsic with memory, under
# what checks it or why it needs no check. A bundle stands in brackets, and `*` for the rest of a
# name. What is not here is a gap, so that a new LLVM cannot widen what is unchecked in silence.
CONSTRUCTS = {
    "ASan checks them.": """
        llvm.memcpy llvm.memcpy.inline llvm.memmove llvm.memset llvm.memset.inline llvm.masked.load
        llvm.masked.store llvm.masked.gather llvm.masked.scatter llvm.masked.expandload
        llvm.masked.compressstore llvm.lifetime.* llvm.va_start llvm.va_copy !nosanitize
        musttail""",
    "UBSan checks them.": """
        nsw nuw exact disjoint nneg samesign nonnull align range nofpclass noreturn !nonnull !align
        !range [align] [nonnull]""",
    "Calls checks them.": "zeroext signext byval nest swiftself swifterror swiftasync",
    "Effects checks them.": """
        memory readnone readonly writeonly nofree nounwind willreturn nocapture captures""",
    "Aliasing checks them.": "noalias !tbaa !invariant.load !alias.scope !noalias",
    "Bounds checks them.": """
        inbounds sret dereferenceable dereferenceable_or_null !dereferenceable
        !dereferenceable_or_null""",
    "Values checks them.": "noundef !noundef nnan ninf fast",
    "Stack checks it.": "tail",
    'An endless loop stays, and times out ("Function Attributes").': "mustprogress !llvm.loop",
    'They allow other rounding ("Fast-Math Flags").': "nsz arcp contract afn reassoc !fpmath",
    'They guide or restrain LLVM ("Function Attributes", "Parameter Attributes", "Metadata").': """
        alwaysinline inlinehint noinline cold hot minsize optsize optnone optdebug builtin nobuiltin
        convergent noduplicate nomerge returns_twice null_pointer_is_valid strictfp uwtable naked
        nonlazybind noredzone noimplicitfloat nocf_check ssp* safestack alignstack noprofile
        skipprofile sanitize_* nosanitize_* disable_sanitizer_instrumentation elementtype immarg
        !prof !unpredictable !nontemporal !srcloc !annotation !irr_loop !DIAssignID [cold]""",
    'They reach no object of the program ("Intrinsic Functions").': """
        llvm.stacksave llvm.stackrestore llvm.va_end llvm.trap llvm.debugtrap llvm.ubsantrap
        llvm.prefetch llvm.eh.typeid.for llvm.invariant.end llvm.instrprof.* llvm.x86.sse2.pause""",
}
_UNSEEN = {
    "addrspace": "accesses in an address space that is no plain memory",
    "nosanitize": "accesses with !nosanitize",
    "global": "an index into a global that has no redzone, such as one in a section",
}
_ACCOUNTED_FOR = re.compile(
    "|".join(re.escape(name).replace(r"\*", ".*") for name in " ".join(CONSTRUCTS.values()).split())
)


def is_excused(name: str, patterns: Iterable[str]) -> bool:
    """Return whether `uninstrumented` names it, by its path or by its last part."""
    return globs.matches((name, posixpath.basename(name)), patterns)


def _names_a_check(names: set[str], tool: Tool) -> bool:
    return Trait.NAMED_CHECKS in tool.traits and not all(map(_NOT_UBSANS.fullmatch, names))


def _weakening(flags: Sequence[str], tool: Tool) -> list[str]:
    """Return the flags that switch a part of the tool off."""
    parts: list[str] = []
    for flag in flags:
        option, _, value = flag.partition("=")
        names = set(value.split(","))
        if option == "-fsanitize" and tool.clang in names:
            parts = [part for part in parts if not part.startswith("-fno-sanitize=")]
        elif flag == "-fno-common":
            parts = [part for part in parts if part != "-fcommon"]
        elif (
            (option == "-fno-sanitize" and _names_a_check(names - {"undefined"}, tool))
            or (tool.clang and _IGNORE_LIST.fullmatch(flag))
            or (tool.weakened_by and re.fullmatch(tool.weakened_by, flag))
        ):
            parts.append(flag)
    return parts


def _concerns(attribute: str, tool: Tool) -> bool:
    names = set(
        re.findall(r'(?:"|no_sanitize_|no_(?=address))([a-z][\w-]*?)(?:"|_safety|$)', attribute)
    )
    names |= {*re.findall(r'(\w+) *= *"off"', attribute)}
    if attribute.startswith("disable_") or "all" in names:
        return bool(tool.clang)
    return tool.clang in names or _names_a_check(names, tool)


def _of_tool(unit: Unit, tool: Tool, every: Sequence[Tool]) -> Iterator[Unchecked]:
    def unchecked(what: str) -> Unchecked:
        return Unchecked(GapKind.UNCHECKED_CODE, what, unit.name)

    if unit.language and (gap := tool.gap(unit.language)):
        yield unchecked(gap)
    elif unit.unread and Trait.FRONT_END_CHECKS in tool.traits:
        yield unchecked(f"{tool.title} needs our plugin to check LLVM IR: {unit.unread}")
    elif unit.unstamped and tool.checks:
        yield unchecked("CC did not build it, so nothing shows that it has checks")
    elif tool.clang and (whole := switching_off(unit.flags, tool.clang)):
        yield unchecked(f"built with {whole}, so {tool.title} does not check it")
    elif tool.checks and unit.tools is not None and tool.name not in unit.tools:
        lacks = " and ".join(t.title for t in every if t.checks and t.name not in unit.tools)
        yield unchecked(f"built without {lacks}, so no access in there is checked")
    else:
        if tool.attribute and unit.unmarked:
            what = f"its producer left {tool.attribute} off {some(unit.unmarked)}"
            yield unchecked(f"{what}. Emit it on all functions or on none")
        for flag in _weakening(unit.flags, tool):
            yield Unchecked(
                GapKind.WEAKENED, f"{flag} switches a part of {tool.title} off", unit.name
            )
        for name in (n for n in unit.annotations if re.fullmatch(tool.hidden_by or "", n)):
            what = f"it calls {name}, which can hide findings from {tool.title}"
            yield Unchecked(GapKind.WEAKENED, what, unit.name)
        for place, attribute in unit.switched_off:
            if not attribute and tool.clang:
                what = "it mentions an attribute against a sanitizer, and cannot be read again"
                yield Unchecked(GapKind.WEAKENED, what, place)
            elif _concerns(attribute, tool):
                yield Unchecked(GapKind.WEAKENED, f"{attribute} switches {tool.title} off", place)


def _of_constructs(unit: Unit, sanitizer: Sanitizer) -> Iterator[Unchecked]:
    """Yield a gap for each construct of a unit's IR that the sanitizer does not check."""
    for tool in sanitizer.tools:
        for name in sorted(name for name in tool.unseen if f"unseen:{name}" in unit.constructs):
            what = f"{tool.title} does not check {_UNSEEN[name]}"
            yield Unchecked(GapKind.UNCHECKED_PROMISE, what, unit.name)
    listed = (name for name in unit.constructs if not name.startswith("unseen:"))
    left = [name for name in listed if not _ACCOUNTED_FOR.fullmatch(name)]
    if sanitizer.having(Trait.ADDRESSES) and (
        calls := [name for name in left if name.startswith("llvm.")]
    ):
        what = f"ASan does not see what {some(calls)} may do to memory"
        yield Unchecked(GapKind.UNCHECKED_PROMISE, what, unit.name)
    if sanitizer.having(Trait.PROMISES) and (
        rest := [n for n in left if not n.startswith("llvm.")]
    ):
        what = f"irsan does not check {', '.join(rest)}"
        yield Unchecked(GapKind.UNCHECKED_PROMISE, what, unit.name)


def _is_idle(unit: Unit, tool: Tool) -> bool:
    """Return whether it was built with the tool, and is known to have got no checks."""
    has_none = unit.checks is not None and tool.name not in unit.checks
    return has_none and tool.name in (unit.tools or ())


def gaps(unit: Unit, sanitizer: Sanitizer, opt: str) -> Iterator[Unchecked]:
    if unit.origin is Origin.SYSTEM:
        return
    for tool in sanitizer.standing_alone:
        yield from _of_tool(unit, tool, sanitizer.standing_alone)
    if unit.unstamped and not any(tool.checks for tool in sanitizer.tools):
        what = "CC did not build it, so it may be stale or have other flags"
        yield Unchecked(GapKind.UNCHECKED_CODE, what, unit.name)
    yield from _of_constructs(unit, sanitizer)
    if REPLACED_NEW & {*unit.annotations} and sanitizer.having(Trait.ADDRESSES):
        what = "it replaces operator new, so ASan cannot hold a delete to its new"
        yield Unchecked(GapKind.WEAKENED, what, unit.name)
    if unit.unused:
        yield Unchecked(GapKind.NOT_RUN, unit.unused, unit.name)
    if unit.idle_asserts:
        what = 'NDEBUG removes its assertions, with the calls in them. Add "-UNDEBUG" to `flags`'
        yield Unchecked(GapKind.WEAKENED, what, unit.name)
    needed = sanitizer.instrumenting
    # rustc gives every function the attribute. clang gives it to none that comes as IR.
    if needed and _is_idle(unit, needed) and not (unit.ran or unit.language):
        why = f"it touches no memory, or is IR without {needed.attribute}"
        yield Unchecked(GapKind.UNCHECKED_CODE, f"no checks of {needed.title}: {why}", unit.name)
    if unit.own_allocator and any(tool.has_a_heap for tool in sanitizer.tools):
        what = "it has a #[global_allocator], whose blocks the sanitizer may not see"
        yield Unchecked(GapKind.OWN_ALLOCATOR, what, unit.name)
    if opt != "O0" and unit.optnone:
        what = f"{opt} does not reach functions that are marked optnone"
        yield Unchecked(GapKind.NOT_OPTIMISED, what, unit.name)
    if opt != "O0" and not unit.optimised:
        what = f"its compiler's `build` has no {{opt}}, so {opt} does not reach it"
        yield Unchecked(GapKind.NOT_OPTIMISED, what, unit.name)


def vouching(units: Iterable[Unit], tool: Tool, origins: Collection[Origin] = _OWN) -> Unit | None:
    """Return a unit that shows code of these origins to be instrumented by the tool."""
    of_origin = (u for u in units if u.origin in origins and u.origin is not Origin.UNKNOWN)
    shown = (u for u in of_origin if tool.name in ((u.checks if tool.checks else u.tools) or ()))
    return next(shown, None)


def refusal(
    members: Sequence[Unit], sanitizer: Sanitizer, excused: Sequence[str], from_c: int = 0
) -> str | None:
    """Return why a runtime must not be used. `from_c` members have the stamp of our CC."""
    own, tool = [unit for unit in members if unit.origin is Origin.RUNTIME], sanitizer.instrumenting
    if not own:
        return "the archive holds no code of its own"
    if tool is None:
        return None
    # Code that has no access to check still starts the tool.
    idle = from_c >= len(own) and all(_is_idle(unit, tool) for unit in own)
    if not (idle or vouching(own, tool, [Origin.RUNTIME])):
        return (
            f"none of its {len(own)} members has {tool.title} checks. Its build must use CC or the "
            "Rust flags, and must not reuse objects of another build"
        )
    plain = [unit.name for unit in own if tool.name not in (unit.tools or ())]
    if plain := [name for name in dict.fromkeys(plain) if not is_excused(name, excused)]:
        return (
            f"{some(plain)} was compiled without {tool.title}. Build it with CC or, if it is "
            "assembly, list it in `uninstrumented`"
        )
    return None

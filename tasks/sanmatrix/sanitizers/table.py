"""One row for each checking tool, and one for each value of the sanitizer axis."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from sanmatrix.errors import unknown


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LEAK = "memory-leak"
_SIGNALS = _words("segv bus fpe ill abrt trap stack-overflow access-violation")
_ALLOCATOR = _words("""
    allocation-size-too-big calloc-overflow reallocarray-overflow pvalloc-overflow out-of-memory
    invalid-allocation-alignment invalid-aligned-alloc-alignment invalid-posix-memalign-alignment
    rss-limit-exceeded""")
_ASAN_CHECKED = _words("""
    heap-use-after-free heap-buffer-overflow stack-buffer-overflow stack-buffer-underflow
    global-buffer-overflow dynamic-stack-buffer-overflow stack-use-after-return
    stack-use-after-scope use-after-poison container-overflow intra-object-overflow
    initialization-order-fiasco unknown-crash invalid-pointer-pair""")
_ASAN_INTERCEPTED = _words("""
    double-free bad-free alloc-dealloc-mismatch new-delete-type-mismatch free-size-mismatch
    negative-size-param odr-violation memcpy-param-overlap strcpy-param-overlap
    strncpy-param-overlap strcat-param-overlap strncat-param-overlap bad-malloc-usable-size""")
_UBSAN = _words("""
    alignment-assumption cfi-bad-type dynamic-type-mismatch float-cast-overflow
    float-divide-by-zero function-type-mismatch implicit-integer-sign-change
    implicit-signed-integer-truncation implicit-signed-integer-truncation-or-sign-change
    implicit-unsigned-integer-truncation insufficient-object-size integer-divide-by-zero
    invalid-bool-load invalid-builtin-use invalid-enum-load invalid-null-argument
    invalid-null-return invalid-objc-cast invalid-shift-base invalid-shift-exponent
    local-out-of-bounds misaligned-pointer-use missing-return non-positive-vla-index
    null-pointer-use nullptr-after-nonzero-offset nullptr-with-nonzero-offset nullptr-with-offset
    out-of-bounds-index pointer-overflow signed-integer-overflow undefined-behavior
    unreachable-call unsigned-integer-overflow
    different-signs inexact-result invalid-null-load overlapping-bits value-out-of-range""")
_TSAN_INTERCEPTED = _words("""
    thread-leak lock-order-inversion destroy-of-a-locked-mutex double-lock-of-a-mutex
    unlock-of-an-unlocked-mutex use-of-an-invalid-mutex read-lock-of-a-write-locked-mutex
    read-unlock-of-a-write-locked-mutex signal-unsafe-call-inside-of-a-signal
    signal-handler-spoils-errno""")
_HIDING_LEAKS = r"__lsan_(?:disable|ignore_object|do_leak_check)"
_CANNOT = {
    "c++": "cannot check C++ on an uninstrumented libstdc++",
    "ir": "cannot check LLVM IR: a C or C++ front end makes its checks",
    "c": "cannot check C",
    "rust": "cannot check Rust",
}
_FAMILIES = {
    "call-mismatch": "ir-calls",
    "false-effect": "ir-effects",
    "false-aliasing": "ir-aliasing",
    "false-bound": "ir-bounds",
    "false-value": "ir-values",
    "stack-misuse": "ir-stack",
}


class Trait(Enum):
    """What a tool can do or needs. Code asks for these, and never for a tool's name."""

    # It checks each access against its own record of the heap, and marks a vector's spare capacity.
    ADDRESSES = auto()
    CONTAINERS = auto()
    # Its runtime comes as a library too, which is quicker to link.
    SHARED_RUNTIME = auto()
    # It looks for leaks only on the platforms that say so, or else looks for nothing but leaks.
    LEAKS_BY_PLATFORM = auto()
    ONLY_LEAKS = auto()
    # Its checks have names of their own in -fsanitize=, and a program may go on after one.
    NAMED_CHECKS = auto()
    # A front end makes its checks: for IR our plugin does, and for Rust rustc's own.
    FRONT_END_CHECKS = auto()
    # It checks what IR promises.
    PROMISES = auto()
    # It must be told how OpenMP's threads wait for each other.
    OPENMP = auto()
    # Code without it in the same process gives it false reports.
    WHOLE_PROGRAM = auto()
    # It is our own plugin for clang, with our own runtime.
    CLANG_PLUGIN = auto()


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    title: str
    # What stands before "Sanitizer" in its reports.
    reports_as: str | None = None
    traits: Collection[Trait] = ()
    # The options that may explain why a correct program fails under it.
    conflicts: frozenset[str] = frozenset()
    # The planted bug that shows that it works.
    control: str
    # Those of its further families of checks.
    more_controls: tuple[str, ...] = ()
    # Kinds whose report shows that the tool sees into the program's own code.
    proving: frozenset[str]
    # Kinds that it also reports for code without checks, so that they are useless as controls.
    others: frozenset[str] = frozenset()
    # Its word in -fsanitize= and in rustc's -Zsanitizer=.
    clang: str | None = None
    rust: str | None = None
    # The IR attribute without which a function gets no checks.
    attribute: str | None = None
    # Regular expressions: the functions that its checks call, and one that marks its runtime.
    checks: str | None = None
    marker: str | None = None
    # The built-in languages that it can check.
    languages: frozenset[str] = _words("c c++ ir rust")
    # The languages in which what it sees is legal, each with the option that makes it a finding.
    only_with: Mapping[str, str] = field(default_factory=dict, hash=False)
    # The variable with its options, and the types that its suppression file may hold.
    variable: str | None = None
    suppressions: frozenset[str] = frozenset()
    # It runs the program, in place of being compiled into it.
    wraps: bool = False
    # The tools that it adds checks of IR to. They answer for all other code, and for evidence.
    extends: tuple[str, ...] = ()
    # Whether it sees only the blocks of its own heap.
    has_a_heap: bool = False
    # A regular expression for the flags that switch a part of it off, beside -fno-sanitize=.
    weakened_by: str | None = None
    # A regular expression for the functions with which a program hides findings from it.
    hidden_by: str | None = None
    # The accesses in IR that it does not check, by the names that our plugin gives them.
    unseen: frozenset[str] = frozenset()
    # Flags that undo what would blind it, or make it report correct code.
    last_flags: tuple[str, ...] = ()
    # What lld needs on Linux, for the witness to see into it.
    link_flags: tuple[str, ...] = ()
    # Whether it says which suppressions matched.
    counts_suppressions: bool = False
    # The first major version of LLVM that has it.
    since: int = 0
    # The systems on which it does not exist, each with the reason.
    absent: Mapping[str, str] = field(default_factory=dict, hash=False)

    def gap(self, language: str) -> str | None:
        """Why it cannot check a built-in language, if it cannot."""
        return None if language in self.languages else f"{self.title} {_CANNOT[language]}"

    @property
    def kinds(self) -> frozenset[str]:
        return self.proving | self.others


_ROWS = (
    Tool(
        name="asan",
        title="ASan",
        traits=(Trait.ADDRESSES, Trait.CONTAINERS, Trait.SHARED_RUNTIME, Trait.LEAKS_BY_PLATFORM),
        conflicts=_words("""detect_stack_use_after_return handle_segv fast_unwind_on_malloc
            allocator_may_return_null"""),
        reports_as="Address",
        control="heap-use-after-free",
        proving=_ASAN_CHECKED,
        others=_ASAN_INTERCEPTED | _ALLOCATOR | _SIGNALS | {LEAK},
        clang="address",
        rust="address",
        attribute="sanitize_address",
        has_a_heap=True,
        weakened_by=r"-fno-sanitize-address-use-after-scope|-asan-[\w-]+=(0|false)"
        r"|-fsanitize-address-use-after-return=never|-fcommon",
        # It intercepts neither stpcpy nor the functions that _FORTIFY_SOURCE calls.
        hidden_by=rf"{_HIDING_LEAKS}|stpcpy|__(?:mem|str|stp)[a-z]+_chk",
        unseen=_words("addrspace nosanitize global"),
        checks=r"__asan_(report_(exp_)?)?(load|store)\w*|__asan_mem(cpy|move|set)",
        marker=r"__asan_init",
        variable="ASAN_OPTIONS",
        suppressions=_words("""interceptor_name interceptor_via_fun interceptor_via_lib
            odr_violation alloc_dealloc_mismatch"""),
    ),
    Tool(
        name="ubsan",
        title="UBSan",
        traits=(Trait.NAMED_CHECKS, Trait.FRONT_END_CHECKS),
        reports_as="UndefinedBehavior",
        absent={"windows": "with MSVC's libraries, Windows has ASan only"},
        control="signed-integer-overflow",
        proving=_UBSAN,
        others=_SIGNALS | {"memcpy-param-overlap"},
        clang="undefined",
        weakened_by=r"-fwrapv(-pointer)?|-fno-strict-overflow",
        # The last are rustc's.
        checks=r"__ubsan_handle_\w+|\S*(precondition_check|panic_(misaligned|null)_pointer_deref)\S*",
        marker=r"__ubsan_handle_\w+",
        variable="UBSAN_OPTIONS",
        suppressions=_words("""undefined null nullability-assign nullability-arg nullability-return
            pointer-overflow alignment object-size signed-integer-overflow unsigned-integer-overflow
            integer-divide-by-zero float-divide-by-zero invalid-builtin-use invalid-objc-cast
            implicit-unsigned-integer-truncation implicit-signed-integer-truncation
            implicit-integer-sign-change shift-base shift-exponent bounds local-bounds unreachable
            return vla-bound float-cast-overflow bool enum function returns-nonnull-attribute
            nonnull-attribute vptr vptr_check cfi"""),
    ),
    Tool(
        name="irsan",
        title="irsan",
        traits=(Trait.PROMISES,),
        absent=dict.fromkeys(("macos", "windows"), "irsan is built for Linux only"),
        extends=("asan", "ubsan"),
        control=next(iter(_FAMILIES)),
        more_controls=tuple(_FAMILIES)[1:],
        proving=frozenset(_FAMILIES),
        languages=_words("ir"),
        variable="IRSAN_OPTIONS",
        suppressions=frozenset(_FAMILIES.values()),
    ),
    Tool(
        name="tsan",
        title="TSan",
        traits=(Trait.OPENMP,),
        conflicts=_words("handle_segv allocator_may_return_null die_after_fork"),
        reports_as="Thread",
        absent={"windows": "TSan does not exist on Windows"},
        control="data-race",
        proving=_words("data-race data-race-on-vptr"),
        others=_TSAN_INTERCEPTED | _ALLOCATOR | _SIGNALS,
        clang="thread",
        rust="thread",
        attribute="sanitize_thread",
        has_a_heap=True,
        weakened_by=r"-fno-sanitize-thread-[\w-]+",
        counts_suppressions=True,
        hidden_by=r"(?:WTF)?Annotate(?:BenignRace(?:Sized)?|Ignore(?:Reads|Writes)Begin)"
        r"|__tsan_ignore_thread_begin",
        unseen=_words("addrspace nosanitize size"),
        checks=r"__tsan_(unaligned_)?(volatile_)?(read|write)\w*",
        marker=r"__tsan_init",
        link_flags=("-Wl,--export-dynamic-symbol=__tsan_default_options",),
        variable="TSAN_OPTIONS",
        suppressions=_words("race race_top thread mutex signal deadlock called_from_lib"),
    ),
    Tool(
        name="msan",
        title="MSan",
        traits=(Trait.WHOLE_PROGRAM,),
        conflicts=_words("handle_segv allocator_may_return_null"),
        reports_as="Memory",
        absent={
            "macos": "MSan does not exist on macOS",
            "windows": "MSan does not exist on Windows",
        },
        control="use-of-uninitialized-value",
        proving=_words("use-of-uninitialized-value"),
        others=_ALLOCATOR | _SIGNALS,
        clang="memory",
        rust="memory",
        attribute="sanitize_memory",
        has_a_heap=True,
        weakened_by=r"-fno-sanitize-memory-(param-retval|use-after-dtor)",
        last_flags=("-ftrivial-auto-var-init=uninitialized",),
        unseen=_words("nosanitize"),
        checks=r"__msan_(maybe_)?warning\w*",
        marker=r"__msan_init",
        # MSan reports clean C++ that uses an uninstrumented libstdc++.
        languages=_words("c ir rust"),
        variable="MSAN_OPTIONS",
    ),
    Tool(
        name="lsan",
        title="LSan",
        traits=(Trait.ONLY_LEAKS,),
        conflicts=_words("fast_unwind_on_malloc"),
        reports_as="Leak",
        absent={"windows": "LSan does not exist on Windows"},
        control=LEAK,
        proving=_words(LEAK),
        others=_ALLOCATOR | _SIGNALS,
        clang="leak",
        has_a_heap=True,
        counts_suppressions=True,
        hidden_by=_HIDING_LEAKS,
        marker=r"__lsan_do_leak_check",
        variable="LSAN_OPTIONS",
        suppressions=_words("leak"),
    ),
    Tool(
        name="tysan",
        title="TySan",
        reports_as="Type",
        absent=dict.fromkeys(("macos", "windows"), "TySan is used on Linux only"),
        control="type-aliasing-violation",
        proving=_words("type-aliasing-violation"),
        clang="type",
        since=20,
        checks=r"__tysan_(check|instrument\w*)",
        marker=r"__tysan_init",
        languages=_words("c c++"),
        variable="TYSAN_OPTIONS",
    ),
    Tool(
        name="union",
        title="the union sanitizer",
        traits=(Trait.CLANG_PLUGIN,),
        reports_as="Union",
        absent=dict.fromkeys(("macos", "windows"), "the union sanitizer is built for Linux only"),
        control="inactive-union-member",
        proving=_words("inactive-union-member"),
        checks=r"__unionsan_\w+",
        marker=r"__unionsan_init",
        languages=_words("c c++"),
        only_with={"c": "strict_c"},
        variable="UNIONSAN_OPTIONS",
        suppressions=_words("inactive-union-member"),
    ),
    Tool(
        name="valgrind",
        title="Valgrind",
        absent={
            "macos": "Valgrind does not exist on macOS arm64",
            "windows": "Valgrind does not exist on Windows; use drmemory",
        },
        control="invalid-read",
        proving=_words(f"""invalid-read invalid-write invalid-free mismatched-free {LEAK}
            uninit-condition uninit-value syscall-param overlap"""),
        others=_words("invalid-jump fishy-value client-check invalid-mem-pool"),
        has_a_heap=True,
        counts_suppressions=True,
        wraps=True,
    ),
    Tool(
        name="drmemory",
        title="Dr. Memory",
        absent=dict.fromkeys(
            ("linux", "macos"), "Dr. Memory is for Windows; use valgrind on Linux"
        ),
        control="unaddressable-access",
        proving=_words(f"unaddressable-access uninitialized-read invalid-heap-argument {LEAK}"),
        others=_words("handle-leak gdi-usage-error"),
        has_a_heap=True,
        wraps=True,
    ),
)
TOOLS = {tool.name: tool for tool in _ROWS}
KINDS = frozenset().union(*(tool.kinds for tool in _ROWS))
VARIABLES = tuple(tool.variable for tool in _ROWS if tool.variable)
HIDING = "|".join({tool.hidden_by: None for tool in _ROWS if tool.hidden_by})
# A regular expression for what the functions of the runtimes are called after: `asan|ubsan|...`.
RUNTIME_NAMES = "|".join(variable.removesuffix("_OPTIONS").lower() for variable in VARIABLES)


RACES, CORRUPTION = TOOLS["tsan"].proving, TOOLS["asan"].proving
# A program goes on after one of these, and keeps its exit code.
UNDEFINED = TOOLS["ubsan"].proving
RECOVERABLE = UNDEFINED | TOOLS["irsan"].proving
# No program goes on after one of these.
FATAL = _SIGNALS | _ALLOCATOR | {"unreachable-call", "missing-return"}


@dataclass(frozen=True)
class Sanitizer:
    """A value of the sanitizer axis."""

    name: str
    tools: tuple[Tool, ...]

    @property
    def fsanitize(self) -> str:
        return ",".join(tool.clang for tool in self.tools if tool.clang)

    @property
    def rust(self) -> str | None:
        return next((tool.rust for tool in self.tools if tool.rust), None)

    @property
    def instrumenting(self) -> Tool | None:
        """The tool, if any, that is blind to code which was compiled without it."""
        return next((tool for tool in self.tools if tool.attribute), None)

    @property
    def standing_alone(self) -> tuple[Tool, ...]:
        return tuple(tool for tool in self.tools if not tool.extends)

    def having(self, trait: Trait) -> Tool | None:
        return next((tool for tool in self.tools if trait in tool.traits), None)


def _sanitizer(name: str) -> Sanitizer:
    named = [TOOLS[part] for part in name.split("+") if part != "none"]
    return Sanitizer(name, (*(TOOLS[each] for tool in named for each in tool.extends), *named))


SANITIZERS = {name: _sanitizer(name) for name in ("none", *sorted([*TOOLS, "asan+ubsan"]))}


# Those with which a program is searched for undefined behaviour.
FOR_BUGS, FOR_PROMISES, FOR_VALUES = (SANITIZERS[name] for name in ("asan+ubsan", "irsan", "msan"))


def kind_of_finding(text: str) -> str:
    """Raises `ValueError` for a misspelt kind, whose program would be skipped for ever."""
    kind = re.sub(r"[\s_]+", "-", text.strip().lower())
    if kind not in KINDS:
        raise ValueError(unknown("kind of finding", text, KINDS))
    return kind

"""The account of IR: each attribute, flag, kind of metadata, bundle and intrinsic with memory.

What has no row here is a gap, so that a new LLVM cannot widen what is unchecked in silence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sanmatrix.errors import some
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Unit
from sanmatrix.sanitizers.table import Sanitizer, Trait


@dataclass(frozen=True)
class Row:
    # What checks them, or why they need no check.
    how: str
    # As IR spells them. A bundle stands in brackets, and `*` for the rest of a name.
    names: str


ROWS = (
    Row(
        "ASan checks them.",
        """llvm.memcpy llvm.memcpy.inline llvm.memmove llvm.memset llvm.memset.inline
        llvm.masked.load llvm.masked.store llvm.masked.gather llvm.masked.scatter
        llvm.masked.expandload llvm.masked.compressstore llvm.lifetime.*""",
    ),
    Row(
        "UBSan checks them.",
        """nsw nuw exact disjoint nneg samesign nonnull align range nofpclass noreturn !nonnull
        !align !range !noundef [align] [nonnull]""",
    ),
    Row("The family Calls checks them.", "zeroext signext byval sret"),
    Row(
        "The family Effects checks them.",
        "memory readnone readonly writeonly nofree nounwind nocapture captures",
    ),
    Row("The family Aliasing checks them.", "noalias !tbaa !invariant.load"),
    Row(
        "The family Bounds checks them.",
        """inbounds dereferenceable dereferenceable_or_null !dereferenceable
        !dereferenceable_or_null""",
    ),
    Row("The family Values checks them.", "noundef nnan ninf fast"),
    Row("If they are false, the program reaches its time limit.", "willreturn mustprogress"),
    Row(
        "They let LLVM round in another way, and promise nothing.",
        "nsz arcp contract afn reassoc strictfp !fpmath",
    ),
    Row(
        "They only guide the optimiser.",
        """alwaysinline inlinehint noinline cold hot minsize optsize optnone optdebug builtin
        nobuiltin convergent noduplicate nomerge returns_twice null_pointer_is_valid !prof
        !unpredictable !nontemporal !srcloc !annotation !heapallocsite !DIAssignID
        !nosanitize !llvm.loop !irr_loop !make.implicit [cold]""",
    ),
    Row(
        "They only guide the code generator.",
        """uwtable nonlazybind noredzone noimplicitfloat nocf_check naked ssp sspstrong sspreq
        safestack alignstack inreg nest swiftself swifterror swiftasync elementtype immarg
        noprofile skipprofile presplitcoroutine sanitize_* nosanitize_*
        disable_sanitizer_instrumentation""",
    ),
    Row(
        "They reach none of the program's objects.",
        """llvm.stacksave llvm.stackrestore llvm.va_* llvm.trap llvm.debugtrap llvm.ubsantrap
        llvm.prefetch llvm.eh.typeid.for llvm.invariant.end llvm.instrprof.*
        llvm.x86.sse2.pause""",
    ),
)
_KNOWN = re.compile(
    "|".join(re.escape(name).replace(r"\*", ".*") for row in ROWS for name in row.names.split())
)


def gaps(unit: Unit, sanitizer: Sanitizer) -> Iterator[Unchecked]:
    """An access that no check sees is a gap for ASan too."""
    left = [name for name in unit.constructs if not _KNOWN.fullmatch(name)]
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

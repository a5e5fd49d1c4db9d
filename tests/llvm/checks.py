"""Each check in IR: its kind, a function's body, the `%x` that breaks it, and its nearest sound twin.

A body has `i32 %x`, and `%p`, a pointer that is `%x` bytes into an aligned buffer. `%q` is null if
`%x` is 0. USE(type value) stores a value to memory.
"""

MAX, MIN = 2**31 - 1, -(2**31)
SIGNED, UNSIGNED = "signed-integer-overflow", "unsigned-integer-overflow"
MISALIGNED, NULL, BUILTIN = "misaligned-pointer-use", "null-pointer-use", "invalid-builtin-use"
RANGE = "value-out-of-range"
SPLAT = "%v = insertelement <2 x i32> <i32 1, i32 1>, i32 %x, i32 1;"
OVERFLOW = "%o = add nsw i32 %x, 1;"
SOUND = f"%full = icmp eq i32 %x, {MAX};"

DECLARATIONS = """
@buffer = global [64 x i8] zeroinitializer, align 16
@sink = global [64 x i8] zeroinitializer, align 16
declare i32 @abs(i32)
define void @takes(i32 %n) noinline { ret void }
define void @takes_nonnull(ptr noundef nonnull %p) noinline { ret void }
define void @takes_aligned(ptr noundef align 4 %p) noinline { ret void }
define void @takes_small(i32 noundef range(i32 0, 4) %n) noinline { ret void }
define void @takes_readable(ptr dereferenceable(4) %p) noinline { ret void }
define noundef nonnull ptr @gives_nonnull(ptr %p) noinline { ret ptr %p }
define ptr @gives(ptr %p) noinline { ret ptr %p }
define fastcc void @fast() noinline { ret void }
define void @plain() noinline { ret void }
define i32 @next(i32 %n) noinline memory(none) willreturn nounwind { %s = add nsw i32 %n, 1  ret i32 %s }
!0 = !{}
!1 = !{i32 0, i32 2, i32 5, i32 6}
!2 = !{i64 4}
"""


def result(kind, instruction, bad, good, type="i32"):
    return kind, f"{instruction}; USE({type} %r)", bad, good


def loaded(kind, value, metadata, bad, good):
    type = value.split()[0]
    load = f"store {value}, ptr @sink; %r = load {type}, ptr @sink, {metadata}"
    return result(kind, load, bad, good, type)


def branching(then):
    return f"%c = icmp eq i32 %x, 0; br i1 %c, label %a, label %b; a: {then}; b:"


CHECKS = {
    "load-null": (NULL, "%r = load volatile i8, ptr %q", 0, 1),
    "store-null": (NULL, "store volatile i8 1, ptr %q", 0, 1),
    "atomic-null": (NULL, "%r = atomicrmw add ptr %q, i8 1 seq_cst", 0, 1),
    "load-align": (MISALIGNED, "%r = load i32, ptr %p, align 4", 2, 4),
    "store-align": (MISALIGNED, "store i32 1, ptr %p, align 2", 1, 2),
    "cmpxchg-align": (
        MISALIGNED,
        "%r = cmpxchg ptr %p, i32 0, i32 0 seq_cst seq_cst, align 4",
        2,
        4,
    ),
    "memset-align": (
        MISALIGNED,
        "call void @llvm.memset.p0.i32(ptr align 4 %p, i8 0, i32 4, i1 0)",
        2,
        4,
    ),
    "udiv-zero": ("integer-divide-by-zero", "%r = udiv i32 1, %x", 0, 1),
    "vector-srem-zero": ("integer-divide-by-zero", f"{SPLAT} %r = srem <2 x i32> %v, %v", 0, 1),
    "sdiv-least": (SIGNED, "%r = sdiv i32 %x, -1", MIN, MIN + 1),
    "unreachable": ("unreachable-call", branching("unreachable"), 0, 1),
    "noreturn": ("unreachable-call", branching("call void @plain() noreturn; unreachable"), 0, 1),
    "assume": (BUILTIN, "%c = icmp ne i32 %x, 0; call void @llvm.assume(i1 %c)", 0, 1),
    "memcpy": (
        "memcpy-param-overlap",
        "call void @llvm.memcpy.p0.p0.i32(ptr %p, ptr @buffer, i32 4, i1 0)",
        3,
        4,
    ),
    "memcpy-itself": (
        "memcpy-param-overlap",
        "call void @llvm.memcpy.p0.p0.i32(ptr @buffer, ptr %p, i32 4, i1 0)",
        1,
        0,
    ),
    "convention": ("function-type-mismatch", branching("call void @fast(); ret void"), 0, 1),
    "convention-indirect": (
        "function-type-mismatch",
        "%c = icmp eq i32 %x, 0; %f = select i1 %c, ptr @fast, ptr @plain; call void %f()",
        0,
        1,
    ),
    "add-nsw": result(SIGNED, "%r = add nsw i32 %x, 1", MAX, MAX - 1),
    "sub-nuw": result(UNSIGNED, "%r = sub nuw i32 %x, 1", 0, 1),
    "vector-mul-nsw": result(
        SIGNED, f"{SPLAT} %r = mul nsw <2 x i32> %v, %v", 46341, 46340, "<2 x i32>"
    ),
    "shl-nsw": result("invalid-shift-base", "%r = shl nsw i32 1, %x", 31, 30),
    "shift": result("invalid-shift-exponent", "%r = lshr i32 1, %x", 32, 31),
    "exact-shift": result("inexact-result", "%r = ashr exact i32 %x, 1", 3, 2),
    "exact-division": result("inexact-result", "%r = sdiv exact i32 %x, 3", -4, -3),
    "disjoint": result("overlapping-bits", "%r = or disjoint i32 %x, 1", 3, 2),
    "nneg": result("implicit-integer-sign-change", "%r = zext nneg i32 %x to i64", -1, 0, "i64"),
    "trunc": result(
        "implicit-signed-integer-truncation", "%r = trunc nsw i32 %x to i8", 128, -128, "i8"
    ),
    "samesign": result("different-signs", "%r = icmp samesign ult i32 %x, 1", -1, 0, "i1"),
    "fptosi": result(
        "float-cast-overflow",
        "%f = sitofp i32 %x to float; %g = fsub float %f, 0.5; %r = fptosi float %g to i8",
        -129,
        -128,
        "i8",
    ),
    "fptoui": result(
        "float-cast-overflow",
        "%f = sitofp i32 %x to double; %r = fptoui double %f to i8",
        256,
        255,
        "i8",
    ),
    "nan": result(
        "float-cast-overflow",
        "%f = sitofp i32 %x to double; %g = fdiv double %f, %f; %r = fptosi double %g to i32",
        0,
        1,
    ),
    "extractelement": result(
        "out-of-bounds-index", "%r = extractelement <2 x i32> <i32 1, i32 2>, i32 %x", 2, 1
    ),
    "insertelement": result(
        "out-of-bounds-index",
        "%r = insertelement <2 x i32> poison, i32 1, i32 %x",
        2,
        1,
        "<2 x i32>",
    ),
    "ctlz": result(BUILTIN, "%r = call i32 @llvm.ctlz.i32(i32 %x, i1 true)", 0, 1),
    "cttz": result(BUILTIN, "%r = call i32 @llvm.cttz.i32(i32 %x, i1 true)", 0, 1),
    "abs": result(BUILTIN, "%r = call i32 @llvm.abs.i32(i32 %x, i1 true)", MIN, MIN + 1),
    "argument-nonnull": ("invalid-null-argument", "call void @takes_nonnull(ptr %q)", 0, 1),
    "argument-twice": ("invalid-null-argument", "call void @takes_nonnull(ptr nonnull %q)", 0, 1),
    "argument-at-the-call": (RANGE, "call void @takes(i32 noundef range(i32 0, 4) %x)", 4, 3),
    "argument-align": (MISALIGNED, "call void @takes_aligned(ptr %p)", 2, 4),
    "argument-range": (RANGE, "call void @takes_small(i32 %x)", -1, 0),
    "argument-dereferenceable": (
        "invalid-null-argument",
        "call void @takes_readable(ptr %q)",
        0,
        1,
    ),
    "result-nonnull": ("invalid-null-return", "%r = call ptr @gives_nonnull(ptr %q)", 0, 1),
    "result-at-the-call": result(MISALIGNED, "%r = call align 4 ptr @gives(ptr %p)", 2, 4, "ptr"),
    "result-range": (RANGE, "%r = call noundef range(i32 0, 4) i32 @abs(i32 %x)", -4, -3),
    "load-nonnull": loaded("invalid-null-load", "ptr %q", "!nonnull !0", 0, 1),
    "load-dereferenceable": loaded("invalid-null-load", "ptr %q", "!dereferenceable !2", 0, 1),
    "load-aligned-value": loaded(MISALIGNED, "ptr %p", "!align !2", 2, 4),
    "load-range": loaded(RANGE, "i32 %x", "!range !1", 3, 5),
}

# What becomes of the poison in `%o`: whether that is a use.
FLOWS = {
    "unused": ("", False),
    "branch": ("%c = icmp eq i32 %o, 0; br i1 %c, label %a, label %a; a:", True),
    "switch": ("switch i32 %o, label %a []; a:", True),
    "address": (
        "%m = and i32 %o, 1; %a = getelementptr i8, ptr @buffer, i32 %m; %r = load i8, ptr %a",
        True,
    ),
    "divisor": ("%r = udiv i32 1, %o", True),
    "dividend": ("%r = udiv i32 %o, 3", False),
    "call": ("call void @takes(i32 %o)", True),
    "return": ("%r = call i32 @next(i32 %x)", True),
    "intrinsic": ("%r = call i32 @llvm.smax.i32(i32 %o, i32 0)", False),
    "through-an-intrinsic": ("%r = call i32 @llvm.smax.i32(i32 %o, i32 0); USE(i32 %r)", True),
    "freeze": ("%r = freeze i32 %o; USE(i32 %r)", False),
    "select-discards": (f"{SOUND} %r = select i1 %full, i32 0, i32 %o; USE(i32 %r)", False),
    "select-takes": (f"{SOUND} %r = select i1 %full, i32 %o, i32 0; USE(i32 %r)", True),
    "phi-discards": (
        f"{SOUND} br i1 %full, label %a, label %b; a: br label %b; b: %r = phi i32 [0, %a], [%o, %entry]; USE(i32 %r)",
        False,
    ),
    "phi-takes": (
        f"{SOUND} br i1 %full, label %a, label %b; a: br label %b; b: %r = phi i32 [%o, %a], [0, %entry]; USE(i32 %r)",
        True,
    ),
    "slot": ("%s = alloca i32; store i32 %o, ptr %s; %r = load i32, ptr %s; USE(i32 %r)", True),
    "slot-overwritten": (
        "%s = alloca i32; store i32 %o, ptr %s; store i32 0, ptr %s; %r = load i32, ptr %s; USE(i32 %r)",
        False,
    ),
    "other-field": (
        "%s = alloca {i32, i32}; %t = getelementptr i8, ptr %s, i32 4; store i32 0, ptr %s; store i32 %o, ptr %t; %r = load i32, ptr %s; USE(i32 %r)",
        False,
    ),
    "aggregate-from-poison": (
        "%a = insertvalue {i32, i32} poison, i32 %x, 0; USE({i32, i32} %a)",
        False,
    ),
    "aggregate": ("%a = insertvalue {i32, i32} poison, i32 %o, 1; USE({i32, i32} %a)", True),
    "other-member": (
        "%a = insertvalue {i32, i32} zeroinitializer, i32 %o, 1; %r = extractvalue {i32, i32} %a, 0; USE(i32 %r)",
        False,
    ),
    "other-lane": (
        "%a = insertelement <2 x i32> zeroinitializer, i32 %o, i32 1; %r = extractelement <2 x i32> %a, i32 0; USE(i32 %r)",
        False,
    ),
    "unused-lane": (
        "%a = insertelement <2 x i32> poison, i32 0, i32 0; %b = or <2 x i32> %a, <i32 0, i32 -1>; %r = add nuw <2 x i32> %b, <i32 1, i32 1>; USE(<2 x i32> %r)",
        False,
    ),
}

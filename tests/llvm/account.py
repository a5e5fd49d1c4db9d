"""For each construct that the account calls checked, a wrong program in each of its positions.

`«a|b»` is `a` in the wrong program and `b` in its right twin. `$` makes a name the case's own, and
`; ` ends a line. A body has `%block`, 16 bytes on the heap, and `%local`, 8 bytes on the stack.
`USE(type value)` branches on a value, and `HIDE(type value)` gives `%x` that value at run time.
"""

from typing import NamedTuple

from llvm.promises import ALIASING, BOUNDS, CALLS, EFFECTS, STACK, VALUES

MISALIGNED, RANGE = "misaligned-pointer-use", "value-out-of-range"
OVERFLOW, SIGNED, UNSIGNED = "heap-buffer-overflow", "signed-integer-overflow", "unsigned-integer-overflow"  # fmt: skip
NAN, INFINITY = "0x7FF8000000000000", "0x7FF0000000000000"
HOLDERS = ("definition", "declaration", "call")


class Case(NamedTuple):
    kind: str | None
    body: str
    top: str = ""
    # What another module defines.
    elsewhere: str = ""


def attribute(slot, text, kind, does, gets, type="ptr", then="", before="", other="", more=""):
    """The cases of a function that has the attribute in a slot, with one for each holder.

    The function takes `%p` of the type and `%q`, and may return that type. `other` is what the side
    without the attribute says, where an ABI needs both to agree.
    """
    result = type if "ret " in does else "void"
    does += "" if "ret " in does else "; ret void"

    def spelled(words, first, second):
        at = {"result": "", "argument": "", "function": "", slot: words}
        rest = f"ptr {second}) {at['function']}"
        return f"{at['result']} {result} @f$({type} {at['argument']} {first}, {rest}"

    def defined(words):
        return f"define {spelled(words, '%p', '%q')} noinline uwtable {{; {does}; }}"

    def called(words, callee="@f$"):
        call = "call " + spelled(words, *gets.split(", ")).replace("@f$", callee)
        return f"{before}; {'%r = ' * (result != 'void')}{call}; {then}"

    declared = f"declare {spelled(text, '', '')}"
    indirect = "HIDE(ptr @f$); " + called(other, "%x")
    cases = {
        "definition": Case(kind, indirect if other else called(""), f"{more}; {defined(text)}"),
        "declaration": Case(
            kind, called(text * bool(other)), declared, f"{more}; {defined(other)}"
        ),
        "call": Case(kind, called(text), f"{more}; {defined(other)}"),
    }
    return {f"{slot} of a {holder}": case for holder, case in cases.items()}


def on_values(text, kinds, type, value, then=""):
    """An attribute of a value, as an argument and as a result."""
    gets, use = f"{value}, null", f"USE({type} %r); {then}"
    return {
        **attribute("argument", text, kinds[0], "", gets, type, before=ODD),
        **attribute("result", text, kinds[-1], f"ret {type} %p", gets, type, use, ODD),
    }


def extension(own, opposite):
    other = f"«{opposite}|{own}»"
    return {
        **attribute("argument", own, CALLS, "", "-3, null", "i8", other=other),
        **attribute("result", own, CALLS, "ret i8 %p", "-3, null", "i8", "USE(i8 %r)", other=other),
    }


def register(name, value="null"):
    return attribute("argument", name, CALLS, "", f"{value}, null", other=f"«|{name}»")


def effect(slot, text, does, gets="%block, %local", **more):
    return attribute(slot, text, EFFECTS, does, gets, **more)


def flag(kind, instruction, value, type="i8", result=None):
    return Case(kind, f"HIDE({type} {value}); %r = {instruction}; USE({result or type} %r)")


def of_floats(name, wrong):
    def case(instruction, result="double", type="double"):
        return flag(VALUES, instruction, f"«{wrong}|1.0»", type, result)

    arithmetic = ("fadd", "fsub", "fmul", "fdiv", "frem")
    return {each: case(f"{each} {name} double %x, 2.0") for each in arithmetic} | {
        "fneg": case(f"fneg {name} double %x"),
        "fcmp": case(f"fcmp {name} olt double %x, 2.0", "i1"),
        "fptrunc": case(f"fptrunc {name} double %x to float", "float"),
        "fpext": case(f"fpext {name} float %x to double", type="float"),
        "select": case(f"select {name} i1 true, double %x, double {wrong}"),
        "phi": case(f"add i8 0, 0; br label %a; a: br label %b; b: %s = phi {name} double [%x, %a]; USE(double %s)", "i8"),
        "call": case(f"call {name} double @half(double %x)"),
        "intrinsic": case(f"call {name} double @llvm.fabs.f64(double %x)"),
    }  # fmt: skip


def loaded(kind, type, value, metadata):
    load = f"%r = load {type}, ptr %block, {metadata}"
    return {"load": Case(kind, f"{ODD}; store volatile {type} {value}, ptr %block; {load}; USE({type} %r)")}  # fmt: skip


def past_the_end(call):
    """`%at` has 8 bytes in the right program, and 7 in the wrong one."""
    at = "HIDE(ptr %block); %at = getelementptr i8, ptr %x, i64 «9|8»"
    lanes = "%lanes = getelementptr i32, ptr %at, <2 x i64> <i64 0, i64 1>"
    return {"call": Case(OVERFLOW, f"{at}; {lanes}; {call}")}


def masked(call, loads):
    call = f"store volatile i2 3, ptr %local; %bits = load volatile i2, ptr %local; %mask = bitcast i2 %bits to <2 x i1>; {'%v = ' * loads}{call}"  # fmt: skip
    case = past_the_end(call + "; store volatile <2 x i32> %v, ptr %local" * loads)["call"]
    return {"call": case._replace(body=case.body.replace("«9|8»", "«12|8»"))}


def conflicting(first, second):
    """Two accesses that are said never to meet, with the second as each kind of instruction."""
    start = "%far = getelementptr i8, ptr %block, i64 «0|8»; HIDE(ptr %far)"
    store, load = f"store i64 1, ptr %block, {first}", f"load i64, ptr %x, {second}"
    fill = f"call void @llvm.memset.p0.i64(ptr %block, i8 0, i64 8, i1 0), {first}"
    copy = f"call void @llvm.memcpy.p0.p0.i64(ptr %local, ptr %x, i64 8, i1 0), {second}"
    pairs = {"load": (store, load), "store": (store.replace("i64 1", "i8 1"), load), "copy": (store, copy), "fill": (fill, load)}  # fmt: skip
    return {name: Case(ALIASING, "; ".join([start, *pair])) for name, pair in pairs.items()}


def listed(call):
    """`%list` is too small for a `va_list` of any Linux."""
    start = "%list = alloca «ptr|[4 x i64]»; %other = alloca [4 x i64]; call void @llvm.va_start.p0(ptr %other)"  # fmt: skip
    top = f"define void @f$(i32 %n, ...) noinline {{; {start}; {call}; ret void; }}"
    return {"call": Case("stack-buffer-overflow", "call void (i32, ...) @f$(i32 1)", top)}


ODD = "%odd = getelementptr i8, ptr %block, i64 1"
COMMON = """
@g = external global i64
!0 = !{}
!1 = !{!"root"}; !2 = !{!"a", !1}; !3 = !{!"b", !1}; !4 = !{!2, !2, i64 0}; !5 = !{!3, !3, i64 0}
!6 = distinct !{!6}; !7 = distinct !{!7, !6}; !8 = !{!7}; !9 = distinct !{!9, !6}; !10 = !{!7, !9}
declare noalias ptr @calloc(i64, i64); declare void @free(ptr); declare void @exit(i32); declare void @_exit(i32)
declare ptr @memset(ptr, i32, i64); declare double @half(double); declare void @raise_it()
declare ptr @mmap(ptr, i64, i32, i32, i32, i64); declare i32 @munmap(ptr, i64)
declare i64 @peek(ptr); declare void @poke(ptr); declare i32 @__gxx_personality_v0(...)
"""
READ, WRITE = "load volatile i64, ptr «%p|%q»", "store volatile i64 1, ptr «%p|%q»"
NULLS = ("invalid-null-argument", "invalid-null-return")
SCOPE, MISSES = "!alias.scope !8", "!noalias !8"
TWO, ZEROS = "<2 x i32>", "<2 x i32> zeroinitializer"
CAPTURES = effect("argument", "nocapture", "store ptr «%p|%q», ptr @g")
MAPPED = "%page = call ptr @mmap(ptr null, i64 4096, i32 «0|1», i32 34, i32 -1, i64 0)"
PADDED = "store volatile i64 0, ptr %block; %v = load «{i8, i64}|{i64, i64}», ptr %block; %to = call ptr @calloc(i64 2, i64 8); store «{i8, i64}|{i64, i64}» %v, ptr %to; %at = getelementptr i8, ptr %to, i64 4"  # fmt: skip
ESCAPED = "store ptr «%local|%block», ptr @g"
THROUGH_MEMORY = (
    "define void @f$() {; %p = load ptr, ptr @g; load volatile i64, ptr %p; ret void; }"
)
INVOKED = "to label %a unwind label %b; b: landingpad {ptr, i32} catch ptr null; ret void; a:"

# For each construct, a case for each position. Any further case shows another way to break it.
ACCOUNT = {
    "llvm.memcpy": past_the_end("call void @llvm.memcpy.p0.p0.i64(ptr @g, ptr %at, i64 8, i1 0)"),
    "llvm.memcpy.inline": past_the_end("call void @llvm.memcpy.inline.p0.p0.i64(ptr @g, ptr %at, i64 8, i1 0)"),
    "llvm.memmove": past_the_end("call void @llvm.memmove.p0.p0.i64(ptr %at, ptr @g, i64 8, i1 0)"),
    "llvm.memset": past_the_end("call void @llvm.memset.p0.i64(ptr %at, i8 0, i64 8, i1 0)"),
    "llvm.memset.inline": past_the_end("call void @llvm.memset.inline.p0.i64(ptr %at, i8 0, i64 8, i1 0)"),
    "llvm.masked.load": masked(f"call {TWO} @llvm.masked.load.v2i32.p0(ptr %at, i32 4, <2 x i1> %mask, {ZEROS})", True),
    "llvm.masked.store": masked(f"call void @llvm.masked.store.v2i32.p0({ZEROS}, ptr %at, i32 4, <2 x i1> %mask)", False),
    "llvm.masked.gather": masked(f"call {TWO} @llvm.masked.gather.v2i32.v2p0(<2 x ptr> %lanes, i32 4, <2 x i1> %mask, {ZEROS})", True),
    "llvm.masked.scatter": masked(f"call void @llvm.masked.scatter.v2i32.v2p0({ZEROS}, <2 x ptr> %lanes, i32 4, <2 x i1> %mask)", False),
    "llvm.masked.expandload": masked(f"call {TWO} @llvm.masked.expandload.v2i32(ptr %at, <2 x i1> %mask, {ZEROS})", True),
    "llvm.masked.compressstore": masked(f"call void @llvm.masked.compressstore.v2i32({ZEROS}, ptr %at, <2 x i1> %mask)", False),
    "llvm.lifetime.*": {"call": Case("stack-use-after-scope", "call void @llvm.lifetime.start.p0(i64 8, ptr %local); HIDE(ptr %local); «|call void @poke(ptr %x)»; call void @llvm.lifetime.end.p0(i64 8, ptr %local); «store volatile i64 1, ptr %x|»")},
    "llvm.va_start": listed("call void @llvm.va_start.p0(ptr %list)"),
    "llvm.va_copy": listed("call void @llvm.va_copy.p0(ptr %list, ptr %other)"),
    "!nosanitize": {
        "load": past_the_end("load volatile i64, ptr %at, align 1, !nosanitize !0")["call"],
        "store": past_the_end("store volatile i64 1, ptr %at, align 1, !nosanitize !0")["call"],
    },
    "musttail": {"call": Case("stack-use-after-return", "call void @h$(ptr %block)", "define void @f$(ptr %p) {; store i64 1, ptr %p; ret void; }; define void @h$(ptr %p) {; %own = alloca i64; musttail call void @f$(ptr «%own|%p»); ret void; }")},
    "nsw": {
        "add": flag(SIGNED, "add nsw i8 %x, 1", "«127|126»"),
        "sub": flag(SIGNED, "sub nsw i8 %x, 1", "«-128|-127»"),
        "mul": flag(SIGNED, "mul nsw i8 %x, 2", "«64|63»"),
        "shl": flag("invalid-shift-base", "shl nsw i8 %x, 1", "«64|63»"),
        "trunc": flag("implicit-signed-integer-truncation", "trunc nsw i16 %x to i8", "«128|127»", "i16", "i8"),
    },
    "nuw": {
        "add": flag(UNSIGNED, "add nuw i8 %x, 1", "«255|254»"),
        "sub": flag(UNSIGNED, "sub nuw i8 %x, 1", "«0|1»"),
        "mul": flag(UNSIGNED, "mul nuw i8 %x, 2", "«128|127»"),
        "shl": flag("invalid-shift-base", "shl nuw i8 %x, 1", "«128|127»"),
        "trunc": flag("implicit-unsigned-integer-truncation", "trunc nuw i16 %x to i8", "«256|255»", "i16", "i8"),
        "getelementptr": flag(BOUNDS, "getelementptr nuw i8, ptr %block, i64 %x", "«-1|1»", "i64", "ptr"),
        "constant": Case(BOUNDS, "USE(ptr getelementptr nuw (i8, ptr @g, i64 «-1|1»))"),
    },
    "exact": {each: flag("inexact-result", f"{each} exact i8 %x, 2", "«7|8»") for each in ("udiv", "sdiv", "lshr", "ashr")},
    "disjoint": {"or": flag("overlapping-bits", "or disjoint i8 %x, 1", "«3|2»")},
    "nneg": {
        "zext": flag("implicit-integer-sign-change", "zext nneg i8 %x to i16", "«-1|0»", result="i16"),
        "uitofp": flag("implicit-integer-sign-change", "uitofp nneg i8 %x to double", "«-1|0»", result="double"),
    },
    "samesign": {"icmp": flag("different-signs", "icmp samesign ult i8 %x, 1", "«-1|0»", result="i1")},
    "nonnull": on_values("noundef nonnull", NULLS, "ptr", "«null|%block»"),
    "align": on_values("noundef align 2", [MISALIGNED], "ptr", "«%odd|%block»") | {
        "local": Case(MISALIGNED, "call void @f$()", "define void @f$() {; %own = alloca [16 x i8], align «8|16»; store volatile <2 x i64> zeroinitializer, ptr %own, align 16; ret void; }"),
        "global": Case(MISALIGNED, "load volatile i32, ptr @own$, align 4", "@own$ = global [8 x i8] zeroinitializer, align «2|4»"),
        "global that states none": Case(MISALIGNED, "load volatile i32, ptr @own$, align 4", "@own$ = global «[8 x i8]|[2 x i32]» zeroinitializer"),
        "local in a callee": Case(MISALIGNED, "call void @f$()", "define void @h$(ptr %p) {; %q = load ptr, ptr %p; store volatile i16 1, ptr %q, align 2; ret void; }; define void @f$() {; %own = alloca [2 x i8], align «1|2»; store ptr %own, ptr @g; call void @h$(ptr @g); ret void; }"),
        "collected pointer": Case(MISALIGNED, f"{ODD}; %p = addrspacecast ptr «%odd|%block» to ptr addrspace(10); load volatile i16, ptr addrspace(10) %p"),
    },
    "range": on_values("noundef range(i8 0, 4)", [RANGE], "i8", "«4|3»"),
    "nofpclass": on_values("noundef nofpclass(nan)", [RANGE], "double", f"«{NAN}|1.0»"),
    "noreturn": attribute("function", "noreturn", "unreachable-call", "«|call void @raise_it()»", "null, null", then="unreachable; after:"),
    "!nonnull": loaded("invalid-null-load", "ptr", "«null|@g»", "!nonnull !0"),
    "!align": loaded(MISALIGNED, "ptr", "«%odd|%block»", "!align !{i64 2}"),
    "!range": loaded(RANGE, "i8", "«4|3»", "!range !{i8 0, i8 4}") | {
        "call": Case(RANGE, "%r = call i64 @peek(ptr %block), !range !{i64 «1|0», i64 4}; USE(i64 %r)"),
        "invoke": Case(RANGE, "%r = invoke i64 @peek(ptr %block) " + INVOKED.replace("%b;", "%b, !range !{i64 «1|0», i64 4};") + " USE(i64 %r)"),
    },
    "[align]": {"call": Case(MISALIGNED, f'{ODD}; call void @llvm.assume(i1 true) ["align"(ptr «%odd|%block», i64 2)]')},
    "[nonnull]": {"call": Case("invalid-builtin-use", 'HIDE(ptr «null|@g»); call void @llvm.assume(i1 true) ["nonnull"(ptr %x)]')},
    "zeroext": extension("zeroext", "signext"),
    "signext": extension("signext", "zeroext"),
    "byval": attribute("argument", "byval(i64)", CALLS, "", "%block, null", other="«|byval(i64)»"),
    "nest": register("nest"),
    "swiftself": register("swiftself"),
    "swiftasync": register("swiftasync"),
    "swifterror": {
        position: case._replace(body=case.body.replace("swifterror %e", "swifterror %error").replace("swifterror» %e", "swifterror» «null|%error»"))
        for position, case in register("swifterror", "%e").items()
    },
    "memory": effect("function", "memory(read)", "«store volatile i64 1|load volatile i64», ptr @g") | {
        "loaded pointer": effect("function", "memory(argmem: readwrite)", "%l = load ptr, ptr %q; store i64 1, ptr %l", "«null|%block», %local", before="store ptr %block, ptr %local")["function of a definition"],
        "loaded pointer to a local": effect("function", "memory(argmem: readwrite)", "%l = load ptr, ptr %p; store i64 1, ptr %l", "%block, «null|%local»", before="store ptr %local, ptr %block")["function of a declaration"],
        "integer": effect("function", "memory(none)", "%own = alloca i64; %n = ptrtoint ptr %own to i64; %l = inttoptr i64 «%p|%n» to ptr; load volatile i64, ptr %l", "%n, null", type="i64", before="%n = ptrtoint ptr %local to i64")["function of a definition"],
        "constant": effect("function", "memory(none)", "load volatile i64, ptr %p", "@own$, null", more="@own$ = «global|constant» i64 1")["function of a definition"],
        "read back": effect("function", "memory(write)", "«|store volatile i64 1, ptr @g»; load volatile i64, ptr @g")["function of a definition"],
    },
    "readnone": effect("argument", "readnone", READ),
    "readonly": effect("argument", "readonly", WRITE),
    "writeonly": effect("argument", "writeonly", "«|store i64 1, ptr %p»; load volatile i64, ptr %p") | {
        "written by the C library": effect("argument", "writeonly", "«|call ptr @memset(ptr %p, i32 0, i64 8) nobuiltin»; load volatile i64, ptr %p")["argument of a definition"],
        "read by a callee": effect("argument", "writeonly", "«|store i64 1, ptr %p»; call i64 @peek(ptr %p)")["argument of a definition"],
    },
    "nofree": effect("function", "nofree", "%own = call ptr @calloc(i64 1, i64 1); call void @free(ptr «%p|%own»)") | effect("argument", "nofree", "call void @free(ptr «%p|%q»)", "%block, null"),
    "nounwind": effect("function", "nounwind", "«call void @raise_it()|»") | {
        "invoke": Case(EFFECTS, f"invoke void «@raise_it()|@poke(ptr %block)» nounwind {INVOKED}"),
    },
    "willreturn": effect("function", "willreturn", "call void «@exit(i32 0)|@raise_it()»") | {
        "at once": effect("function", "willreturn", "call void «@_exit(i32 0)|@poke(ptr %p)»")["function of a definition"],
        "through noreturn": Case(EFFECTS, "call void @f$()", "define void @h$() noreturn {; call void «@exit(i32 0)|@raise_it()»; unreachable; }; define void @f$() willreturn {; call void @h$(); unreachable; }"),
    },
    "nocapture": CAPTURES,
    "captures": effect("argument", "captures(none)", "ret ptr «%p|%q»") | {
        "only the result": effect("argument", "captures(ret: address, provenance)", "store ptr «%p|%q», ptr @g; ret ptr %p")["argument of a definition"],
        "in an aggregate": Case(EFFECTS, "call {ptr} @f$(ptr @g)", "define {ptr} @f$(ptr captures(none) %p) {; %a = insertvalue {ptr} poison, ptr %p, 0; %b = insertvalue {ptr} %a, ptr «%p|null», 0; ret {ptr} %b; }"),
    },
    "noalias": attribute("argument", "noalias", ALIASING, "store i64 1, ptr %p; load volatile i64, ptr %q", "%block, «%block|%local»")
    | attribute("result", "noalias", ALIASING, "ret ptr %p", "«%block|%local», null", then="store i64 1, ptr %r; load volatile i64, ptr %block") | {
        "far from the pointer": Case(ALIASING, "%big = call ptr @calloc(i64 1, i64 99); %at = getelementptr i8, ptr %big, i64 «80|88»; call void @f$(ptr %big, ptr %at)", "define void @f$(ptr noalias %p, ptr %q) {; load volatile i64, ptr %q; %at = getelementptr i8, ptr %p, i64 80; store i64 1, ptr %at; ret void; }"),
        "inlined, on a local": Case(ALIASING, "call void @f$(ptr %local, ptr «%local|%block»)", "define internal void @f$(ptr noalias %p, ptr %q) {; store i64 1, ptr %p; load i64, ptr %q; ret void; }"),
        "inlined, with its callee": Case(ALIASING, "call void @f$(ptr %local, ptr «%local|%block»)", "define internal void @h$(ptr %q) {; store i64 1, ptr %q; ret void; }; define internal void @f$(ptr noalias %p, ptr %q) {; call void @h$(ptr %q); load i64, ptr %p; ret void; }"),
        "inlined, through memory": Case(ALIASING, f"{ESCAPED}; call void @h$(ptr %local)", THROUGH_MEMORY.replace("()", "() noinline") + "; define internal void @h$(ptr noalias %p) {; store i64 1, ptr %p; call void @f$(); ret void; }"),
        "not inlined, other first": attribute("argument", "noalias", ALIASING, "store i8 1, ptr %q; load volatile i64, ptr %p", "%block, %at", before="%at = getelementptr i8, ptr %block, i64 «7|8»")["argument of a definition"],
        "against a global": attribute("argument", "noalias", ALIASING, "store i64 1, ptr @g; load volatile i64, ptr %p", "«@g|%block», null")["argument of a declaration"],
    },
    "!tbaa": conflicting("!tbaa !4", "!tbaa !5"),
    "!alias.scope": conflicting(SCOPE, MISSES) | {
        "declared anew": Case(ALIASING, f"store i64 1, ptr %block, {SCOPE}; «|call void @llvm.experimental.noalias.scope.decl(metadata !8)»; load i64, ptr %block, {MISSES}"),
        "all of a domain": Case(ALIASING, f"store i64 1, ptr %block, !alias.scope «!8|!10»; load i64, ptr %block, {MISSES}"),
        "only reads": Case(ALIASING, f"«store i64 1|load i64», ptr %block, {SCOPE}; load i64, ptr %block, {MISSES}"),
    },
    "!noalias": conflicting(MISSES, SCOPE),
    "!invariant.load": {"load": Case(ALIASING, "call i64 @f$(ptr %block); store i64 «1|0», ptr %block; call i64 @f$(ptr %block)", "define i64 @f$(ptr %p) {; %v = load i64, ptr %p, !invariant.load !0; ret i64 %v; }")},
    "inbounds": {
        "getelementptr": flag(BOUNDS, "getelementptr inbounds i8, ptr %block, i64 %x", "«17|16»", "i64", "ptr"),
        "constant": Case(BOUNDS, "USE(i64 ptrtoint (ptr getelementptr inbounds (i8, ptr @own$, i64 «900|8») to i64))", "@own$ = global i64 0"),
        "far from a local": flag(BOUNDS, "getelementptr inbounds i8, ptr %local, i64 %x", "«4000|8»", "i64", "ptr"),
    },
    "dereferenceable": on_values("dereferenceable(16)", [BOUNDS], "ptr", "«%odd|%block»") | {
        "no page": attribute("argument", "dereferenceable(8)", BOUNDS, "", "%page, null", before=MAPPED)["argument of a definition"],
        "the second time": Case(BOUNDS, f"{ODD}; call void @f$(ptr %block); call void @f$(ptr «%odd|%block»)", "define void @f$(ptr dereferenceable(16) %p) noinline {; ret void; }"),
        "inlined, on a local": Case(BOUNDS, "call void @f$(ptr %local)", "define internal void @f$(ptr dereferenceable(«9|8») %p) {; ret void; }"),
    },
    "dereferenceable_or_null": on_values("dereferenceable_or_null(16)", [BOUNDS], "ptr", "«%odd|null»"),
    "sret": attribute("argument", "sret([2 x i64])", BOUNDS, "", "«%local|%block», null"),
    "!dereferenceable": loaded(BOUNDS, "ptr", "«%odd|%block»", "!dereferenceable !{i64 16}"),
    "!dereferenceable_or_null": loaded(BOUNDS, "ptr", "«%odd|null»", "!dereferenceable_or_null !{i64 16}"),
    "noundef": on_values("noundef", [VALUES], "i8", "«undef|0»") | attribute("result", "noundef", VALUES, "ret i8 «undef|0»", "0, null", "i8") | {
        "unwritten": Case(VALUES, "HIDE(i1 «false|true»); br i1 %x, label %a, label %b; a: store i64 1, ptr %local; br label %b; b: %v = load i64, ptr %local; USE(i64 %v)"),
        "padding": Case(VALUES, f"{PADDED}; %w = load i32, ptr %at; USE(i32 %w)"),
        "padding that is written again": Case(VALUES, f"{PADDED.replace('|{i64', '|{i8')}; «|store i32 1, ptr %at»; %w = load i32, ptr %at; store i32 %w, ptr %local; %u = load i32, ptr %local; USE(i32 %u)"),
    },
    "!noundef": {
        "load": Case(VALUES, "«|store i64 1, ptr %local»; load i64, ptr %local, !noundef !0"),
        "of a literal": Case(VALUES, "store i64 «undef|1», ptr %local; load i64, ptr %local, !noundef !0"),
        "of poison": Case(SIGNED, "HIDE(i64 «1|0»); %s = add nsw i64 %x, 9223372036854775807; store i64 %s, ptr %local; load i64, ptr %local, !noundef !0"),
    },
    "nnan": of_floats("nnan", NAN),
    "ninf": of_floats("ninf", INFINITY),
    "fast": of_floats("fast", NAN),
    "tail": {
        "call": Case(STACK, "tail call void @poke(ptr «%local|%block»)"),
        "through memory": Case(STACK, f"{ESCAPED}; tail call void @f$()", THROUGH_MEMORY),
        "byval": Case(STACK, "call void @f$(ptr byval(i64) %block)", "define void @f$(ptr byval(i64) %p) {; tail call void @poke(ptr «%p|@g»); ret void; }"),
    },
}  # fmt: skip

# What has no construct of its own.
UNNAMED = {
    "address space": Case("heap-use-after-free", "HIDE(ptr %block); %p = addrspacecast ptr %x to ptr addrspace(1); «call void @free(ptr %block)|»; load volatile i64, ptr addrspace(1) %p"),
    "promise in an address space": Case(EFFECTS, "%p = addrspacecast ptr %block to ptr addrspace(1); call void @f$(ptr addrspace(1) %p)", "define void @f$(ptr addrspace(1) readonly %p) {; «store i64 1|load i64», ptr addrspace(1) %p; ret void; }"),
    "before a local": Case("stack-buffer-underflow", "call void @f$()", "@own$ = global ptr null; define void @f$() noinline {; %own = alloca [4 x i32], align 4; store volatile ptr %own, ptr @own$; %p = load volatile ptr, ptr @own$; %at = getelementptr i32, ptr %p, i64 «-1|0»; load volatile i32, ptr %at; ret void; }"),
    "endless tail calls": Case(STACK, "call tailcc void @f$(i64 «1|3000000», ptr @g)", "define internal void @h$(ptr %p) {; ret void; }; define tailcc void @f$(i64 %n, ptr %p) {; %own = alloca i64; call void @h$(ptr %own); «load volatile i64, ptr %p|»; %m = sub i64 %n, 1; %more = icmp ne i64 %n, 0; br i1 %more, label %a, label %b; a: tail call tailcc void @f$(i64 %m, ptr «%own|%p»); ret void; b: ret void; }"),
    "unset field": Case(VALUES, "%s = insertvalue {i64, i1} «undef|zeroinitializer», i64 1, 0; %b = extractvalue {i64, i1} %s, 1; br i1 %b, label %a, label %z; a: br label %z; z:"),
    "declared constant": Case(ALIASING, "load volatile i64, ptr @far$; call void @f$(); load volatile i64, ptr @far$", "@far$ = external «constant|global» i64; declare void @f$()", "@far$ = global i64 0; define void @f$() {; store i64 1, ptr @far$; ret void; }"),
    "store to a constant": Case("segv", "store i64 1, ptr @own$", "@own$ = «constant|global» i64 0"),
    "tailcc": Case(CALLS, "HIDE(ptr @f$); call tailcc void %x(i64 1«|, i64 2»)", "define tailcc void @f$(i64 %a, i64 %b) {; ret void; }"),
}  # fmt: skip

# Where the reference lets each stand. LLVM's own table says so for attributes.
_OF_FLOATS = "fneg fadd fsub fmul fdiv frem fcmp fptrunc fpext phi select call intrinsic"
POSITIONS = {
    "nsw": "add sub mul shl trunc",
    "nuw": "add sub mul shl trunc getelementptr constant",
    "exact": "udiv sdiv lshr ashr",
    "disjoint": "or",
    "nneg": "zext uitofp",
    "samesign": "icmp",
    "inbounds": "getelementptr constant",
    **dict.fromkeys(("nnan", "ninf", "fast"), _OF_FLOATS),
    **dict.fromkeys(("tail", "musttail"), "call"),
    **dict.fromkeys(("!tbaa", "!alias.scope", "!noalias"), "load store copy fill"),
    **dict.fromkeys(("!nonnull", "!align", "!noundef", "!invariant.load"), "load"),
    **dict.fromkeys(("!dereferenceable", "!dereferenceable_or_null"), "load"),
    "!range": "load call invoke",
    "!nosanitize": "load store",
}

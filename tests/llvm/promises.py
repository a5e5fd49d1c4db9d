"""For irsan: each promise's kind, a program that breaks it, and the edit that makes that right."""

RUNTIME = """\
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
struct triple { long a, b, c; };
struct small { int a; };
static long total, *kept, fixed;
static const long table[2] = {4, 5};
static jmp_buf back;
extern "C" {
long add(long n) { return total += n; }
long peek(const long *p) { return *p; }
void poke(long *p) { *p = 1; }
void keep(long *p) { kept = p; }
void release(void *p) { free(p); }
long *same() { return &fixed; }
long last(triple t) { return t.c; }
int flag(bool b) { return b; }
double half(double x) { return x / 2; }
small pack() { return {1}; }
void raise_it() { throw 1; }
int catching(void (*f)()) { try { f(); } catch (int) {} return 0; }
long scratch() { long local, *block = (long *)malloc(8); poke(&local); poke(block); free(block); return peek(table); }
void leap() { longjmp(back, 1); }
void landing(void (*f)()) { if (!setjmp(back)) f(); total++; }
static void *count(void *) { total++; return 0; }
void meanwhile() { pthread_t t; pthread_create(&t, 0, count, 0); pthread_join(t, 0); }
void with_a_double(void (*f)(double)) { f(1); }
long entry(long) __attribute__((weak)), shown;
long enter() { return entry(1); }
void show() { shown++; }
double first(int n, ...) { __builtin_va_list rest; __builtin_va_start(rest, n); return __builtin_va_arg(rest, double); }
}
"""
CALLS, EFFECTS, ALIASING = "call-mismatch", "false-effect", "false-aliasing"
BOUNDS, VALUES, STACK = "false-bound", "false-value", "stack-misuse"
TYPES = '!0 = !{!"root"}; !1 = !{!"a", !0}; !2 = !{!"b", !0}; !3 = !{!1, !1, i64 0}; !4 = !{!2, !2, i64 0}'


def program(top, body):
    """`%block` has 16 bytes on the heap, and `%local` 8 on the stack."""
    text = f"""{top}
@g = global i64 0
declare ptr @calloc(i64, i64)
define i32 @main() {{
entry:
  %local = alloca i64
  %block = call ptr @calloc(i64 2, i64 8)
  {body}
  ret i32 0
}}
"""
    return text.replace("; ", "\n")


def used(call, type="i64"):
    return f"%r = call {type} {call}; store volatile {type} %r, ptr @g"


def branch(condition):
    return f"%c = {condition}; br i1 %c, label %x, label %y; x: br label %y; y:"


BOTH = "define void @f(ptr noalias %a, ptr %b) noinline {{ {} ret void }}"
# The kind, the top and the body of the wrong program, and then a text and what replaces it.
PROMISES = {
    "narrow": (CALLS, "declare i64 @add(i32)", "call i64 @add(i32 1)", "(i32", "(i64"),
    "extension": (CALLS, "declare i32 @flag(i1)", "call i32 @flag(i1 1)", "@flag(i1", "@flag(i1 zeroext"),
    "byval": (CALLS, "declare i64 @last(ptr); @t = global [3 x i64] zeroinitializer", "call i64 @last(ptr @t)", "@last(ptr", "@last(ptr byval([3 x i64])"),
    "register": (CALLS, "declare double @half(i64)", "call double @half(i64 zeroinitializer)", "@half(i64", "@half(double"),
    "result": (CALLS, "declare i64 @flag(i32)", used("@flag(i32 1)"), "store volatile i64 %r, ptr @g", ""),
    "variadic": (CALLS, "declare i32 @printf(ptr); @s = constant i8 0", "call i32 (ptr) @printf(ptr @s)", "i32 (ptr)", "i32 (ptr, ...)"),
    "indirect": (CALLS, "declare i64 @add(i64); @p = global ptr @add", "%f = load volatile ptr, ptr @p; call i64 %f()", "%f()", "%f(ptr null, i64 2)"),
    "callback": (CALLS, "declare void @with_a_double(ptr); define void @back(i64 %x) { ret void }", "call void @with_a_double(ptr @back)", "i64 %x", "double %x"),
    "entry": (CALLS, "declare i64 @enter(); define i64 @entry(i64 %a, i64 %b) { ret i64 0 }", "call i64 @enter()", ", i64 %b", ""),
    "unpromoted": (CALLS, "declare double @first(i32, ...)", "call double (i32, ...) @first(i32 1, float 1.0)", "float 1", "double 1"),
    "inaccessible": (EFFECTS, "@shown = external global i64; declare void @show() memory(inaccessiblemem: readwrite)", "store i64 1, ptr @shown; call void @show()", "inaccessiblemem: ", ""),
    "library": (EFFECTS, "declare ptr @strcpy(ptr, ptr); define void @f(ptr readonly %p) { call ptr @strcpy(ptr %p, ptr @g) ret void }", "call void @f(ptr %block)", "readonly", ""),
    "convention": (CALLS, "declare fastcc i64 @add(i64)", "call fastcc i64 @add(i64 1)", "fastcc", ""),
    "memory": (EFFECTS, "declare i64 @add(i64) memory(read)", "call i64 @add(i64 1)", "(read)", "(readwrite)"),
    "argmem": (EFFECTS, "declare i64 @add(i64) memory(argmem: readwrite)", "call i64 @add(i64 1)", "argmem", "inaccessiblemem"),
    "none": (EFFECTS, "declare i64 @peek(ptr) memory(none)", "call i64 @peek(ptr %local)", "none", "argmem: read"),
    "readonly": (EFFECTS, "declare void @poke(ptr readonly)", "call void @poke(ptr %local)", "readonly", "writeonly"),
    "passed-on": (EFFECTS, "declare void @poke(ptr); define void @f(ptr readonly %p) { call void @poke(ptr %p) ret void }", "call void @f(ptr %block)", "poke(ptr %p)", "poke(ptr @g)"),
    "writeonly": (EFFECTS, "define i64 @f(ptr writeonly %p) { %v = load i64, ptr %p ret i64 %v }", "call i64 @f(ptr @g)", "writeonly", "readonly"),
    "nofree": (EFFECTS, "declare void @release(ptr) nofree", "call void @release(ptr %block)", "ptr %block)", "ptr null)"),
    "captured": (EFFECTS, "declare void @keep(ptr nocapture)", "call void @keep(ptr @g)", "@keep", "@poke"),
    "nounwind": (EFFECTS, "declare void @raise_it(); declare i32 @catching(ptr); define void @f() nounwind { call void @raise_it() ret void }", "call i32 @catching(ptr @f)", "nounwind", "uwtable"),
    "noalias": (ALIASING, BOTH.format("store i64 1, ptr %a; load i8, ptr %b; "), "%o = getelementptr i8, ptr %block, i64 7; call void @f(ptr %block, ptr %o)", "i64 7", "i64 8"),
    "in-a-callee": (ALIASING, "declare void @poke(ptr); " + BOTH.format("call void @poke(ptr %b); load i64, ptr %a; "), "call void @f(ptr @g, ptr @g)", "poke(ptr %b)", "poke(ptr %a)"),
    "only-read": (ALIASING, BOTH.format("load i64, ptr %a; store i64 0, ptr %b; "), "call void @f(ptr @g, ptr @g)", "store i64 0,", "load i64,"),
    "fresh": (ALIASING, "declare noalias ptr @same()", "%a = call ptr @same(); %b = call ptr @same(); store i64 1, ptr %b; load i64, ptr %a", "load i64, ptr %a", "load i64, ptr %b"),
    "tbaa": (ALIASING, TYPES, "store i64 1, ptr %block, !tbaa !3; load i64, ptr %block, !tbaa !4", "; load", "; store i64 1, ptr %block; load"),
    "invariant": (ALIASING, "define i64 @f(ptr %p) { %v = load i64, ptr %p, !invariant.load !{} ret i64 %v }", "call i64 @f(ptr %block); store i64 1, ptr %block; call i64 @f(ptr %block)", "store i64 1", "store i64 0"),
    "inbounds": (BOUNDS, "", "%p = getelementptr inbounds i8, ptr %block, i64 17; " + branch("icmp eq ptr %p, @g"), "i64 17", "i64 16"),
    "nuw": (BOUNDS, "", "%e = getelementptr i8, ptr %block, i64 8; %p = getelementptr nuw i8, ptr %e, i64 -1; load i8, ptr %p", "nuw", "inbounds"),
    "dereferenceable": (BOUNDS, "declare i64 @peek(ptr dereferenceable(17))", "call i64 @peek(ptr %block)", "17", "16"),
    "ninf": (VALUES, "", "%z = load volatile double, ptr @g; %q = fdiv ninf double 1.0, %z; " + branch("fcmp ogt double %q, 2.0"), "ninf", "nnan"),
    "undef": (VALUES, "declare i64 @add(i64 noundef)", "br label %x; x: %u = phi i64 [undef, %entry]; call i64 @add(i64 %u)", "noundef", ""),
    "tail": (STACK, "declare void @poke(ptr)", "tail call void @poke(ptr %local)", "(ptr %local)", "(ptr %block)"),
    "loop": (STACK, "", "br label %x; x: %i = phi i32 [0, %entry], [%j, %x]; %s = call ptr @llvm.stacksave(); alloca i64; %j = add i32 %i, 1; %c = icmp ult i32 %j, 1500; br i1 %c, label %x, label %y; y:", "alloca i64; %j", "alloca i64; call void @llvm.stackrestore(ptr %s); %j"),
}  # fmt: skip

# These look wrong, and are not.
INNOCENT = {
    "own-memory": ("declare i64 @scratch() memory(none)", "call i64 @scratch()"),
    "small-struct": ("declare i64 @pack()", used("@pack()")),
    "longjmp": ("declare void @leap() memory(read); declare void @landing(ptr); define void @f() { call void @leap() ret void }", "call void @landing(ptr @f)"),
    "exception": ("declare void @raise_it() nofree; declare i32 @catching(ptr); declare void @release(ptr); define void @f() uwtable { call void @raise_it() ret void }", "call i32 @catching(ptr @f); call void @release(ptr %block)"),
    "other-thread": ("declare void @meanwhile() memory(argmem: readwrite)", "call void @meanwhile()"),
    "unused-poison": ("", "%p = getelementptr inbounds i8, ptr %block, i64 -8; store ptr %p, ptr @g"),
}  # fmt: skip

# For UBSan's checks in IR: the kind, or None if it is legal.
OF_UBSAN = {
    "address-space": ("misaligned-pointer-use", "", "%o = getelementptr i8, ptr %block, i64 1; %p = addrspacecast ptr %o to ptr addrspace(1); load i32, ptr addrspace(1) %p, align 4"),
    "bundle-align": ("misaligned-pointer-use", "", '%o = getelementptr i8, ptr %block, i64 1; call void @llvm.assume(i1 true) ["align"(ptr %o, i64 2)]'),
    "bundle-nonnull": ("invalid-builtin-use", "", '%p = load ptr, ptr @g; call void @llvm.assume(i1 true) ["nonnull"(ptr %p)]'),
    "inline-copy": ("memcpy-param-overlap", "", "%o = getelementptr i8, ptr %block, i64 1; call void @llvm.memcpy.inline(ptr %o, ptr %block, i64 4, i1 0)"),
    "poison-argument": ("invalid-null-argument", "define void @f(ptr nonnull %p) { " + branch("icmp eq ptr %p, null") + " ret void }", "call void @f(ptr null)"),
    "kept-argument": (None, "define void @f(ptr nonnull align 8 %p) { store ptr %p, ptr @g ret void }", "call void @f(ptr null)"),
    "valid-null": (None, "define void @f(ptr dereferenceable(1) %p) null_pointer_is_valid { ret void }", "call void @f(ptr null)"),
    "swifterror": (None, "define swiftcc void @f(ptr swifterror dereferenceable(8) %e) { store ptr null, ptr %e ret void }", "%e = alloca swifterror ptr; call swiftcc void @f(ptr swifterror %e)"),
}  # fmt: skip

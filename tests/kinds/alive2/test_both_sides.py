"""Running both sides of a function. This needs LLVM, and no alive-tv."""

import re

import pytest

from sanmatrix.facts.extras import THOROUGH
from sanmatrix.kinds.alive2.both_sides import Fuzzer
from sanmatrix.kinds.alive2.cases import for_the_back_end, optimiser_of, options_in
from support import HOST, sources_of


def is_thorough(ran):
    return ran.agreed > 0 and ran.reached >= THOROUGH * ran.blocks > 0


def ran(project, file, *names):
    project.copy("alive2/more")
    (project.root / "queue.c.in").rename(project.root / "queue.c")
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"')
    with project.opened() as run:
        pair = sources_of(run).pair(file)
        runner = Fuzzer(optimiser_of(run).tool, run.target, seconds=0.3)
        return [runner.run(pair, name, run.space.scratch / name) for name in names]


def test_each_kind_of_difference_names_its_place_and_both_values(project):
    found = ran(project, "run.preopt.ll", "result", "memory", "calls", "heap", "ends")
    places = [
        "returns, the result",
        r"returns, @total\[\d\]",
        "calls log, argument 1",
        r"returns, the result\[0\]",
    ]
    for each, place in zip(found, places, strict=False):
        values = r"is -?\d+ in the source and -?\d+ in the target"
        assert re.fullmatch(f"when it {place} {values}", each.difference)
    assert (found[4].difference, found[4].detail) == (
        "the target hangs, and the source does not",
        "%c = 1",
    )


def test_inputs_on_which_the_source_is_undefined_or_not_deterministic_are_left_out(project):
    for each in ran(project, "run.preopt.ll", "overflows", "unset", "outside"):
        assert (each.difference, is_thorough(each)) == ("", True)


def test_a_bug_of_an_inter_procedural_pass_is_found_and_bisected(project):
    wrong, right, helper = ran(project, "queue.c", "f", "quarter", "shift")
    assert wrong.difference.endswith("the result is 9 in the source and 5 in the target")
    assert wrong.guilty_pass == "IPSCCPPass"
    assert (is_thorough(right), is_thorough(helper)) == (True, True)


# Each is a source, and what the target has in place of a part of it.
WRONG = {
    "a number deep in a list": (
        """define i32 @f(ptr %list) {
          %second = load ptr, ptr %list
          %third = load ptr, ptr %second
          %key = load i32, ptr %third
          %found = icmp eq i32 %key, 90210117
          %r = select i1 %found, i32 4, i32 0
          ret i32 %r
        }""",
        ("i32 4,", "i32 5,"),
        "the result is 4 in the source and 5",
    ),
    "what a callee reaches through a local": (
        """declare void @submit(ptr)
        define void @f() {
          %text = alloca [300 x i8]
          %request = alloca ptr
          %end = getelementptr i8, ptr %text, i64 299
          store i8 3, ptr %end
          store ptr %text, ptr %request
          call void @submit(ptr %request)
          ret void
        }""",
        ("store i8 3", "store i8 4"),
        "calls submit, argument 1[0][299] is 3",
    ),
    "what a callee writes": (
        """declare void @fetch(ptr)
        define i32 @f() {
          %slot = alloca i32
          store i32 0, ptr %slot
          call void @fetch(ptr %slot)
          %got = load i32, ptr %slot
          ret i32 %got
        }""",
        ("ret i32 %got", "ret i32 0"),
        "and 0 in the target",
    ),
    "a variable that a callee changes": (
        """@count = global i32 0
        declare void @work()
        define i32 @f() {
          store i32 1, ptr @count
          call void @work()
          %got = load i32, ptr @count
          ret i32 %got
        }""",
        ("ret i32 %got", "ret i32 1"),
        "and 1 in the target",
    ),
    "a local that an earlier callee kept": (
        """declare void @keep(ptr)
        declare void @work()
        define i32 @f() {
          %slot = alloca i32
          call void @keep(ptr %slot)
          store i32 1, ptr %slot
          call void @work()
          %got = load i32, ptr %slot
          ret i32 %got
        }""",
        ("ret i32 %got", "ret i32 1"),
        "and 1 in the target",
    ),
    "a clean-up": (
        """declare void @work()
        declare void @unlock() nounwind
        declare i32 @__gxx_personality_v0(...)
        define void @f() personality ptr @__gxx_personality_v0 {
          invoke void @work() to label %done unwind label %clean
        done:
          ret void
        clean:
          %caught = landingpad { ptr, i32 } cleanup
          call void @unlock()
          resume { ptr, i32 } %caught
        }""",
        ("call void @unlock()", ""),
        "the source calls unlock where the target unwinds",
    ),
    "a volatile load": (
        "define void @f(ptr %port) {\n%status = load volatile i8, ptr %port\nret void\n}",
        ("load volatile", "load"),
        "the source makes a volatile load where the target returns",
    ),
    "a callback": (
        "define void @f(ptr %back) {\ncall void %back(i32 1)\nret void\n}",
        ("i32 1", "i32 2"),
        "calls a pointer, argument 1 is 1",
    ),
    "a stray store": (
        "define void @f(ptr dereferenceable(64) %p) {\n; here\nret void\n}",
        ("; here", "%q = getelementptr i8, ptr %p, i64 40\nstore i8 0, ptr %q"),
        "the target writes 0 to %p[40], and the source nothing",
    ),
    "a further argument": (
        "declare void @say(ptr, ...)\ndefine void @f() {\ncall void (ptr, ...) @say(ptr null, i64 7)\nret void\n}",
        ("i64 7", "i64 8"),
        "argument 2 is 7",
    ),
    "a tail call with a local": (
        """declare void @show(ptr)
        define void @f(i64 %x) {
          %slot = alloca [8 x i64]
          store i64 %x, ptr %slot
          call void @show(ptr %slot)
          ret void
        }""",
        ("call void", "tail call void"),
        "calls show, argument 1[",
    ),
    "a flag that was gained": (
        "define i8 @f(i8 %x) {\n%r = add i8 %x, 1\nret i8 %r\n}",
        ("add", "add nsw"),
        "only the target is poison (signed-integer-overflow), and the poison is used by a return",
    ),
    "an alignment that was gained": (
        "define i16 @f(ptr %p) {\n%q = getelementptr i8, ptr %p, i64 1\n%r = load i16, ptr %q, align 1\nret i16 %r\n}",
        ("align 1", "align 2"),
        "only the target is undefined (misaligned",
    ),
    "a block from an allocator that only LLVM knows": (
        """declare ptr @aligned_alloc(i64, i64)
        declare ptr @grow(ptr allocptr, i64) allockind("realloc") allocsize(1)
        declare ptr @strdup(ptr)
        define ptr @f() {
          %first = call align 256 ptr @aligned_alloc(i64 256, i64 256)
          store i16 1, ptr %first
          %second = call ptr @grow(ptr %first, i64 512)
          %third = call ptr @strdup(ptr %second)
          ret ptr %third
        }""",
        ("i16 1", "i16 2"),
        "the result[0] is 1 in the source and 2",
    ),
    "what follows a call that LLVM may rewrite": (
        "declare i32 @fgetc(ptr)\ndefine i32 @f(ptr %in) {\n%c = call i32 @fgetc(ptr %in)\n%r = xor i32 %c, 1\nret i32 %r\n}",
        ("xor", "or"),
        "when it returns, the result is",
    ),
    "the arguments that musttail forwards": (
        """declare void @handle(ptr, ...)
        define void @f(ptr %self, ...) {
          musttail call void (ptr, ...) @handle(ptr %self, ...)
          ret void
        }""",
        (
            "musttail call void (ptr, ...) @handle(ptr %self, ...)",
            "call void (ptr, ...) @handle(ptr %self)",
        ),
        "calls handle, a further word is",
    ),
    "the state in an internal table": (
        """@slots = internal global [2 x i8] zeroinitializer
        define i8 @f() {
          %first = load i8, ptr @slots
          %r = shl i8 %first, 1
          store i8 0, ptr @slots
          ret i8 %r
        }""",
        ("%first, 1", "%first, 2"),
        "the result is",
    ),
    "a store to an internal variable": (
        "@level = internal global i8 3\ndefine void @f() {\nstore i8 1, ptr @level\nret void\n}",
        ("i8 1", "i8 2"),
        "@level[0] is 1 in the source and 2",
    ),
    "an input that points to a variable": (
        "@end = external global i8\ndefine i1 @f(ptr %p) {\n%r = icmp eq ptr %p, @end\nret i1 %r\n}",
        ("ret i1 %r", "ret i1 false"),
        "and 0 in the target",
    ),
    "what only the back end gets wrong": (
        'define double @f(double %x) "no-signed-zeros-fp-math"="false" {\n'
        "%r = fadd double %x, 0.0\nret double %r\n}",
        ('"false"', '"true"'),
        "the result (its bits) is 0 in the source",
    ),
}
RIGHT = {
    "an internal variable whose values are known": (
        """@state = internal global i8 1
        define i1 @f() {
          %was = load i8, ptr @state
          store i8 2, ptr @state
          %r = icmp ult i8 %was, 3
          ret i1 %r
        }""",
        ("ret i1 %r", "ret i1 true"),
    ),
    "poison that is not used": (
        "define i8 @f(i8 %x) {\n%c = icmp eq i8 %x, 127\n%s = add i8 %x, 1\n%r = select i1 %c, i8 0, i8 %s\nret i8 %r\n}",
        ("add", "add nsw"),
    ),
    "a pure callee that is called once": (
        """declare i32 @table(i32) memory(none) nounwind willreturn
        define i32 @f(i32 %x) {
          %a = call i32 @table(i32 %x)
          %b = call i32 @table(i32 %x)
          %r = xor i32 %a, %b
          ret i32 %r
        }""",
        ("%b = call i32 @table(i32 %x)", "%b = add i32 %a, 0"),
    ),
    "a local that no callee keeps, and an internal variable": (
        """@own = internal global [2 x i32] zeroinitializer
        declare void @use(ptr captures(none))
        declare void @work() nocallback
        define i32 @f() {
          %slot = alloca i32
          call void @use(ptr %slot)
          store i32 1, ptr %slot
          store i32 2, ptr @own
          call void @work()
          %a = load i32, ptr %slot
          %b = load i32, ptr @own
          %got = add i32 %a, %b
          ret i32 %got
        }""",
        ("ret i32 %got", "ret i32 3"),
    ),
    "a callee that only reads": (
        """declare void @look(ptr readonly captures(none)) nounwind
        define i32 @f() {
          %slot = alloca i32
          store i32 6, ptr %slot
          call void @look(ptr %slot)
          %got = load i32, ptr %slot
          ret i32 %got
        }""",
        ("ret i32 %got", "ret i32 6"),
    ),
    "a store before a call that cannot unwind": (
        """declare void @tick() memory(inaccessiblemem: readwrite) nounwind
        define void @f(ptr %p) {
          store i8 1, ptr %p
          call void @tick()
          store i8 2, ptr %p
          ret void
        }""",
        ("store i8 1, ptr %p", ""),
    ),
    "arguments that cannot overlap": (
        """define i8 @f(ptr noalias %p, ptr noalias %q) {
          store i8 1, ptr %p
          store i8 2, ptr %q
          %got = load i8, ptr %p
          ret i8 %got
        }""",
        ("ret i8 %got", "ret i8 1"),
    ),
}


def searched(project, source, change, flags=(), seconds=2):
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"')
    with project.opened() as run:
        runner = Fuzzer(optimiser_of(run).tool, run.target, flags, seconds=seconds)
        return runner.search((source, source.replace(*change)), "f", run.space.scratch / "f")


@pytest.mark.parametrize("what", WRONG)
def test_a_wrong_target_differs(project, what):
    source, change, difference = WRONG[what]
    found = searched(project, source, change)
    assert difference in found.difference
    assert (found.guilty_pass == "the back end") == ("back end" in what)


@pytest.mark.parametrize("what", RIGHT)
def test_a_right_target_agrees(project, what):
    found = searched(project, *RIGHT[what])
    assert (found.difference, is_thorough(found)) == ("", True)


def test_a_call_of_the_library_that_was_rewritten_is_neither_a_difference_nor_evidence(project):
    source = """declare i32 @toascii(i32)
    define i32 @f(i32 %c) {
      %r = call i32 @toascii(i32 %c)
      ret i32 %r
    }"""
    found = searched(project, source, ("call i32 @toascii(i32 %c)", "and i32 %c, 127"), seconds=0.1)
    assert (found.difference, found.agreed, found.reached) == ("", 0, 0)


def test_variadic_functions_and_long_doubles_are_run(project):
    source = """#include <stdarg.h>
    double further(int skipped, ...) {
      va_list rest;
      va_start(rest, skipped);
      for (volatile int i = 0; i < (skipped & 7); i++) va_arg(rest, long);
      double sum = *va_arg(rest, char *) + va_arg(rest, double) + 3;
      va_end(rest);
      return sum;
    }
    long double wide(long double x, long double *y) { return x * *y + 3; }
    """
    project.write("a.c", source)
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "a.c"\nflags = ["-ffp-contract=off"]')
    with project.opened() as run:
        runner = Fuzzer(optimiser_of(run).tool, run.target, seconds=0.3)
        right = sources_of(run).pair("a.c")
        project.edit("a.c", "+ 3", "+ 4")
        wrong = sources_of(run).pair("a.c")
        for name in ("further", "wide"):
            cuts = [
                runner.ir.deep_cut(m.text, name) for m in (right.before, right.after, wrong.after)
            ]
            same, other = (
                runner.search((cuts[0], cut), name, run.space.scratch / "f") for cut in cuts[1:]
            )
            assert (same.difference, is_thorough(same)) == ("", True)
            assert "the result (its bits) is" in other.difference


@pytest.mark.skipif(HOST != "linux-x86_64", reason="the bug is in x86's back end")
def test_the_back_end_is_blamed_for_a_musttail_call_that_it_gets_wrong(project, tools):
    source = """define i64 @last(ptr byval([4 x i64]) align 8 %row) {
      %at = getelementptr i64, ptr %row, i64 3
      %r = load i64, ptr %at
      ret i64 %r
    }
    define i64 @f(ptr byval([4 x i64]) align 8 %row) {
      %r = musttail call i64 @last(ptr byval([4 x i64]) align 8 %row)
      ret i64 %r
    }"""
    if tools.llvm.major != 21:
        pytest.skip("the bug is known in LLVM 21")
    assert searched(project, source, ("", "")).guilty_pass == "the back end"


def test_arguments_that_may_overlap_do(project):
    source, change = RIGHT["arguments that cannot overlap"]
    assert "the result is 2" in searched(project, source.replace("noalias", ""), change).difference


@pytest.mark.skipif(HOST != "linux-x86_64", reason="the instruction is x86's")
def test_the_back_end_gets_the_tasks_processor(project):
    source = """define i32 @f(i32 %sum, i8 %byte) {
      %r = call i32 @llvm.x86.sse42.crc32.32.8(i32 %sum, i8 %byte)
      ret i32 %r
    }"""
    assert searched(project, source, ("", "")).obstacle.startswith("it does not build")
    assert is_thorough(searched(project, source, ("", ""), for_the_back_end(["-Ia", "-msse4.2"])))


def test_a_functions_key_holds_its_callees_and_no_other_function(project):
    def digest(text):
        project.write("a.c", text)
        project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "a.c"')
        with project.opened() as run:
            return sources_of(run).pair("a.c").digest("f")

    text = "int o(int *x) { return *x; }\n__attribute__((noinline)) int g(int x) { return x + 1; }\nint f(int x) { return g(x); }"
    assert (
        digest(text)
        == digest(text.replace("*x;", "x[2] / 3;"))
        != digest(text.replace("+ 1", "+ 2"))
    )


@pytest.mark.quick
def test_what_flags_say_to_llvm_is_for_the_optimiser():
    flags = ["-O2", "-mllvm", "-a=1", "-Xclang", "-mllvm", "-Xclang", "-b", "-mllvm=-c"]
    assert options_in(flags, ["-C", "llvm-args=-d -e"]) == ["-a=1", "-b", "-c", "-d", "-e"]


def test_a_change_is_a_step_of_its_own_pass_also_if_that_says_it_changed_nothing(project):
    ran(project, "queue.c")
    with project.opened() as run:
        steps = sources_of(run).pair("queue.c").steps("shift")
    changed = next(step for step in steps if "store i32 5, ptr @last" in step.text)
    assert (changed.name, changed.across) == ("IPSCCPPass", True)


def test_a_block_that_a_pass_names_after_two_long_names_can_be_read(project):
    first, last = "a" * 600, "z" * 600
    module = f"""
        declare void @note()
        define void @f(i1 %wanted) {{
        {first}:
          br i1 %wanted, label %yes, label %{last}
        yes:
          call void @note()
          br label %{last}
        {last}:
          ret void
        }}
    """
    project.write("long.ll", module)
    project.matrix('[tasks.a]\nkind = "alive2"\ninclude = "*.ll"\npasses = "break-crit-edges"')
    with project.opened() as run:
        pair, tool = sources_of(run).pair("long.ll"), optimiser_of(run).tool
        texts = [pair.cuts("f")[1], *(step.text for step in pair.steps("f"))]
        # Without options `opt` reads as alive-tv does.
        read = [tool.changed(text, ["-passes=verify"])[0] for text in texts]
    assert [text.count("br label") for text in read] == [2, 1, 2]


def test_what_a_constant_leaves_undefined_is_not_compared(project):
    module = """
        @none = private constant { i64, [1 x i64] } { i64 7, [1 x i64] undef }
        define i64 @f(i1 %payload) {
          %at = zext i1 %payload to i64
          %field = getelementptr i64, ptr @none, i64 %at
          %value = load i64, ptr %field
          ret i64 VALUE
        }
    """
    project.write("none.preopt.ll", module.replace("VALUE", "%value"))
    project.write("none.postopt.ll", module.replace("VALUE", "7"))
    (done,) = ran(project, "none.preopt.ll", "f")
    assert (done.difference, is_thorough(done)) == ("", True)


def test_an_alias_of_an_alias_has_its_body_on_both_sides(project):
    module = """
        @second = alias void (ptr), ptr @first
        @first = alias void (ptr), ptr @body
        define void @body(ptr %p) noinline {
          store i8 1, ptr %p
          ret void
        }
        define void @f(ptr %p) {
          call void @second(ptr %p)
          ret void
        }
    """
    project.write("aliases.ll", module)
    (done,) = ran(project, "aliases.ll", "f")
    assert (done.difference, is_thorough(done)) == ("", True)


@pytest.mark.parametrize("callee", ["memcpy", "memmove", "memset"])
def test_the_librarys_copies_run_as_their_intrinsics_do(project, callee):
    kind, value = ("i32", "7") if callee == "memset" else ("ptr", "%from")
    source = f"""declare ptr @{callee}(ptr, {kind}, i64)
    define ptr @f(ptr %to, ptr %from) {{
      %same = call ptr @{callee}(ptr %to, {kind} {value}, i64 5)
      ret ptr %same
    }}"""
    assert is_thorough(searched(project, source, ("", "")))
    assert "4" in searched(project, source, ("i64 5", "i64 4")).difference


CHECKED = """define i32 @{name}(i32 noundef %i, ptr noundef %p) {{
  %out = icmp ugt i32 %i, 9
  br i1 {condition}, label %stop, label %go
stop:
  {store}
  call void @llvm.trap()
  unreachable
go:
  ret i32 %i
}}
"""


def test_a_target_must_keep_a_trap_but_not_the_stores_before_it(project):
    for side, condition, store in (("pre", "%out", "store i8 1, ptr %p"), ("post", "false", "")):
        text = CHECKED.format(name="lost", condition=condition, store="")
        text += CHECKED.format(name="kept", condition="%out", store=store)
        project.write(f"trap.{side}opt.ll", text)
    lost, kept = ran(project, "trap.preopt.ll", "lost", "kept")
    assert "a trap" in lost.difference
    assert (kept.difference, is_thorough(kept)) == ("", True)


def test_an_argument_that_is_dead_on_return_is_not_compared_through_the_result(project):
    for side, store in (("pre", "store i64 6, ptr %p"), ("post", "")):
        body = f"(ptr noundef nonnull {{}} %p) {{{{\n{store}\nret ptr %p\n}}}}\n"
        text = (
            "define ptr @dead"
            + body.format("dead_on_return")
            + "define ptr @live"
            + body.format("")
        )
        project.write(f"gone.{side}opt.ll", text)
    dead, live = ran(project, "gone.preopt.ll", "dead", "live")
    assert (dead.difference, is_thorough(dead), bool(live.difference)) == ("", True, True)

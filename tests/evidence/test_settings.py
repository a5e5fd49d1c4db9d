"""A setting of the task or of the project takes effect, or is a gap."""

import sys

import pytest

from support import gaps, statuses

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

CLEAN = "int main(int n, char **v) { return !v[n - 1]; }"
UNENDED = """\
#include <stdlib.h>
#include <string.h>
int main(void) {
  static char *text;
  text = memcpy(malloc(2), "ab", 2);
  return !strchr(text, 'a');
}
"""


@pytest.mark.parametrize(
    "call",
    ["ASAN_OPTIONS=verbosity=0 {dir}/t", "env -i {dir}/t", "env -i sh -c 'ASAN_OPTIONS= {dir}/t'"],
)
def test_the_tasks_options_reach_a_program_whose_script_sets_its_own(project, call):
    project.write("t.c", UNENDED)
    strict = "options = { strict_string_checks = 1 }"
    project.command("$CC -fno-builtin t.c -o {dir}/t", strict, steps=[["sh", "-c", call]])
    assert statuses(project.run()) == {"step-1": "finding"}


def test_a_child_sees_only_the_options_that_its_parent_gave_it(project):
    project.write("t.c", CLEAN)
    script = '{dir}/t; test "$(env -i ASAN_OPTIONS=verbosity=0 env)" = ASAN_OPTIONS=verbosity=0'
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-ec", script]])
    assert statuses(project.run()) == {"step-1": "passed"}


def test_the_flag_for_pairs_of_pointers_needs_no_option(project):
    project.write(
        "t/a.c", "char a[4], b[4]; char *p = a, *q = b; int main(void) { return p - q == 1; }"
    )
    project.programs(flags=["-fsanitize=pointer-subtract"], sanitizer="asan")
    assert [each.kind for each in project.run().cases[0].findings] == ["invalid-pointer-pair"]


def test_a_macro_in_a_makefiles_default_flags_is_a_gap_until_the_task_gives_it(project):
    project.write("t.c", CLEAN)
    rule = "CFLAGS ?= -O2 -DNDEBUG \\\n  -DPOOL=1 # -DOLD\nall:\n\t$(CC) $(CFLAGS) t.c -o $(SANMATRIX_DIR)/t\n"
    project.write("Makefile", rule)
    project.command("make")
    assert gaps(project.run()) == {
        "not-run": "-DPOOL=1: the cell's flags replace a `?=` in Makefile that has it. Put it in `flags`"
    }
    project.command("make", flags=["-DPOOL=1"])
    assert project.run().gaps == []


def test_an_option_that_cmake_does_not_know_is_a_gap(project):
    project.write("t.c", CLEAN)
    lists = 'cmake_minimum_required(VERSION 3.21)\nproject(p C)\noption(POOL "" OFF)\nadd_executable(t t.c)'
    project.write("CMakeLists.txt", lists)
    given = "-DPOOL=ON -DPOLL=ON -DTETSS=ON -DCMAKE_CXX_STANDARD=17"
    project.command(f"cmake -B {{dir}} {given}; cmake --build {{dir}}")
    assert gaps(project.run()) == {"not-run": "-DPOLL, -DTETSS: CMake says that nothing uses it"}


@pytest.mark.parametrize(("library", "is_a_gap"), [("{runtime}", False), ("", True)])
def test_a_runtime_that_no_program_holds_was_not_tested(project, library, is_a_gap):
    project.write("rt.c", "int first(int *p) { return *p; }")
    project.write("t.c", CLEAN)
    runtime = """
        runtime = "rt"
        [tasks.rt]
        kind = "runtime"
        build = [["sh", "-ec", "$CC -c rt.c -o {dir}/rt.o; $AR rc {dir}/rt.a {dir}/rt.o"]]
        artifact = "{dir}/rt.a"
    """
    project.command(f"$CC t.c -Wl,-u,first {library} -o {{dir}}/t", runtime)
    assert gaps(project.run()) == (
        {"not-tested": "the runtime rt: no step ran it"} if is_a_gap else {}
    )


def test_an_incremental_build_starts_anew_when_a_generator_has_changed(project):
    project.write("gen.c", '#include <stdio.h>\nint main(void) { puts("enum { CODE = 0 };"); }')
    project.write(
        "t.c", '#include "code.h"\nint main(int n, char **v) { return !v[n - 1] + CODE; }'
    )
    once = "test -f {dir}/code.h || ($CC gen.c -o {dir}/gen && {dir}/gen > {dir}/code.h)"
    project.command(f"{once}; $CC -I{{dir}} t.c -o {{dir}}/t", incremental=True)
    assert project.run().status == "passed"
    project.edit("t.c", "n - 1", "n / 2")
    assert (project.run().status, "starts empty" in project.notes) == ("passed", False)
    project.edit("gen.c", "CODE = 0", "CODE = 1")
    assert project.run().status == "failed"
    assert "gen.c changed, so {dir} starts empty" in project.notes


@pytest.mark.parametrize("reset", ["", 'reset = "arena_reset(arena)"'])
def test_a_heap_whose_reset_is_not_described_is_a_gap(project, reset):
    project.write(
        "arena.c",
        """
        #include "arena.h"
        void *arena_take(struct arena *a, unsigned long n) { return a->next += n, a->next - n; }
        void arena_reset(struct arena *a) { a->next = a->start; }
        """,
    )
    project.write(
        "arena.h",
        """
        struct arena { char *start, *next; };
        void *arena_take(struct arena *, unsigned long), arena_reset(struct arena *);
        """,
    )
    project.write(
        "t/a.c",
        """
        #include "../arena.h"
        static _Alignas(16) char block[4096];
        int main(void) {
          struct arena outer = {block, block};
          char *part = arena_take(&outer, 1024);
          struct arena inner = {part, part};
          *(char *)arena_take(&inner, 16) = 1;
          arena_reset(&inner);
          *(char *)arena_take(&inner, 16) = 1;
        }
        """,
    )
    project.programs(
        f'[heaps.a]\nallocate = "arena_take(arena, size)"\n{reset}', sources=["arena.c"]
    )
    record = project.run()
    assert record.status == "passed"
    assert ("handed out a live object again" in gaps(record).get("own-allocator", "")) == (
        not reset
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            '#[sanitize(address = "off")] fn main() {}',
            'sanitize(address = "off") switches ASan off',
        ),
        ('#[sanitize(thread = "off")] fn main() {}', None),
        ('// #[sanitize(address = "off")]\nfn main() {}', None),
        (
            'extern "C" { fn __lsan_disable(); } fn main() { unsafe { __lsan_disable() } }',
            "it calls __lsan_disable, which can hide findings from ASan",
        ),
    ],
)
def test_rust_that_switches_a_sanitizer_off_is_a_gap(project, text, said):
    project.write("t/a.rs", f"#![feature(sanitize)]\n{text}")
    project.programs(sanitizer="asan", rustflags=["--edition=2021"])
    record = project.run()
    assert (record.status, gaps(record).get("weakened")) == ("passed", said and f"t/a.rs: {said}")


def test_passes_do_not_run_on_a_given_pair(project):
    module = "define i32 @f(i32 %a) {\n  %b = SUM\n  ret i32 %b\n}\n"
    project.write("f.preopt.ll", module.replace("SUM", "add i32 %a, %a"))
    project.write("f.postopt.ll", module.replace("SUM", "shl i32 %a, 1"))
    task = 'kind = "alive2"\ninclude = "*.preopt.ll"\nprove = false\npasses = "instcombine"'
    project.matrix(f"[tasks.t]\n{task}")
    assert gaps(project.run())["not-run"] == "f.preopt.ll: `passes` does not run on a given pair"

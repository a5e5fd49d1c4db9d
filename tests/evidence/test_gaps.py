"""What blinds a sanitizer from inside the project is a gap, and a control can lift it."""

import json

import pytest

from support import CLEAN, DATA, case, documented, gaps, statuses, why

LEAKS = "#include <stdlib.h>\n#include <unistd.h>\nvoid *volatile kept;\n"
LEAKS += "%s\nint main(void) { kept = malloc(9); kept = 0; %s }\n"
HOOK = 'const char *__%s(void) { return "%s"; }'
OWN_MALLOC = """\
#include <stddef.h>
#include <sanitizer/asan_interface.h>
static _Alignas(16) char heap[1 << 20];
static size_t used;
void *doomed = heap + sizeof heap;
#define BARE __attribute__((disable_sanitizer_instrumentation))
BARE void *malloc(size_t size) { return heap + (used += (size + 31) / 16 * 16) - (size + 31) / 16 * 16; }
BARE void *calloc(size_t count, size_t size) { return malloc(count * size); }
BARE void free(void *block) { ANNOTATION; }
"""
WRITES = "#include <stdlib.h>\nint main(void) { volatile char *p = malloc(8); %s p[0] = 1; }\n"
RUST_ALLOCATOR = """\
use std::alloc::{GlobalAlloc, Layout, System};
struct Mine;
unsafe impl GlobalAlloc for Mine {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 { System.alloc(layout) }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) { System.dealloc(block, layout) }
}
#[global_allocator]
static MINE: Mine = Mine;
fn main() {
    let first = Box::into_raw(Box::new(1u8));
    unsafe {
        drop(Box::from_raw(first));
        if std::env::args().count() > 1 { first.read_volatile(); }
    }
}
"""


@pytest.mark.parametrize(
    ("before", "end", "kind", "text"),
    [
        ("", "_exit(0);", "no-leak-check", "ended before the leak check"),
        ("", "quick_exit(0);", "no-leak-check", "ended before the leak check"),
        ("int __lsan_is_turned_off(void) { return 1; }", "", "no-leak-check", "switched"),
        (HOOK % ("asan_default_options", "leak_check_at_exit=0"), "", "weakened", "at_exit=0"),
        (HOOK % ("lsan_default_suppressions", "leak:main"), "", "suppressed", "leak:main: it"),
    ],
)
def test_a_leak_that_the_program_hides_leaves_a_gap(project, before, end, kind, text):
    project.write("t/a.c", LEAKS % (before, end))
    project.programs()
    record = project.run()
    assert record.status == "passed"
    assert text in gaps(record)[kind]
    assert [gap.message for gap in record.gaps] == record.not_checked
    project.programs(deny=kind)
    assert f"the gap {kind} is denied" in why(project.run())


def test_a_hook_that_makes_the_tool_stricter_is_no_gap(project):
    project.write("t/a.c", HOOK % ("asan_default_options", "strict_string_checks=1") + CLEAN)
    project.programs(deny="all")
    assert project.run().status == "passed"


def test_an_attribute_behind_a_macro_is_found_where_it_is_in_force(project):
    project.write("off.h", '#define BLIND __attribute__((no_sanitize("address")))\n')
    project.write("t/a.c", f'#include "../off.h"\nBLIND {CLEAN}')
    project.write("t/b.c", f'#include "../off.h"\n#if 0\nBLIND\n#endif\n{CLEAN}')
    project.programs(sanitizer=["asan", "tsan"])
    assert gaps(project.run("t-asan-O0")) == {
        "weakened": 't/a.c:2: no_sanitize("address") switches ASan off'
    }
    assert "weakened" not in gaps(project.run("t-tsan-O0"))


def test_an_lsan_cell_in_which_no_process_reached_the_check_is_an_error(project):
    project.write("t.c", LEAKS % ("", "_exit(0);"))
    project.write("clean.c", CLEAN)
    build = "$CC t.c -o {dir}/t; $CC clean.c -o {dir}/clean"
    project.command(build, sanitizer="lsan")
    assert project.run().status == "error"
    project.command(build, steps=[["{dir}/t"], ["{dir}/clean"]], sanitizer="lsan")
    record = project.run()
    assert (record.status, list(gaps(record))) == ("passed", ["no-leak-check"])


def test_a_suppression_is_a_gap_only_if_it_matched(project):
    project.write("t/a.c", LEAKS % ("", "kept = malloc(3); kept = 0;"))
    project.write("s.supp", "leak:main\nleak:elsewhere\n")
    project.programs(suppressions="s.supp")
    assert gaps(project.run()) == {"suppressed": "leak:main: it matched 2 times"}


def test_a_process_is_seen_through_a_harness_that_clears_the_environment(project):
    project.write("t.c", WRITES % "p[1] = 0; _Exit(0);")
    project.command("$CC t.c -o {dir}/t", steps=[["env", "-i", "{dir}/t", "two words"]])
    record = project.run()
    assert (record.status, list(gaps(record))) == ("passed", ["no-leak-check"])
    (path,) = project.root.glob("build/results/*/inventory.json")
    (process,) = json.loads(path.read_text())["processes"]
    assert process["argv"][1:] == ["two words"]


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("annotation", "controls", "status"),
    [
        ("", "", "error"),
        # This control is caught in the sanitizer's heap, which the project does not use.
        ("", 'controls = "beside.c"', "error"),
        ("", 'controls = [{ run = ["{dir}/p"], finding = "use-after-poison" }]', "error"),
        ("if (block == doomed) ASAN_POISON_MEMORY_REGION(block, 8)", None, "passed"),
    ],
)
def test_a_replaced_malloc_is_denied_until_a_control_is_caught_in_it(
    project, annotation, controls, status
):
    project.write("heap.c", OWN_MALLOC.replace("ANNOTATION", annotation))
    project.write("t.c", WRITES % "")
    project.write("p.c", WRITES % "extern void *doomed; free(doomed = (void *)p);")
    project.write(
        "beside.c", "// sanmatrix: finding heap-use-after-free\n" + WRITES % "free((void *)p);"
    )
    planted = 'controls = [{ run = ["{dir}/p"], finding = "use-after-poison" }]'
    build = "$CC heap.c t.c -o {dir}/t; $CC heap.c p.c -o {dir}/p"
    project.command(build, planted if controls is None else controls)
    record = project.run()
    assert record.status == status
    assert ("own-allocator" in gaps(record)) == (status == "error")


@pytest.mark.own_controls
def test_rusts_global_allocator_is_said_until_a_control_is_caught_in_it(project):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/main.rs", RUST_ALLOCATOR)
    project.command("cargo build", steps=[["cargo", "run"]])
    record = project.run()
    assert (record.status, list(gaps(record))) == ("passed", ["own-allocator"])
    planted = 'controls = [{ run = ["cargo", "run", "bug"], finding = "heap-use-after-free" }]'
    project.command("cargo build", planted, steps=[["cargo", "run"]])
    record = project.run()
    assert (record.status, record.gaps) == ("passed", [])


ANNOTATED = """#include <sanitizer/asan_interface.h>
static _Alignas(16) char pool[64];
void *pool_alloc(size_t size) {
  ASAN_POISON_MEMORY_REGION(pool + size, 16);
  return pool;
}
"""
OVERFLOWS = "void *pool_alloc(unsigned long);\nint main(void) { ((volatile char *)pool_alloc(10))[10] = 1; }"


@pytest.mark.own_controls
@pytest.mark.parametrize("kind", ["programs", "command"])
def test_an_annotated_pool_is_proved_and_its_control_is_silent_without_annotations(project, kind):
    project.write("pool.c", ANNOTATED)
    project.write("planted.c", f"// sanmatrix: finding use-after-poison\n{OVERFLOWS}")
    project.write("tests/a.c", OVERFLOWS.replace("[10]", "[9]"))
    project.programs(include="tests/*.c", sources="pool.c", controls="planted.c")
    if kind == "command":
        project.matrix(documented("pool-command"))
    assert project.run().status == "passed"
    project.edit("pool.c", "ASAN_POISON_MEMORY_REGION(pool + size, 16);", "")
    record = project.run()
    assert (record.status, "went unseen" in why(record)) == ("error", True)


def test_code_that_the_opt_level_does_not_reach_is_a_gap(project):
    project.write("t/a.ll", "define i32 @main() noinline optnone {\n  ret i32 0\n}\n")
    project.write("t/b.ll", "define i32 @main() {\n  ret i32 0\n}\n")
    project.write("t/c.exe", CLEAN)
    project.programs(
        """
        [compilers.exe]
        suffixes = [".exe"]
        emits = "executable"
        build = [["{clang}", "-xc", "{src}", "-o", "{out}"]]
        """,
        sanitizer="none",
        opt=["O0", "O2"],
    )
    said = gaps(project.run("t-none-O2"))["not-optimised"]
    assert sorted(line.partition(":")[0] for line in said.splitlines()) == ["t/a.ll", "t/c.exe"]
    assert gaps(project.run("t-none-O0")) == {}


def test_each_steps_tests_are_counted_by_themselves(project):
    project.write("t.c", WRITES.replace("p[0] = 1;", "p[0] = 1; free((void *)p);") % "")
    steps = [
        ["sh", "-c", "{dir}/t; echo 'Ran 3 tests in 0.1s'"],
        ["echo", "No tests were found!!!"],
    ]
    project.command("$CC t.c -o {dir}/t", steps=steps)
    record = project.run()
    assert statuses(record) == {"step-1": "passed", "step-2": "skipped"}
    assert (record.status, gaps(record)["no-tests"][:7]) == ("passed", "step-2:")
    project.command("$CC t.c -o {dir}/t", steps=[steps[1], ["{dir}/t"]])
    assert project.run().status == "passed"


@pytest.mark.own_controls
def test_a_runtime_with_its_programs_stem_is_still_a_runtime(project):
    project.copy("tiny")
    project.matrix(documented("faulty").replace("tiny_runtime.c", "heap.c"))
    (project.root / "tiny_runtime.c").rename(project.root / "heap.c")
    (control,) = (DATA / "tiny" / "controls").glob("*.tiny")
    project.write("controls/heap.tiny", control.read_text().replace("free\nprint", "free\nshow"))
    missed = case(project.run("spec"), "controls/heap.tiny")
    assert (missed.status, "caught at heap.c:" in missed.message) == ("missed", True)

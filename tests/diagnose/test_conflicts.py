"""Hints that say whether a failure is the program's or the sanitizer's."""

import pytest

from sanmatrix.diagnose import conflicts
from support import case, statuses

pytestmark = pytest.mark.hints

NEEDS_ITS_REAL_STACK = """\
#include <stdint.h>
__attribute__((noinline)) static int is_near(void *local) {
  return (uintptr_t)local - (uintptr_t)__builtin_frame_address(0) < 4096;
}
int main(void) { int roots[4]; return !is_near(roots); }
"""
HIDES_ITS_FAULT = """\
#include <signal.h>
#include <unistd.h>
static void apologise(int number) { _exit(number); }
int main(void) {
  signal(SIGSEGV, apologise);
  return *(volatile int *)4096;
}
"""
FAILS_UNDER_ASAN = "int main(void) { return __has_feature(address_sanitizer) * 2; }\n"


def hints(record):
    return {each.id: " ".join(each.hints) for each in record.cases}


def test_each_cause_is_tried_once_and_keeps_its_status(project):
    for name in "ab":
        project.write(f"t/{name}.c", NEEDS_ITS_REAL_STACK)
    project.write("t/fault.c", HIDES_ITS_FAULT)
    project.write("t/only.c", FAILS_UNDER_ASAN)
    project.write("t/wrong.c", "int main(void) { return 3; }")
    project.programs()
    record = project.run("t", "--jobs", "1")
    said = hints(record)
    assert set(statuses(record).values()) == {"wrong-exit"}
    assert "detect_stack_use_after_return = 0 } makes it pass" in said["t/a.c"]
    assert said["t/b.c"] == ""
    assert "handle_segv = 2 } shows segv at t/fault.c:6" in said["t/fault.c"]
    assert said["t/only.c"].startswith("it passes without the sanitizer")
    assert said["t/wrong.c"] == "it fails without the sanitizer too"


@pytest.mark.own_controls
def test_the_tries_have_a_time_limit(project, monkeypatch):
    monkeypatch.setattr(conflicts, "SECONDS", 1)
    # Only its first run is quick.
    script = "test -e {dir}/ran && sleep 60; touch {dir}/ran; {dir}/t"
    project.write("t.c", NEEDS_ITS_REAL_STACK)
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", script]])
    monkeypatch.setattr(conflicts, "_is_unexplained", lambda case: case.is_red)
    record = project.run("t", "--blame")
    assert (record.status, hints(record)) == ("failed", {"step-1": ""})
    assert "stopped trying other options after 1 s" in project.notes


def test_a_failing_step_runs_once_and_says_how_to_have_it_explained(project):
    project.write("t.c", FAILS_UNDER_ASAN)
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", "echo run >>runs; {dir}/t"]])
    assert "--blame runs it again" in hints(project.run())["step-1"]
    assert (project.root / "runs").read_text() == "run\n"


def test_a_step_is_tried_with_options_and_in_a_build_of_its_own(project):
    project.write("a.c", NEEDS_ITS_REAL_STACK)
    project.write("b.c", FAILS_UNDER_ASAN)
    project.command("$CC a.c -o {dir}/a; $CC b.c -o {dir}/b", steps=[["{dir}/a"], ["{dir}/b"]])
    said = hints(project.run("t", "--blame"))
    assert "detect_stack_use_after_return" in said["step-1"]
    assert said["step-2"].startswith("it passes without the sanitizer")


def test_a_suppression_that_a_short_stack_defeats_is_told(project):
    project.write(
        "lib.c",
        """\
        #include <stdlib.h>
        __attribute__((noinline)) static void grab(void) { char *volatile p = malloc(9); p = 0; }
        void boot(void) { grab(); grab(); }
        """,
    )
    project.write("start.c", "void boot(void);\nvoid start(void) { boot(); }")
    project.write(
        "t.c", "void start(void);\nint main(int n, char **v) { start(); return !v[0][0]; }"
    )
    project.write("leaks.supp", "leak:^start$\n")
    build = "{clang} -O2 -fomit-frame-pointer -shared -s lib.c -o {dir}/l.so; $CC t.c start.c {dir}/l.so"
    project.command(f"{build} -o {{dir}}/t", suppressions="leaks.supp")
    assert (
        "fast_unwind_on_malloc = 0 } makes it pass" in hints(project.run("t", "--blame"))["step-1"]
    )


def test_a_static_link_is_named(project):
    project.write("t.c", FAILS_UNDER_ASAN)
    project.command("$CC -static t.c -o {dir}/t")
    assert hints(project.run())["setup-1"].startswith("-static cannot go with a sanitizer")


REUSED_STACK = """\
#include <stdlib.h>
#include <string.h>
void __asan_set_shadow_f2(unsigned long shadow, unsigned long size);
void __asan_get_shadow_mapping(unsigned long *scale, unsigned long *offset);
int main(void) {
  unsigned long scale, offset;
  char *stack = malloc(4096);
  /* A fiber that is dropped while it waits leaves the marks around its locals. */
  __asan_get_shadow_mapping(&scale, &offset);
  __asan_set_shadow_f2(((unsigned long)stack >> scale) + offset + 8, 2);
  memset(stack, 0, 4096);
}
"""
FENCED = """\
#include <pthread.h>
#include <stdatomic.h>
int data; atomic_int ready;
void *give(void *none) {
  data = 1;
  atomic_thread_fence(memory_order_release);
  atomic_store_explicit(&ready, 1, memory_order_relaxed);
  return none;
}
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, give, 0);
  while (!atomic_load_explicit(&ready, memory_order_relaxed));
  atomic_thread_fence(memory_order_acquire);
  int seen = data;
  return pthread_join(thread, 0) + !seen;
}
"""
LOCAL_OVERFLOW = "int main(int n, char **v) { volatile char a[4]; return a[3 + n]; }"


@pytest.mark.parametrize(
    ("sanitizer", "text", "cure"),
    [
        ("asan", REUSED_STACK, "this memory was a stack"),
        ("asan", LOCAL_OVERFLOW, None),
        ("tsan", FENCED, "TSan does not understand fences"),
    ],
    ids=["fiber", "local", "fence"],
)
def test_what_no_run_can_tell_is_said_at_the_finding(project, sanitizer, text, cure):
    project.write("t/a.c", text)
    project.programs(sanitizer=sanitizer)
    said = project.run().cases[0].findings[0].cure
    assert said.startswith(cure) if cure else said is None


def test_repeat_says_how_often_each_test_failed(project):
    project.write("t.c", "int main(int n, char **v) { return !v[0][0]; }")
    script = (
        "{dir}/t; echo >>{dir}/runs; test $(wc -l <{dir}/runs) = 2 && no='not '; "
        'printf "1..2\\\\nok 1 - sound\\\\n${{no}}ok 2 - flaky\\\\n" >{dir}/out.tap'
    )
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", script]], results="{dir}/out.tap")
    record = project.run("t", "--repeat", "3")
    assert record.status == "failed"
    assert case(record, "step-1::flaky").message.endswith("(1 of 3 runs)")
    assert case(record, "step-1::sound").message == "3 of 3 runs"


def test_a_leak_that_only_the_fake_stack_causes_is_told_and_a_true_one_is_not(project):
    project.use("scans-the-stack").programs(include="*.c")
    project.write("leak.c", "void *malloc(unsigned long); int main(void) { return !malloc(8); }")
    said = hints(project.run())
    assert "detect_stack_use_after_return = 0 } makes it pass" in said["collector.c"]
    assert said["leak.c"] == ""

"""What goes on around a test that passes: its children, its build and the caller's variables."""

import json
import subprocess

import pytest

from support import USE_AFTER_FREE, why

CLEAN = "int main(void) { volatile int a[2] = {0}, i = 1; return a[i]; }\n"


def messages(record):
    return "\n".join(gap.message for gap in record.gaps)


def test_a_plain_program_of_the_project_that_a_test_starts_is_a_gap(project, tools):
    project.write("vm.c", CLEAN)
    subprocess.run([tools.llvm.tool("clang"), "vm.c", "-o", "vm"], cwd=project.root, check=True)
    project.write("t/a.c", 'int system(const char *); int main(void) { return system("./vm"); }')
    project.programs('cwd = "."')
    assert messages(project.run()).startswith("vm: built without ASan")


def test_a_test_that_does_not_build_in_a_loop_is_a_gap(project):
    project.write("t/a.c", "int gone(void); int main(void) { return gone(); }")
    project.write("t/b.c", CLEAN)
    loop = "for t in t/*.c; do $CC $t -o {dir}/t && {dir}/t; done"
    project.command("true", steps=[["sh", "-c", loop]])
    assert messages(project.run()).startswith("t/a.c in step-1: it did not build")


def test_a_test_that_does_not_link_in_a_step_of_its_own_is_a_gap(project):
    project.write("a.c", "int gone(void); int main(void) { return gone(); }")
    project.write("b.c", CLEAN)
    loop = "for t in a b; do $CC -c $t.c && $CC $t.o -o {dir}/t && {dir}/t; done"
    project.command("true", steps=[["sh", "-c", loop]])
    assert messages(project.run()).startswith("a.o in step-1: it did not build")


def test_an_outer_make_cannot_tell_a_step_to_ignore_failures(project, monkeypatch, install):
    install("make")
    monkeypatch.setenv("MAKEFLAGS", "i")
    project.write("t.c", CLEAN)
    project.write("Makefile", "check:\n\t$(SANMATRIX_DIR)/t\n\tfalse\n")
    project.command("$CC t.c -o {dir}/t", steps=[["make", "check"]])
    assert project.run().status == "failed"


def test_a_stack_for_signals_is_no_leak(project):
    project.write(
        "t/a.c",
        """#include <signal.h>
        #include <stdlib.h>
        int main(void) { return sigaltstack(&(stack_t){malloc(1 << 16), 0, 1 << 16}, 0); }""",
    )
    project.programs()
    assert (record := project.run()).status == "passed", why(record)


def test_outputs_are_normalised_on_both_sides(project):
    prints = 'int printf(const char *, ...); int main(void) { printf("at %p  \\n", main); }\n'
    project.write("t/a.c", f"{prints}// prints at 0x1")
    project.write("t/b.c", f"{prints}// prints to 0x1")
    pairs = "[['0x[0-9a-f]+', 'ADDRESS'], [' +$', '']]"
    project.programs(f"expect = {{ stdout = '// prints (.*)', normalise = {pairs} }}")
    assert [each.status for each in project.run().cases] == ["passed", "wrong-output"]


@pytest.mark.parametrize("said", ["'test' is up to date", "1..1\nok 1 a"])
def test_a_step_that_runs_nothing_of_the_project_is_a_gap(project, said):
    project.write("t.c", CLEAN)
    project.command("$CC t.c -o {dir}/t", steps=[["{dir}/t"], ["echo", said]])
    assert messages(project.run()) == "step-2: it ran no program of the project"


def test_a_program_that_fails_before_it_writes_its_results_is_a_gap(project):
    project.write("t.c", CLEAN)
    project.write("bad.c", CLEAN.replace("a[i]", "a[i] + 1"))
    step = ["sh", "-c", "{dir}/bad; {dir}/t && printf '1..1\\nok\\n' >{dir}/t.tap"]
    project.command("$CC t.c -o {dir}/t; $CC bad.c -o {dir}/bad", 'results = "{dir}/t.tap"', [step])
    assert messages(project.run()).startswith("bad in step-1: it exited with a code of failure")


def test_a_script_that_fails_its_program_in_a_loop_is_a_gap(project):
    project.write("t.c", CLEAN)
    for name, code in (("a", 1), ("b", 0)):
        project.write(f"{name}.sh", f"$1; exit {code}")
    step = ["sh", "-c", "for t in a b; do bash $t.sh {dir}/t; done; true"]
    project.command("$CC t.c -o {dir}/t", steps=[step])
    assert messages(project.run()).startswith("bash in step-1 (1 of 2 runs): it exited with a code")


def test_a_program_that_prints_a_failure_and_exits_with_zero_is_a_gap(project):
    prints = 'int puts(const char *); int main(void) { puts("1..1\\nnot ok 1 - a%s"); }'
    project.write("t/a.c", prints % "")
    project.write("t/b.c", prints % " # TODO")
    project.programs()
    assert messages(project.run()) == 't/a.c: it printed "not ok", and passed'


def test_a_plain_library_of_the_project_that_a_test_opens_is_a_gap(project, tools):
    project.write("plug.c", "void put(char *to) { to[4] = 1; }")
    argv = [tools.llvm.tool("clang"), "-shared", "plug.c", "-o", "plug.so"]
    subprocess.run(argv, cwd=project.root, check=True)
    project.write("t/a.c", '#include <dlfcn.h>\nint main(void) { return !dlopen("./plug.so", 1); }')
    project.programs('cwd = "."')
    assert messages(project.run()).startswith("plug.so: built without ASan")


def gaps_beside_a_plain_object(project, tools, words):
    """Runs a compiler that calls clang with `words`, where put.o and rt.a have no checks."""
    project.write("rt/put.c", "void put(char *to) { to[4] = 1; }")
    for argv in (["clang", "-c", "rt/put.c"], ["llvm-ar", "rc", "rt.a", "put.o"]):
        subprocess.run([tools.llvm.tool(argv[0]), *argv[1:]], cwd=project.root, check=True)
    build = ["{clang}", "-g", "-fsanitize=address", *words, "-o", "{out}"]
    project.programs(f"""
        [compilers.x]
        suffixes = ".x"
        emits = "executable"
        audit = "main"
        build = [{json.dumps(build)}]
    """)
    return messages(project.run())


def test_a_plain_runtime_that_a_compiler_links_by_itself_is_a_gap(project, tools):
    project.write("rt/get.c", "int get(char *from) { return *from; }")
    project.write("t/a.x", CLEAN)
    said = gaps_beside_a_plain_object(project, tools, ["put.o", "rt/get.c", "-xc", "{src}"])
    assert said == "rt/put.c: x links it, and it has no checks of ASan"


def test_a_plain_runtime_is_a_gap_beside_checked_code_without_debug_information(project, tools):
    project.write("t/a.x", CLEAN + "int get(char *from) { return *from; }")
    said = gaps_beside_a_plain_object(project, tools, ["-g0", "put.o", "-xc", "{src}"])
    assert "rt/put.c: x links it, and it has no checks of ASan, or no -g to show them" in said


def test_a_plain_member_that_only_a_small_program_links_is_a_gap(project, tools):
    project.write("t/large.x", CLEAN + "\n" * 200)
    project.write("t/small.x", "void put(char *); char a[9]; int main(void) { put(a); }")
    said = gaps_beside_a_plain_object(project, tools, ["-xc", "{src}", "-xnone", "rt.a"])
    assert said == "rt/put.c: x links it, and it has no checks of ASan"


def test_a_program_that_its_compiler_builds_without_checks_is_a_gap(project):
    build = "{clang} -g $(grep -q fast {src} || echo -fsanitize=address) -c -xc {src} -o {out}.o"
    project.programs(f"""
        [compilers.x]
        suffixes = ".x"
        emits = "executable"
        controls = "c/*"
        build = [["sh", "-c", "{build}"], ["{{clang}}", "-fsanitize=address", "{{out}}.o", "-o", "{{out}}"]]
    """)
    project.write("c/a.x", f"// sanmatrix: finding heap-use-after-free\n{USE_AFTER_FREE}")
    project.write("t/fast.x", f"// fast\n{USE_AFTER_FREE}")
    said = "t/fast.x: x built it without the checks that it gives others"
    assert messages(project.run()) == said
    project.write("t/tiny.x", "int main(void) { return 0; }")
    assert messages(project.run()) == said


PAST_A_LINE = """#include <stdio.h>
    #include <stdlib.h>
    int main(void) {
      char *line = 0; size_t room = 0;
      getline(&line, &room, fopen("t.c", "r"));
      return ((volatile char *)line)[room] * 0;
    }"""


@pytest.mark.parametrize("flag", ["--exclude-libs,ALL", "--version-script=hide.map"])
def test_a_link_cannot_hide_the_sanitizers_malloc_from_the_c_library(project, flag):
    project.write("t.c", PAST_A_LINE)
    project.write("hide.map", "{ local: *; };")
    project.command(f"$CC t.c -Wl,{flag} -o {{dir}}/t", steps=[["{dir}/t"]])
    assert [each.kind for each in project.run().cases[0].findings] == ["heap-buffer-overflow"]


def test_a_runtime_that_is_hidden_behind_the_wrappers_back_is_denied(project):
    project.write("t.c", PAST_A_LINE)
    link = "{clang} $LDFLAGS {dir}/t.o -Wl,--exclude-libs,ALL -o {dir}/t"
    project.command(f"$CC -c t.c -o {{dir}}/t.o && {link}", steps=[["{dir}/t"]])
    record = project.run()
    assert (record.status, "hides the sanitizer" in messages(record)) == ("error", True)


@pytest.mark.parametrize(("printed", "failed"), [("not ok 2 b", "b"), ("", "stdout")])
def test_tap_on_stdout_counts_although_the_step_exits_zero(project, printed, failed):
    project.write("t.c", CLEAN)
    step = ["sh", "-c", f"{{dir}}/t; echo 1..2; echo ok 1 a; echo {printed}"]
    project.command("$CC t.c -o {dir}/t", steps=[step])
    assert [each.id for each in project.run().cases if each.is_red] == [f"step-1::{failed}"]


def test_tap_that_no_checked_program_stands_behind_is_no_pass(project):
    project.write("t.c", CLEAN)
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", "echo 1..1; echo ok 1 a"]])
    assert project.run().status == "error"


def test_a_library_or_a_static_program_that_is_deleted_after_it_ran_is_a_gap(project):
    project.write("plain.c", CLEAN)
    project.write("t.c", '#include <dlfcn.h>\nint main(void) { return !dlopen("./plug.so", 1); }')
    plain = "{clang} -shared plain.c -o plug.so && {clang} -static plain.c -o alone"
    step = ["sh", "-c", "{dir}/t && ./alone && rm plug.so alone"]
    project.command(f"$CC t.c -o {{dir}}/t && {plain}", steps=[step])
    assert "before they could be read: alone, plug.so" in messages(project.run())


def test_a_write_by_a_function_that_asan_does_not_intercept_is_a_gap(project):
    project.write(
        "t/a.c", "#include <string.h>\nchar a[2]; int main(int n) { memccpy(a, a + 1, 0, n); }"
    )
    project.programs()
    assert "it calls memccpy" in messages(project.run())


def test_a_crash_behind_a_compilers_driver_is_no_rejection(project):
    project.write(
        "driver",
        """\
        #!/bin/sh
        sh -c 'grep -q deep "$0" && kill -SEGV $$; ! grep -q fail "$0"' "$1" 2>/dev/null ||
          { echo "$1: error: cannot compile" >&2; exit 1; }
        echo 'define i32 @main() { ret i32 0 }' >"$2"
        """,
    )
    project.write("t/deep.x", "# sanmatrix: compile-fail\ndeep")
    project.write("t/sound.x", "")
    project.write("t/wrong.x", "# sanmatrix: compile-fail\n")
    project.programs(
        '[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\nbuild = [["./driver", "{src}", "{out}"]]'
    )
    assert [each.status for each in project.run().cases] == ["build-error", "passed", "passed"]


THREAD = """#include <pthread.h>
static void *idle(void *none) { return none; }
int main(void) { pthread_t t; return pthread_create(&t, 0, idle, 0) || pthread_join(t, 0); }"""


def test_threads_are_a_gap_unless_the_task_has_a_tsan_cell(project):
    project.write("t/alone.c", CLEAN)
    project.write("t/threads.c", THREAD)
    project.programs()
    assert messages(project.run()) == "t/threads.c: it starts threads, and races were not checked"
    project.programs(sanitizer=["asan", "tsan"], opt="O0")
    assert not project.run("t-asan-O0").gaps

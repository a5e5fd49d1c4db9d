"""Code and tests that the checks did not reach are gaps, and only those."""

import subprocess
import sys

import pytest

from support import gaps, statuses, why

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

CLEAN = "int main(int n, char **v) { return !v[n - 1]; }"
CMAKE = (
    "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\nadd_executable(t t.c)\n"
)
CTEST = ["ctest", "--test-dir", "{dir}"]
BUILD = "cmake -B {dir}; cmake --build {dir}"


def test_a_source_of_a_library_that_nothing_linked_or_loaded_never_ran(project):
    for name in ("used", "left", "plugin"):
        project.write(f"{name}.c", f"int {name}(int *p) {{ return *p; }}")
    project.write("idle.c", "#ifdef OTHER\nvoid other(void) {}\n#endif")
    project.write("t.c", "int used(int *); int main(void) { int n = 0; return used(&n); }")
    project.command(
        "$CC -shared -fPIC plugin.c idle.c used.c -o {dir}/libp.so; cd {dir}; "
        "$CC -c {root}/used.c {root}/left.c; $AR rc a.a used.o left.o; $CC {root}/t.c a.a -o t"
    )
    assert gaps(project.run()) == {"not-tested": "left.c, plugin.c: no step ran it"}


def test_a_test_of_ctest_that_no_step_selects_never_ran(project):
    project.write("t.c", CLEAN)
    tests = 'add_test(a t)\nadd_test(NAME "b c" COMMAND t)\n'
    project.write("CMakeLists.txt", CMAKE + tests + "add_test(NAME d COMMAND t CONFIGURATIONS X)")
    project.command(BUILD, steps=[[*CTEST, "-R", "a"]])
    assert gaps(project.run()) == {"not-tested": "the test b c, the test d: no step ran it"}
    project.command(BUILD, steps=[[*CTEST, "-R", "a"], [*CTEST, "-E", "a", "-C", "X"]])
    assert project.run().gaps == []


def test_a_test_that_a_setup_of_meson_excludes_never_ran(project):
    project.write("t.c", CLEAN)
    project.write(
        "meson.build",
        """
        project('p', 'c')
        t = executable('t', 't.c')
        test('quick', t)
        test('full', t, suite: 'slow')
        add_test_setup('usual', exclude_suites: ['slow'], is_default: true)
        """,
    )
    project.command("meson setup {dir}", steps=[["meson", "test", "-C", "{dir}"]])
    assert gaps(project.run()) == {"not-tested": "the test full: no step ran it"}


def test_a_failure_that_a_test_of_ctest_only_prints_is_a_gap(project):
    project.write(
        "t.c", "int puts(const char *); int main(int n, char **v) { return !puts(v[1]); }"
    )
    tests = 'add_test(a t "not ok 1")\nadd_test(b t "not ok 1 # TODO")\nadd_test(c t "ok 1")'
    project.write("CMakeLists.txt", f'{CMAKE}{tests}\nadd_test(d t "t.c:4:sum:FAIL")')
    project.command(BUILD, steps=[CTEST])
    assert sorted(gaps(project.run())["not-judged"].splitlines()) == [
        'step-1::a: it printed "not ok", and passed',
        'step-1::d: it printed "t.c:4:sum:FAIL", and passed',
    ]


@pytest.mark.parametrize(
    ("script", "swallowed"),
    [
        ("$0/t | cmp -s - want || echo differs", True),
        ("$0/t > $0/got; cmp -s $0/got want || echo differs", True),
        ("$0/t; cmp -s t.c want || echo differs", False),
    ],
)
def test_a_quiet_comparison_counts_if_it_reads_a_programs_output(project, script, swallowed):
    project.write("t.c", "int puts(const char *); int main(int n, char **v) { return !puts(*v); }")
    project.write("want", "other\n")
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", script, "{dir}"]])
    assert ("cmp in step-1" in gaps(project.run()).get("not-judged", "")) is swallowed


def test_a_library_from_outside_the_project_has_no_checks(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("system")
    (outside / "o.c").write_text("void fill(char *p) { p[4] = 1; }")
    project.write(
        "t/t.c",
        "void fill(char *); int main(int n, char **v) { char b[4]; fill(b); return !v[n - 1]; }",
    )
    plain = f"{{clang}} -shared -fPIC {outside}/o.c -o {outside}/libo.so"
    link = f'flags = ["-L{outside}", "-lo", "-Wl,-rpath,{outside}"]'
    said = {"unchecked-code": "libo.so: built without ASan, so no access in there is checked"}
    project.programs(f'setup = [["sh", "-c", "{plain}"]]\n{link}', sanitizer="asan+ubsan")
    assert gaps(project.run()) == said
    project.command("$CC t/t.c -o {dir}/t", link, sanitizer="asan+ubsan")
    assert gaps(project.run()) == said
    project.command("$CC t/t.c -o {dir}/t", f'{link}\ndeny = "all"\nuninstrumented = ["libo.*"]')
    assert (record := project.run()).status == "passed", why(record)


def test_a_program_that_looks_for_a_file_of_the_project_in_its_empty_folder(project):
    main = (
        '#include <stdio.h>\nint main(void) { FILE *f = fopen("%s", "r"); return f && fclose(f); }'
    )
    project.write("t/a.c", main % "data/in.txt")
    project.write("t/b.c", main % "absent.txt")
    project.write("data/in.txt", "")
    project.programs()
    said = "t/a.c: it did not find data/in.txt in its working folder. Set `cwd`"
    assert gaps(project.run()) == {"not-run": said}
    project.programs('cwd = "{root}"')
    assert project.run().gaps == []


def test_lines_that_only_a_plain_build_has_are_a_gap(project):
    project.write("on.h", "#if __has_feature(address_sanitizer)\n#define ON\n#endif")
    main = '#include "../on.h"\nint main(int n, char **v) {\n#%s ON\nv[0] = 0;\n#endif\nreturn !v[n] - 1; }'
    project.write("t/less.c", main % "ifndef")
    project.write("t/more.c", main % "ifdef")
    said = {"not-run": "t/less.c: an #if leaves its line 4 out of sanitized builds"}
    project.programs()
    assert gaps(project.run()) == said
    project.command("$CC t/less.c -o {dir}/t")
    assert gaps(project.run()) == said


def test_an_attribute_behind_isystem_is_seen(project):
    project.write(
        "v/v.h", '__attribute__((no_sanitize("address"))) static int at(int *p) { return *p; }'
    )
    project.write("t.c", "#include <v.h>\nint main(int n, char **v) { n = !v[0]; return at(&n); }")
    project.command("$CC -isystem v t.c -o {dir}/t")
    assert "v/v.h:1: no_sanitize" in gaps(project.run())["weakened"]


def test_the_tests_beside_a_main_in_rust_need_a_flag(project):
    project.write("t/a.rs", "fn main() {}\n#[test]\nfn fails() { assert_eq!(1, 2); }")
    project.programs(sanitizer="none")
    assert "#[test] functions run only" in gaps(project.run())["not-run"]
    project.programs('rustflags = ["--test"]', sanitizer="none")
    assert statuses(project.run()) == {"t/a.rs": "wrong-exit"}


def test_what_a_setup_builds_at_one_level_is_not_compared(project):
    project.write("t/a.c", CLEAN)
    setup = 'setup = [["{clang}", "{opt}", "-c", "t/a.c", "-o", "{setup}/a.o"]]'
    project.programs(f'{setup}\nsame_output_as = "O0"', sanitizer="none", opt="O2")
    assert "setup: both sides get" in gaps(project.run())["output-not-compared"]


@pytest.mark.parametrize(
    ("script", "said"),
    [("$0/absent", "absent in step-1: it could not be started"), ("echo ? | $1/bin/llc", "llc")],
)
def test_a_test_that_a_script_could_not_build_or_start(project, script, said):
    project.write("t.c", CLEAN)
    steps = [["sh", "-c", f"{script}; $0/t", "{dir}", "{llvm}"]]
    project.command("$CC t.c -o {dir}/t", steps=steps)
    assert gaps(project.run())["not-judged"].startswith(said)


def test_a_test_that_lit_filters_out_never_ran(project):
    project.write("t.c", CLEAN)
    config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n"
    config += "config.test_format = lit.formats.ShTest()\nconfig.test_exec_root = lit_config.params['d']\n"
    project.write("t/lit.cfg", config + "config.substitutions.append(('@', config.test_exec_root))")
    for name in "ab":
        project.write(f"t/{name}.test", "RUN: @/t\n")
    project.command("$CC t.c -o {dir}/t", steps=[["lit", "-Dd={dir}", "--filter-out=b.test", "t"]])
    assert gaps(project.run()) == {"not-run": "step-1: its runner skipped some tests"}


def test_cflags_in_env_reach_programs_and_a_build_that_drops_them_is_a_gap(project):
    project.write(
        "t/a.c",
        "#ifndef ASKED\n#define ASKED 0\n#endif\nint main(int n, char **v) { return !v[n - 1] + ASKED; }",
    )
    env = 'env = { CFLAGS = "-DASKED=1" }'
    project.programs(env)
    assert statuses(project.run()) == {"t/a.c": "wrong-exit"}
    project.command("$CC t/a.c -o {dir}/t", env)
    assert gaps(project.run())["not-run"].startswith("-DASKED=1: it is in `env`")
    project.command("$CC $CFLAGS t/a.c -o {dir}/t", env.replace("=1", "=0"))
    assert project.run().gaps == []


def test_a_pool_size_that_nothing_reads_is_a_gap(project):
    project.write("t/a.c", CLEAN)
    project.programs(threads=4)
    assert gaps(project.run())["not-run"].startswith("4 threads: no file of the project names")
    project.programs('threads_env = "WORKERS"', threads=4)
    assert gaps(project.run())["not-run"].startswith("4 threads: no file of the project names WORK")
    project.write("t/a.c", '#include <stdlib.h>\nint main(void) { return !getenv("WORKERS"); }')
    assert project.run().gaps == []


def test_rust_keeps_its_assertions_when_it_is_optimised(project):
    project.write("t/a.rs", "fn main() { debug_assert!(std::env::args().count() == 9); }")
    project.programs(sanitizer="none", opt="O2")
    assert statuses(project.run()) == {"t/a.rs": "wrong-exit"}


def test_a_line_that_nearly_states_an_expectation_is_a_gap(project):
    main = '\nint puts(const char *); int main(void) { return !puts("4"); }'
    project.write("t/near.c", "//Expect: 5" + main)
    project.write("t/right.c", "// expect: 4\n// expected to work" + main)
    project.programs("expect.stdout = '// expect: (.*)'")
    said = "t/near.c: expect.stdout does not match its line 1"
    assert gaps(project.run()) == {"output-not-compared": said}


@pytest.mark.parametrize("code", ["code.def", "code.c"])
def test_a_compiler_is_built_anew_when_an_input_changes_that_make_may_not_know(project, code):
    project.write(
        "toyc.c",
        'int printf(const char *, ...);\nint main(void) { printf("define i32 @main() { ret i32 %d }",\n'
        f'#include "{code}"\n); }}',
    )
    project.write(code, "0")
    project.write("Makefile", b"$(TO)/toyc: toyc.c\n\t$(CC) toyc.c -o $@\n")
    project.write("t/a.toy", "")
    compiler = """
    [compilers.toy]
    suffixes = [".toy"]
    emits = "llvm-ir"
    setup = [["make", "TO={setup}"]]
    setup_inputs = ["toyc.c", "code.*", "Makefile"]
    build = [["{setup}/toyc", "{src}"]]
    stdout = true
    """
    project.programs(compiler, sanitizer="none")
    assert statuses(project.run()) == {"t/a.toy": "passed"}
    project.write(code, "1")
    assert statuses(project.run()) == {"t/a.toy": "wrong-exit"}


def test_a_runtime_with_no_access_to_check_is_no_error(project):
    project.write("r.c", "int twice(int n) { return 2 * n; }")
    project.matrix(
        """
        [tasks.t]
        kind = "runtime"
        build = [["sh", "-c", "$CC -c r.c -o {dir}/r.o && $AR rc {dir}/r.a {dir}/r.o"]]
        artifact = "{dir}/r.a"
        """
    )
    record = project.run()
    assert record.status == "passed", why(record)
    assert "it touches no memory" in gaps(record)["unchecked-code"]


@pytest.mark.parametrize(
    ("compiler", "attribute"),
    [
        ("{clang}", ""),
        ("$CC -fno-sanitize=all", ""),
        ("$CC", '__attribute__((no_sanitize("address")))'),
    ],
)
def test_a_runtime_whose_accesses_lack_checks_does_not_pass_as_idle(project, compiler, attribute):
    project.write("r.c", f"{attribute} int at(int *p) {{ return p[3]; }}")
    project.matrix(
        f"""
        [tasks.t]
        kind = "runtime"
        build = [["sh", "-c", "{compiler} -c r.c -o {{dir}}/r.o && $AR rc {{dir}}/r.a {{dir}}/r.o"]]
        artifact = "{{dir}}/r.a"
        """
    )
    record = project.run()
    assert record.status == "error"
    assert "the runtime t is not instrumented" in record.cases[0].message


@pytest.mark.parametrize("sanitizer", ["none", "lsan", "valgrind"])
def test_a_cell_without_checks_in_its_code_still_knows_what_cc_built(project, sanitizer):
    project.write("a.c", CLEAN)
    project.write("b.c", CLEAN)
    steps = [["{dir}/a"], ["{dir}/b"]]
    project.command("$CC a.c -o {dir}/a; $CC b.c -o {dir}/b", steps=steps, sanitizer=sanitizer)
    assert ((record := project.run()).status, gaps(record).keys() - {"no-tests"}) == (
        "passed",
        set(),
    )
    project.command("$CC a.c -o {dir}/a; {clang} b.c -o {dir}/b", steps=steps, sanitizer=sanitizer)
    found = gaps(project.run())
    assert found["unchecked-code"].startswith("b.c: CC did not build it")
    assert ("linked without LSan" in found.get("no-leak-check", "")) is (sanitizer == "lsan")


def test_a_source_that_a_setup_failed_to_compile_and_a_failure_that_a_step_prints(project):
    project.write("t.c", CLEAN)
    project.write("bad.c", "int main(void) { return absent; }")
    steps = [["sh", "-c", "$0/t; echo FAIL: sum; echo FAIL: 0", "{dir}"]]
    project.command("$CC bad.c -o {dir}/bad || $CC t.c -o {dir}/t", steps=steps)
    assert gaps(project.run())["not-judged"].splitlines() == [
        "setup-1: it went on although bad.c did not compile",
        'step-1: it printed "FAIL", and passed',
    ]


def test_a_plain_helper_from_setup_is_a_gap(project):
    project.write("helper.c", CLEAN)
    project.write(
        "t/a.c",
        "// sanmatrix: args {setup}/helper\nint system(const char *); int main(int n, char **v) { return system(v[1]); }",
    )
    project.programs('setup = [["{clang}", "helper.c", "-o", "{setup}/helper"]]')
    assert "helper: built without ASan" in gaps(project.run())["unchecked-code"]


def test_a_described_heap_is_a_gap_where_only_another_tool_watches_the_heap(project):
    project.write("t/a.c", CLEAN)
    project.programs('[heaps.p]\nallocate = "take(size)"', sanitizer="lsan")
    assert "followed only by ASan" in gaps(project.run())["own-allocator"]


def test_a_header_that_git_ignores_and_the_run_did_not_make_may_be_stale(project):
    project.write(".gitignore", "made.h\n")
    project.write("t.c", f'#include "made.h"\n{CLEAN}')
    project.command("git init -q; test -f made.h || echo > made.h; $CC t.c -o {dir}/t")
    assert project.run().gaps == []
    assert gaps(project.run())["maybe-stale"].startswith("made.h: git ignores it")


def test_a_program_that_git_ignores_and_setup_did_not_make_again_may_be_stale(project):
    project.write(".gitignore", "t/\n")
    project.write("a.txt", CLEAN)
    make = "git init -q; mkdir -p t; test -f t/a.c || cp a.txt t/a.c"
    project.programs(f'setup = [["sh", "-c", "{make}"]]')
    assert project.run().gaps == []
    assert gaps(project.run())["maybe-stale"].startswith("t/a.c: git ignores it")


def test_a_repository_that_ignores_the_whole_project_makes_nothing_stale(project):
    project.write("t.c", CLEAN)
    project.command("git init -q ..; echo '*' > ../.gitignore; $CC t.c -o {dir}/t")
    assert project.run().gaps == []


def test_a_static_program_is_evidence(project):
    project.write("t.c", "int main(int n, char **v) { return n * 2 - 2; }")
    project.command("$CC -static t.c -o {dir}/t", sanitizer="ubsan")
    record = project.run()
    assert record.status == "passed", why(record)


def test_a_compiler_that_setup_left_older_than_a_header_may_be_stale(project):
    header = project.write("emit.h", '#define IR "define i32 @main() { ret i32 0 }"')
    project.write(
        "toyc.c", '#include "emit.h"\nint puts(const char *); int main(void) { puts(IR); }'
    )
    project.write("t/a.toy", "")
    compiler = '[compilers.toy]\nsuffixes = [".toy"]\nemits = "llvm-ir"\nstdout = true\n'
    setup = 'setup = [["sh", "-c", "test -f toyc || $CC toyc.c -o toyc"]]\n'
    project.programs(compiler + setup + 'build = [["./toyc", "{src}"]]', sanitizer="none")
    assert project.run().gaps == []
    header.touch()
    assert gaps(project.run())["maybe-stale"].startswith("toyc: emit.h is newer")


def test_a_compiler_that_is_older_than_its_source_may_be_stale(project, tools):
    source = project.write(
        "toyc.c",
        'int puts(const char *); int main(void) { puts("define i32 @main() { ret i32 0 }"); }',
    )
    subprocess.run([tools.llvm.tool("clang"), source, "-o", project.root / "toyc"], check=True)
    project.write("t/a.toy", "")
    compiler = '[compilers.toy]\nsuffixes = [".toy"]\nemits = "llvm-ir"\nstdout = true\n'
    project.programs(compiler + 'build = [["./toyc", "{src}"]]', sanitizer="none")
    assert project.run().gaps == []
    source.touch()
    assert gaps(project.run())["maybe-stale"].startswith("toyc: toyc.c is newer")


@pytest.mark.parametrize(("level", "is_a_gap"), [("", True), (', "{opt}"', False)])
def test_a_compiler_that_optimises_by_itself_needs_the_level(project, level, is_a_gap):
    project.write("t/a.toy", "define i32 @main() { ret i32 0 }")
    compiler = f"""
    [compilers.toy]
    suffixes = ".toy"
    emits = "llvm-ir"
    build = [["sh", "-c", "cat $0", "{{src}}"{level}]]
    stdout = true
    optimised = true
    """
    project.programs(compiler, sanitizer="none", opt="O2")
    assert ("not-optimised" in gaps(project.run())) == is_a_gap


def test_a_macro_in_cppflags_that_the_build_drops_is_a_gap(project):
    project.write("t.c", CLEAN)
    project.command("$CC t.c -o {dir}/t", 'env.CPPFLAGS = "-DSTRESS"')
    assert "-DSTRESS: it is in `env`" in gaps(project.run())["not-run"]


def test_an_entry_by_kind_that_covers_two_bugs_is_a_gap(project):
    overflows = "int main(int n, char **v) { volatile int a = 2147483647;\na += n;\n%s }"
    known = 'known = [{ kind = "signed-integer-overflow", case = "t/a.c", reason = "old" }]'
    project.write("t/ok.c", CLEAN)
    project.write("t/a.c", overflows % "")
    project.programs(known, sanitizer="ubsan")
    assert "suppressed" not in gaps(project.run())
    project.write("t/a.c", overflows % "a = 65536; a *= a;")
    assert "matches 2 bugs" in gaps(project.run())["suppressed"]


@pytest.mark.parametrize("alive", ["", 'alive = "gc_live(object)"'])
def test_a_forced_collection_that_ends_no_object_is_a_gap(project, alive):
    project.write(
        "gc.c",
        "static _Alignas(16) char slots[8][96]; static int used;\n"
        "void gc_collect(void) {}\nint gc_live(void *p) { return 1; }\n"
        "void *gc_alloc(unsigned long n) { return slots[used++]; }",
    )
    project.write(
        "t/a.c",
        "void *gc_alloc(unsigned long);\n"
        "int main(void) { *(char *)gc_alloc(8) = 1; *(char *)gc_alloc(8) = 1; }",
    )
    heap = f'[heaps.gc]\nallocate = "gc_alloc(size)"\ncollect = "gc_collect()"\n{alive}'
    project.programs(heap, sources=["gc.c"], collect_every=1)
    said = gaps(project.run()).get("own-allocator", "")
    assert ("a collection ends none of its objects" in said) == (not alive)


def test_the_controls_of_rust_hold_when_programs_are_built_as_tests(project):
    project.write("t/a.rs", "#[test]\nfn sum() { assert_eq!(1 + 1, 2); }\nfn main() {}")
    project.programs(rustflags=["--test"])
    record = project.run()
    assert record.status == "passed", why(record)


def test_the_flags_of_cargos_build_table_in_env_reach_rustc(project):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"')
    project.write("src/lib.rs", "#[test]\nfn calm() { assert!(!cfg!(stress)); }")
    env = 'env.CARGO_BUILD_RUSTFLAGS = "--cfg stress"'
    project.command("true", env, steps=[["cargo", "test", "--lib"]], sanitizer="none")
    record = project.run()
    assert record.status == "failed"
    assert any("calm" in case.id and case.is_red for case in record.cases)


@pytest.mark.parametrize(("runner", "is_a_gap"), [("env -i", True), ("env", False)])
def test_a_variable_that_a_runner_keeps_from_its_program_is_a_gap(project, runner, is_a_gap):
    asks = 'char *getenv(const char *); int main(int n, char **v) { getenv("STRESS"); getenv("OTHER"); return !v[n - 1]; }'
    project.write("t.c", asks)
    steps = [["sh", "-c", runner + " {dir}/t"]]
    project.command("$CC t.c -o {dir}/t", 'env = { STRESS = "1", UNREAD = "1" }', steps=steps)
    said = gaps(project.run()).get("not-run", "")
    assert ("it asked for the task's STRESS" in said) == is_a_gap
    assert "OTHER" not in said
    assert "UNREAD" not in said


@pytest.mark.parametrize(
    ("script", "lost"),
    [
        ("RUSTFLAGS='--cfg stress' cargo test --lib", "--cfg stress"),
        ('RUSTFLAGS="$RUSTFLAGS --cfg stress" cargo test --lib', "--cfg stress"),
        ("cargo test --lib --config 'build.rustflags=[]'", "build.rustflags=[]"),
        ("cargo test --lib", None),
    ],
)
def test_flags_that_a_script_gives_cargo_in_vain_are_a_gap(project, script, lost):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"')
    project.write("src/lib.rs", "#[test]\nfn calm() { assert!(!cfg!(stress)); }")
    project.command("true", steps=[["sh", "-c", script]], sanitizer="none")
    said = gaps(project.run()).get("not-run", "")
    assert f"Cargo ignored `{lost}`" in said if lost else not said


def test_a_handled_fault_is_a_gap_after_a_known_finding_that_a_handler_survives(project):
    program = """
    #include <setjmp.h>
    #include <signal.h>
    #include <stdlib.h>
    char *volatile p;
    sigjmp_buf back;
    void jump(int n) { siglongjmp(back, 1); }
    int main(void) {
      signal(SIGABRT, jump);
      signal(SIGSEGV, jump);
      free(p = malloc(2));
      if (!sigsetjmp(back, 1)) *p = 1;
      p = (char *)64;
      if (!sigsetjmp(back, 1)) *p = 1;
    }
    """
    project.write("t/a.c", program)
    project.write("t/ok.c", CLEAN)
    project.programs('known = [{ kind = "heap-use-after-free", case = "t/a.c", reason = "old" }]')
    assert "took a SIGSEGV" in gaps(project.run())["handled-fault"]

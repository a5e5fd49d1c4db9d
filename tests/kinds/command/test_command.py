"""The `command` kind, from the matrices that the docs show."""

import json
import os
import shlex
import sys
from dataclasses import replace

import pytest

from sanmatrix.kinds.command import runners
from sanmatrix.sanitizers.platforms import PLATFORMS
from sanmatrix.toolchain import conda
from support import HOST, USE_AFTER_FREE, case, documented, statuses, why

GOOD = "int main(int count, char **words) { return count + !words[0][0] - 1; }\n"
CMAKE = """
cmake_minimum_required(VERSION 3.20)
project(demo C)
enable_testing()
%s
add_executable(demo demo.c)
"""
NO_CHECKS = "add_compile_options(-fno-sanitize=all)"
TEST = "add_test(NAME demo COMMAND demo)\n"
BUILD = '$CC $CFLAGS demo.c $LDFLAGS -o "$SANMATRIX_DIR/demo"'
RUN = '"$SANMATRIX_DIR/demo"'


@pytest.fixture
def cmake(project, tools, monkeypatch):
    prefix = conda.environment(tools.store, "cmake", "CMake", ["cmake", "ninja"])
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{prefix / 'bin'}")
    monkeypatch.setenv("CMAKE_GENERATOR", "Ninja")
    project.matrix(documented("cmake"))
    project.write("demo.c", GOOD)
    return project


def shell(project, step, setup=BUILD, source=GOOD, more=""):
    project.write("demo.c", source)
    commands = (
        f"setup = {json.dumps([['sh', '-c', setup]])}\nsteps = {json.dumps([['sh', '-c', step]])}"
    )
    project.matrix(f'[tasks.t]\nkind = "command"\n{commands}\n{more}')


def test_cmake_passes_and_then_finds_the_overflow_that_its_test_swallowed(cmake):
    cmake.write("CMakeLists.txt", CMAKE % "" + TEST)
    done = cmake.nox("-s", "suite")
    assert done.returncode == 0, done.stdout
    cmake.copy("programs/overflow_exits_zero.c")
    (cmake.root / "overflow_exits_zero.c").replace(cmake.root / "demo.c")
    record = cmake.run("suite-asan+ubsan-O0")
    assert record.status == "failed"
    assert case(record, "step-1::demo").findings[0].place == "demo.c:5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CMAKE % NO_CHECKS + TEST,
            "runtime linked, but no program that ran has checks",
        ),
        (CMAKE % "", "ran no tests"),
        (CMAKE % "" + TEST + "set_tests_properties(demo PROPERTIES SKIP_RETURN_CODE 0)", "ran no"),
    ],
)
def test_cmake_that_switches_the_checks_off_or_has_no_tests_is_an_error(cmake, text, message):
    cmake.write("CMakeLists.txt", text)
    record = cmake.run("suite-asan+ubsan-O0")
    assert record.status == "error"
    assert message in why(record)


@pytest.mark.parametrize(
    ("test", "status"),
    [
        ("/// ```\n/// demo::f();\n/// ```\npub fn f() {}\n#[test] fn t() { f() }", "passed"),
        (
            "#[test] fn t() { let p = vec![1u8].as_ptr(); std::hint::black_box(unsafe { *p }); }",
            "failed",
        ),
        ("pub fn untested() {}", "error"),
    ],
)
def test_cargo(project, test, status):
    project.write("Cargo.toml", '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/lib.rs", test)
    project.write("build.rs", "fn main() {}")
    project.matrix(documented("cargo"))
    record = project.run("suite-asan-O0")
    assert record.status == status, why(record)
    kinds = [finding.kind for each in record.cases for finding in each.findings]
    assert kinds == (["heap-use-after-free"] if status == "failed" else [])
    assert not (project.root / "target").exists()
    assert [gap.kind for gap in record.gaps] == (["no-tests"] if status == "error" else [])


@pytest.mark.parametrize("sanitizer", ["none", "asan", "ubsan", "tsan", "msan", "lsan", "tysan"])
def test_a_harness_that_deletes_its_programs_still_gives_evidence(project, sanitizer):
    shell(project, f"{BUILD} && {RUN} && rm {RUN}", setup="true", more=f'sanitizer = "{sanitizer}"')
    record = project.run()
    assert record.status == "passed", why(record)


@pytest.mark.parametrize("sanitizer", ["asan", "ubsan", "tsan", "msan", "lsan", "tysan"])
def test_a_build_with_another_compiler_is_an_error_under_each_sanitizer(project, sanitizer):
    shell(project, RUN, setup=f"{{clang}} demo.c -o {RUN}", more=f'sanitizer = "{sanitizer}"')
    record = project.run()
    assert (record.status, case(record, f"evidence/{sanitizer}").status) == ("error", "missed")


@pytest.mark.parametrize(
    ("flags", "step", "said"),
    [
        ("$CFLAGS", RUN, None),
        ("", RUN, "no object in {dir} has"),
        ("$CFLAGS", "true", "no program"),
    ],
)
@pytest.mark.parametrize("sanitizer", ["asan", "ubsan", "tsan"])
def test_evidence_where_nothing_can_be_preloaded(
    project, monkeypatch, sanitizer, flags, step, said
):
    monkeypatch.setitem(PLATFORMS, HOST, replace(PLATFORMS[HOST], preloads=False))
    setup = f"{{clang}} {flags} -c demo.c -o {RUN}.o && $CC {RUN}.o $LDFLAGS -o {RUN}"
    shell(project, step, setup=setup, more=f'sanitizer = "{sanitizer}"')
    record = project.run()
    assert record.status == ("error" if said else "passed"), why(record)
    assert said in why(record) if said else "only Linux shows it" in " ".join(record.not_checked)


@pytest.mark.parametrize(
    "step",
    [f"{RUN} 2>/dev/null", f"ASAN_OPTIONS= UBSAN_OPTIONS= {RUN} 2>/dev/null", f"env -i {RUN}"],
)
def test_a_swallowed_report_fails_the_cell(project, step):
    shell(project, f"{step}; true", source=USE_AFTER_FREE)
    assert statuses(project.run()) == {"step-1": "finding"}


def test_what_ran_in_the_setup_is_neither_judged_nor_evidence(project):
    shell(project, "true", setup=f"{BUILD}; {RUN}; true", source=USE_AFTER_FREE)
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"step-1": "passed"})
    assert "no program with ASan in it ran" in why(record)


def test_checks_in_a_shared_library_count_and_audit_narrows_them(project):
    library = '$CC $CFLAGS -shared -Dmain=work demo.c -o "$SANMATRIX_DIR/libwork.so"'
    program = f'$CC main.c $LDFLAGS "$SANMATRIX_DIR/libwork.so" -o {RUN}'
    project.write(
        "main.c", "int work(int, char **);\nint main(int n, char **v) { return work(n, v); }"
    )
    shell(project, RUN, setup=f"{library} && {program}")
    assert project.run().status == "passed"
    shell(project, RUN, setup=f"{library} && {program}", more='audit = "main"')
    assert project.run().status == "error"


def test_failing_setup_and_failing_step(project):
    shell(project, RUN, source="not C")
    assert statuses(project.run()) == {"setup-1": "build-error"}
    shell(project, f"{RUN}; exit 4")
    assert statuses(project.run()) == {"step-1": "wrong-exit"}


def test_a_step_gets_the_pool_size_and_shard_and_env_adds_to_the_flags(project):
    check = 'test "$SANMATRIX_THREADS $TEST_SHARD/$TEST_TOTAL_SHARDS {shard}" = "4 2/3 2"'
    more = 'threads = 4\nenv = { CFLAGS = "-DNEEDED=0" }'
    shell(project, f"{RUN} && {check}", source="int x = NEEDED;\n" + GOOD, more=more)
    assert project.run("t", "--shard", "2/3").status == "passed"


def test_a_known_finding_lets_a_step_pass_only_if_it_exits_zero_and_a_program_reached_its_end(
    project,
):
    known = 'known = [{ case = "step-1", kind = "heap-use-after-free", reason = "later" }]'
    project.write("good.c", GOOD)
    both = f"{BUILD} && {BUILD.replace('demo', 'good')}"
    shell(project, f"{RUN} && {RUN.replace('demo', 'good')}", both, USE_AFTER_FREE, known)
    record = project.run()
    assert (record.status, statuses(record)) == (
        "passed",
        {"step-1": "passed", "step-1/known": "known"},
    )
    assert record.not_checked == ["step-1: what follows the known heap-use-after-free at demo.c:5"]
    shell(project, f"{RUN}; {RUN.replace('demo', 'good')}; false", both, USE_AFTER_FREE, known)
    assert statuses(project.run()) == {"step-1": "wrong-exit"}
    shell(project, RUN, both, USE_AFTER_FREE, known)
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"step-1": "known"})
    shell(project, RUN, more=known)
    assert "stale known entry" in why(project.run())


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("test result: ok. 0 passed; 0 failed; 3 ignored; 0 measured", 0),
        ("test result: FAILED. 2 passed; 1 failed; 0 ignored", 3),
        ("100% tests passed, 0 tests failed out of 12", 12),
        ("[==========] 0 tests from 0 test suites ran. (0 ms total)", 0),
        ("# TOTAL: 7", 7),
        ("# TOTAL: 7\n# PASS:  0\n# SKIP:  7", 0),
        ("[==========] 2 tests from 1 test suite ran.\n[  SKIPPED ] 1 test, listed below:", 1),
        ("Total Discovered Tests: 3\n  Unsupported: 2 (66.67%)\n  Passed     : 1 (33.33%)", 1),
        ("Ran 1 test in 0.1s\n\nOK (skipped=1)", None),
        ("Ran 2 tests in 0.1s\n\nOK (skipped=1)", 2),
        ("Ran 0 tests in 0.1s\n\nOK (skipped=1)", 0),
        ("# TOTAL: 7\nRan 1 test in 0.1s\n\nOK (skipped=1)", 7),
        ("==== 1 failed, 2 passed, 4 skipped, 8 xfailed, 1 warning in 61.02s (0:01:01) ====", 11),
        ("no tests ran in 0.01s", 0),
        ("3 files in 0.01s", None),
        ("all is well", None),
    ],
)
def test_summaries_of_test_runners(line, count):
    assert runners.tests_run(line.splitlines()) == count


@pytest.mark.parametrize(("body", "status"), [("pass", "passed"), ("pytest.skip()", "error")])
def test_a_pytest_run_that_skipped_all_is_an_error(project, body, status):
    project.write("test_it.py", f"import pytest\ndef test_it(): {body}\n")
    shell(project, f"{shlex.quote(sys.executable)} -m pytest", more='sanitizer = "none"')
    record = project.run()
    assert record.status == status
    assert ("it ran no tests" in why(record)) == (status == "error")


def test_a_program_that_another_cell_left_in_the_tree_is_an_error(project):
    make = "[ -e demo ] || $CC $CFLAGS demo.c $LDFLAGS -o demo"
    shell(project, "./demo", setup=make, more='sanitizer = ["asan", "asan+ubsan"]')
    assert project.run("t-asan-O0").status == project.run("t-asan-O0").status == "passed"
    record = project.run("t-asan+ubsan-O0")
    assert record.status == "error"
    assert "demo ran, but holds objects that were built for asan-O0" in why(record)


def test_an_interpreters_own_runtime_error_is_no_finding(project):
    shell(project, f"{RUN}; echo 'tests/div.my:3:5: runtime error: division by zero'")
    assert project.run().status == "passed"


def test_a_probe_that_cmake_runs_while_it_configures_is_no_evidence(cmake):
    probe = f'include(CheckCSourceRuns)\ncheck_c_source_runs("{GOOD.strip()}" WORKS)\n'
    cmake.write("CMakeLists.txt", CMAKE % (probe + NO_CHECKS) + TEST)
    cmake.matrix(
        documented("cmake").replace("setup = [", "steps = [").replace("]]\nsteps = [", "], ")
    )
    record = cmake.run("suite-asan+ubsan-O0")
    assert (record.status, len(record.cases)) == ("error", 4)
    assert "no program that ran has checks" in why(record)


@pytest.mark.parametrize(("read", "status"), [("f", "passed"), ("i", "failed"), ("bit", "failed")])
def test_unions_in_cmakes_precompiled_header_are_checked_and_the_librarys_are_not(
    cmake, read, status
):
    cmake.write("u.h", "union U { float f; int i, bit : 2; };")
    pun = "sigval v; v.sival_ptr = &v; sink = v.sival_int;"
    cmake.write(
        "demo.cpp", f"volatile int sink; int main() {{ {pun} U u; u.f = 1; sink = u.{read}; }}"
    )
    headers = "target_precompile_headers(demo PRIVATE <signal.h> u.h)"
    cmake.write(
        "CMakeLists.txt",
        CMAKE.replace(" C)", " CXX)").replace(".c)", ".cpp)") % "" + TEST + headers,
    )
    cmake.matrix(documented("cmake").replace('"asan+ubsan", "tsan"', '"union"'))
    record = cmake.run("suite")
    assert record.status == status, why(record)


def test_a_library_that_cmake_cannot_find_is_an_error(cmake):
    cmake.write("CMakeLists.txt", CMAKE % "find_package(ZLIB 99 REQUIRED)")
    record = cmake.run("suite-tsan-O0")
    assert (record.status, statuses(record)) == ("error", {"setup-1": "error"})
    assert "Could NOT find ZLIB" in why(record)


@pytest.mark.parametrize("sanitizer", ["asan", "ubsan"])
@pytest.mark.parametrize(
    ("part", "how"), [("part.o", "-c"), ('"$SANMATRIX_DIR/part.so"', "-shared -fPIC")]
)
def test_a_part_from_another_compiler_is_named(project, sanitizer, part, how):
    project.write("part.c", "int part(int *p) { return *p; }\n")
    for compiler, named in (("{clang}", True), ("{clang} $CFLAGS", True), ("$CC", False)):
        link = f"$CC $CFLAGS demo.c {part} -Wl,--no-as-needed $LDFLAGS -o {RUN}"
        setup = f"{compiler} {how} part.c -o {part} && {link}"
        shell(project, RUN, setup, more=f'sanitizer = "{sanitizer}"')
        record = project.run()
        assert record.status == "passed", why(record)
        assert ["part." in gap.partition(":")[0] for gap in record.not_checked] == [True] * named


def test_msan_cannot_fail_cxx_on_a_plain_standard_library(project):
    project.write(
        "demo.cpp",
        '#include <sstream>\nint main() { std::ostringstream s; s << 1.5; return s.str() != "1.5"; }',
    )
    shell(project, RUN, f"$CXX $CXXFLAGS demo.cpp $LDFLAGS -o {RUN}", more='sanitizer = "msan"')
    record = project.run()
    assert record.status == "error"
    assert "uninstrumented libstdc++" in why(record)
    unset = "int main(void) { volatile int n; if (n) return 1; }"
    shell(project, RUN, source=unset, more='sanitizer = "msan"')
    assert statuses(project.run()) == {"step-1": "finding"}


def test_leaks_through_different_functions_of_the_c_library_are_different_bugs(project):
    source = """
    #define _GNU_SOURCE
    #include <stdio.h>
    static void leak(FILE *in) { char *a = 0, *b = 0; size_t n = 0; asprintf(&a, "a"); getline(&b, &n, in); }
    int main(void) { for (int i = 0; i < 9; i++) leak(fopen("demo.c", "r")); }
    """
    shell(project, RUN, source=source)
    assert len(project.run().cases[0].findings) == 2


@pytest.mark.parametrize("order", [1, -1])
def test_a_steps_status_does_not_depend_on_the_steps_before_it(project, order):
    project.write("good.c", GOOD)
    project.write("bad.c", USE_AFTER_FREE)
    known = 'known = [{ case = "step-*", kind = "heap-use-after-free", reason = "later" }]'
    steps = [["{dir}/good"], ["{dir}/bad"]][::order]
    project.command("$CC good.c -o {dir}/good; $CC bad.c -o {dir}/bad", known, steps)
    assert list(statuses(project.run()).values()) == ["passed", "known"][::order]


def test_the_targets_with_tests_that_cargo_leaves_out_are_a_gap(project):
    package = '[package]\nname = "%s"\nversion = "0.1.0"\nedition = "2021"\n'
    more = '[workspace]\nmembers = ["a-b", "tool"]\n[features]\nf = []\n'
    gated = '[[test]]\nname = "gated"\nrequired-features = ["f"]\n'
    project.write("Cargo.toml", package % "demo" + more + gated)
    project.write("a-b/Cargo.toml", package % "a-b")
    project.write("tool/Cargo.toml", package % "tool")
    project.write("tool/src/main.rs", "fn main() {}")
    for name in ("src/lib.rs", "a-b/src/lib.rs", "tests/gated.rs"):
        project.write(name, "#[test] fn t() { std::hint::black_box(vec![1]); }")
    project.matrix(documented("cargo").replace(', "--workspace"', ""))
    record = project.run("suite-asan-O0")
    skipped = {each.id for each in record.cases if each.status == "skipped"}
    assert skipped == {"step-1::a-b/a_b", "step-1::demo/gated"}, why(record)
    assert [gap.kind for gap in record.gaps] == ["not-run"]
    project.matrix(documented("cargo").replace('"--workspace"', '"--workspace", "--all-features"'))
    assert project.run("suite-asan-O0").gaps == []

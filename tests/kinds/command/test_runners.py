"""Each test of each runner is a case, on the real runners and with the tasks that `init` writes."""

import shutil
import sys

import pytest

from support import case, documented, gaps, slow, statuses, why

EVERY = {
    "sound": "passed",
    "wraps": "finding",
    "overflows": "finding",
    "fails": "failed",
    "skips": "skipped",
}
NAMES = {"ctest": "{}", "meson": "{}", "automake": "{}", "lit": "toy :: {}.test"}


def of_tests(record):
    return {n.removeprefix("step-1::"): s for n, s in statuses(record).items() if "::" in n}


def rerun(project, *words):
    """The record of a narrowed run, and the tests that really ran."""
    shutil.rmtree(project.trace)
    project.trace.mkdir()
    return project.run("t", *words), {path.name for path in project.trace.iterdir()}


@pytest.mark.parametrize("runner", ["ctest", slow("meson"), slow("automake"), "lit"])
def test_findings_belong_to_their_tests_and_tests_run_alone(suite, runner):
    project, name = suite(runner), NAMES[runner].format
    record = project.run()
    assert of_tests(record) == {name(test): status for test, status in EVERY.items()}, why(record)
    found = {each.id: [f.kind for f in each.findings] for each in record.cases if each.findings}
    assert found == {
        f"step-1::{name('wraps')}": ["signed-integer-overflow"],
        f"step-1::{name('overflows')}": ["heap-buffer-overflow"],
    }
    assert case(record, "step-1").status == "finding"
    assert case(record, f"step-1::{name('overflows')}").seconds > 0

    record, ran = rerun(project, "--only", "sound*")
    assert (record.status, record.partial, ran) == ("passed", True, {"sound"}), why(record)
    record, ran = rerun(project, "--failed")
    assert (record.status, ran) == ("failed", {"wraps", "overflows", "fails"})
    project.edit("subject.c", "large + count", "large - count")
    record, ran = rerun(project, "--only", f"step-1::{name('wraps')}")
    assert (of_tests(record), ran) == ({name("wraps"): "passed"}, {"wraps"})


def test_ctest_runs_one_test_with_no_earlier_run_and_refuses_an_unknown_one(suite):
    project = suite("ctest")
    record, ran = rerun(project, "--only", "sound")
    assert (record.status, ran) == ("passed", {"sound"})
    record, ran = rerun(project, "--only", "suond")
    assert (record.status, ran) == ("error", set())
    assert "matches no step and no test" in why(record)


def test_ctest_behind_a_script_has_its_tests_and_cannot_hide_their_failure(suite):
    project = suite("ctest")
    project.edit("matrix.toml", '["ctest",', '["sh", "-c", \'"$@" || true\', "-", "ctest",')
    assert of_tests(project.run()) == EVERY


def test_ctests_missing_program_is_a_failure_and_no_skip(suite):
    project = suite("ctest")
    project.edit("CMakeLists.txt", "endif()", "add_test(NAME gone COMMAND absent)\nendif()")
    assert of_tests(project.run())["gone"] == "failed"


def test_an_older_lit_that_names_no_test_is_followed_by_its_files(suite):
    project = suite("lit")
    project.write("t/wraps.test", "RUN: env -u LIT_CURRENT_TESTCASE %S/../subject wraps < %s\n")
    assert of_tests(project.run())["toy :: wraps.test"] == "finding"


@pytest.mark.parametrize("runner", ["test", pytest.param("nextest", marks=pytest.mark.slow)])
def test_rusts_runners(suite, install, runner):
    project = suite("cargo")
    wanted = {"sound": "passed", "fails": "failed", "inner::overflows": "finding"}
    if runner == "nextest":
        install("cargo-nextest")
        project.edit(
            "matrix.toml", 'steps = [["cargo", "test"', 'steps = [["cargo", "nextest", "run"'
        )
    record = project.run()
    assert {n: s for n, s in of_tests(record).items() if s != "skipped"} == wanted
    assert list(of_tests(record).values()).count("skipped") == 1
    assert "it is wrong" in case(record, "step-1::fails").detail
    assert why(record) == "failing cases: 2 finding, 1 failed"
    record, ran = rerun(project, "--only", "sound")
    assert (record.status, ran) == ("passed", {"sound"}), why(record)


def test_a_filter_of_googletest_that_matches_nothing_is_a_gap(project, install):
    prefix = install("gtest")
    project.write("t.cc", "#include <gtest/gtest.h>\nTEST(A, Sound) {}")
    link = f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lgtest -lgtest_main"
    step = ["sh", "-c", "{dir}/t && {dir}/t --gtest_filter='B.*'"]
    project.command(f"$CXX -isystem {prefix}/include t.cc {link} -o {{dir}}/t", steps=[step])
    assert "GoogleTest ran no test in it" in gaps(project.run())["not-run"]


def test_googletest(project, install):
    prefix = install("gtest")
    project.write(
        "t.cc",
        """
        #include <gtest/gtest.h>
        volatile int large = 0x7fffffff;
        TEST(A, Sound) {}
        TEST(A, Wraps) { large = large + 1; }
        TEST(A, Fails) { FAIL(); }
        struct B : testing::TestWithParam<int> {};
        TEST_P(B, Reads) { char *volatile p = new char[4](); large = p[GetParam()]; delete[] p; }
        INSTANTIATE_TEST_SUITE_P(At, B, testing::Values(3, 4));
        """,
    )
    link = f"-L{prefix}/lib -Wl,-rpath,{prefix}/lib -lgtest -lgtest_main"
    project.command(
        f"$CXX -isystem {prefix}/include t.cc {link} -o {{dir}}/t", sanitizer="asan+ubsan"
    )
    assert of_tests(project.run()) == {
        "A.Sound": "passed",
        "A.Wraps": "finding",
        "A.Fails": "failed",
        "At/B.Reads/0": "passed",
        "At/B.Reads/1": "finding",
    }
    record = project.run("t", "--only", "A.Sound")
    assert (record.status, of_tests(record)) == ("passed", {"A.Sound": "passed"})

    project.edit("t.cc", "FAIL();", "")
    project.edit("t.cc", "large + 1", "large - 1")
    project.edit("t.cc", "Values(3, 4)", "Values(4, 5)")
    expected = '\n[[tasks.t.cases]]\nmatch = "*/0"\nfinding = "heap-buffer-overflow"'
    project.matrix((project.root / "matrix.toml").read_text() + expected)
    record = project.run()
    assert (record.status, of_tests(record)["At/B.Reads/0"]) == ("failed", "passed")
    assert any("later tests" in gap.message for gap in record.gaps)


def test_ctest_keeps_a_failure_beside_a_namesake_that_passes(project):
    project.write("t.c", "int main(int count, char **words) { return *words[1] - '0'; }")
    project.write("sub/CMakeLists.txt", "add_test(NAME basic COMMAND t 0)")
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(x C)
        enable_testing()
        add_executable(t t.c)
        add_test(NAME basic COMMAND t 1)
        add_test(NAME expected COMMAND t 2)
        add_subdirectory(sub)
        """,
    )
    entry = '[[tasks.t.cases]]\nmatch = "expected"\nexit = 1'
    steps = [["ctest", "--test-dir", "{dir}"]]
    project.command("cmake -B {dir} && cmake --build {dir}", entry, steps=steps)
    assert of_tests(project.run()) == {"basic": "failed", "expected": "passed"}


@pytest.mark.parametrize("tests", ["", "<testcase name='a'><skipped/></testcase>"])
def test_a_results_file_in_which_no_test_ran_is_no_pass(project, tests):
    project.write("t.c", "int main(int count, char **words) { return !words[0]; }")
    step = ["sh", "-c", f'{{dir}}/t && echo "<testsuite>{tests}</testsuite>" > {{dir}}/r.xml']
    project.command("$CC t.c -o {dir}/t", steps=[step], results="{dir}/r.xml")
    record = project.run()
    assert (record.status, "ran no tests" in why(record)) == ("error", True)


@pytest.mark.parametrize("matrix", ["init", pytest.param("manual", marks=pytest.mark.slow)])
def test_a_python_extension_under_pytest(suite, matrix):
    project = suite("python")
    (project.root / "at.c.in").rename(project.root / "at.c")
    if matrix == "manual":
        project.matrix(documented("python").replace("tasks.suite", "tasks.t"))
    record = project.run()
    assert of_tests(record) == {"test_at.py::test_outside": "finding"}, why(record)
    assert case(record, "step-1::test_at.py::test_outside").findings[0].place == "at.c:8"
    project.edit("test_at.py", ", 5)", ", 1)")
    record = project.run()
    assert record.status == "passed", why(record)
    assert of_tests(record)["test_at.py::TestAt::test_inside[2]"] == "passed"
    assert list(of_tests(project.run("t", "--only", "test_outside"))) == [
        "test_at.py::test_outside"
    ]
    assert "own-allocator" not in gaps(record)
    project.edit("matrix.toml", "PYTHONMALLOC", "OTHER")
    assert gaps(project.run())["own-allocator"].startswith("Python: its allocator hides")


JUNIT = """<testsuite><testcase classname="a" name="b" time="1.5"/>
<testcase name="c"><failure message="1 != 2"/></testcase><testcase name="d"><skipped/></testcase></testsuite>"""


@pytest.mark.parametrize(
    ("text", "tests", "said"),
    [
        (JUNIT, {"a.b": "passed", "c": "failed", "d": "skipped"}, "1 failed"),
        (
            "1..3\nok 1 - a\nnot ok 2\nok 3 c # SKIP\n",
            {"a": "passed", "2": "failed", "c": "skipped"},
            "1 failed",
        ),
        ("\ufeff1..1\r\n    ok 1 - inner\r\nok 1 - a\r\n", {"a": "passed"}, ""),
        ("1..2\nok 1 - a\n", {"a": "passed", "out": "failed"}, "1 failed"),
        ("<testsuite>", {}, "is not JUnit XML"),
        (None, {}, "no step wrote a file"),
    ],
)
def test_results_names_the_files_of_any_other_runner(project, text, tests, said):
    project.copy("subject.c")
    project.write("report", text or "")
    project.write("out", "1..1\nok 1 - left by an earlier run\n")
    step = "{dir}/t sound" + (" && cp report out" if text else "")
    project.command("$CC subject.c -o {dir}/t", 'results = "out"', [["sh", "-c", step]])
    record = project.run()
    assert of_tests(record) == tests
    assert said in why(record) if said else record.status == "passed"


def test_a_finding_of_no_test_carries_its_command_line(project):
    project.copy("subject.c")
    project.command("$CC subject.c -o t", steps=[["sh", "-c", "./t 'a b' overflows; true"]])
    assert [f.command for f in case(project.run(), "step-1").findings] == ["./t 'a b' overflows"]


EXPECTED = """cases = [
  { match = "overflows*", finding = "heap-buffer-overflow" },
  { match = "step-1::*fails*", exit = 1 },
  { match = "wraps*", skip = "later" },
]"""


@pytest.mark.parametrize("runner", ["ctest", slow("lit")])
def test_cases_say_what_is_expected_of_tests_and_excuse_no_more(suite, runner):
    project, name = suite(runner, EXPECTED), NAMES[runner].format
    record = project.run()
    assert record.status == "passed", why(record)
    assert set(gaps(record)["not-run"].split("\n")) == {
        f"step-1::{name('wraps')}: later",
        f"step-1::{name('skips')}: its runner skipped it, or expects it to fail",
    }
    project.edit("subject.c", "bytes[4] = 1", "bytes[3] = 1")
    assert of_tests(project.run())[name("overflows")] == "missed"
    project.edit("subject.c", "bytes[3] = 1", "bytes[4] = 1")
    project.edit("matrix.toml", "exit = 1", "exit = 0")
    assert statuses(project.run())["step-1"] == "wrong-exit"
    project.edit("matrix.toml", "exit = 0 }", 'exit = 1 }, { match = "gone", exit = 1 }')
    assert '"gone" matches none of the 5 tests' in why(project.run())


def test_a_report_reaches_stderr_so_a_test_that_looks_for_it_passes(suite):
    project = suite("lit")
    project.matrix(documented("lit").replace('"test"', '"t"'))
    for name in ("wraps", "overflows", "fails", "skips"):
        (project.root / "t" / f"{name}.test").unlink()
    project.write(
        "t/caught.test", "RUN: not %S/../subject overflows 2>&1 | grep ^SUMMARY.*heap-buffer"
    )
    record = project.run("suite")
    assert (record.status, gaps(record)) == ("passed", {}), why(record)
    assert len(case(record, "step-1::toy :: caught.test").findings) == 1


@pytest.mark.parametrize(
    ("entry", "status", "reason"),
    [
        ("step-1", "known", ""),
        ("step-1::wraps", "known", ""),
        ("step-1::sound", "finding", "stale known entry"),
    ],
)
def test_known_covers_a_steps_tests_or_one_test(suite, entry, status, reason):
    known = f'known = [{{ case = "{entry}", kind = "signed-integer-overflow", reason = "r" }}]'
    project = suite("ctest", known)
    project.edit("CMakeLists.txt", " overflows fails", "")
    record = project.run()
    assert of_tests(record)["wraps"] == status
    assert reason in why(record) if reason else record.status == "passed"


def test_incremental_keeps_the_folder_until_the_flags_change(project):
    project.copy("subject.c")
    build = "test -f {dir}/t || { $CC subject.c -o {dir}/t; echo >> builds; }"

    def builds(settings, *words):
        project.command(build, settings)
        assert project.run("t", *words).status == "passed"
        return len((project.root / "builds").read_text())

    assert [builds(""), builds(""), builds("", "--only", "step-1")] == [1, 2, 2]
    assert builds("incremental = true") == 3
    assert (project.run().status, (project.root / "builds").read_text()) == ("passed", "\n" * 3)
    assert builds('incremental = true\nflags = ["-DA"]') == 4
    assert builds('incremental = true\nflags = ["-DA"]\nenv = { B = "1" }') == 5


def test_a_narrowed_run_starts_afresh_if_its_setup_cannot_run_twice(project):
    project.copy("subject.c")
    project.command("mkdir {dir}/objects; $CC subject.c -o {dir}/t")
    assert project.run().status == project.run("t", "--only", "step-1").status == "passed"


@pytest.mark.parametrize(
    ("build", "status", "said"),
    [
        ("echo '#include <absent.h>' | $CC -xc -", "error", "'absent.h' file not found"),
        ("$CC subject.c -labsent", "error", "is missing"),
        ("absent-tool", "error", "is missing"),
        (f"{sys.executable} -c 'import absent'", "error", "No module named"),
        ("$CC -fconserve-stack subject.c", "error", "another compiler"),
        ("echo 'int x = ;' | $CC -xc -", "failed", "build-error"),
    ],
)
def test_what_the_machine_lacks_is_an_error_and_broken_code_a_failure(project, build, status, said):
    project.copy("subject.c")
    project.command(build)
    record = project.run()
    assert record.status == status
    assert said in why(record)


@pytest.mark.parametrize("runner", ["meson", pytest.param("automake", marks=pytest.mark.slow)])
def test_the_manuals_recipes(suite, runner):
    project = suite(runner)
    project.matrix(documented(runner))
    assert of_tests(project.run("suite")) == {**EVERY, "wraps": "passed"}


def test_lines_like_googletests_with_another_unit_of_time(project):
    lines = "[ RUN      ] text.length\\n[       OK ] text.length (310ns)\\n"
    project.write(
        "t.c",
        f'#include <stdio.h>\nint main(int n, char **v) {{ printf("{lines}"); return !*v[0]; }}',
    )
    project.command("$CC t.c -o {dir}/t")
    assert statuses(project.run()) == {"step-1": "passed", "step-1::text.length": "passed"}

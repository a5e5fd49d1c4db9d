"""The account of tests: each that a runner has gets a result, over all shards."""

import json
import sys

import pytest

from sanmatrix.judge.shards import merge
from sanmatrix.kinds.command.runners import tap
from support import case, gaps, statuses, why

SUBJECT = """\
#include <stdlib.h>
static int only_when_asked(void) {
  return 0;
}
int main(int count, char **words) {
  volatile char *bytes = malloc(4);
  bytes[words[1][0] == 'o' ? 4 : 0] = 1;
  free((void *)bytes);
  return words[1][0] == 'r' ? only_when_asked() : words[1][0] == 'f';
}
"""
CTEST = ["ctest", "--test-dir", "{dir}"]


def cmake(project, tests, entries="", step=CTEST, more="", **keys):
    """Each test is sound, fails, overflows or reaches further, by its word."""
    project.write("t.c", SUBJECT)
    lines = ["cmake_minimum_required(VERSION 3.21)", "project(p C)", "enable_testing()"]
    lines += ["add_executable(t t.c)", *(f'add_test("{n}" t {word})' for n, word in tests.items())]
    project.write("CMakeLists.txt", "\n".join([*lines, more]))
    settings = f"cases = [{entries}]" if entries else ""
    project.command("cmake -B {dir}; cmake --build {dir}", settings, steps=[step], **keys)


def shards(project):
    records = [project.run("t", "--shard", f"{index}/2") for index in (1, 2)]
    return merge(records[0].cell, records)


def test_a_test_after_which_the_runner_stopped_never_ran(project):
    presets = {
        "version": 3,
        "configurePresets": [{"name": "ci", "binaryDir": "$penv{SANMATRIX_DIR}"}],
        "testPresets": [
            {"name": "ci", "configurePreset": "ci", "execution": {"stopOnFailure": True}}
        ],
    }
    project.write("CMakePresets.json", json.dumps(presets))
    tests, expected = {"a": "sound", "b": "fails", "c": "overflows"}, '{ match = "b", exit = 1 }'
    cmake(project, tests, expected, ["ctest", "--preset", "ci"])
    assert "c never ran" in why(project.run())
    cmake(project, tests, expected, ["sh", "-c", "ctest --preset ci || true"])
    assert "ctest ended without a result for a test" in why(project.run())


def test_a_disabled_test_is_a_gap(project):
    cmake(project, {"a": "sound", "b": "o"}, more="set_tests_properties(b PROPERTIES DISABLED 1)")
    record = project.run()
    assert record.status == "passed"
    assert gaps(record) == {"not-run": "step-1::b: its runner skipped it, or expects it to fail"}


def test_a_step_whose_tests_are_all_skipped_is_no_evidence(project):
    cmake(project, {"a": "sound"}, '{ match = "*", skip = "later" }')
    assert project.run().status == "error"


def test_a_program_that_does_not_exist_has_not_failed_as_expected(project):
    expected = '{ match = ["gone", "b"], exit = 1 }'
    cmake(project, {"a": "sound", "b": "fails"}, expected, more="add_test(gone not_built)")
    found = statuses(project.run())
    assert (found["step-1::gone"], found["step-1::b"]) == ("failed", "passed")


def test_an_exact_name_matches_only_itself(project):
    tests = {"case[12]": "o", "case1": "sound", "smoke": "o", "parser/smoke": "sound"}
    cmake(project, tests, '{ match = ["step-1::case[12]", "smoke"], skip = "later" }')
    skipped = {name for name, status in statuses(project.run()).items() if status == "skipped"}
    assert skipped == {"step-1::case[12]", "step-1::smoke"}
    assert set(statuses(project.run("t", "--only", "smoke"))) == {"step-1", "step-1::smoke"}


@pytest.mark.slow
def test_an_entry_must_apply_in_some_shard(project):
    tests, step = (
        {"a": "sound", "b": "fails", "c": "s", "d": "s"},
        [*CTEST, "-I", "{shard},,{shards}"],
    )
    cmake(project, tests, '{ match = "b", exit = 1 }', step, shards=2)
    assert shards(project).state == "passed"
    cmake(project, tests, '{ match = ["b", "gone"], exit = 1 }', step, shards=2)
    assert '"gone" matches none of the 4 tests' in "".join(shards(project).reasons)


def test_a_test_must_run_in_some_shard(project):
    cmake(project, dict.fromkeys("abc", "s"), step=[*CTEST, "-I", "{shard},,{shards}"], shards=2)
    records = [project.run("t", "--shard", f"{index}/2") for index in (1, 2)]
    assert [record.left for record in records] == [["step-1::b"], ["step-1::a", "step-1::c"]]
    records[1].left.append("step-1::b")
    assert "no shard ran step-1::b" in "".join(merge(records[0].cell, records).reasons)


def test_coverage_leaves_out_what_a_skipped_test_reached(project):
    tests = {"a": "sound", "b": "reaches"}
    cmake(project, tests, min_coverage=100)
    assert project.run().status == "passed"
    cmake(project, tests, '{ match = "b", skip = "later" }', min_coverage=100)
    assert "min_coverage is 100" in why(project.run())


def test_a_rust_test_that_ends_its_program_hides_no_other(project):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write(
        "src/main.rs", "fn main() {}\n#[test] fn a() {}\n#[test] fn b() { std::process::exit(0) }"
    )
    project.command("true", steps=[["cargo", "test"]])
    assert "libtest ended without a result for up to 2 tests" in why(project.run())


@pytest.mark.parametrize("end", ["os._exit(0)", "pytest.exit('enough', returncode=0)"])
def test_a_python_test_that_ends_pytest_hides_no_other(project, end):
    project.write("test_a.py", f"import os, pytest\ndef test_a(): pass\ndef test_b(): {end}\n")
    project.command("true", steps=[[sys.executable, "-m", "pytest", "-q"]], sanitizer="none")
    assert case(project.run(), "step-1").status == "error"


@pytest.mark.parametrize("where", ["pytest.ini", "argument", "script"])
def test_pytests_own_report_stays_where_the_project_wants_it(project, where):
    project.write("test_a.py", "def test_a(): pass\n")
    project.write("pytest.ini", "[pytest]\n" + "addopts = --junitxml=own.xml\n" * ("ini" in where))
    step = [sys.executable, "-m", "pytest", *["--junitxml=own.xml"] * ("ini" not in where)]
    step = ["sh", "-c", " ".join(step)] if where == "script" else step
    project.command("true", steps=[step], sanitizer="none")
    assert statuses(project.run()) == {"step-1": "passed", "step-1::test_a.py::test_a": "passed"}
    assert "test_a" in (project.root / "own.xml").read_text()


@pytest.mark.parametrize(
    "step",
    [["lit", "-o", "own.json", "t"], ["lit", "--", "t"], ["sh", "-c", "lit -o own.json t"]],
    ids=["option", "dashes", "script"],
)
def test_lits_own_options_keep_working(project, install, step):
    install("cmake", "ninja", "make")
    config = "import lit.formats\nconfig.name = 's'\nconfig.suffixes = ['.test']\n"
    project.write("t/lit.cfg.py", config + "config.test_format = lit.formats.ShTest()\n")
    project.write("t/a.test", "RUN: true\n")
    project.command("true", steps=[step], sanitizer="none")
    assert statuses(project.run()) == {"step-1": "passed", "step-1::s :: a.test": "passed"}
    assert (project.root / "own.json").exists() == ("own.json" in str(step))


def test_a_program_that_no_step_ran_is_a_gap(project):
    project.write("b.c", SUBJECT)
    more = "add_executable(b b.c)\nadd_test(NAME b COMMAND b o CONFIGURATIONS Release)"
    cmake(project, {"a": "sound"}, more=more)
    assert gaps(project.run()) == {"not-tested": "the test b, {dir}/b: no step ran it"}


def test_a_test_that_make_takes_for_passed_is_a_gap(project, tools):
    project.write("a.c", SUBJECT)
    project.write("b.c", SUBJECT)
    rules = "check: a.ok b.ok\n%.ok: %.c\n\t$(CC) $< -o $* && ./$* sound && touch $@\n"
    project.write("Makefile", rules.encode())
    project.command(f"make CC={tools.llvm.tool('clang')} b.ok", steps=[["make"]])
    assert gaps(project.run()) == {"not-tested": "b: no step ran it"}


def test_a_program_must_run_in_some_shard_if_that_gap_is_denied(project):
    for name in "012":
        project.write(f"{name}.c", SUBJECT)
    step, build = ["{dir}/{shard}", "sound"], "for n in %s; do $CC $n.c -o {dir}/$n; done"
    project.command(build % "1 2", steps=[step], shards=2, deny="all")
    assert shards(project).state == "passed"
    project.command(build % "0 1 2", steps=[step], shards=2, deny="all")
    assert shards(project).reasons == ["the gap not-tested is denied: no shard ran {dir}/0"]


def test_a_program_of_which_the_shared_main_uses_nothing_is_a_gap(project):
    project.write(
        "main.c", "__attribute__((weak)) int run(void);\nint main() { return run && run(); }"
    )
    project.write("t/called.c", "int run(void) { return 0; }")
    project.write("t/first.c", "__attribute__((constructor)) static void first(void) {}")
    project.write("t/lost.c", "int test_it(void) { return 1; }")
    project.programs('sources = "main.c"')
    assert gaps(project.run())["not-run"].startswith("t/lost.c: it has no main")


@pytest.mark.parametrize(
    ("printed", "failed"),
    [
        ("1..1|ok 1 - a|1..2|ok 1 - b|not ok 2 - c", ["c"]),
        ("ok 1 - a|1..1|not ok 1 - b|1..1", ["b"]),
        ("1..2|ok 1 - a|1..1|ok 1 - b", ["stdout"]),
        ("ok 1 - a|not ok 2 - b", ["b", "stdout"]),
        (
            "a.t ..|1..1|ok 1 - a|ok|b.t ..|ok 1 - b|1..1|ok|1..0 # SKIP no|All tests successful.",
            [],
        ),
        ("ok then", []),
    ],
)
def test_each_stream_of_tap_on_stdout_counts(tmp_path, printed, failed):
    (stdout := tmp_path / "stdout").write_text(printed.replace("|", "\n"))
    assert [test.name for test in tap.printed(stdout) if test.result.is_failure] == failed


def test_a_test_that_passes_only_when_it_is_tried_again_is_a_gap(project):
    once = 'add_test(NAME b COMMAND sh -c "test -f was || ! touch was")'
    cmake(project, {"a": "sound"}, step=[*CTEST, "--repeat", "until-pass:2"], more=once)
    said = "step-1::b: it failed, and passed only when its runner tried it again"
    assert gaps(project.run()) == {"not-judged": said}


def test_the_skips_of_unittest_and_tap_on_stderr_are_seen(project):
    tests = " def test_a(self): pass\n @unittest.skip('no')\n def test_b(self): pass\n"
    project.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n" + tests)
    steps = [[sys.executable, "-m", "unittest"], ["sh", "-c", "echo 1..1 >&2; echo not ok 1 >&2"]]
    project.command("true", steps=steps, sanitizer="none")
    record = project.run()
    assert gaps(record)["not-run"] == "step-1: its runner skipped some tests"
    assert statuses(record)["step-2::1"] == "failed"


def test_cargos_profile_keeps_its_assertions_in_an_optimised_cell(project):
    project.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("src/lib.rs", "#[test] fn a() { debug_assert!(false) }")
    project.command("true", steps=[["cargo", "test", "--lib"]], opt="O2", sanitizer="none")
    assert statuses(project.run())["step-1::a"] == "failed"


def test_a_failure_that_a_step_swallows_and_a_deselected_test_are_gaps(project):
    project.write(
        "test_a.py", "import unittest\nclass A(unittest.TestCase):\n def test_a(self): 1 / 0"
    )
    project.write("test_b.py", "def test_a(): pass\ndef test_b(): pass")
    project.write("pytest.ini", "[pytest]\naddopts = -k test_a")
    scripts = ["{python} -m unittest test_a; true", "diff test_a.py test_b.py; cmp -s *.py; true"]
    steps = [*(["sh", "-c", each] for each in scripts), ["{python}", "-m", "pytest", "test_b.py"]]
    project.command("true", steps=steps, sanitizer="none")
    found = gaps(project.run())
    assert [line.partition(":")[0] for line in found["not-judged"].split("\n")] == [
        "step-1",
        "diff in step-2",
    ]
    assert found["not-run"] == "step-3: its runner skipped some tests"

"""Which lines the sanitized runs reached."""

import re

import pytest

from support import why

LIBRARY = """\
int one(const int *p) { return *p; }
int two(const int *p) { return *p; }
int small(const int *p) { return *p; }
int large(const int *p) {
  return *p;
}
"""
CALLS = "int %s(const int *);\nint main(void) { int x = 0; return %s(&x); }\n"
THREADS = """\
#include <pthread.h>
int one(const int *);
static void *work(void *p) { for (int i = 0; i < 1000; i++) one(p); return 0; }
int main(void) {
  int x = 0;
  pthread_t other;
  pthread_create(&other, 0, work, &x);
  work(&x);
  return pthread_join(other, 0);
}
"""


@pytest.fixture
def library(project):
    project.write("lib.c", LIBRARY)
    for name in ("one", "two"):
        project.write(f"t/{name}.c", CALLS % (name, name))
    return project


def reached(record):
    return {path: (file.reached, file.total) for path, file in record.coverage.files.items()}


@pytest.mark.own_controls
@pytest.mark.parametrize("sanitizer", ["asan+ubsan", "msan", "lsan", "valgrind"])
def test_sources_are_measured_and_controls_do_not_count(library, sanitizer):
    control = "// sanmatrix: finding memory-leak\n#include <stdlib.h>\nint large(const int *);\n"
    library.write("c.c", control + "int main(void) { large(calloc(1, 4)); }\n")
    controls = [] if sanitizer == "msan" else "c.c"
    library.programs(sources="lib.c", controls=controls, coverage=True, sanitizer=sanitizer)
    record = library.run()
    assert (record.status, reached(record)) == ("passed", {"lib.c": (2, 6)})


def test_counting_is_no_race(library):
    library.write("t/two.c", THREADS)
    library.programs(sources="lib.c", coverage=True, sanitizer="tsan", opt="O2")
    record = library.run()
    assert (record.status, reached(record)) == ("passed", {"lib.c": (1, 6)})


def test_an_earlier_run_reaches_nothing_for_this_one(library):
    library.programs(sources="lib.c", min_coverage=33)
    assert library.run().status == "passed"
    (library.root / "t" / "two.c").unlink()
    record = library.run()
    assert (record.status, why(record)) == (
        "failed",
        "16.6% of 6 lines reached, and min_coverage is 33",
    )


def test_a_minimum_with_nothing_to_measure_is_an_error(project):
    project.write("t/a.c", "int main(void) { return 0; }\n")
    project.programs(min_coverage=1)
    record = project.run()
    assert (record.status, "no line was measured" in why(record)) == ("error", True)


@pytest.mark.parametrize(("minimum", "code"), [(33, 0), (34, 1)])
def test_shards_meet_the_minimum_together_and_the_report_names_the_rest(library, minimum, code):
    library.programs(sources="lib.c", min_coverage=minimum, shards=2)
    for shard in ("1/2", "2/2"):
        done = library.cli("run", "t", "--shard", shard)
        assert (done.returncode, "16.6% of 6 lines reached" in done.stdout) == (0, True)
    assert library.cli("report").returncode == code
    report = library.root / "build" / "report"
    for name in ("summary.md", "index.html"):
        text = (report / name).read_text()
        assert re.findall(r"lib\.c\\?:(\d)", text) == ["4", "3"]
    lines = (report / "coverage.lcov").read_text().splitlines()
    assert {"SF:lib.c", "DA:1,1", "DA:2,1", "DA:3,0", "LH:2", "LF:6"} <= set(lines)


def test_a_command_task_counts_its_steps_and_what_they_never_linked(library):
    library.write("unused.c", "int unused(void) { return 0; }\n")
    library.command(
        "$CC -c unused.c -o {dir}/unused.o; $CC lib.c t/two.c -o {dir}/two; {dir}/two;"
        "$CC lib.c t/one.c -o {dir}/t",
        steps=[["env", "-i", "{dir}/t"]],
        coverage=["*.c"],
    )
    assert reached(library.run()) == {"lib.c": (1, 6), "unused.c": (0, 1)}


def test_a_rust_runtime_and_a_compilers_link_files_are_measured(library):
    manifest = '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n'
    library.write("rt/Cargo.toml", manifest + '[lib]\ncrate-type = ["staticlib"]\n')
    export = '#[no_mangle]\npub extern "C" fn %s(p: &i32) -> i32 { *p }\n'
    library.write("rt/src/lib.rs", export % "rusty" + export % "idle")
    library.write("u/a.c", CALLS % ("rusty", "rusty"))
    library.write("u/c.rs", "fn main() { std::hint::black_box(vec![1]); }\n")
    library.write("u/b.toy", CALLS % ("one", "one"))
    library.programs(
        """
        [tasks.rt]
        kind = "runtime"
        manifest = "rt/Cargo.toml"
        [compilers.toy]
        suffixes = [".toy"]
        emits = "llvm-ir"
        build = [["{clang}", "-S", "-emit-llvm", "-xc", "{src}", "-o", "{out}"]]
        link = ["lib.c"]
        """,
        include="u/*",
        runtime="rt",
        coverage=True,
    )
    record = library.run()
    assert (record.status, reached(record)) == (
        "passed",
        {"lib.c": (1, 6), "rt/src/lib.rs": (1, 2)},
    )

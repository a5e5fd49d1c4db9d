"""C++ containers, and the flags and languages that weaken a project's own build."""

import shutil

import pytest

from support import USE_AFTER_FREE, case, gaps, statuses, why

AFTER_POP = """\
#include <vector>
int main() {
  std::vector<long> undo{1, 2, 3};
  long &top = undo.back();
  undo.pop_back();
  return top == 9;
}
"""
APPENDS = "#include <vector>\nvoid append(std::vector<long> &v) { v.push_back(7); }\n"
READS_THE_NEW_ONE = """\
#include <vector>
void append(std::vector<long> &);
int main() { std::vector<long> v; v.reserve(8); append(v); return v.data()[0] != 7; }
"""
READS = "int main(int count, char **words) { return !words[count - 1][0]; }\n"


def kinds(record):
    return [each.kind for c in record.cases for each in c.findings]


@pytest.mark.own_controls
def test_a_read_after_pop_back_is_found_in_a_program_and_in_a_projects_build(project):
    project.write("t/a.cpp", AFTER_POP)
    project.programs()
    first = project.run()
    project.command("$CXX t/a.cpp -o {dir}/t")
    for record in (first, project.run()):
        assert kinds(record) == ["container-overflow"]
        assert case(record, "control/c++/container-overflow").status == "passed"


@pytest.mark.parametrize("how", ["-c", "-shared"])
def test_a_vector_that_plain_code_fills_is_no_finding_but_a_gap(project, how):
    project.write("append.cpp", APPENDS)
    project.write("t.cpp", READS_THE_NEW_ONE)
    plain = f"{{clangxx}} -O2 -fPIC {how} append.cpp -o {{dir}}/append.o"
    project.command(f"{plain}; $CXX t.cpp {{dir}}/append.o -o {{dir}}/t")
    record = project.run()
    assert record.status == "passed", why(record)
    assert "containers are not checked beside the uninstrumented append" in gaps(record)["weakened"]


def test_a_bug_that_only_the_first_run_beside_plain_code_shows_is_kept(project):
    project.write("append.cpp", APPENDS)
    project.write("t.cpp", READS_THE_NEW_ONE)
    project.write("once.c", USE_AFTER_FREE)
    project.command(
        "$CXX -fno-sanitize=undefined,address -O2 -c append.cpp -o {dir}/append.o;"
        "$CXX t.cpp {dir}/append.o -o {dir}/t; $CC once.c -o {dir}/once",
        steps=[["sh", "-c", "{dir}/once; rm -f {dir}/once; {dir}/t"]],
    )
    assert kinds(project.run()) == ["heap-use-after-free"]


def test_an_opt_out_that_cannot_be_read_again_is_a_gap(project):
    project.write("t.c", f'#include "made.h"\nUNCHECKED void f(void) {{}}\n{READS}')
    project.write("made.in", '#define UNCHECKED __attribute__((no_sanitize("address")))\n')
    project.command("cp made.in {dir}/made.h; $CC -I{dir} t.c -o {dir}/t; rm {dir}/made.h")
    assert "t.c: it mentions an attribute" in gaps(project.run())["weakened"]


def test_ndebug_and_common_globals_are_gaps_and_the_cure_for_the_first_works(project):
    project.write(
        "t.c",
        "#include <assert.h>\nint g[1] = {0};\nint main(int n, char **v) { assert(!g[n]); return !v[0][0]; }",
    )
    build = "$CC $CFLAGS -DNDEBUG -fcommon t.c -o {dir}/t"
    project.command(build)
    said = gaps(project.run())["weakened"]
    assert ("t.c: NDEBUG removes" in said, "t.c: -fcommon switches" in said) == (True, True)
    project.command(build.replace("-fcommon", "-fcommon -fno-common"), flags=["-UNDEBUG"])
    record = project.run()
    assert (kinds(record), record.gaps) == (["global-buffer-overflow"], [])


def test_a_precompiled_header_needs_no_dash_c(project):
    project.write("all.h", "int count_of(void);\n")
    project.write("t.c", READS)
    project.command(
        "$CC -x c-header all.h -o {dir}/all.pch; $CC -include-pch {dir}/all.pch t.c -o {dir}/t"
    )
    assert project.run().status == "passed"


@pytest.mark.slow
def test_cxx20_builds_under_current_cmake_and_ninja(project, install, monkeypatch):
    monkeypatch.setenv("PATH", f"{install('cmake', 'ninja', 'make') / 'bin'}:/usr/bin:/bin")
    project.write("t.cpp", AFTER_POP)
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nset(CMAKE_CXX_STANDARD 20)\n"
        "add_executable(t t.cpp)\n",
    )
    project.command("cmake -GNinja -B {dir}; cmake --build {dir}")
    assert kinds(project.run()) == ["container-overflow"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("go"), reason="Go is not installed")
def test_the_go_half_of_a_cgo_program_is_unchecked_code(project):
    project.write("go.mod", "module m\n\ngo 1.20\n")
    project.write(
        "m.go",
        'package main\n\n// int at(char *p) { return *p; }\nimport "C"\n\n'
        "func main() { var c C.char; C.at(&c) }\n",
    )
    project.command('CGO_LDFLAGS="$LDFLAGS" go build -ldflags=-linkmode=external -o {dir}/t')
    record = project.run()
    assert statuses(record) == {"step-1": "passed"}
    assert "the Go half of" in gaps(record)["unchecked-code"]

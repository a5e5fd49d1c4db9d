"""What a project does by accident must not leave a cell green and silent."""

import os
import subprocess

import pytest

from support import gaps, statuses

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")

READS = "int peek(int *at) { return at[1]; }"
CALLS = (
    "int peek(int *); int two[2]; int main(void) { int *volatile at = two; return *at + peek(at); }"
)


def plainly(project, tools, *words):
    subprocess.run([tools.llvm.tool("clang"), *words], cwd=project.root, check=True)


def test_a_plain_library_that_the_linker_finds_in_the_project_is_a_gap(project, tools):
    project.write("lib/toy.c", READS)
    plainly(project, tools, "-c", "lib/toy.c", "-o", "lib/toy.o")
    archiver = tools.llvm.tool("llvm-ar")
    subprocess.run([archiver, "rc", "libtoy.a", "toy.o"], cwd=project.root / "lib", check=True)
    project.write("t/a.c", CALLS)
    project.programs(flags=["-Llib", "-ltoy", "-lm"])
    assert gaps(project.run()) == {
        "unchecked-code": "lib/libtoy.a: built without ASan, so no access in there is checked"
    }


def test_an_installed_copy_of_the_library_that_was_built_is_a_gap(project, tools, tmp_path):
    project.write("toy.c", READS)
    project.write("t.c", CALLS)
    plainly(project, tools, "-shared", "toy.c", "-o", tmp_path / "libtoy.so")
    build = "$CC -shared -fPIC toy.c -o {dir}/libtoy.so; $CC t.c -L{dir} -ltoy -o {dir}/t"
    project.command(build, f'env.LD_LIBRARY_PATH = "{tmp_path}"')
    assert "libtoy.so: built without ASan" in gaps(project.run())["unchecked-code"]


def test_an_entry_for_a_leak_in_ir_accepts_no_leak_on_another_line(project):
    project.write("rt.c", "#include <stdlib.h>\nvoid *rt_new(long n) { return malloc(n); }")
    program = "declare ptr @rt_new(i64)\ndefine i32 @main() {{\n{}  ret i32 0\n}}\n"
    first, second = (f"  call ptr @rt_new(i64 {size})\n" for size in (8, 4000))
    project.write("t/a.ll", program.format(first))
    project.write("t/ok.ll", program.format(""))
    project.programs(sources=["rt.c"])
    (finding,) = project.run().cases[0].findings
    known = f'known = [{{ fingerprint = "{finding.fingerprint}", reason = "old" }}]'
    project.programs(known, sources=["rt.c"])
    assert statuses(project.run())["t/a.ll"] == "known"
    project.write("t/a.ll", program.format(second + first))
    assert statuses(project.run())["t/a.ll"] == "finding"


def test_a_compiler_is_set_up_afresh_after_an_edit_of_a_header(project):
    project.write("code.h", "0\n")
    project.write("t/a.toy", "")
    project.programs(
        """
        [compilers.toy]
        suffixes = ".toy"
        emits = "llvm-ir"
        stdout = true
        setup = [["sh", "-c", "test -f {setup}/code || cp code.h {setup}/code"]]
        setup_inputs = "code.h"
        build = [["sh", "-c", "echo define i32 @main'()' '{' ret i32 $(cat {setup}/code) '}'", "{src}"]]
        """,
        sanitizer="none",
    )
    assert statuses(project.run()) == {"t/a.toy": "passed"}
    project.write("code.h", "1\n")
    assert statuses(project.run()) == {"t/a.toy": "wrong-exit"}


def test_a_filter_that_is_left_in_the_shell_reaches_no_runner(project, monkeypatch):
    for name in ("GTEST_FILTER", "LIT_FILTER"):
        monkeypatch.setenv(name, "ok")
    project.command(
        "true", steps=[["sh", "-c", 'test -z "$GTEST_FILTER$LIT_FILTER"']], sanitizer="none"
    )
    assert statuses(project.run()) == {"step-1": "passed"}


def test_a_tap_file_that_skips_all_is_a_gap(project):
    script = "printf '1..1\\nok\\n' > a.tap; echo '1..0 # SKIP no llc' > b.tap"
    project.command("true", steps=[["sh", "-c", script]], results="*.tap", sanitizer="none")
    assert "b.tap: its runner skipped it" in gaps(project.run())["not-run"]


def test_an_output_under_the_name_of_another_harness_is_a_gap(project):
    project.write("t/a.c", "int main(void) {}")
    for name in ("a.out", "a.c.stdout", "other.out"):
        project.write(f"t/{name}", "1\n")
    project.programs(include="t/*.c", sanitizer="none")
    said = "t/a.c.stdout, t/a.out: it is not read. Set expect.stdout_file"
    assert gaps(project.run()) == {"output-not-compared": said}

"""What resembles something harmless is still judged for itself."""

import pytest

from support import gaps, statuses, why

READS = "int main(int count, char **words) { return words[count - 1][0] + count == 0; }"
PEEK = "int peek%d(int *p) { return *p; }"
TWO = (
    "mkdir {dir}/a {dir}/b; $CC -c a/util.c -o {dir}/a/util.o; clang -c b/util.c -o {dir}/b/util.o"
)


@pytest.mark.parametrize(
    "build",
    [
        TWO + "; $CC t.c {dir}/?/util.o -o {dir}/t",
        TWO
        + "; $AR qc {dir}/u.a {dir}/?/util.o; rm {dir}/?/*; $CC t.c -Wl,-upeek0,-upeek1 {dir}/u.a -o {dir}/t",
        "$CC -c -fno-sanitize=address flag_checks.c -o {dir}/f.o; $CC t.c {dir}/f.o -o {dir}/t",
    ],
    ids=["object", "archive", "probe"],
)
def test_unchecked_code_is_a_gap_whatever_its_name(project, tools, build):
    project.write("t.c", READS)
    for number, name in enumerate(["a/util.c", "b/util.c", "flag_checks.c"]):
        project.write(name, PEEK % number)
    project.command(build.replace("clang", str(tools.llvm.tool("clang"))), deny="unchecked-code")
    assert "unchecked-code is denied" in why(project.run())


def test_a_task_may_be_named_like_a_build_systems_probe(project):
    project.write("t.c", READS)
    project.command("$CC t.c -o {dir}/t")
    project.edit("matrix.toml", "tasks.t", "tasks.flag_check")
    assert project.run("flag_check").status == "passed"


def test_a_second_run_of_one_command_is_judged_by_its_own_options(project):
    project.write("t.c", READS)
    twice = ["sh", "-ec", "{dir}/t; ASAN_OPTIONS=poison_heap=0 {dir}/t"]
    project.command("$CC t.c -o {dir}/t", steps=[twice])
    assert "poison_heap=0" in gaps(project.run())["weakened"]


def test_a_tasks_flags_count_where_only_the_wrapper_adds_them(project):
    project.write("t.c", READS)
    project.command("$CC t.c -o {dir}/t", sanitizer="ubsan", flags=["-fno-sanitize=shift"])
    assert "shift" in gaps(project.run())["weakened"]


def test_a_files_name_is_not_its_compilers_message(project):
    for name, body in (("undeclared.c", "return 0"), ("right.c", "return missing;")):
        project.write(
            f"t/{name}", f"// sanmatrix: compile-fail undeclared\nint main(void) {{ {body} }}"
        )
    project.programs()
    assert statuses(project.run()) == {"t/undeclared.c": "build-error", "t/right.c": "passed"}

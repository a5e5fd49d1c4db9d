"""A file that the steps left among the sources does not pass a later run unseen."""

import subprocess
import sys

import pytest

from support import gaps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

WRITES = """#include <stdio.h>
int main(int n, char **v) {
  FILE *out = n > 1 && WRITES ? fopen(v[1], "w") : 0;
  return out && (fputs("right", out) < 0 || fclose(out));
}"""


def suite(project, step, *, writes=1, **more):
    project.write("t.c", WRITES)
    project.command(f"$CC -DWRITES={writes} t.c -o {{dir}}/t", steps=[["sh", "-c", step]], **more)
    return gaps(project.run())


def test_an_output_that_the_program_no_longer_writes_is_named_until_it_does(project):
    step = "{dir}/t out.txt && grep -q right out.txt"
    assert suite(project, step) == suite(project, step) == {}
    for _ in range(2):
        assert suite(project, step, writes=0)["maybe-stale"].startswith("out.txt: the steps made")
    assert suite(project, step) == {}


def test_a_file_that_spares_a_test_is_named_in_another_cell_too(project):
    step = "{dir}/t && (test -f passed || {dir}/t passed)"
    assert suite(project, step, opt="O0") == {}
    assert suite(project, step, opt="O2")["maybe-stale"].startswith("passed: the steps made")


def test_the_outputs_of_other_steps_are_not_named(project):
    assert suite(project, "{dir}/t {opt}.txt", opt="O0") == {}
    assert suite(project, "{dir}/t {opt}.txt", opt="O2") == {}


@pytest.mark.parametrize(
    ("name", "then"),
    [("a.snap", "git init -q; git add a.snap"), ("a.snap", "echo >> a.snap"), ("a.lock", "true")],
)
def test_a_file_that_its_owner_keeps_is_not_named(project, name, then):
    step = f"{{dir}}/t && (test -f {name} || {{dir}}/t {name})"
    assert suite(project, step) == {}
    subprocess.run(then, shell=True, check=True, cwd=project.root)
    assert suite(project, step) == {}


def test_what_python_caches_is_not_named(project):
    project.write("helper.py", "")
    step = "{dir}/t && env -u PYTHONDONTWRITEBYTECODE {python} -c 'import helper'"
    assert suite(project, step) == suite(project, step) == {}
    assert (project.root / "__pycache__").is_dir()

"""No full run depends on `inputs` or `setup_inputs` being whole. A narrowed run may."""

import pytest

from support import statuses

MODULE = r'"define i32 @main() {\n  ret i32 0\n}"'
COMPILERS = {
    "inputs": """
        build = [["{python}", "-B", "toyc.py", "{src}"]]
        inputs = ["toyc.py"]
    """,
    "setup_inputs": """
        setup = [["{clang}", "toyc.c", "-o", "{setup}/toyc"]]
        setup_inputs = ["toyc.c"]
        build = [["{setup}/toyc", "{src}"]]
    """,
}
TASK = '[tasks.t]\nkind = "programs"\ninclude = "a.toy"\n'


def toy(project, forgetful, task=TASK):
    """A compiler whose output comes from a file that its list leaves out."""
    project.write("a.toy", "fine\n")
    project.write("emit.py", f"IR = {MODULE}\n")
    project.write("toyc.py", "import emit\nprint(emit.IR)\nopen('calls', 'a').write('.')\n")
    project.write("emit.h", f"#define IR {MODULE}\n")
    project.write("toyc.c", '#include <stdio.h>\n#include "emit.h"\nint main(void) { puts(IR); }')
    head = '[compilers.toy]\nsuffixes = [".toy"]\nemits = "llvm-ir"\nstdout = true\n'
    project.matrix(head + COMPILERS[forgetful] + task)


@pytest.mark.parametrize(("forgetful", "file"), [("inputs", "emit.py"), ("setup_inputs", "emit.h")])
def test_an_edit_of_a_forgotten_file_reaches_the_next_full_run(project, forgetful, file):
    toy(project, forgetful)
    assert project.run().status == "passed"
    project.edit(file, "ret i32 0", "ret i32 1")
    assert statuses(project.run()) == {"a.toy": "wrong-exit"}


def test_the_cells_of_one_nox_run_and_a_narrowed_run_share_the_compilers_output(project):
    toy(project, "inputs", f'{TASK}sanitizer = ["asan", "ubsan"]')
    assert project.nox("-s", "t").returncode == 0
    assert project.nox("-s", "t-asan-O0", "--", "--only", "a.toy").returncode == 0
    assert (project.root / "calls").read_text() == "."


def test_a_runtime_is_built_again_although_its_inputs_forget_a_header(project):
    project.write("size.h", "#define SIZE 8\n")
    source = (
        "int last(void) { char *volatile p = calloc(SIZE, 1); int c = p[7]; free(p); return c; }"
    )
    project.write("rt.c", f'#include <stdlib.h>\n#include "size.h"\n{source}')
    project.write("t/a.c", "int last(void);\nint main(void) { return last(); }")
    runtime = """
        runtime = "rt"
        [tasks.rt]
        kind = "runtime"
        build = [["sh", "-ec", "$CC -c rt.c -o {dir}/rt.o; $AR rcs {dir}/rt.a {dir}/rt.o"]]
        artifact = "{dir}/rt.a"
        inputs = ["rt.c"]
    """
    project.programs(runtime)
    assert project.run().status == "passed"
    project.edit("size.h", "8", "4")
    assert statuses(project.run()) == {"t/a.c": "finding"}

"""Cells on the `llvm` axis and on a matrix's own axes."""

import pytest

from sanmatrix.pins import LlvmPin
from sanmatrix.toolchain import llvm
from support import HOST, case, documented, gaps, statuses, why

PRINTS = '#include <stdio.h>\nint main(void) { printf("%d\\n", WIDTH > 4); }\n'


def cell(*words):
    return "-".join(["t", *words, HOST])


def test_the_manuals_axis_reaches_flags_records_and_the_other_side(project):
    project.matrix(documented("own-axes").replace("tasks.spec", "tasks.t").replace('"20", ', ""))
    project.write("tests/same.c", PRINTS.replace("WIDTH > 4", "WIDTH > 0"))
    project.write("tests/differs.c", PRINTS)
    assert project.run(cell("asan-O0-t1-llvm21-4")).status == "passed"
    record = project.run(cell("asan-O0-t1-llvm21-8"), "--blame")
    assert statuses(record) == {"tests/differs.c": "wrong-output", "tests/same.c": "passed"}
    assert (record.cell.llvm, record.cell.axes) == ("21", {"lanes": "8"})
    differs = case(record, "tests/differs.c")
    assert differs.message == "stdout is not as at lanes=4"
    assert (differs.blame.side, "unoptimised too" in differs.blame.message) == ("front-end", True)
    assert "wrong-output at tests/differs.c, only with lanes = 8" in project.cli("report").stdout


@pytest.mark.parametrize(
    "use",
    [
        '[[matrix.override]]\nlanes = "8"\nset.flags = ["-DWIDTH=8"]',
        'cases = [{ match = "t/*", lanes = "8", flags = ["-UWIDTH", "-DWIDTH=8"] }]',
        'setup = [["sh", "-c", "echo \'#undef WIDTH\\n#define WIDTH {axis.lanes}\' > {setup}/w.h"]]',
        """[compilers.x]
        suffixes = ".c"
        emits = "llvm-ir"
        setup = [["sh", "-c", "echo -DWIDTH={axis.lanes} > {setup}/flags"]]
        inputs = "t/*"
        build = [["{clang}", "@{setup}/flags", "-S", "-emit-llvm", "{src}", "-o", "{out}"]]""",
    ],
    ids=["override", "cases", "setup", "compiler"],
)
def test_the_other_side_is_built_as_its_own_cell_would_be(project, use):
    project.write("t/a.c", f'#if __has_include("w.h")\n#include "w.h"\n#endif\n{PRINTS}')
    task = 'axes.lanes = [4, 8]\nsame_output_as.lanes = 4\nflags = ["-DWIDTH=4", "-I{setup}"]\n'
    project.programs(task + use, sanitizer="none")
    assert project.run(cell("none-O0-t1-4")).status == "passed"
    record = project.run(cell("none-O0-t1-8"))
    assert statuses(record) == {"t/a.c": "wrong-output"}, why(record)


def test_a_runtime_is_built_for_each_value_and_known_applies_to_one(project):
    project.write("rt.c", "int at(int *p) { return p[WIDTH - 1]; }")
    project.write("t/a.c", "int at(int *), four[4];\nint main(void) { return at(four); }")
    project.write("t/b.c", "int main(void) { return 0; }")
    project.programs(
        """
        runtime = "rt"
        known = [{ lanes = 5, case = "t/a.c", kind = "global-buffer-overflow", reason = "r" }]
        [matrix.axes]
        lanes = [4, 5, 6]
        [tasks.rt]
        kind = "runtime"
        build = [["sh", "-c", "$CC -DWIDTH={axis.lanes} -c rt.c -o {dir}/rt.o && $AR rc {out} {dir}/rt.o"]]
        artifact = "{out}"
        inputs = "rt.c"
        """
    )
    got = [statuses(project.run(cell(f"asan-O0-t1-{n}")))["t/a.c"] for n in (4, 5, 6)]
    assert got == ["passed", "known", "finding"]


def test_the_other_level_has_its_own_runtime(project):
    project.write(
        "rt.c",
        "int at(int *p) { return *p; }\nint level(void) { int n = 1; return __builtin_constant_p(n); }",
    )
    project.write(
        "t/a.c",
        'int level(void), printf(const char *, ...);\nint main(void) { printf("%d", level()); }',
    )
    project.programs(
        """
        runtime = "rt"
        same_output_as = "O0"
        [tasks.rt]
        kind = "runtime"
        opt = "O2"
        sanitizer = "none"
        build = [["sh", "-c", "$CC -c rt.c -o {dir}/rt.o && $AR rc {out} {dir}/rt.o"]]
        artifact = "{out}"
        inputs = "rt.c"
        install_as = "lib/rt.a"
        """,
        sanitizer="none",
        opt="O2",
    )
    (found,) = (record := project.run("t", "--blame")).cases
    assert found.message == "stdout is not as at O0", why(record)
    assert "link one runtime" in found.blame.message
    assert "-O2-" in record.tools["runtime"]["archive"]
    project.run("t")
    assert (project.root / "lib/rt.a").read_bytes() == (
        project.root / record.tools["runtime"]["archive"]
    ).read_bytes()
    project.edit(
        "matrix.toml",
        'opt = "O2"\nsanitizer = "none"\nbuild',
        'opt = ["O0", "O2"]\nsanitizer = "none"\nbuild',
    )
    project.edit(
        "matrix.toml",
        "[tasks.rt]",
        '[[matrix.exclude]]\ntask = "rt"\nopt = "O0"\nreason = "r"\n[tasks.rt]',
    )
    assert (record := project.run("t")).status == "passed", why(record)


def test_a_report_on_the_other_side_is_a_gap(project):
    project.write("t/a.c", "int main(int n, char **v) { volatile int i = 2147483647; i += n; }")
    project.programs('same_output_as.sanitizer = "ubsan"', sanitizer=["none", "ubsan"])
    record = project.run(cell("none-O0-t1"))
    assert "it has a signed-integer-overflow at t/a.c:1" in gaps(record)["not-judged"], why(record)


@pytest.mark.slow
def test_a_bug_of_one_llvm_follows_that_axis_and_is_blamed_from_either_side(project):
    project.use("miscompiled").edit("matrix.toml", '["t/*"]', '["t/main.c"]\nllvm = [19, 21]')
    project.edit("matrix.toml", '"O0"', '{ llvm = "19" }')
    wrong, right = (cell(f"none-O2-t1-llvm{major}") for major in (21, 19))
    record = project.run(right)
    assert (record.status, record.tools["llvm"]["version"][:3]) == ("passed", "19.")
    (found,) = project.run(wrong, "--blame").cases
    assert (found.message, found.blame.guilty_pass) == ("stdout is not as at llvm=19", "IPSCCPPass")
    assert "wrong-output at t/main.c, only with LLVM 21" in project.cli("report").stdout

    project.edit("matrix.toml", '{ llvm = "19" }', '{ llvm = "21" }')
    (found,) = project.run(right, "--blame").cases
    assert found.blame.guilty_pass == "IPSCCPPass"
    assert found.blame.message.startswith("not this cell, but its other side, llvm=21: LLVM")


def test_an_own_llvm_serves_only_its_own_value_of_the_axis(tools, monkeypatch):
    monkeypatch.setenv("SANMATRIX_LLVM", str(tools.llvm.prefix))
    found = [
        llvm.provision(LlvmPin(version=v), tools.store, one_of_several=True) for v in ("21", "22")
    ]
    assert [(each.major, each.source) for each in found] == [
        (21, "SANMATRIX_LLVM"),
        (22, "conda-forge"),
    ]

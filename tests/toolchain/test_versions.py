"""Other LLVMs than the default, on the controls: the oldest and the newest, or those in LLVMS."""

import os

import pytest

from sanmatrix.pins import version_range
from sanmatrix.toolchain import conda
from support import CLEAN, USE_AFTER_FREE, statuses, why

MAJORS = os.environ.get("LLVMS", "19 22").split()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pin", "spec"),
    [("21", "21.*"), ("21.1", "21.1.*"), ("21.1.8", "==21.1.8"), (">=21,<23", "<23,>=21")],
)
def test_a_pin_is_written_as_conda_reads_it(pin, spec):
    assert conda.spec("clang", version_range(pin)) == f"clang {spec}"


@pytest.mark.own_controls
@pytest.mark.slow
@pytest.mark.parametrize("major", MAJORS)
def test_every_sanitizer_catches_its_controls_or_says_why_it_cannot(project, major):
    project.write("t/a.c", CLEAN)
    project.write("t/a.ll", "define i32 @main() {\n  ret i32 0\n}\n")
    sanitizers = ["asan+ubsan", "tsan", "msan", "lsan", "tysan", "union"]
    project.programs(f'[tools.llvm]\nversion = "{major}"', sanitizer=sanitizers, opt="O2")
    for sanitizer in sanitizers:
        record = project.run(f"t-{sanitizer}-O2")
        assert record.tools["llvm"]["version"].startswith(f"{major}.")
        if (major, sanitizer) == ("19", "tysan"):
            assert record.status == "skipped"
            assert why(record).startswith("TySan needs LLVM 20 or newer, and this is 19.")
            continue
        assert record.status == "passed", (sanitizer, why(record))
        checks_ir = sanitizer not in ("tysan", "union")
        said = [gap for gap in record.gaps if not gap.message.startswith("a second thread")]
        assert (statuses(record)["t/a.ll"] == "passed", not said) == (checks_ir, checks_ir)


@pytest.mark.slow
@pytest.mark.parametrize("major", MAJORS)
def test_the_compiler_wrapper_builds_a_bug_that_is_caught(project, major):
    project.write("t.c", f"{USE_AFTER_FREE}\nvoid spread(void) {{\n#pragma omp parallel\n;\n}}")
    project.command("$CC -fopenmp t.c -o {dir}/t", f'[tools.llvm]\nversion = "{major}"')
    assert statuses(project.run()) == {"step-1": "finding"}

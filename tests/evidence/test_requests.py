"""The account of requests: what a task asks for is applied, or is named."""

import pytest

from support import CLEAN, gaps, statuses, why

PRINTS = '#include <stdio.h>\nint main(void) { puts("a"); }\n'


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("min_coverage = 100", "min_coverage: no cell of the task applies it"),
        ('same_output_as = "O0"', "same_output_as: no cell of the task applies it"),
        ("options = { detect_leaks = 1 }", "options: no cell of the task applies it"),
        ('cases = [{ match = "t/a.c", opt = "O2", exit = 1 }]', "cases[0]: the task has no cell"),
        ('controls = ["planted.c"]', "has a sanitizer that reports data-race"),
        ("expect = { compile_output = 'WARNS: (.*)' }", "the pattern matches in no program"),
    ],
)
def test_what_nothing_applies_is_an_error(project, settings, said):
    project.write("t/a.c", CLEAN)
    project.write("planted.c", "// sanmatrix: finding data-race\n" + CLEAN)
    project.programs(settings, sanitizer="none")
    record = project.run()
    assert record.status == "error"
    assert said in why(record)


def test_another_cell_or_another_host_may_apply_it(project):
    project.write("t/a.c", CLEAN)
    entry = 'cases = [{ match = "t/a.c", platform = "windows-x86_64", skip = "no fork" }]'
    project.programs(entry, sanitizer=["none", "asan"], coverage=True)
    assert project.run("t-none-O0").status == "passed"


def test_a_programs_exact_name_matches_only_itself(project):
    for name in ("a[12].c", "a1.c"):
        project.write(f"t/{name}", CLEAN)
    project.programs('cases = [{ match = "t/a[12].c", skip = "later" }]', sanitizer="none")
    assert statuses(project.run()) == {"t/a1.c": "passed", "t/a[12].c": "skipped"}


def test_a_last_line_without_a_newline_is_read(project):
    project.write("t/a.c", PRINTS + "// Output:\n// b")
    project.programs(r"expect = { stdout = '// Output:\n(?:// (.*)\n)+' }", sanitizer="none")
    assert statuses(project.run()) == {"t/a.c": "wrong-output"}


def test_a_pattern_that_never_ends_is_named_with_its_file(project):
    project.write("t/a.c", CLEAN + "/* OUTPUT:\n" + "a few more words\n" * 30 + "END */")
    project.programs(r"expect = { stdout = 'OUTPUT:\n((?:.|\s)*?)^END$' }", sanitizer="none")
    assert "t/a.c: the pattern expect.stdout" in why(project.run())


@pytest.mark.parametrize("folder", ["", "../out/"])
@pytest.mark.parametrize("name", ["b.OUT", "b.out.txt", "b.c.out", "gone.out"])
def test_a_stdout_file_that_is_not_read_is_a_gap(project, folder, name):
    for program in ("a.c", "b.c", "excluded.c"):
        project.write(f"t/{program}", PRINTS)
    for expected in ("a.out", "excluded.out", name):
        project.write(f"t/{folder}{expected}", "a\n")
    settings = f'exclude = "t/excluded.c"\nexpect = {{ stdout_file = "{folder}{{stem}}.out" }}'
    project.programs(settings, include="t/*.c", sanitizer="none")
    (said,) = gaps(project.run())["output-not-compared"].split("\n")
    assert f"/{name}: it is not read" in said


def test_a_directive_behind_fortrans_c_is_a_gap(project):
    project.write("t/a.c", f"{CLEAN}/*\nC sanmatrix: stdout a\n*/\n")
    project.programs(sanitizer="none")
    assert "line 3 is not read" in gaps(project.run())["output-not-compared"]


def test_a_known_leak_in_every_program_ends_none_early(project):
    project.write("t/a.c", "#include <stdlib.h>\nint main(void) { return !malloc(8); }")
    project.programs('known = [{ kind = "memory-leak", case = "t/*.c", reason = "the driver" }]')
    record = project.run()
    assert (record.status, statuses(record)) == ("passed", {"t/a.c": "known"})

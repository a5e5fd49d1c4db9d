"""What should have a result and has none is an error or a gap."""

import shutil

import pytest

from support import CLEAN, HOST, USE_AFTER_FREE, gaps, statuses, why

MAIN = "define i32 @main() { ret i32 0 }"
COMPILER = f"""\
#!/bin/sh
case "$(head -n 1 "$1") $2" in
  named*|late*-O2) echo "$1:1: no such type" >&2 ;;
  imported*) echo "prelude.x:4: no such type" >&2 ;;
  thrown*) echo "Raised at Check.infer in file \\"check.ml\\", line 12" >&2 ;;
  silent*) ;;
  *) echo '{MAIN}'; exit ;;
esac
exit 2
"""
DESCRIBED = """
[compilers.x]
suffixes = ".x"
emits = "llvm-ir"
build = [["./xc", "{src}", "{opt}"]]
stdout = true
"""


def generating(project, script, more="", suffix=".c", count=3, **axes):
    project.write("make", f"#!/bin/sh\n{script}\n")
    project.write("t/a.c", CLEAN)
    how = f'{{ command = ["./make", "{{seed}}"], suffix = "{suffix}", count = {count} }}'
    project.programs(f"generate = {how}\n{more}", **axes)


def test_a_rejection_needs_evidence(project):
    project.write("xc", COMPILER)
    project.write("t/fine.x", "")
    for name in ("named", "imported", "thrown", "silent"):
        project.write(f"t/{name}.x", f"{name}\n# sanmatrix: compile-fail\n")
    project.write("t/worded.x", "thrown\n# sanmatrix: compile-fail Check.infer\n")
    project.programs(DESCRIBED, sanitizer="none")
    record = project.run()
    assert [name for name, s in statuses(record).items() if s != "passed"] == ["t/thrown.x"]
    assert gaps(record)["not-judged"].startswith("t/silent.x: its compiler failed without")


@pytest.mark.parametrize(
    ("word", "status", "kinds"),
    [
        ("named", "passed", []),
        ("silent", "passed", ["not-judged"]),
        ("thrown", "failed", []),
        ("late", "failed", []),
    ],
)
def test_a_generated_program_is_passed_over_only_if_both_sides_reject_it(
    project, word, status, kinds
):
    project.write("xc", COMPILER)
    script = f"[ $1 = 2 ] && echo {word} || echo fine"
    generating(
        project, script, 'same_output_as = "O0"' + DESCRIBED, ".x", sanitizer="none", opt="O2"
    )
    record = project.run("t", "--seed", "1")
    assert (record.status, list(gaps(record))) == (status, kinds), why(record)


def test_an_included_program_does_not_stand_for_the_generated_ones(project):
    generating(project, "echo 'int main(void) { return 1; }'", 'tolerate = "wrong-exit"', count=1)
    assert project.run().reasons == ["none of the 1 generated programs passed"]
    project.write("t/b.c", CLEAN)
    assert "no program was generated" in why(project.run("t", "--shard", "2/2"))


@pytest.mark.parametrize("found_by", [(), ("--programs", "1")])
def test_a_generated_program_that_failed_runs_until_it_passes(project, found_by):
    project.write("bug.h", USE_AFTER_FREE)
    script = f"""[ $1 = 5 ] && echo '#include "bug.h"' || echo '{CLEAN}'"""
    generating(project, script, 'flags = ["-I."]', count=1)
    assert project.run("t", "--seed", "5", *found_by).status == "failed"
    project.write("make", f"#!/bin/sh\necho '{CLEAN}'\n")
    assert project.run("t", "--seed", "9").status == "failed"
    project.write("t/b.c", CLEAN)
    assert "finding" in why(project.run("t", "--seed", "8", "--shard", "2/2"))
    shutil.rmtree(project.events[-1].path.parent)
    project.write("bug.h", "no program")
    assert "failed in an earlier run" in gaps(project.run("t", "--seed", "9"))["not-run"]
    project.write("bug.h", USE_AFTER_FREE)
    assert project.run("t", "--seed", "9").status == "failed"
    project.write("bug.h", CLEAN)
    assert project.run("t", "--seed", "9").status == "passed"
    assert not list(project.root.glob("build/results/*/generated/*"))


def test_a_file_that_nothing_built_counts_against_the_minimum(project):
    project.write("src/used.c", "int used(void) {\n  return 0;\n}\n")
    project.write("src/forgotten.c", "int forgotten(void) {\n  return 1;\n}\n")
    project.write("src/table.c", "int table[] = {1, 2};\n")
    project.write("t/a.c", "int used(void);\nint main(void) { return used(); }")
    project.programs('sources = "src/used.c"\ncoverage = "src/*"\nmin_coverage = 90')
    record = project.run()
    assert record.reasons == ["50% of 6 lines reached, and min_coverage is 90"]
    assert gaps(record)["not-measured"].startswith("src/forgotten.c: nothing built it")


def test_the_report_knows_which_cells_there_should_be(project):
    project.write("t/a.c", CLEAN)
    project.programs(sanitizer="none", opt=["O0", "O1"])
    project.run("t-none-O0")
    done = project.cli("report")
    assert done.returncode == 0
    assert "PASSED IN PART 1 cell: 1 passed; it covers 1 of this host's 2" in done.stdout
    assert f"no record yet: t-none-O1-t1-{HOST}" in done.stdout
    project.write("t/a.c", "int main(void) { return 1; }")
    project.run("t-none-O0", "--only", "a.c")
    assert "has failed in a narrowed run since" in project.cli("report").stdout
    project.write("t/a.c", CLEAN)
    project.run("t-none-O0")
    assert project.cli("report").returncode == 0
    project.programs(sanitizer="none", opt="O1")
    assert project.cli("report").returncode == 1


@pytest.mark.parametrize(("folder", "status"), [(".", "error"), ("{setup}", "failed")])
def test_a_build_is_never_compared_with_itself(project, folder, status):
    project.write("t/a.x", "")
    project.write(
        "in",
        "declare i32 @putchar(i32)\ndefine i32 @main() { call i32 @putchar(i32 N)\nret i32 0 }",
    )
    project.programs(
        f"""
        axes.letter = [65, 66]
        same_output_as = {{ letter = 65 }}
        [compilers.x]
        suffixes = ".x"
        emits = "llvm-ir"
        stdout = true
        setup = [["sh", "-c", "sed s/N/{{axis.letter}}/ in > {folder}/made"]]
        build = [["cat", "{folder}/made", "{{src}}"]]
        """,
        sanitizer="none",
    )
    assert project.run(f"t-none-O0-t1-66-{HOST}").status == status


@pytest.mark.parametrize(("first", "status"), [("0", "failed"), ("1", "passed")])
def test_a_failure_in_an_overwritten_report_counts(project, first, status):
    project.write("test_one.py", f"def test_it():\n    assert {first}\n")
    project.write("test_two.py", "def test_it():\n    assert 1\n")
    script = "for t in one two; do {python} -m pytest -p no:cacheprovider test_$t.py; done"
    project.command("true", steps=[["sh", "-c", script]], sanitizer="none")
    assert project.run().status == status


def test_each_expected_message_needs_one_of_its_own(project):
    project.write("xc", COMPILER)
    project.write("t/fine.x", "")
    for times in (1, 2):
        project.write(f"t/{times}.x", "named\n" + "# error: no such type\n" * times)
    project.programs(f"expect.compile_fail = '# error: (.*)'{DESCRIBED}", sanitizer="none")
    found = statuses(project.run())
    assert (found["t/1.x"], found["t/2.x"]) == ("passed", "build-error")


def test_an_executable_that_its_compiler_left_plain_is_a_gap(project):
    project.write(
        "xc", '#!/bin/sh\ngrep -q plain "$1" || on=$3\nexec $CC -g $on -xc "$1" -o "$2"\n'
    )
    project.write("bug.x", f"// sanmatrix: finding heap-use-after-free\n{USE_AFTER_FREE}")
    project.write("t/checked.x", CLEAN)
    project.write("t/bare.x", f"// plain\n{CLEAN}")
    build = 'build = [["./xc", "{src}", "{out}", "-fsanitize={fsanitize}"]]'
    project.programs(
        f'[compilers.x]\nsuffixes = ".x"\nemits = "executable"\ncontrols = "bug.x"\n{build}'
    )
    assert gaps(project.run())["unchecked-code"].startswith("t/bare.x: built without ASan")


def test_a_shard_keeps_no_program_that_did_not_fail(project):
    project.write("generate", "#!/bin/sh\necho 'int main(void) { return 0; }'\n")
    project.matrix("""
        [tasks.t]
        kind = "programs"
        generate = { command = ["sh", "generate", "{seed}"], suffix = ".c", count = 2 }
    """)
    assert project.run("t", "--seed", "3", "--shard", "2/2").status == "passed"
    assert list(project.root.glob("build/results/*/generated/*")) == []

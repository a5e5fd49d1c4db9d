"""A project's own expectations: `expect`, `cases` and `setup` of a `programs` task."""

import pytest

from sanmatrix.cases.expectations import Expectations
from sanmatrix.errors import ConfigError
from sanmatrix.kinds import load
from support import CLEAN, USE_AFTER_FREE, case, documented, statuses, why

PRINTS = """
@text = private constant [3 x i8] c"42\\0A"
declare i64 @write(i32, ptr, i64)
define i32 @main() { call i64 @write(i32 %d, ptr @text, i64 3)  ret i32 0 }
"""
# It rejects a program with the word "bad", and quotes that line.
COMPILER = """#!/bin/sh
for last; do :; done
echo "flags: $*" >&2
if grep -n bad "$last" >&2; then echo "error in \\"$last\\": no such word" >&2; exit 1; fi
sed '/^#/d' "$last"
"""


def expected(project, settings, text, name="t/a.c"):
    project.programs(settings)
    project.write(name, text if isinstance(text, bytes) else text.encode())
    cell = load(project.root / "matrix.toml").cells[0]
    return Expectations(cell, cell.settings.expect, project.root).of(name)


@pytest.mark.quick
@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("pattern", "text", "field", "value"),
    [
        ("stdout = '# Output: ?(.*)'", "a # Output: é\n# Output:\n", "stdout", "é\n\n".encode()),
        ("stdout = '(?s)OUT:\\n(.*?)^END'", "OUT:\na\nb\nEND", "stdout", b"a\nb\n"),
        ("stdout = '(?s)OUT:\\n(.*?)^END'", "OUT:\nEND", "stdout", b""),
        (
            "stdout = '// Output:\\n(?:// (.*)\\n)+'",
            "// Output:\n// a\n// b\n",
            "stdout",
            b"a\nb\n",
        ),
        ("stdout = '# Output: (.*)'", "nothing", "stdout", None),
        ("stdin = '^< (.*)'", "< a\n< b", "stdin", b"a\nb\n"),
        ("exit = 'EXIT (\\d+)'", "EXIT 3", "exit", 3),
        (
            "args = 'ARGS:(.*)'",
            "ARGS: a 'b c'\nARGS:\nARGS: {dir}",
            "args",
            ("a", "b c", "{{dir}}"),
        ),
        ("skip = 'DISABLED.*'", "// DISABLED: linux", "skip", "DISABLED: linux"),
        ("compile_fail = 'XFAIL'", "XFAIL", "compile_fail", ""),
    ],
)
def test_patterns(project, saved, pattern, text, field, value):
    data = text.replace("\n", "\r\n").encode(saved)
    assert getattr(expected(project, f"[tasks.t.expect]\n{pattern}", data), field) == value


@pytest.mark.quick
def test_cases_come_after_directives_and_those_after_patterns(project):
    settings = """
    expect = { exit = 'EXIT (.)', args = 'ARGS (.*)', flags = 'FLAGS (.*)' }
    cases = [
      { match = "t/*.{c,h}", args = ["c"], flags = ["-DB"], stdout = ["x", "y"] },
      { match = "t", opt = "O2", exit = 9 },
    ]
    """
    found = expected(
        project, settings, "EXIT 1\nARGS a\nFLAGS -DA\n// sanmatrix: exit 2\n// sanmatrix: args b"
    )
    assert (found.exit, found.args, found.flags, found.stdout) == (
        2,
        ("c",),
        ("-DA", "-DB"),
        b"x\ny\n",
    )


@pytest.mark.quick
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("expect.stdout = '(a'", "no regular expression"),
        ("expect.stdout = 'a'", "parentheses"),
        ("expect.stdout = '(.*)'", "empty text"),
        ("expect.stdot = '(a)'", 'Did you mean "stdout"'),
        ("expect.exit = '(a)'", "code from 0 to 255"),
        ('cases = [{ match = "*" }]', "sets nothing"),
        ('cases = [{ match = "*", finding = "data-rice" }]', 'Did you mean "data-race"'),
        ('cases = [{ match = "*", args = ["{nope}"] }]', "unknown placeholder"),
    ],
)
def test_bad_keys_name_the_cause(project, settings, said):
    with pytest.raises(ConfigError, match=said):
        expected(project, settings, "a")


@pytest.fixture
def toy(project):
    project.matrix(documented("expect"))
    project.write("toyc", COMPILER)
    project.write("include/n.h", "#define N 0\n")
    project.write("runtime.c", "#include <n.h>\nint n(void) { return N; }\n")
    project.write(
        "tests/ffi/cos.toy",
        "declare double @cos(double)\ndefine i32 @main() { call double @cos(double 1.0)  ret i32 0 }",
    )
    return project


def test_the_manuals_compiler_is_judged_by_its_own_comments_and_files(toy):
    for name, text in {
        "right": "# Output: 42" + PRINTS % 1,
        "stderr": "# Output: 42" + PRINTS % 2,
        "wrong": "# Output: 7" + PRINTS % 1,
        "file": PRINTS % 1,
        "rejected": 'bad # Error: "tests/rejected.toy": no such word',
        "quoted": "bad # Error: another message",
        "accepted": "# Error: no such word" + PRINTS % 1,
    }.items():
        toy.write(f"tests/{name}.toy", text)
    toy.write("tests/file.out", "43\n")
    done = toy.cli("run", "spec")
    assert {name[6:-4]: status for name, status in statuses(toy.record()).items()} == {
        **dict.fromkeys(("right", "stderr", "rejected", "ffi/cos"), "passed"),
        "wrong": "wrong-output",
        "file": "wrong-output",
        "quoted": "build-error",
        "accepted": "missed",
    }
    assert "; output compared in 4;" in done.stdout


def test_a_cases_flags_reach_the_compiler_and_its_output_is_checked(toy):
    toy.edit("matrix.toml", 'stdout_file = "{stem}.out"', "compile_output = '# Says: (.*)'")
    toy.edit("matrix.toml", "compile_fail = '# Error: (.*)'", "")
    toy.write("tests/ffi/a.toy", "# Output: 42\n# Says: flags: -lm tests/ffi/a.toy" + PRINTS % 1)
    toy.write("tests/b.toy", "# Says: -lm" + PRINTS % 1)
    for _ in range(2):
        assert list(statuses(toy.run("spec")).values()) == ["wrong-output", "passed", "passed"]
    toy.edit("matrix.toml", '"{flags}", ', "")
    toy.edit("matrix.toml", '["-lm"]', '["--fast"]')
    assert "no command takes it" in why(toy.run("spec"))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("expect.stdout = '# Outptu: (.*)'", "matches in no program"),
        ('expect.stdout_file = "{stem}.ok"', "no program has"),
        ('cases = [{ match = "t/gone.c", exit = 1 }]', "matches none of the 1 programs"),
    ],
)
def test_an_expectation_that_applies_to_nothing_is_an_error(project, settings, said):
    project.programs(settings)
    project.write("t/a.c", CLEAN)
    record = project.run()
    assert record.status == "error"
    assert said in why(record)


def test_a_case_has_its_own_flags_and_sources_and_a_change_rebuilds_it(project):
    project.write(
        "t/a.c", "// WITH ../lib/one.c\nint one(void);\nint main(void) { return one() - N; }"
    )
    project.write("t/b.c", "#ifdef N\n#error\n#endif\n" + USE_AFTER_FREE)
    project.write("lib/one.c", "int one(void) { return N / N; }")
    settings = """
    expect = { sources = 'WITH (.*)', merge_stderr = true }
    cases = [{ match = "t/a.c", flags = ["-DN=1"] }, { match = "t/b.c", finding = "heap-use-after-free" }]
    """
    project.programs(settings, include="t/{a,b}.c")
    assert statuses(project.run()) == {"t/a.c": "passed", "t/b.c": "passed"}
    project.edit("matrix.toml", "N=1", "N=2")
    assert case(project.run(), "t/a.c").status == "wrong-exit"


def test_setup_writes_programs_and_builds_a_library_with_the_cells_flags(project):
    project.write("lib.c", "int peek(int *p) { return p[1]; }")
    project.write("a.in", "int peek(int *);\nint main(void) { int n = 0; return peek(&n); }")
    project.programs(
        """
        setup = [
          ["sh", "-c", "test {jobs} = 3 && mkdir -p t && cp a.in t/a.c"],
          ["{clang}", "{cflags}", "-c", "lib.c", "-o", "{setup}/lib.o"],
        ]
        flags = ["{setup}/lib.o"]
        """
    )
    assert statuses(project.run("t", "--jobs", "1")) == {"setup-1": "build-error"}
    assert case(project.run("t", "--jobs", "3"), "t/a.c").findings[0].place == "lib.c:1"


def test_a_program_that_cannot_be_started_does_not_stop_the_others(project):
    project.write("t/a.c", CLEAN)
    project.write("t/object.x", CLEAN)
    build = '[["{clang}", "-xc", "{flags}", "{src}", "-o", "{out}"]]'
    project.programs(
        f"""
        cases = [{{ match = "t/object.x", flags = ["-c"] }}]
        [compilers.x]
        suffixes = ".x"
        emits = "executable"
        build = {build}
        """,
        sanitizer="none",
    )
    assert statuses(project.run()) == {"t/a.c": "passed", "t/object.x": "error"}


@pytest.mark.parametrize("name", ["t/a.c", "t/a.c.expected"])
def test_a_file_with_the_mark_of_utf_16_that_is_cut_short_is_an_error_of_its_case(project, name):
    project.write("t/a.c", "int main(void) { return 0; }")
    project.write(name, "int main(void) { return 0; }".encode("utf-16")[:-1])
    project.programs()
    (broken,) = project.run().cases
    assert (broken.status, "utf-16" in broken.message) == ("error", True)

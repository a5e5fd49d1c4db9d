"""Code and tests that the checks did not reach are gaps, and only those."""

import sys

import pytest

from support import gaps, statuses, why

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

CLEAN = "int main(int n, char **v) { return !v[n - 1]; }"
CMAKE = (
    "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nenable_testing()\nadd_executable(t t.c)\n"
)
CTEST = ["ctest", "--test-dir", "{dir}"]
BUILD = "cmake -B {dir}; cmake --build {dir}"


def test_a_source_of_a_library_that_nothing_linked_or_loaded_never_ran(project):
    for name in ("used", "left", "plugin"):
        project.write(f"{name}.c", f"int {name}(int *p) {{ return *p; }}")
    project.write("t.c", "int used(int *); int main(void) { int n = 0; return used(&n); }")
    project.command(
        "$CC -shared -fPIC plugin.c used.c -o {dir}/libp.so; cd {dir}; "
        "$CC -c {root}/used.c {root}/left.c; $AR rc a.a used.o left.o; $CC {root}/t.c a.a -o t"
    )
    assert gaps(project.run()) == {"not-tested": "left.c, plugin.c: no step ran it"}


def test_a_test_of_ctest_that_no_step_selects_never_ran(project):
    project.write("t.c", CLEAN)
    tests = 'add_test(a t)\nadd_test(NAME "b c" COMMAND t)\n'
    project.write("CMakeLists.txt", CMAKE + tests + "add_test(NAME d COMMAND t CONFIGURATIONS X)")
    project.command(BUILD, steps=[[*CTEST, "-R", "a"]])
    assert gaps(project.run()) == {"not-tested": "the test b c, the test d: no step ran it"}
    project.command(BUILD, steps=[[*CTEST, "-R", "a"], [*CTEST, "-E", "a", "-C", "X"]])
    assert project.run().gaps == []


def test_a_test_that_a_setup_of_meson_excludes_never_ran(project):
    project.write("t.c", CLEAN)
    project.write(
        "meson.build",
        """
        project('p', 'c')
        t = executable('t', 't.c')
        test('quick', t)
        test('full', t, suite: 'slow')
        add_test_setup('usual', exclude_suites: ['slow'], is_default: true)
        """,
    )
    project.command("meson setup {dir}", steps=[["meson", "test", "-C", "{dir}"]])
    assert gaps(project.run()) == {"not-tested": "the test full: no step ran it"}


def test_a_failure_that_a_test_of_ctest_only_prints_is_a_gap(project):
    project.write(
        "t.c", "int puts(const char *); int main(int n, char **v) { return !puts(v[1]); }"
    )
    tests = 'add_test(a t "not ok 1")\nadd_test(b t "not ok 1 # TODO")\nadd_test(c t "ok 1")'
    project.write("CMakeLists.txt", CMAKE + tests)
    project.command(BUILD, steps=[CTEST])
    assert gaps(project.run()) == {"not-judged": 'step-1::a: it printed "not ok", and passed'}


@pytest.mark.parametrize(
    ("script", "swallowed"),
    [
        ("$0/t | cmp -s - want || echo differs", True),
        ("$0/t > $0/got; cmp -s $0/got want || echo differs", True),
        ("$0/t; cmp -s t.c want || echo differs", False),
    ],
)
def test_a_quiet_comparison_counts_if_it_reads_a_programs_output(project, script, swallowed):
    project.write("t.c", "int puts(const char *); int main(int n, char **v) { return !puts(*v); }")
    project.write("want", "other\n")
    project.command("$CC t.c -o {dir}/t", steps=[["sh", "-c", script, "{dir}"]])
    assert ("cmp in step-1" in gaps(project.run()).get("not-judged", "")) is swallowed


def test_a_library_from_outside_the_project_has_no_checks(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("system")
    (outside / "o.c").write_text("void fill(char *p) { p[4] = 1; }")
    project.write(
        "t/t.c",
        "void fill(char *); int main(int n, char **v) { char b[4]; fill(b); return !v[n - 1]; }",
    )
    plain = f"{{clang}} -shared -fPIC {outside}/o.c -o {outside}/libo.so"
    link = f'flags = ["-L{outside}", "-lo", "-Wl,-rpath,{outside}"]'
    said = {"unchecked-code": "libo.so: built without ASan, which sees no access in there"}
    project.programs(f'setup = [["sh", "-c", "{plain}"]]\n{link}', sanitizer="asan+ubsan")
    assert gaps(project.run()) == said
    project.command("$CC t/t.c -o {dir}/t", link, sanitizer="asan+ubsan")
    assert gaps(project.run()) == said
    project.command("$CC t/t.c -o {dir}/t", f'{link}\ndeny = "all"\nuninstrumented = ["libo.*"]')
    assert (record := project.run()).status == "passed", why(record)


def test_a_program_that_looks_for_a_file_of_the_project_in_its_empty_folder(project):
    main = (
        '#include <stdio.h>\nint main(void) { FILE *f = fopen("%s", "r"); return f && fclose(f); }'
    )
    project.write("t/a.c", main % "data/in.txt")
    project.write("t/b.c", main % "absent.txt")
    project.write("data/in.txt", "")
    project.programs()
    said = "t/a.c: it did not find data/in.txt in its working folder. Set `cwd`"
    assert gaps(project.run()) == {"not-run": said}
    project.programs('cwd = "{root}"')
    assert project.run().gaps == []


def test_lines_that_only_a_plain_build_has_are_a_gap(project):
    project.write("on.h", "#if __has_feature(address_sanitizer)\n#define ON\n#endif")
    main = '#include "../on.h"\nint main(int n, char **v) {\n#%s ON\nv[0] = 0;\n#endif\nreturn !v[n] - 1; }'
    project.write("t/less.c", main % "ifndef")
    project.write("t/more.c", main % "ifdef")
    said = {"not-run": "t/less.c: an #if leaves its line 4 out of sanitized builds"}
    project.programs()
    assert gaps(project.run()) == said
    project.command("$CC t/less.c -o {dir}/t")
    assert gaps(project.run()) == said


def test_an_attribute_behind_isystem_is_seen(project):
    project.write(
        "v/v.h", '__attribute__((no_sanitize("address"))) static int at(int *p) { return *p; }'
    )
    project.write("t.c", "#include <v.h>\nint main(int n, char **v) { n = !v[0]; return at(&n); }")
    project.command("$CC -isystem v t.c -o {dir}/t")
    assert "v/v.h:1: no_sanitize" in gaps(project.run())["weakened"]


def test_the_tests_beside_a_main_in_rust_need_a_flag(project):
    project.write("t/a.rs", "fn main() {}\n#[test]\nfn fails() { assert_eq!(1, 2); }")
    project.programs(sanitizer="none")
    assert "#[test] functions run only" in gaps(project.run())["not-run"]
    project.programs('rustflags = ["--test"]', sanitizer="none")
    assert statuses(project.run()) == {"t/a.rs": "wrong-exit"}


def test_what_a_setup_builds_at_one_level_is_not_compared(project):
    project.write("t/a.c", CLEAN)
    setup = 'setup = [["{clang}", "{opt}", "-c", "t/a.c", "-o", "{setup}/a.o"]]'
    project.programs(f'{setup}\nsame_output_as = "O0"', sanitizer="none", opt="O2")
    assert "setup: both sides get" in gaps(project.run())["output-not-compared"]

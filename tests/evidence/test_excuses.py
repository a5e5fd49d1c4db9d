"""An excuse covers the one thing that it names."""

import sys

import pytest

from support import case, gaps, statuses, why

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs the witness")

BUSY = "int n, *volatile p = &n;\nint main(void) { return *p; }\n"
RUNTIME = """\
#include <stdlib.h>
typedef struct { int count; } *Object;
Object make(void) { Object made = malloc(sizeof *made); made->count = 1; return made; }
void drop(Object object) { if (--object->count == 0) free(object); }
void tidy(void) { char *volatile scratch = malloc(9); scratch = 0; }
"""
DECLARED = "void *make(void), drop(void *), tidy(void);\n"
# As the third release printed them for `make` and for `drop`.
OLD_LEAK, OLD_RELEASE = "a59b052b05a3016b", "ce3d27cd306e61d0"


def prints(record, name):
    return {finding.fingerprint for finding in case(record, f"t/{name}.c").findings}


@pytest.fixture
def counted(project):
    project.write("rt.c", RUNTIME)
    programs = {
        "two": "void lex(void) { make(); }\nvoid emit(void) { make(); }\n"
        "int main(void) { lex(); emit(); }",
        "first": "int main(void) { void *a = make();\ndrop(a);\ndrop(a); }",
        "second": "int main(void) { void *b = make();\ndrop(b);\ndrop(b); }",
        "once": "int main(void) { tidy(); }",
        "again": "void more(void) { tidy(); }\nint main(void) { more(); }",
    }
    for name, text in programs.items():
        project.write(f"t/{name}.c", DECLARED + text)
    return project


def test_a_fingerprint_takes_in_the_caller_only_where_that_is_at_fault(counted):
    counted.programs('sources = "rt.c"')
    record = counted.run()
    assert len(prints(record, "two")) == 2
    assert prints(record, "first") != prints(record, "second")
    assert prints(record, "once") == prints(record, "again")
    one = min(prints(record, "two"))
    counted.programs(f'sources = "rt.c"\nknown = [{{ fingerprint = "{one}", reason = "r" }}]')
    found = case(counted.run("t", "--only", "two.c"), "t/two.c")
    assert (found.status, sum(bool(each.known) for each in found.findings)) == ("finding", 1)


def test_an_earlier_releases_entry_still_matches_and_prints_the_narrower_ones(counted):
    def run(old, *names):
        known = f'known = [{{ fingerprint = "{old}", reason = "r" }}]'
        counted.write("t/busy.c", BUSY)
        counted.programs(f'sources = "rt.c"\n{known}', [f"t/{n}.c" for n in (*names, "busy")])
        return counted.run()

    record = run(OLD_RELEASE, "first", "second")
    assert record.status == "passed", why(record)
    narrower = prints(record, "first") | prints(record, "second")
    assert [each in gaps(record)["suppressed"] for each in narrower] == [True, True]
    record = run(OLD_LEAK, "two")
    assert (record.status, statuses(record)["t/two.c"]) == ("failed", "known")
    assert [each in why(record) for each in prints(record, "two")] == [True, True]


@pytest.mark.parametrize(
    ("sanitizer", "hook", "variable", "kinds"),
    [
        ("asan", "", "ASAN_OPTIONS=$ASAN_OPTIONS:suppressions=none.supp", {"suppressed"}),
        (
            "asan",
            '__asan_default_suppressions(void) { return "interceptor_name:x"; }',
            "",
            {"suppressed"},
        ),
        ("asan", "", "LSAN_OPTIONS=$LSAN_OPTIONS:malloc_context_size=1", {"weakened"}),
        ("asan", "", "ASAN_OPTIONS=$ASAN_OPTIONS:malloc_context_size=9:verbosity=0", set()),
        ("tsan", "", "TSAN_OPTIONS=$TSAN_OPTIONS:report_bugs=0", {"weakened"}),
        (
            "tsan",
            '__tsan_default_options(void) { return "report_atomic_races=0"; }',
            "",
            {"weakened"},
        ),
    ],
)
def test_what_a_suite_sets_for_itself_is_a_gap(project, sanitizer, hook, variable, kinds):
    project.write("t.c", BUSY + (hook and f"const char *{hook}"))
    project.write("none.supp", "")
    project.write("ours.supp", "interceptor_name:memchr\n" if kinds == set() else "")
    steps = [["sh", "-c", f"{variable} {{dir}}/t"]]
    project.command("$CC t.c -o {dir}/t", 'suppressions = "ours.supp"', steps, sanitizer=sanitizer)
    record = project.run()
    said = {gap.kind for gap in record.gaps if "memchr" not in gap.message} - {"not-run"}
    assert (record.status, said) == ("passed", kinds), record.gaps


def test_an_annotation_that_hides_findings_is_a_gap_only_where_it_is_called(project):
    declared = "void __lsan_ignore_object(const void *);\n"
    project.write("t/declares.c", declared + BUSY)
    project.write("t/calls.c", declared + BUSY.replace("return", "__lsan_ignore_object(0); return"))
    project.programs()
    said = "t/calls.c: it calls __lsan_ignore_object, which can hide findings from ASan"
    assert gaps(project.run()) == {"weakened": said}
    steps = [["{dir}/calls"], ["{dir}/declares"]]
    project.command("for t in calls declares; do $CC t/$t.c -o {dir}/$t; done", steps=steps)
    assert gaps(project.run()) == {"weakened": said}


HEAP = """\
#include <stddef.h>
void __asan_poison_memory_region(const volatile void *, size_t);
static _Alignas(64) char space[1 << 20];
static size_t next;
int guards;
__attribute__((disable_sanitizer_instrumentation)) void *malloc(size_t size) {
  char *block = space + next;
  next += (size | 63) + 65;
  if (guards && %d) __asan_poison_memory_region(block + size, 32);
  return block;
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void free(void *block) {}
"""


def test_a_control_vouches_for_the_heap_that_it_was_caught_in(project):
    project.write("guarded.c", HEAP % 1)
    project.write("bare.c", HEAP % 0)
    use = "#include <stdlib.h>\nextern int guards;\nint main(int n, char **w) { guards = 1;\n"
    project.write("use.c", use + "volatile char *p = malloc(8); p[8 * (n - 1)] = 1; }")
    build = "$CC guarded.c use.c -o {dir}/planted; for t in guarded bare; do $CC $t.c use.c -o {dir}/$t; done"
    control = 'controls = [{ run = ["{dir}/planted", "over"], finding = "use-after-poison" }]'
    project.command(build, control, [["{dir}/guarded"], ["{dir}/bare"]])
    (denied,) = project.run().denied
    assert denied.message.startswith("bare in step-2: bare.c replaces malloc")


def test_an_operator_new_that_the_sanitizer_displaces_is_a_gap(project):
    own = "#include <cstdlib>\nvoid *operator new(std::size_t size) { return std::malloc(size); }"
    project.write("own.cpp", own)
    project.write(
        "t.cpp", "int main() { int *volatile p = new int(0); int n = *p; delete p; return n; }"
    )
    archive = "$CXX -c own.cpp -o {dir}/own.o; $AR rc {dir}/own.a {dir}/own.o"
    project.command(archive + "; $CXX t.cpp {dir}/own.a -o {dir}/t")
    assert "own.cpp: no program ran with its operator new" in gaps(project.run())["unchecked-code"]


@pytest.mark.parametrize(("flag", "status"), [("", "passed"), ("-fno-sanitize=address", "error")])
def test_a_program_with_nothing_to_check_passes_if_its_stamp_has_the_sanitizer(
    project, flag, status
):
    project.write("t.c", "int main(void) {}")
    project.command(f"$CC {flag} -c t.c -o {{dir}}/t.o; $CC {{dir}}/t.o -o {{dir}}/t")
    assert project.run().status == status


def test_an_object_that_an_earlier_run_left_is_a_gap(project):
    project.write("t.c", BUSY)
    project.command("test -f t || $CC t.c -o t", steps=[["./t"]])
    assert gaps(project.run()) == {}
    assert gaps(project.run())["maybe-stale"].startswith("t.c: an earlier run built it")


def test_what_a_source_switches_off_or_overrules_is_a_gap(project):
    project.write("t/mute.c", "#define NDEBUG\n#include <assert.h>\nint main(void) { assert(0); }")
    project.write(
        "t/early.c", "void __lsan_do_leak_check(void);\nint main(void) { __lsan_do_leak_check(); }"
    )
    project.write("t/twice.c", '#include <stdio.h>\nint main(void) { puts("1"); } // prints 2\n')
    fortified = (
        '#define _FORTIFY_SOURCE 2\n#include <string.h>\nchar to[9], *volatile from = "a";\n'
    )
    project.write("t/safe.c", fortified + "int main(void) { return !strcpy(to, from)[0]; }")
    project.write("t/talks.c", "#define NDEBUG\n// No assert(x) is here.\nint main(void) {}")
    project.write("t/twice.c.expected", "1\n")
    project.write("config.h", "#ifndef CHECKED\n#define NDEBUG 1\n#endif\n")
    asserting = '#include "../config.h"\n#include <assert.h>\nint main(void) { assert(1); }'
    project.write("t/configured.c", asserting)
    project.write("t/checked.c", f"#define CHECKED\n{asserting}")
    project.programs("expect.stdout = '// prints (.*)'", opt="O1")
    places = [(gap.kind, gap.message.partition(":")[0]) for gap in project.run().gaps]
    assert sorted(places) == [
        ("output-not-compared", "t/twice.c"),
        ("weakened", "t/configured.c, t/mute.c"),
        ("weakened", "t/early.c"),
        ("weakened", "t/safe.c"),
    ]


def test_a_plain_program_that_ran_and_was_deleted_is_a_gap(project):
    project.write("t.c", BUSY)
    steps = [["sh", "-c", "{dir}/t && {clang} t.c -o plain && ./plain && rm plain"]]
    project.command("$CC t.c -o {dir}/t", steps=steps)
    assert gaps(project.run())["unchecked-code"].endswith("could be read: plain")


def test_a_plain_program_that_was_replaced_or_lies_outside_the_root_is_a_gap(project, tmp_path):
    project.write("t.c", "int main(int n, char **v) { return !v[n - 1]; }")
    plain = "{clang} t.c -o"
    script = f"{plain} t; ./t; $CC t.c -o t; ./t; {plain} {tmp_path}/far; {tmp_path}/far"
    project.command("true", steps=[["sh", "-ec", script]])
    said = gaps(project.run())["unchecked-code"]
    assert "replaced these files before they could be read: t" in said
    assert "far: built without ASan" in said


def test_a_test_whose_exit_code_a_loop_loses_is_a_gap(project):
    project.write("t.c", "int main(int n, char **v) { return v[n - 1][0] == 'x'; }")
    loop = "for each in './bad x' './tool x' ./tool; do $each; done"
    project.command("$CC t.c -o bad; cp bad tool", steps=[["sh", "-c", loop]])
    record = project.run()
    assert (record.status, [gap.kind for gap in record.gaps]) == ("passed", ["not-judged"])
    assert gaps(record)["not-judged"].startswith("bad in step-1, tool in step-1 (1 of 2 runs): it")


def test_each_way_to_spell_an_opt_out_is_a_gap(project):
    off = '__attribute__((no_sanitize("address")))'
    pushed = f"#pragma clang attribute push({off}, apply_to = function)\n"
    project.write("t/pragma.c", pushed + BUSY + "#pragma clang attribute pop\n")
    project.write("vendor/off.h", f"{off} static inline void off(void) {{}}")
    project.write("t/system.c", "#include <off.h>\n" + BUSY)
    project.write("more.rsp", "-mllvm -asan-globals=0\n")
    flags = ["-isystem", "{root}/vendor", "@more.rsp"]
    project.programs("options = { replace_intrin = 0, print_legend = 0 }", flags=flags)
    said = gaps(project.run())["weakened"]
    wanted = ["t/pragma.c:1", "vendor/off.h:1", "-asan-globals=0", "replace_intrin=0: the task"]
    assert [each for each in [*wanted, "print_legend"] if each in said] == wanted


def test_one_expected_finding_that_accepts_two_bugs_is_a_gap(project):
    top = "// sanmatrix: finding signed-integer-overflow\nvolatile int big = 2147483647, n;\n"
    project.write("t/one.c", top + "int main(void) { n = big + 1; }")
    project.write("t/two.c", top + "int main(void) { n = big + 1;\nn = big * 2; }")
    project.programs(sanitizer="ubsan")
    said = "t/two.c: its one expected signed-integer-overflow accepts those at t/two.c:3, t/two.c:4"
    assert gaps(project.run()) == {"suppressed": said}


def test_a_replaced_operator_new_is_a_gap_and_that_of_a_class_is_none(project):
    new = "void *operator new(size_t size) { return malloc(size); }\n"
    project.write("t/all.cpp", f"#include <stdlib.h>\n{new}{BUSY}")
    project.write("t/one.cpp", f"#include <stdlib.h>\nstruct A {{ {new} }};\n{BUSY}")
    project.programs()
    assert gaps(project.run())["weakened"].startswith("t/all.cpp: it replaces operator new")

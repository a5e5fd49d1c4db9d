"""The compiler that a project's own build gets in CC."""

import json
import subprocess

import pytest

from support import USE_AFTER_FREE, case, documented, gaps, statuses, why

# At -O2 the block and the store are gone.
REMOVABLE_BUG = """\
#include <stdlib.h>
int main(int count, char **words) { char *p = malloc(4); p[3 + count] = 1; free(p); return !words; }
"""
SUM = "int sum(const int *v, int n) { int s = 0; while (n--) s += v[n]; return s; }\n"
SUMS = """\
#include <stdlib.h>
int sum(const int *, int);
int main(void) { int *v = calloc(3, sizeof *v); int s = sum(v, COUNT); free(v); return s; }
"""
IR_BUG = """\
declare ptr @malloc(i64)
define i32 @main() {
  %block = call ptr @malloc(i64 4)
  %past = getelementptr i8, ptr %block, i64 4
  store volatile i8 1, ptr %past
  ret i32 0
}
"""


def found(record):
    return [(f.kind, f.file) for each in record.cases for f in each.findings]


@pytest.mark.parametrize(
    "words",
    [
        *("-O3 -g0 -s", "@flags", "-O2 -fsanitize=thread", "-Wl,--strip-all -Ofast -w"),
        *("-O2 -Wl,-z,now,-s", "-Xlinker -S", "-fsanitize=safe-stack"),
    ],
)
def test_the_cell_has_the_last_word_on_a_build_that_drops_cflags(project, words):
    project.write("t.c", REMOVABLE_BUG)
    project.write("flags", "'-O2'\n\"-g0\"\n-s")
    project.command(f"$CC {words} t.c -o {{dir}}/t")
    assert found(project.run()) == [("heap-buffer-overflow", "t.c")]


def test_a_makefile_with_its_own_compiler_is_told_the_cure_and_is_checked_with_it(project):
    project.write("sum.c", SUM)
    project.write("t.c", SUMS.replace("COUNT", "4"))
    project.write("Makefile", "CC = gcc\nCFLAGS = -O2\nt: t.o sum.o\ntest: t\n\t./t\n")
    project.matrix(documented("intercept").partition("intercept =")[0])
    record = project.run("suite")
    assert record.status == "error"
    assert 'intercept = ["gcc"' in why(record)
    project.matrix(documented("intercept"))
    assert found(project.run("suite")) == [("heap-buffer-overflow", "sum.c")]


@pytest.mark.parametrize("words", ["m.ll", "-x ir m.txt", "@inputs", "m.bc"])
def test_ir_from_a_driver_that_calls_clang_gets_checks(project, words):
    for name in ("m.ll", "m.txt"):
        project.write(name, IR_BUG)
    project.write("inputs", "m.ll\n")
    build = f"{{llvm}}/bin/opt m.ll -o m.bc; env -i PATH=$PATH clang -O2 {words} -o {{dir}}/t"
    project.command(build, intercept=["clang"])
    assert [kind for kind, _ in found(project.run())] == ["heap-buffer-overflow"]


@pytest.mark.parametrize("flag", ["-fno-sanitize=all", "-fno-sanitize=address", "@off"])
def test_an_explicit_opt_out_stands_and_is_a_gap(project, flag):
    project.write("sum.c", SUM)
    project.write(
        "t.c",
        SUMS.replace("COUNT", "4").replace("free(v); return s", "s = v[0]; free(v); return s"),
    )
    project.write("off", "-fno-sanitize=all")
    build = f"$CC $CFLAGS {flag} -c sum.c -o {{dir}}/sum.o; $CC t.c {{dir}}/sum.o -o {{dir}}/t"
    project.command(build)
    record = project.run()
    assert record.status == "passed"
    assert gaps(record)["unchecked-code"].startswith("sum.c: built with -fno-sanitize=")
    project.command(build, deny="unchecked-code")
    assert project.run().status == "error"
    project.command(build, deny="all", uninstrumented="sum.c")
    assert project.run().status == "passed"


def test_a_shared_library_links_with_no_undefined(project):
    project.write("sum.c", SUM)
    project.write("t.c", SUMS.replace("COUNT", "3"))
    project.command(
        "$CC -shared -fPIC -Wl,--no-undefined -Wl,-z,defs sum.c -o {dir}/libsum.so;"
        "$CC t.c {dir}/libsum.so -o {dir}/t",
        sanitizer="asan+ubsan",
    )
    record = project.run()
    assert (record.status, record.gaps) == ("passed", [])


def test_msan_is_neither_blinded_nor_misled(project):
    project.write(
        "t.c",
        """\
        #include <stdio.h>
        #include <string.h>
        int main(int count, char **words) {
          char text[64];
          volatile int unset;
          snprintf(text, sizeof text, "%d", count);
          if (strlen(text) != 1) return 1;
          if (count == 2 && unset) puts(words[1]);
        }
        """,
    )
    build = "$CC -D_FORTIFY_SOURCE=2 -ftrivial-auto-var-init=zero t.c -o {dir}/t"
    project.command(build, steps=[["{dir}/t"], ["{dir}/t", "x"]], sanitizer="msan", opt="O2")
    assert statuses(project.run()) == {"step-1": "passed", "step-2": "finding"}


def test_an_msan_finding_beside_an_uninstrumented_library_is_an_error_that_names_it(project):
    project.write("fill.c", "void fill(int *p) { *p = 0; }\n")
    project.write("t.c", "void fill(int *);\nint main(void) { int x; fill(&x); return x; }\n")
    library = "-shared -fPIC fill.c -o {dir}/libfill.so; $CC t.c {dir}/libfill.so -o {dir}/t"
    project.command(f"{{clang}} {library}", sanitizer="msan")
    step = case(project.run(), "step-1")
    assert (step.status, "libfill.so" in step.message) == ("error", True)
    project.command(f"$CC {library}", sanitizer="msan")
    assert project.run().status == "passed"


@pytest.mark.parametrize(("clause", "status"), [("reduction(+:total)", "passed"), ("", "failed")])
def test_openmp_under_tsan_reports_only_real_races(project, clause, status):
    project.write(
        "t.c",
        f"""\
        int values[1000], total;
        int main(void) {{
        #pragma omp parallel for num_threads(4)
          for (int i = 0; i < 1000; i++) values[i] = i;
        #pragma omp parallel for num_threads(4) {clause}
          for (int i = 0; i < 1000; i++) total += values[999 - i];
          return total < 0;
        }}
        """,
    )
    project.command("$CC -fopenmp t.c -o {dir}/t", sanitizer="tsan")
    record = project.run()
    assert record.status == status
    assert set(found(record)) == ({("data-race", "t.c")} if status == "failed" else set())


def test_it_answers_a_configure_script_as_clang_does(project, tools):
    project.write("t.c", "int main(int count, char **words) { return !words[count - 1]; }\n")
    project.write("wrong.c", "int main(void) { return missing; }\n")
    project.command("$CC t.c -o {dir}/t")
    assert project.run().status == "passed"
    (wrapper,) = project.folders.working.glob("work/*.cc/bin/clang")
    for words in [
        "--version",
        "-dumpversion",
        "-dumpmachine",
        "-print-resource-dir",
        "",
        "-qversion",
        "-E -P t.c",
        "-MM t.c",
        "-Werror -fsyntax-only t.c",
        "-Werror -c t.c -o /dev/null",
        "-Werror -Wl,-z,now -c t.c -o /dev/null",
        "-Werror -fno-such-flag -c t.c -o /dev/null",
        "-c wrong.c -o /dev/null",
        "-c absent.c",
    ]:
        ours, clangs = (
            subprocess.run([cc, *words.split()], cwd=project.root, capture_output=True)
            for cc in (wrapper, tools.llvm.tool("clang"))
        )
        assert vars(ours) | {"args": ""} == vars(clangs) | {"args": ""}, words


def test_parallel_calls_are_all_in_the_inventory(project):
    names = [f"part {number}.c" for number in range(24)]
    for number, name in enumerate(names):
        project.write(name, f"int part{number}(int *p) {{ return *p; }}\n")
    project.write("t.c", USE_AFTER_FREE.replace("return bytes[0]", "return 0"))
    build = 'for f in *.c; do $CC -DPART="$f" -c "$f" -o "{dir}/$f.o" & done; wait;'
    project.command(f"{build} $CC {{dir}}/*.o -o {{dir}}/t")
    assert project.run().status == "passed"
    (path,) = project.root.glob("build/results/*/inventory.json")
    units = {unit["name"]: unit for unit in json.loads(path.read_text())["units"]}
    for name in names:
        assert (units[name]["origin"], units[name]["flags"][0]) == ("source", f"-DPART={name}")

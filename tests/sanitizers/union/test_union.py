"""The union sanitizer, on the real clang."""

import platform
import subprocess

import pytest

from sanitizers.union import cases
from sanmatrix.native import plugins
from support import slow, statuses, why

EXAMPLE = """\
struct S { union { long l; char s[42]; double d; }; };
int main(void) {
  struct S s;
  s.d = 42.0;
  for (int i = 0; i < 3; i++)
    if (s.l > 100) {}
  return s.s[1];
}
"""
GROUPS = {
    "reported": (cases.REPORTED, cases.REPORTED_IN_CXX, "finding"),
    "silent": (cases.SILENT, cases.SILENT_IN_CXX, "passed"),
    "missed": (cases.MISSED, cases.MISSED_IN_CXX, "passed"),
    "false": (cases.FALSE_REPORT, {}, "finding"),
}


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("suffix", "opt"),
    [("c", "O0"), slow("c", "O2"), ("cpp", "O0"), slow("cpp", "O2")],
)
def test_what_is_reported_silent_and_missed(project, tools, opt, suffix):
    expected = {}
    for group, (shared, cxx_only, status) in GROUPS.items():
        for name, text in (shared | cxx_only if suffix == "cpp" else shared).items():
            project.write(f"t/{group}_{name}.{suffix}", cases.source(text))
            expected[f"t/{group}_{name}.{suffix}"] = status
    project.write("other.c", cases.HEADER + cases.OTHER_FILE)
    plain = project.write("plain.c", cases.HEADER + cases.PLAIN)
    subprocess.run([tools.llvm.tool("clang"), "-fPIC", "-c", plain], cwd=project.root, check=True)
    # The verifier checks the pass's output, which a release build of clang does not by itself.
    flags = 'flags = ["-std=c++20", "-fverify-intermediate-code"]'
    options = "options.strict_c = 1" if suffix == "c" else ""
    project.programs(
        f'sources = ["other.c", "plain.o"]\n{flags}\n{options}', sanitizer="union", opt=opt
    )
    record = project.run()
    assert not [control for control in record.controls if control.is_red], why(record)
    wrong = [f"{c.id}: {c.status} {c.detail}" for c in record.cases if c.status != expected[c.id]]
    assert (wrong, len(record.cases)) == ([], len(expected))


def test_the_report_names_the_union_both_members_and_both_places_once_a_site(project):
    project.write("t/a.cpp", EXAMPLE)
    project.programs(sanitizer="union")
    first, second = project.run().cases[0].findings
    assert (first.tool, first.kind, first.file) == ("union", "inactive-union-member", "t/a.cpp")
    assert (first.line, first.column, first.function, second.line) == (6, 11, "main", 7)
    assert (
        first.message
        == "read of inactive member 'l' of union 'S::(anonymous)'; the active member is 'd'"
    )
    assert "a.cpp:4:7: note: 'd' became active here" in first.report
    (log,) = project.root.glob("build/results/*/cases/*/logs/report.*")
    assert log.read_text().count("runtime error") == 2

    project.programs("options.halt_on_error = 1", sanitizer="union")
    assert len(project.run().cases[0].findings) == 1
    project.write("s.supp", "inactive-union-member:^S::*anonymous)$\n")
    project.programs('suppressions = "s.supp"', sanitizer="union")
    assert project.run().status == "passed"


def test_in_c_it_is_a_note_unless_strict(project):
    project.write("t/a.c", EXAMPLE)
    project.write("t/b.c", "// sanmatrix: finding inactive-union-member\n" + EXAMPLE)
    project.programs(sanitizer="union")
    record = project.run()
    assert (record.status, statuses(record)) == ("passed", {"t/a.c": "passed", "t/b.c": "skipped"})
    assert record.cases[0].facts.notes[0].startswith("t/a.c:6:11: read of inactive member 'l'")
    project.programs("options.strict_c = 1", sanitizer="union")
    assert statuses(project.run()) == {"t/a.c": "finding", "t/b.c": "passed"}


@pytest.mark.parametrize(
    ("flags", "read", "status"),
    [("$CXXFLAGS", "d", "passed"), ("$CXXFLAGS", "l", "failed"), ("", "l", "failed")],
)
def test_a_suite_with_a_shared_library(project, flags, read, status):
    project.write("u.h", "union U { long l; double d; };\nvoid set(U *);\n")
    project.write("lib.cpp", '#include "u.h"\nvoid set(U *u) { u->d = 1; }')
    project.write("main.cpp", f'#include "u.h"\nint main() {{ U u; set(&u); return !u.{read}; }}')
    build = f"$CXX {flags} $LDFLAGS -shared -fPIC lib.cpp -o $0/lib.so && $CXX {flags} $LDFLAGS main.cpp $0/lib.so -o $0/a"
    project.matrix(
        f'[tasks.t]\nkind = "command"\nsanitizer = "union"\n'
        f'setup = [["sh", "-c", "{build}", "{{dir}}"]]\nsteps = [["{{dir}}/a"]]'
    )
    record = project.run()
    assert record.status == status, why(record)


@pytest.fixture
def build(project, tools):
    """Compiles C with the sanitizer; `flags` follow its own."""

    def compile_c(name, text, *flags):
        source, output = project.write(f"{name}.c", text), project.root / name
        union = [*plugins.union_flags(tools), *plugins.link_flags("unionsan", tools)]
        argv = [tools.llvm.tool("clang"), "-g", "-fPIC", *union, source, *flags, "-o", output]
        subprocess.run(argv, check=True)
        return output

    return compile_c


def said_by(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stderr


UNION = "union W { long l; double d; };\nvolatile long sink;\n"


def test_a_library_that_is_loaded_again_starts_afresh(build):
    library = build(
        "lib.so", UNION + "static union W w; void use(void) { sink = w.l; w.d = 0; }", "-shared"
    )
    main = """#include <dlfcn.h>
    int main(int count, char **words) {
      for (int i = 0; i < 2; i++) {
        void *library = dlopen(words[1], RTLD_NOW);
        ((void (*)(void))dlsym(library, "use"))();
        if (count == 2) dlclose(library);
      }
    }"""
    program = build("main", main, "-ldl")
    assert said_by(program, library) == ""
    assert "inactive member 'l'" in said_by(program, library, "keep")


def test_a_store_by_a_library_constructor_outlasts_the_initialiser(build):
    early = "extern union W w; __attribute__((constructor)) void early(void) { w.l = 5; }"
    library = build("lib.so", UNION + early, "-shared")
    main = UNION + "union W w = {.d = 1}; int main(void) { return w.l != 5; }"
    assert said_by(build("main", main, "-Wl,--no-as-needed", library)) == ""


def test_an_allocator_without_malloc_usable_size_is_not_asked_for_sizes(build):
    allocator = """#include <string.h>
    static _Alignas(16) char pool[1 << 22], *end = pool;
    void *malloc(size_t size) { memset(end, 0x70, 16); end += 16; char *block = end; end += (size + 15) & -16; return block; }
    void *calloc(size_t count, size_t size) { return malloc(count * size); }
    void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
    void free(void *block) {}"""
    library = build("lib.so", allocator, "-shared", "-fno-builtin")
    main = (
        "#include <stdlib.h>\nint main(void) { free(malloc(8)); union W w; w.d = 1; sink = w.l; }"
    )
    program = build("main", UNION + main, "-Wl,--no-as-needed", library)
    assert "inactive member 'l'" in said_by(program)


def test_stores_beyond_a_full_table_are_missed_with_a_note(build):
    # Initialisers fill the table much faster than statements compile.
    ones = ", ".join(["{.d = 1}"] * 1024)
    tables = "".join(f"union W t{i}[] = {{{ones}}};\n" for i in range(32))
    library = build("lib.so", UNION + tables, "-shared")
    main = UNION + "int main(void) { union W w; w.d = 1; sink = w.l; }"
    said = said_by(build("main", main, "-Wl,--no-as-needed", library))
    assert "the table of stores is full" in said
    assert "inactive member" not in said


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the clones are for x86-64")
def test_a_call_of_target_clones_survives_link_time_optimisation(build):
    main = """__attribute__((target_clones("avx2", "default"))) void set(union W *w) { w->l = 0; }
    int main(void) { union W w; set(&w); w.d = 1; sink = w.l; }"""
    program = build("main", UNION + main, "-O2", "-flto", "-fuse-ld=lld")
    assert "inactive member 'l'" in said_by(program)

"""`[compilers.*]`, from the matrices that the docs show."""

import os

import pytest

from sanmatrix.reports import problems
from sanmatrix.toolchain import conda
from support import HOST, USE_AFTER_FREE, case, documented, gaps, slow, statuses, why

OVERFLOW = "new 1\nset 1 5\nfree\n"
CONTROLS = 'controls = ["controls/*.tiny"]'
AUDIT = 'audit = "tiny_main"'
# What the faulty compiler lacks.
ADD_ATTRIBUTE = ("define void @tiny_main() {", "define void @tiny_main() sanitize_address {")


@pytest.fixture
def tiny(project):
    project.copy("tiny")
    return project


def mend(project):
    source = project.root / "tinyc.c"
    source.write_text(source.read_text().replace(*ADD_ATTRIBUTE))


@pytest.mark.parametrize("opt", ["O0", "O2"])
def test_a_compiler_that_only_emits_ir_gains_asan(tiny, opt):
    tiny.in_one_nox_run().matrix(documented("ir-compiler"))
    record = tiny.run(f"spec-asan-{opt}")
    assert record.status == "passed", why(record)
    tiny.write("spec/overflow.tiny", OVERFLOW)
    record = tiny.run(f"spec-asan-{opt}")
    assert case(record, "spec/overflow.tiny").findings[0].kind == "heap-buffer-overflow"
    assert "setting up" not in tiny.notes


def test_a_changed_compiler_is_set_up_again_and_its_programs_rebuilt(tiny):
    tiny.in_one_nox_run().matrix(documented("ir-compiler"))
    tiny.run("spec-tsan-O0")
    tiny.run("spec-tsan-O0")
    assert case(tiny.run("spec-tsan-O0"), "spec/store.tiny").facts.reused
    source = tiny.root / "tinyc.c"
    source.write_text(source.read_text().replace('\\n", b, n);', '\\n", b + 1, n);'))
    assert statuses(tiny.run("spec-tsan-O0"))["spec/store.tiny"] == "wrong-output"


def test_several_modules_steps_and_per_axis_settings(project):
    project.copy("programs/ir_use_after_free.ll")
    project.write("t/a.x", "")
    project.write(
        "xc",
        """\
        #!/bin/sh
        test "$MODE $2 $3" = "address --fast --checked" || exit 1
        echo 'define void @other() { ret void }' > "$1/first.ll"
        """,
    )
    project.programs(
        """
        [compilers.x]
        suffixes = ".x"
        emits = "llvm-ir"
        build = [["./xc", "{dir}", "{opt}", "{flags}", "{src}"], ["cp", "ir_use_after_free.ll", "{dir}/z.ll"]]
        modules = "*.ll"
        opt = { O0 = ["--fast"] }
        env = { MODE = "{fsanitize}" }
        when = [{ sanitizer = "asan", flags = ["--checked"] }, { opt = "O2", env = { MODE = "no" } }]
        """
    )
    assert statuses(project.run()) == {"t/a.x": "finding"}


@pytest.mark.parametrize("evidence", [CONTROLS, slow(AUDIT)])
def test_the_faulty_compiler_is_an_error_that_names_cause_and_cure(tiny, evidence):
    tiny.matrix(documented("faulty").replace(CONTROLS, evidence))
    record = tiny.run("spec")
    assert (record.status, set(statuses(record).values())) == ("error", {"passed"})
    assert "without the sanitize_address attribute" in why(record)
    assert 'emits = "llvm-ir"' in why(record)
    mend(tiny)
    tiny.matrix(documented("faulty").replace(CONTROLS, f"{CONTROLS}\n{AUDIT}"))
    record = tiny.nox("-s", "spec")
    assert record.returncode == 0, record.stdout


@pytest.mark.own_controls
@pytest.mark.parametrize(
    "debug", ['"-g", ', slow(""), slow('"-g", "-fdebug-compilation-dir=/gone", ')]
)
def test_a_control_that_the_instrumented_runtime_catches_does_not_vouch_for_the_compiler(
    tiny, debug
):
    control = tiny.root / "controls/use_after_free.tiny"
    control.write_text(control.read_text().replace("free\nprint", "set 0 1\nfree\nshow"))
    tiny.matrix(documented("faulty").replace('"-g", ', debug))
    record = tiny.run("spec")
    assert record.status == "error"
    assert "in a runtime or an intercepted call" in why(record)
    mend(tiny)
    tiny.edit("matrix.toml", CONTROLS, f"{CONTROLS}\n{AUDIT}")
    assert tiny.nox("-s", "spec").returncode == 0


@pytest.mark.own_controls
def test_a_double_free_is_useless_as_a_control(tiny):
    tiny.write(
        "controls/use_after_free.tiny", "# sanmatrix: finding double-free\nnew 1\nfree\nfree\n"
    )
    tiny.matrix(documented("faulty"))
    assert "reported even without checks" in why(tiny.run("spec"))


@pytest.mark.own_controls
def test_no_control_and_no_audit_is_an_error_only_if_the_cell_is_sanitized(tiny):
    tiny.matrix(
        'matrix.sanitizer = ["none", "asan"]\n' + documented("faulty").replace(CONTROLS, "")
    )
    assert tiny.run("spec-none-O0").status == "passed"
    assert "nothing shows that ASan checks what tiny emits" in why(tiny.run("spec-asan-O0"))


def test_a_compiler_that_ignores_the_sanitizer_is_named(tiny):
    tiny.matrix(documented("faulty").replace('"-fsanitize={fsanitize}", ', ""))
    assert "tiny did not link the ASan runtime" in why(tiny.run("spec"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"{setup}/tinyc", "{src}"', '"./nope", "{src}"', "compilers.tiny: cannot run"),
        ('"tinyc.c", "-o"', '"nope.c", "-o"', "compilers.tiny.setup: clang failed"),
        (
            '["spec/*.tiny"]',
            '["specs/*.tiny"]',
            'tasks.spec.include: "specs/*.tiny" matches no file',
        ),
        ('["spec/*.tiny"]', '["*.toml"]', 'no compiler takes ".toml" files'),
    ],
)
def test_bad_input_is_an_error_that_names_the_cause(tiny, old, new, message):
    tiny.matrix(documented("ir-compiler").replace(old, new))
    record = tiny.run("spec-asan-O0")
    assert record.status == "error"
    assert message in why(record)


D_PROGRAM = """
import core.stdc.stdlib, core.volatile;
int main() {
    auto cell = cast(uint*) malloc(4);
    volatileStore(cell, 0);
    %s
}
"""
D_USE_AFTER_FREE = D_PROGRAM % "free(cell);\n    return peek(cell);" + (
    "pragma(inline, false) uint peek(uint* cell) { return volatileLoad(cell); }\n"
)


@pytest.mark.own_controls
@pytest.mark.slow
def test_ldc(project, tools, monkeypatch):
    prefix = conda.environment(tools.store, "ldc", "LDC", ["ldc ==1.42.0"])
    shims = project.root.parent / "bin"
    shims.mkdir()
    (shims / "ldc2").symlink_to(prefix / "bin" / "ldc2")
    monkeypatch.setenv("PATH", f"{shims}{os.pathsep}{os.environ['PATH']}")
    project.matrix(documented("ldc"))
    project.write(
        "controls/stale.d", "// sanmatrix: finding heap-use-after-free" + D_USE_AFTER_FREE
    )
    project.write("tests/good.d", D_PROGRAM % "free(cell);\n    return 0;")
    done = project.nox("-s", "smoke")
    assert done.returncode == 0, done.stdout
    assert project.record("smoke-asan-O2-*").status == "passed"
    assert project.record("smoke-asan+ubsan-O0-*").status == "skipped"

    assert project.nox("-s", "smoke-asan+ubsan-O0").returncode == 1
    assert project.nox("-s", f"smoke-asan+ubsan-O0-t1-{HOST}").returncode == 1
    assert project.record("smoke-asan+ubsan-O0-*").status == "error"

    project.write("tests/bad.d", D_USE_AFTER_FREE)
    (finding,) = case(project.run("smoke-asan-O0"), "tests/bad.d").findings
    assert (finding.kind, finding.file) == ("heap-use-after-free", "tests/bad.d")


def test_the_audit_looks_beyond_a_narrowed_run(tiny):
    mend(tiny)
    tiny.write("spec/empty.tiny", "")
    tiny.matrix(documented("faulty").replace(CONTROLS, 'audit = "tiny_main"'))
    assert tiny.run("spec", "--only", "empty.tiny").status == "passed"


def test_a_compilers_panic_is_no_rejection(project):
    project.write("t/a.x", "# sanmatrix: compile-fail")
    project.write(
        "xc", "#!/bin/sh\necho \"thread 'main' panicked at src/main.rs:1:1\" >&2\nexit 101\n"
    )
    project.programs(
        '[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\nbuild = [["./xc", "{src}"]]'
    )
    assert statuses(project.run()) == {"t/a.x": "build-error"}


def test_without_debug_information_only_shared_code_groups_findings(tiny):
    tiny.matrix(documented("ir-compiler") + 'flags = ["-g0"]\n')
    for name in "ab":
        tiny.write(f"spec/own_{name}.tiny", OVERFLOW)
        tiny.write(f"spec/runtime_{name}.tiny", "new 1\nshow 1\n")
    groups = [bug.cases for bug in problems.found_in([tiny.run("spec-asan-O0")])]
    assert groups == [
        ["spec/runtime_a.tiny", "spec/runtime_b.tiny"],
        ["spec/own_a.tiny"],
        ["spec/own_b.tiny"],
    ]


def with_control(project, command, more=""):
    """A compiler that makes executables of .x files by one command, and has control.x."""
    project.programs(
        f'[compilers.x]\nsuffixes = ".x"\nemits = "executable"\nbuild = [{command}]\ncontrols = "control.x"\n{more}'
    )


@pytest.mark.own_controls
def test_a_compiler_that_goes_through_c_gets_our_clang_and_its_file_is_kept(project):
    project.write("t/a.x", USE_AFTER_FREE)
    project.write("control.x", "// sanmatrix: finding heap-use-after-free\n" + USE_AFTER_FREE)
    build = """["sh", "-c", 'cp "$0" $1/made.c && $CC -g -fsanitize=address $1/made.c -o $2', "{src}", "{dir}", "{out}"]"""
    with_control(project, build)
    record = project.run()
    assert not [control for control in record.controls if control.is_red]
    assert (project.root / record.cases[0].findings[0].file).read_text() == USE_AFTER_FREE


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("attribute", "audit", "status"),
    [
        ("", "", "error"),
        ("", 'audit = ["a", "b"]', "error"),
        # Sound, but its checked functions could as well be a runtime's.
        ("sanitize_address", "", "error"),
        ("sanitize_address", 'audit = ["a", "b"]', "passed"),
    ],
)
def test_programs_whose_functions_share_no_name_but_main(project, attribute, audit, status):
    def program(name, body):
        own = f"define void @{name}() {attribute} {{\n%p = call ptr @malloc(i64 4)\n{body}\nret void\n}}\n"
        main = f"define i32 @main() {attribute} {{\ncall void @{name}()\nret i32 0\n}}\n"
        return (
            f"declare ptr @malloc(i64)\ndeclare void @free(ptr)\ndeclare i32 @get(ptr)\n{own}{main}"
        )

    free = "store i32 0, ptr %p\ncall void @free(ptr %p)"
    project.write("t/a.x", program("a", free))
    control = program("b", f"{free}\ncall i32 @get(ptr %p)")
    project.write("control.x", f"; sanmatrix: finding heap-use-after-free\n{control}")
    project.write("rt.c", "int get(int *p) { return *p; }")
    build = '["{clang}", "-fsanitize=address", "rt.c", "-x", "ir", "{src}", "-o", "{out}"]'
    with_control(project, build, audit)
    record = project.run()
    assert record.status == status, why(record)


@pytest.mark.own_controls
def test_a_runtime_function_that_only_the_control_links_is_no_evidence(project):
    main = "declare void @{0}()\ndefine i32 @main() {{\ncall void @{0}()\nret i32 0\n}}\n".format
    project.write("t/a.x", main("sound"))
    project.write("control.x", f"; sanmatrix: finding heap-use-after-free\n{main('stale')}")
    runtime = "void sound(void) {}\nvoid stale(void) { int *p = malloc(4); free(p); *p = 1; }\n"
    project.write("rt.c", f"#include <stdlib.h>\n{runtime}")
    build = '["{clang}", "-fsanitize=address", "-ffunction-sections", "-Wl,--gc-sections", "rt.c", "-x", "ir", "{src}", "-o", "{out}"]'
    with_control(project, build)
    record = project.run()
    assert record.status == "error"
    assert "sanitize_address attribute" in why(record)


@pytest.mark.own_controls
@pytest.mark.parametrize(
    ("flag", "access", "audit", "status"),
    [
        ("-g0", "get(p)", "", "error"),
        ("-g", "get(p)", "", "passed"),
        ("-g0", "*p", "", "passed"),
        ("-g0", "get(p)", 'audit = ["get", "other"]', "passed"),
    ],
)
def test_a_control_outside_main_is_placed_by_debug_information_or_by_audit(
    project, flag, access, audit, status
):
    source = "#include <stdlib.h>\nint %s(int *p) { return *p; }\nint main(void) { int *p = calloc(1, 4); %s; return %s; }\n"
    control = source % ("get", "free(p)", access)
    project.write("control.x", f"// sanmatrix: finding heap-use-after-free\n{control}")
    project.write(
        "t/a.x",
        source % ("other", "free(p)", "other(p)") + "// sanmatrix: finding heap-use-after-free\n",
    )
    build = f'["{{clang}}", "{flag}", "-fsanitize=address", "-x", "c", "{{src}}", "-o", "{{out}}"]'
    with_control(project, build, audit)
    record = project.run()
    assert record.status == status, why(record)
    assert ("name them in its `audit`" in why(record)) == (status == "error")


@pytest.mark.own_controls
@pytest.mark.parametrize("more", ["", "void start(void);\nint main(void) { start(); }\n"])
@pytest.mark.parametrize("key", ["link", "sources"])
def test_linked_code_that_hides_reports_hides_the_controls_too(project, key, more):
    project.use("link-hides-reports")
    project.write("rt.c", (project.root / "rt.c").read_text() + more)
    if more:
        project.edit("t/a.toy", "@main", "@start")
    if key == "sources":
        project.edit("matrix.toml", 'link = ["rt.c"]\n', "")
        project.edit("matrix.toml", "include =", 'sources = ["rt.c"]\ninclude =')
    record = project.run()
    assert (record.status, statuses(record)) == ("error", {"t/a.toy": "passed"})
    assert case(record, "control/ir/heap-use-after-free").status == "missed"


@pytest.mark.own_controls
def test_the_flags_of_link_reach_the_controls(project):
    project.use("link-hides-reports")
    project.write("rt.c", "void __wrap_free(void *block) {}")
    assert case(project.run(), "control/ir/heap-use-after-free").status == "passed"
    project.edit("matrix.toml", '"rt.c"', '"rt.c", "-Wl,--wrap=free"')
    assert case(project.run(), "control/ir/heap-use-after-free").status != "passed"


@pytest.mark.own_controls
def test_controls_that_cannot_start_with_the_linked_code_go_without_it_and_say_so(project):
    project.use("link-hides-reports")
    project.write(
        "rt.c", "void start(void);\n__attribute__((constructor)) void f(void) { start(); }"
    )
    project.write("t/a.toy", "define void @start() { ret void }\ndefine i32 @main() { ret i32 0 }")
    record = project.run()
    assert record.status == "passed", why(record)
    assert "the controls of toy: they do not link with" in gaps(record)["not-measured"]


@pytest.mark.own_controls
def test_a_compiler_that_accepts_nothing_and_matches_no_message_is_no_evidence(project):
    record = project.use("no-compiler").run()
    assert (record.status, set(statuses(record).values())) == ("error", {"passed"})
    assert "no_such_compiler.py" in case(record, "control/toy/accepts").detail
    project.write("t/sound.c", "int main(void) { return 0; }")
    assert project.run().status == "error"

    compiler = "import sys\nif 'fail' in open(sys.argv[1]).read(): sys.exit('bad word')\n"
    project.write("no_such_compiler.py", compiler + "print('define i32 @main() { ret i32 0 }')")
    assert project.run().status == "error"
    project.write("t/b.toy", "# sanmatrix: compile-fail bad word\n")
    assert project.run().status == project.run("t", "--only", "a.toy").status == "passed"
    project.write("t/b.toy", "")
    assert project.run().status == project.run("t", "--shard", "1/2").status == "passed"

"""The `runtime` kind, and the programs that link a runtime."""

import os

import pytest

from support import CLEAN, HOST, REPOSITORY, slow, statuses, why

TASKS = """
[tasks.rt]
kind = "runtime"
install_as = "libmy_rt_{sanitizer}.a"
%s
[tasks.t]
kind = "programs"
include = "t/*.c"
runtime = "rt"
"""
COMMANDS = """
build = [["sh", "-c", "$CC %s -c rt.c -o $0/rt.o && $AR rc $0/rt.a $0/*.o", "{dir}"]]
artifact = "{dir}/rt.a"
"""
CALLS_PEEK = """
#include <stdlib.h>
int peek(int *);
int main(void) { int *one = calloc(1, sizeof *one); int value = peek(one); free(one); return value; }
"""
PEEK = '#[no_mangle]\npub unsafe extern "C" fn peek(p: *const i32) -> i32 { *p.add(%d) }\n'


@pytest.fixture
def crate(project):
    project.write("rt/Cargo.toml", '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n')
    project.write("rt/src/lib.rs", PEEK % 0)
    project.write("t/a.c", CALLS_PEEK)
    project.matrix(TASKS % 'manifest = "rt/Cargo.toml"')
    return project


@pytest.fixture
def archive(project):
    project.write("rt.c", "int peek(int *p) { return p[0]; }\n")
    project.write("t/a.c", CALLS_PEEK)
    return project


def test_a_crate_is_rebuilt_when_it_changes_even_if_its_time_does_not(crate):
    record = crate.run("rt")
    assert record.status == "passed", why(record)
    assert (crate.root / f"build/runtime/rt-asan-O0-{HOST}/libmy_rt_asan.a").is_file()
    assert crate.run().status == "passed"
    assert "building" not in crate.notes

    source = crate.root / "rt/src/lib.rs"
    before = source.stat()
    source.write_text(PEEK % 1)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    (finding,) = crate.run().cases[0].findings
    assert (finding.kind, finding.file) == ("heap-buffer-overflow", "rt/src/lib.rs")


@pytest.mark.parametrize("table", [slow("build"), "target.'cfg(unix)'"])
def test_the_projects_rustflags_are_kept_and_inherited_ones_dropped(crate, table, monkeypatch):
    monkeypatch.setenv("CARGO_ENCODED_RUSTFLAGS", "")
    crate.write("rt/.cargo/config.toml", f'[{table}]\nrustflags = ["--cfg", "own"]\n')
    crate.write("rt/src/lib.rs", "#[cfg(own)]\n" + PEEK % 1)
    assert statuses(crate.run()) == {"t/a.c": "finding"}


def test_checks_in_rusts_std_do_not_vouch_for_a_crate_without_any(crate):
    off = '#![feature(sanitize)]\n#[sanitize(address = "off")]\n'
    crate.write("rt/src/lib.rs", off + PEEK.replace(".add(%d)", ""))
    record = crate.run()
    assert record.status == "error"
    assert "the runtime rt is not instrumented" in why(record)


def test_a_c_part_built_by_the_cc_crate_is_checked(crate):
    with (crate.root / "rt/Cargo.toml").open("a") as manifest:
        manifest.write('[build-dependencies]\ncc = "1"\n')
    crate.write("rt/build.rs", 'fn main() { cc::Build::new().file("part.c").compile("part"); }')
    crate.write("rt/part.c", "#include <stdlib.h>\nint peek(int *p) { return p[0]; }\n")
    crate.write("rt/src/lib.rs", PEEK.replace("peek", "other") % 0)
    assert crate.run().status == "passed"
    crate.write("rt/part.c", "int peek(int *p) { return p[1]; }\n")
    assert crate.run().cases[0].findings[0].file == "rt/part.c"


def test_without_build_std_the_record_says_that_std_was_not_checked(crate):
    crate.matrix("[tools.rust]\nbuild_std = false\n" + TASKS % 'manifest = "rt"')
    record = crate.run()
    assert record.status == "passed", why(record)
    assert "Rust's standard library" in record.not_checked[0]


def test_commands_are_rerun_unless_their_inputs_are_declared_and_unchanged(archive):
    archive.in_one_nox_run().matrix(TASKS % (COMMANDS % "$CFLAGS"))
    assert archive.run().status == archive.run().status == "passed"
    assert "building" in archive.notes
    archive.matrix(TASKS % (COMMANDS % "$CFLAGS" + 'inputs = ["rt.c"]'))
    assert archive.run().status == archive.run().status == "passed"
    assert "building" not in archive.notes
    archive.write("rt.c", "int peek(int *p) { return p[1]; }\n")
    assert statuses(archive.run()) == {"t/a.c": "finding"}


@pytest.mark.parametrize(
    ("sanitizer", "status"),
    [("asan", "error"), ("tsan", "error"), ("msan", "error"), ("ubsan", "passed")],
)
def test_a_plain_runtime_is_an_error_except_under_ubsan(archive, sanitizer, status):
    archive.matrix(f'matrix.sanitizer = "{sanitizer}"\n' + TASKS % (COMMANDS % "-fno-sanitize=all"))
    record = archive.run()
    assert record.status == status
    assert archive.run("rt").status == status
    assert "checks" in why(record) or "does not check it" in "".join(record.not_checked)


def test_one_plain_member_is_an_error_unless_it_is_declared(archive):
    archive.write("extra.c", "int extra(int *p) { return *p; }\n")
    commands = COMMANDS % "-fno-sanitize=all -c extra.c -o $0/extra.o && $CC"
    archive.matrix(TASKS % commands)
    assert "extra.o was compiled without ASan" in why(archive.run())
    archive.matrix(TASKS % (commands + 'uninstrumented = ["extra.o"]'))
    record = archive.run()
    assert record.status == "passed"
    assert {gap.message[:7]: gap.level for gap in record.gaps} == dict.fromkeys(
        ("extra.c", "extra.o"), "allowed"
    )


def test_a_runtime_that_does_not_build_fails_its_cell_and_errs_its_users(archive):
    archive.write("rt.c", "not C")
    archive.matrix(TASKS % (COMMANDS % "$CFLAGS"))
    assert statuses(archive.run("rt")) == {"rt": "build-error"}
    record = archive.run()
    assert (record.status, record.cases) == ("error", [])
    assert "rt.c:1:1: error" in why(record)


def test_an_excluded_runtime_is_missing(archive):
    exclude = '[[matrix.exclude]]\ntask = "rt"\nreason = "too slow"\n'
    archive.write("t/a.c", CLEAN)
    archive.matrix(exclude + TASKS % (COMMANDS % "$CFLAGS"))
    assert "which is excluded: too slow" in why(archive.run())


@pytest.mark.own_controls
def test_a_double_release_is_silent_with_the_plain_reference_runtime(project):
    corpus = (REPOSITORY / "corpus").as_posix()
    runtime = f'[tasks.rt]\nkind = "runtime"\nmanifest = "{corpus}/runtime"\nsanitizer = "none"\n'
    project.write("t/a.c", CLEAN)
    shared = (
        f'controls = "{corpus}/controls/double_release.c"\nflags = ["-I{corpus}/runtime/include"]'
    )
    project.programs(f'{shared}\nruntime = "rt"\n{runtime}')
    assert project.run().status == "passed"
    plain = project.run("rt").tools["runtime"]["archive"]
    project.programs(f'{shared}\nsources = "{plain}"')
    record = project.run()
    assert record.status == "error"
    assert "double_release.c: the planted bug went unseen" in why(record)


def test_an_object_that_another_cell_left_in_the_tree_is_an_error(archive):
    script = "[ -e rt.o ] || $CC $CFLAGS -c rt.c; $AR rc $0 rt.o"
    commands = f'build = [["sh", "-c", "{script}", "{{out}}"]]\nartifact = "{{out}}"'
    archive.matrix('matrix.opt = ["O0", "O2"]\n' + TASKS % commands)
    assert archive.run("t-asan-O0").status == "passed"
    assert "holds objects that were built for asan-O0" in why(archive.run("t-asan-O2"))


@pytest.mark.slow
def test_c_files_outside_the_crate_make_it_stale(crate):
    with (crate.root / "rt/Cargo.toml").open("a") as manifest:
        manifest.write('[build-dependencies]\ncc = "1"\n')
    script = 'fn main() { cc::Build::new().file("../c/part.c").include("../h").compile("part"); }'
    crate.write("rt/build.rs", script)
    crate.write("rt/src/lib.rs", PEEK.replace("peek", "other") % 0)
    source = '#include "at.h"\nint peek(int *p) { return p[AT + %d]; }\n'
    crate.write("h/at.h", "#define AT 0\n")
    crate.in_one_nox_run().write("c/part.c", source % 0)
    assert crate.run().status == crate.run().status == crate.run().status == "passed"
    assert "building" not in crate.notes
    crate.write("h/at.h", "#define AT 1\n")
    assert crate.run().status == crate.run().status == "failed"
    crate.write("c/part.c", source % -1)
    assert crate.run().status == "passed"


def test_a_thin_archive_is_installed_whole(archive):
    archive.matrix(TASKS % (COMMANDS.replace("$AR rc", "$AR rcT") % "$CFLAGS"))
    record = archive.run()
    assert record.status == "passed", why(record)


def test_a_member_from_ir_without_the_attribute_is_named_unless_the_wrapper_built_it(archive):
    archive.write("put.ll", "define void @put(ptr %p) {\n  store i32 1, ptr %p\n  ret void\n}\n")
    archive.matrix(TASKS % (COMMANDS % "$CFLAGS -c put.ll -o $0/put.o && $CC $CFLAGS"))
    assert archive.run().not_checked == []
    archive.matrix(
        TASKS % (COMMANDS % "-c rt.c -o $0/rt.o && {clang} $CFLAGS -c put.ll -o $0/put.o && $CC")
    )
    (gap,) = archive.run().not_checked
    assert gap.startswith("put.o: no checks of ASan")


@pytest.mark.parametrize("layout", ["true", slow("false")])
def test_a_crate_is_rebuilt_for_a_variable_in_either_layout_of_cargos_folders(
    crate, monkeypatch, layout
):
    crate.write("rt/.cargo/config.toml", f"[unstable]\nbuild-dir-new-layout = {layout}\n")
    index = 'option_env!("GITHUB_SHA").is_some() as usize'
    crate.write("rt/src/lib.rs", PEEK.replace("%d", index))
    assert crate.run().status == "passed"
    monkeypatch.setenv("GITHUB_SHA", "1")
    assert statuses(crate.run()) == {"t/a.c": "finding"}

"""A stale binary is a false pass: a change to any input must reach the verdict."""

import os
import shutil
import subprocess
import time

import pytest

from sanmatrix import locks
from support import CLEAN, HOST, Project, case, statuses

RETURNS = "#include <code.h>\nint main(void) { return CODE; }\n"
CALLS = "int code(void);\nint main(void) { return code(); }\n"


def warm(project, name="t/a.c"):
    """Run until the build is reused. Files that were written a moment ago are not trusted."""
    time.sleep(0.02)
    assert project.run().status == "passed"
    assert case(project.run(), name).facts.reused


def rewrite(path, old, new):
    """The hardest edit to notice: the size and the modification time stay."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def noticed(project, name="t/a.c"):
    return statuses(project.run())[name] == "wrong-exit"


@pytest.fixture
def headed(project):
    project.write("t/a.c", RETURNS)
    project.write("second/code.h", "#define CODE 0\n")
    project.programs('flags = ["-Ifirst", "-I", "second"]', include="t/a.*")
    return project


def test_the_source(headed):
    warm(headed)
    rewrite(headed.root / "t/a.c", "CODE;", "1111;")
    assert noticed(headed)


def test_a_header(headed):
    warm(headed)
    rewrite(headed.root / "second/code.h", "0", "1")
    assert noticed(headed)


def test_a_new_header_that_hides_the_old_one(headed):
    warm(headed)
    headed.write("first/code.h", "#define CODE 1\n")
    assert noticed(headed)


def test_a_header_that_is_only_asked_about(project):
    project.write("t/a.c", 'int main(void) {\n#if __has_include("x.h")\nreturn 1;\n#endif\n}')
    project.programs()
    assert project.run().status == project.run().status == "passed"
    project.write("t/x.h", "")
    assert noticed(project)


def test_flags_and_a_file_that_a_flag_names(project):
    project.write("t/a.c", "int main(void) { volatile int n = 2147483647; n++; return CODE; }")
    ignored = project.write("ignored.txt", "src:*/a.c\n")
    flags = 'flags = ["-DCODE=%d", "-fsanitize-ignorelist=ignored.txt"]'
    project.programs(flags % 0, sanitizer="ubsan")
    warm(project)
    project.programs(flags % 1, sanitizer="ubsan")
    assert noticed(project)
    project.programs(flags % 0, sanitizer="ubsan")
    rewrite(ignored, "a.c", "b.c")
    assert statuses(project.run()) == {"t/a.c": "finding"}


def test_clangs_environment(headed, monkeypatch):
    headed.programs()
    headed.write("first/code.h", "#define CODE 1\n")
    monkeypatch.setenv("CPATH", str(headed.root / "second"))
    warm(headed)
    monkeypatch.setenv("CPATH", str(headed.root / "first"))
    assert noticed(headed)


def test_a_rust_module_and_a_variable_that_rustc_reads(project, monkeypatch):
    project.write(
        "t/a.rs", 'mod m;\nfn main() { std::process::exit(m::N + env!("CODE").len() as i32) }'
    )
    module = project.write("t/m.rs", "pub const N: i32 = 0;")
    project.programs(include="t/a.rs", sanitizer="none")
    monkeypatch.setenv("CODE", "")
    warm(project, "t/a.rs")
    monkeypatch.setenv("CODE", "x")
    assert noticed(project, "t/a.rs")
    monkeypatch.setenv("CODE", "")
    rewrite(module, "0;", "1;")
    assert noticed(project, "t/a.rs")


def test_shared_sources(project):
    project.write("t/a.c", CALLS)
    source = project.write("lib.c", "int code(void) { return 0; }")
    project.programs('sources = "lib.c"')
    warm(project)
    rewrite(source, "0", "1")
    assert noticed(project)


def test_a_library_behind_a_flag(project, tools):
    def archive(code):
        project.write("lib.c", f"int code(void) {{ return {code}; }}")
        subprocess.run([tools.llvm.tool("clang"), "-c", "lib.c"], cwd=project.root, check=True)
        subprocess.run(
            [tools.llvm.tool("llvm-ar"), "r", "libcode.a", "lib.o"], cwd=project.root, check=True
        )

    project.write("t/a.c", CALLS)
    project.programs('flags = ["-L.", "-lcode"]')
    archive(0)
    warm(project)
    archive(1)
    assert noticed(project)


def test_the_runtime_archive(project):
    project.write("t/a.c", CALLS)
    source = project.write(
        "rt.c", "volatile int n = 0, *volatile p = &n;\nint code(void) { return *p; }"
    )
    build = (
        '[["sh", "-c", "$CC $CFLAGS -c rt.c -o $0/rt.o && $AR rc $1 $0/rt.o", "{dir}", "{out}"]]'
    )
    project.programs(
        f'runtime = "rt"\n[tasks.rt]\nkind = "runtime"\nbuild = {build}\nartifact = "{{out}}"'
    )
    warm(project)
    rewrite(source, "n = 0", "n = 1")
    assert noticed(project)


def test_a_rebuilt_clang_of_the_same_version(project, tools, monkeypatch):
    prefix = project.root / "llvm"
    (prefix / "bin").mkdir(parents=True)
    for name in ("clang++", "llvm-symbolizer", "ld.lld"):
        (prefix / "bin" / name).symlink_to(tools.llvm.tool(name))
    wrapper = f'#!/bin/sh\nexec "{tools.llvm.tool("clang")}" -DCODE=%s "$@"\n'
    project.write("llvm/bin/clang", wrapper % "0")
    monkeypatch.setenv("SANMATRIX_LLVM", str(prefix))
    project.write("t/a.c", "int main(void) { return CODE; }")
    project.programs()
    warm(project)
    project.write("llvm/bin/clang", wrapper % "1")
    assert noticed(project)


@pytest.mark.parametrize("inputs", ['inputs = ["stdlib/**"]', ""])
def test_a_described_compilers_inputs(project, inputs):
    project.write("t/a.x", "")
    library = project.write("stdlib/main.ll", "define i32 @main() { ret i32 0 }")
    project.write("xc", '#!/bin/sh\ncp stdlib/main.ll "$2"\n')
    build = 'build = [["./xc", "{src}", "{out}"]]'
    project.programs(f'[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\n{build}\n{inputs}')
    time.sleep(0.02)
    project.in_one_nox_run().run()
    assert case(project.run(), "t/a.x").facts.reused == bool(inputs)
    rewrite(library, "i32 0", "i32 1")
    assert noticed(project, "t/a.x")


def test_pool_sizes_share_a_build_but_the_program_runs_again(project):
    project.write(
        "t/a.c",
        "#include <stdlib.h>\nint main(void) { return *getenv(\"SANMATRIX_THREADS\") - '1'; }",
    )
    project.programs(threads=1)
    warm(project)
    project.programs(threads=4)
    (result,) = project.run().cases
    assert (result.facts.reused, result.status) == (True, "wrong-exit")


@pytest.mark.parametrize("pattern", ["*/program", "*.json"])
def test_a_damaged_entry_is_built_again(project, pattern):
    project.write("t/a.c", "int main(void) { return 1; }")
    project.programs()
    project.run()
    project.run()
    for path in project.folders.cache.glob(pattern):
        path.unlink()
        shutil.copy(shutil.which("true"), path)
    (result,) = project.run().cases
    assert (result.facts.reused, result.status) == (False, "wrong-exit")


def test_a_cache_that_cannot_be_written_is_done_without(project):
    project.write("t/a.c", CLEAN)
    project.write("build/cache", "a file where the folder should be")
    project.programs()
    assert project.run().status == "passed"
    assert "no build is reused" in project.notes


def size(project):
    return sum(path.stat().st_size for path in project.folders.cache.rglob("*") if path.is_file())


def test_the_size_limit_and_clearing(project):
    for name in "abc":
        project.write(f"t/{name}.c", "char big[300000] = {1};\n" + CLEAN)
    project.programs("[cache]\nmax_mib = 1")
    assert project.run().status == "passed"
    assert 0 < size(project) <= 1 << 20

    with locks.held(project.folders.cache / "users" / f"{0:016}.lock", "", print):
        assert "in use by another run" in project.nox("-s", "clear-cache").stdout
    assert size(project) > 0
    assert project.nox("-s", "clear-cache").returncode == 0
    assert size(project) == 0
    assert project.record().status == "passed"


@pytest.mark.parametrize("how", ['flags = ["-Llib", "-lcode"]', 'sources = "lib/libcode.a"'])
def test_a_member_of_a_thin_archive(project, tools, how):
    def make(code):
        folder = project.write("lib/code.c", f"int code(void) {{ return {code}; }}").parent
        subprocess.run([tools.llvm.tool("clang"), "-c", "code.c"], cwd=folder, check=True)
        argv = [tools.llvm.tool("llvm-ar"), "rcsT", "libcode.a", "code.o"]
        subprocess.run(argv, cwd=folder, check=True)
        return (folder / "libcode.a").read_bytes()

    project.write("t/a.c", "int code(void);\nint main(void) { return code() - 3; }\n")
    project.programs(how)
    before = make(3)
    warm(project)
    assert make(4) == before
    assert noticed(project)


def test_a_new_header_in_a_folder_that_only_the_preprocessor_is_told_of(headed):
    headed.programs('flags = ["-Wp,-Ifirst,-Isecond"]', include="t/a.*")
    time.sleep(0.02)
    assert headed.run().status == "passed"
    headed.write("first/code.h", "#define CODE 1\n")
    assert noticed(headed)


def test_a_compilers_settings_for_one_pool_size(project):
    project.write("t/a.x", "")
    project.write("xc", '#!/bin/sh\necho "define i32 @main() { ret i32 ${PARALLEL:-0} }"\n')
    when = '[{ threads = 1, env = { SERIAL = "1" } }, { threads = 4, env = { PARALLEL = "1" } }]'
    compiler = 'suffixes = ".x"\nemits = "llvm-ir"\nbuild = [["./xc", "{src}"]]\nstdout = true\ninputs = "xc"'
    project.programs(f"[compilers.x]\n{compiler}\nwhen = {when}", threads=[1, 4])
    time.sleep(0.02)
    results = [statuses(project.run(f"t-asan-O0-t{n}-{HOST}"))["t/a.x"] for n in (1, 4)]
    assert results == ["passed", "wrong-exit"]


def test_a_library_that_a_rust_program_finds_by_library_path(project, tools, monkeypatch):
    def archive(folder, code):
        here = project.write(f"{folder}/code.c", f"int code(void) {{ return {code}; }}").parent
        subprocess.run([tools.llvm.tool("clang"), "-fPIC", "-c", "code.c"], cwd=here, check=True)
        subprocess.run(
            [tools.llvm.tool("llvm-ar"), "rc", "libcode.a", "code.o"], cwd=here, check=True
        )

    main = "fn main() { std::process::exit(unsafe { code() }) }"
    project.write("t/a.rs", f'#[link(name = "code")] extern "C" {{ fn code() -> i32; }}\n{main}')
    project.programs(sanitizer="none")
    monkeypatch.setenv("LIBRARY_PATH", f"{project.root}/first:{project.root}/second")
    project.write("first/.keep", "")
    archive("second", 0)
    warm(project, "t/a.rs")
    archive("second", 1)
    assert noticed(project, "t/a.rs")
    archive("first", 0)
    assert project.run().status == "passed"


def test_a_variable_that_changes_with_every_ci_run_and_that_rustc_reads(project, monkeypatch):
    project.write(
        "t/a.rs", 'fn main() { std::process::exit(option_env!("GITHUB_SHA").is_some() as i32) }'
    )
    project.programs(sanitizer="none")
    warm(project, "t/a.rs")
    monkeypatch.setenv("GITHUB_SHA", "1")
    assert noticed(project, "t/a.rs")


def test_a_program_that_lost_its_run_bit_is_built_again(project):
    project.write("t/a.c", CLEAN)
    project.programs()
    warm(project)
    for path in project.folders.cache.glob("*/program"):
        path.chmod(0o644)
    assert project.run().status == "passed"


def test_a_percent_sign_in_the_root(tmp_path):
    project = Project(tmp_path.resolve() / "100%")
    project.write("t/a.c", CLEAN)
    project.programs()
    warm(project)
    assert project.cli("clear-cache").returncode == 0

"""The account of code: each object that ran is held to its stamp."""

import os
import signal
import subprocess

import pytest

from support import CLEAN, USE_AFTER_FREE, gaps, wait_for, why

MAIN = "int work(void);\nint main(int n, char **v) { return work() + !v[n - 1][0]; }\n"
WORK = """\
#include "size.h"
#include <stdlib.h>
int work(void) {
  volatile char *volatile bytes = malloc(SIZE);
  bytes[8] = 1;
#ifdef FAST
  bytes[9] = 1;
#endif
  free((void *)bytes);
  return 0;
}
"""
# Each links work.o, which is built only if it is not there.
LINKS = {
    "object": ("", "$CC main.c work.o -o {dir}/t"),
    "archive": ("", "$AR rc {dir}/w.a work.o; $CC main.c {dir}/w.a -o {dir}/t"),
    "gc-sections": ("-ffunction-sections", "$CC main.c work.o -Wl,--gc-sections -s -o {dir}/t"),
    "lto": ("-flto", "$CC -flto main.c work.o -o {dir}/t"),
    "thin-lto": ("-flto=thin", "$CC -flto=thin main.c work.o -o {dir}/t"),
    "library": ("-fPIC", "$CC -shared work.o -o {dir}/w.so; $CC main.c {dir}/w.so -o {dir}/t"),
}


@pytest.fixture
def parts(project):
    project.write("main.c", MAIN)
    project.write("work.c", WORK)
    project.write("size.h", "#define SIZE 9\n")
    return project


@pytest.mark.parametrize("link", LINKS)
def test_an_object_from_before_a_header_changed_is_named_with_the_cure(parts, link):
    flags, command = LINKS[link]
    parts.command(f"test -f work.o || $CC {flags} -c work.c; {command}", deny="all")
    assert (record := parts.run()).status == "passed", why(record)
    parts.edit("size.h", "9", "8")
    record = parts.run()
    assert record.status == "error"
    assert "work.c that was built before size.h changed" in why(record)
    assert "make -B" in why(record)


def test_an_object_from_before_the_tasks_flags_changed_is_an_error(parts):
    build = "test -f work.o || $CC -c work.c; $CC main.c work.o -o {dir}/t"
    parts.command(build)
    assert parts.run().status == "passed"
    parts.command(build, flags=["-DFAST"])
    assert "built with other flags, axis values or tools: work.c" in why(parts.run())


@pytest.mark.parametrize("cache", ["ccache", pytest.param("sccache", marks=pytest.mark.slow)])
def test_a_compiler_cache_gives_the_verdict_of_a_clean_build(
    parts, install, cache, monkeypatch, tmp_path
):
    install(cache)
    monkeypatch.setenv(f"{cache.upper()}_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("SCCACHE_SERVER_UDS", str(tmp_path / "socket"))
    monkeypatch.setenv("SCCACHE_IDLE_TIMEOUT", "20")
    build = (
        f"{cache} $CC -fno-sanitize=undefined -c work.c -o {{dir}}/work.o;"
        f"{cache} $CC -c main.c -o {{dir}}/main.o; $CC {{dir}}/*.o -o {{dir}}/t"
    )
    parts.command(build, sanitizer="asan+ubsan")
    if cache == "sccache":
        subprocess.run([cache, "--start-server"], check=True)
    try:
        first, second = parts.run(), parts.run()
        assert (first.status, second.status) == ("passed", "passed"), why(first) + why(second)
        assert "work.c: built with -fno-sanitize=undefined" in gaps(second)["unchecked-code"]
        assert gaps(first) == gaps(second)
        said = subprocess.run([cache, "-s"], capture_output=True, text=True).stdout.lower()
        assert next(line for line in said.split("\n") if "hits" in line).count("2") >= 1, said
        parts.edit("size.h", "9", "9 /* only a comment */")
        assert (record := parts.run()).status == "passed", why(record)
        parts.edit("size.h", "9", "8")
        assert parts.run().status == "failed"
    finally:
        if cache == "sccache":
            subprocess.run([cache, "--stop-server"], check=True, capture_output=True)


def test_an_object_that_cc_did_not_build_is_a_gap_only_if_it_is_linked(parts, tools):
    clang = tools.llvm.tool("clang")
    parts.write("spare.c", CLEAN)
    parts.command(f"{clang} -c work.c spare.c; $CC main.c work.o -o {{dir}}/t")
    said = gaps(parts.run())["unchecked-code"]
    assert "work.c" in said
    assert "spare" not in said


@pytest.mark.parametrize(
    "build", ["$CC -c fast.S; $CC t.c fast.o", "$CC t.c fast.S", "$CC -c t.c; $CC t.o fast.S"]
)
def test_assembly_is_a_gap_by_its_files_name(project, build):
    project.write("t.c", "int main(int count, char **words) { return !words[count - 1][0]; }")
    project.write("fast.S", '.section .note.GNU-stack,"",@progbits\n')
    project.command(build + " -o {dir}/t")
    assert "fast.S" in gaps(project.run())["unchecked-code"]


def test_coverage_counts_a_source_whose_object_is_gone(parts):
    parts.write("t.c", "int main(int count, char **words) { return !words[count - 1][0]; }")
    parts.command("$CC -c work.c; rm work.o; $CC t.c -o {dir}/t", min_coverage=100)
    record = parts.run()
    assert (record.status, record.coverage.files["work.c"].reached) == ("failed", 0)


def test_an_option_in_cmakes_cache_does_not_outlive_its_build_file(parts):
    parts.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        option(FAST "" OFF)
        add_executable(t main.c work.c)
        target_compile_definitions(t PRIVATE $<$<BOOL:${FAST}>:FAST>)
        """,
    )
    parts.command("cmake -B {dir}; cmake --build {dir}", incremental=True)
    assert parts.run().status == "passed"
    parts.edit("CMakeLists.txt", "OFF", "ON")
    assert parts.run().status == "failed"
    assert "CMakeLists.txt changed, so {dir} starts empty" in parts.notes


def test_a_source_that_comes_back_with_an_old_time_is_built_again(parts):
    parts.command("test {dir}/t -nt work.c || $CC main.c work.c -o {dir}/t", incremental=True)
    assert parts.run().status == "passed"
    parts.edit("work.c", "bytes[8]", "bytes[9]")
    os.utime(parts.root / "work.c", (1e9, 1e9))
    assert parts.run().status == "failed"


def test_a_mark_that_a_test_passed_does_not_outlive_a_red_run(project):
    project.write("t.c", "int main(int n) { volatile int big = 2147483647; big += n; }")
    once = ["sh", "-ec", "test -f {dir}/passed || {dir}/t; touch {dir}/passed; {dir}/t2"]
    project.write("t2.c", "int main(int n) { return n + 1 < 0; }")
    build = "$CC -w t.c -o {dir}/t; $CC -w t2.c -o {dir}/t2"
    project.command(build, steps=[once], sanitizer="ubsan", incremental=True)
    assert [project.run().status for _ in range(2)] == ["failed", "failed"]


def test_a_file_that_ctrl_c_cut_short_is_made_again(project, tmp_path):
    project.write("t.c", USE_AFTER_FREE)
    listing = 'echo true; test -z "$PAUSE" || { touch "$PAUSE"; sleep 60; }; echo {dir}/t'
    build = f"$CC t.c -o {{dir}}/t; test -f {{dir}}/list || ({listing}) > {{dir}}/list"
    project.command(build, steps=[["sh", "{dir}/list"]], incremental=True)
    with project.start("run", "t", module="sanmatrix", PAUSE=str(tmp_path / "paused")) as child:
        wait_for((tmp_path / "paused").exists)
        child.send_signal(signal.SIGINT)
        child.communicate()
    assert project.run().status == "failed"


def test_an_object_in_the_source_tree_is_stale_once_the_makefile_has_changed(parts):
    parts.write("Makefile", b"t: main.o work.o\n\t$(CC) $^ -o $@\n")
    parts.command("make", steps=[["./t"]])
    assert [parts.run().status for _ in range(2)] == ["passed", "passed"]
    parts.edit("Makefile", "t:", "CFLAGS += -DFAST\nt:")
    assert "built before Makefile changed" in why(parts.run())
    parts.command("make -B", steps=[["./t"]])
    assert parts.run().status == "failed"


def test_after_ctrl_c_make_deletes_what_it_has_half_written(project, tmp_path):
    project.write("Makefile", b"list:\n\t(echo first; touch paused; sleep 60) > $@\n")
    project.command("exec make", sanitizer="none")
    with project.start("run", "t", module="sanmatrix") as child:
        wait_for((project.root / "paused").exists)
        child.send_signal(signal.SIGINT)
        child.communicate()
    assert not (project.root / "list").exists()


@pytest.mark.parametrize("link", ["{dir}/libw.a", "-L {dir} -lw", "work.o"])
def test_a_stripped_object_is_a_gap_only_if_it_is_linked(parts, tools, link):
    clang, strip = map(tools.llvm.tool, ("clang", "llvm-strip"))
    parts.write("spare.c", "int spare(void) { return 0; }")
    build = f"{clang} -c work.c spare.c; {strip} --strip-unneeded work.o spare.o"
    build += "; $AR rc {dir}/libw.a spare.o work.o; $AR rc {dir}/libspare.a spare.o"
    parts.command(f"{build}; $CC main.c {link} {{dir}}/libspare.a -o {{dir}}/t")
    said = gaps(parts.run())["unchecked-code"]
    assert ("work.o" if link == "work.o" else "libw.a") in said
    assert "spare" not in said


def test_a_plain_program_that_the_loader_starts_is_seen(parts, tools):
    parts.write("plain.c", USE_AFTER_FREE.replace("return bytes[0]", "return 0"))
    build = f"$CC main.c work.c -o {{dir}}/t; {tools.llvm.tool('clang')} plain.c -o {{dir}}/plain"
    parts.command(build, steps=[["{dir}/t"], ["sh", "-c", "/lib*/ld-linux*.so.? {dir}/plain"]])
    assert gaps(parts.run()) == {
        "unchecked-code": "{dir}/plain: built without ASan, so no access in there is checked"
    }


def test_a_program_that_starts_with_no_room_for_files_is_a_gap(parts):
    step = ["sh", "-c", "{dir}/t; (ulimit -f 0; {dir}/t2) >/dev/null 2>&1; true"]
    parts.command("$CC main.c work.c -o {dir}/t; cp {dir}/t {dir}/t2", steps=[step])
    assert "it limited its files" in gaps(parts.run())["unwatched"]


def test_a_plain_program_that_a_checked_one_replaces_hides_no_runtime(parts, tools):
    build = "{} main.c work.c -o {{dir}}/t; {{dir}}/t"
    step = f"{build.format(tools.llvm.tool('clang'))}; {build.format('$CC')}"
    parts.command("true", steps=[["sh", "-ec", step]])
    assert set(gaps(parts.run())) == {"unchecked-code"}


def test_a_plain_object_of_the_set_up_and_a_plain_member_are_gaps(parts):
    parts.write("more.c", "int more(int *p) { return *p; }")
    build = "$CC -c work.c -o {setup}/work.o; $CC -fsanitize=address -c more.c"
    setup = [["sh", "-c", build + "; $AR rc w.a more.o {setup}/work.o"]]
    parts.programs(include="main.c", setup=setup, flags=["{setup}/work.o"])
    assert "work.o: built without ASan" in gaps(parts.run())["unchecked-code"]
    parts.programs(include="main.c", sources="w.a")
    assert "work.o of w.a: built without ASan" in gaps(parts.run())["unchecked-code"]


def test_a_runtimes_member_that_cc_did_not_build_is_a_gap_under_ubsan(parts):
    parts.write("more.c", "int more(int n) { return n + 1; }")
    build = "cd {dir}; $CC -c {root}/more.c; {clang} -c {root}/work.c; $AR rc w.a more.o work.o"
    runtime = '[tasks.r]\nkind = "runtime"\nsanitizer = "ubsan"\nartifact = "{dir}/w.a"\n'
    runtime += f'build = [["sh", "-ec", "{build}"]]'
    parts.programs(runtime, include="main.c", runtime="r", sanitizer="ubsan")
    assert gaps(parts.run())["unchecked-code"].startswith("work.c: CC did not build it")


@pytest.mark.parametrize(
    ("sanitizer", "flags", "text"),
    [
        ("asan", "-Xclang -O2", "int main() { char *p = malloc(1); free(p); *p = 1; }"),
        ("ubsan", "-fsanitize-minimal-runtime", "int main(int n) { n += 2147483647; }"),
    ],
)
def test_the_wrapper_takes_back_a_flag_that_loses_a_finding(project, sanitizer, flags, text):
    project.write("t.c", f"#include <stdlib.h>\n{text}")
    project.command(f"$CC -w {flags} t.c -o {{dir}}/t", sanitizer=sanitizer)
    assert [bool(each.findings) for each in project.run().cases] == [True]


def test_code_without_any_of_the_tools_is_named_once(project):
    project.write("work.c", "int work(int *p) { return *p + 1; }")
    project.write("t.c", "int work(int *); int main(int n, char **v) { return !v[!work(&n)]; }")
    build = "{clang} -c work.c -o {dir}/work.o; $CC t.c {dir}/work.o -o {dir}/t"
    project.command(build, sanitizer="asan+ubsan")
    assert gaps(project.run()) == {
        "unchecked-code": "work.c: CC did not build it, so nothing shows that it has checks"
    }
    project.command(
        "{clang} t.c work.c -o {dir}/plain; $CC t.c work.c -o {dir}/t",
        steps=[["sh", "-c", "{dir}/t && {dir}/plain"]],
        sanitizer="asan+ubsan",
    )
    said = "{dir}/plain: built without ASan and UBSan, so no access in there is checked"
    assert gaps(project.run())["unchecked-code"] == said

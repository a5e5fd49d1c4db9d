"""`python -m sanmatrix`, and that what its `init` writes really runs."""

import os
import shutil

import pytest

from sanmatrix import __main__ as cli
from sanmatrix.commands import cells
from sanmatrix.errors import ToolError
from sanmatrix.kinds import load
from support import CLEAN, USE_AFTER_FREE, slow, statuses, why

CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
enable_testing()
add_executable(a a.c)
add_test(NAME a COMMAND a)
"""
MESON = "project('p', 'c')\ntest('a', executable('a', 'a.c'))\n"
MAKE = "all check: a\n\t./a\n"
READS_MEMORY = "int main(int argc, char **argv) { return argv[argc - 1][0] == 0; }\n"


@pytest.fixture
def bare(project, monkeypatch):
    (project.root / "noxfile.py").unlink()
    monkeypatch.chdir(project.root)
    return project


def init(project):
    assert cli.main(["init"]) == 0
    return load(project.root / "matrix.toml").tasks["sanitize"].settings


def assert_passes(project, session="sanitize-asan+ubsan-O0"):
    record = project.run(session)
    assert record.status.value == "passed", why(record)
    return record


def test_loose_programs_with_awkward_names_pass_with_their_library(bare):
    bare.write("in {c} 'l'/lib/twice.h", "int twice(int);\n")
    bare.write("src [1]/twice.c", '#include "lib/twice.h"\nint twice(int n) { return 2 * n; }\n')
    bare.write("src [1]/main.c", "int main(void) { return 1; }\n")
    name = "tests/é [a] {stem}'s 🦀.c"
    bare.write(name, '#include "lib/twice.h"\nint main(void) { return twice(2) - 4; }\n')
    bare.write("tests/util.c", "/* int main(void) { } is elsewhere. */\nint util;\n")
    bare.write("build/test_generated.c", CLEAN)
    init(bare)
    assert statuses(assert_passes(bare)) == {name: "passed"}


def test_programs_of_each_language_are_found_and_included_sources_are_not_linked(bare):
    bare.write("a.cpp", '#include "whole.c"\nauto main() -> int {}\n')
    bare.write("whole.c", "int whole;\n")
    bare.write("b.rs", "fn main() {}\n")
    bare.write("c.ll", "define i32 @main() {\n  ret i32 0\n}\n")
    bare.write("d.ll", "declare i32 @main()\n")
    settings = init(bare)
    assert list(settings.include) == ["*.cpp", "*.rs", "c.ll"]
    assert not settings.sources


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("cmake", "CMakeLists.txt", CMAKE),
        slow("meson", "meson.build", MESON),
        ("make", "Makefile", MAKE),
    ],
    ids=["cmake", "meson", "make"],
)
def test_build_system_passes_and_then_shows_a_bug(bare, tool, name, text):
    bare.write(name, text)
    bare.write("a.c", READS_MEMORY)
    settings = init(bare)
    assert [*settings.setup, *settings.steps][0][0] == tool
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    assert_passes(bare)
    bare.write("a.c", USE_AFTER_FREE)
    assert "finding" in statuses(bare.run("sanitize-asan+ubsan-O0")).values()


def test_cargo_project_passes(bare):
    bare.write("Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\nedition = "2021"\n')
    bare.write("src/lib.rs", "#[test]\nfn sums() { assert_eq!(vec![1, 2].pop(), Some(2)); }\n")
    init(bare)
    assert_passes(bare, "sanitize-asan-O0")


def test_makefile_with_its_own_compiler_and_flags_is_checked(bare):
    bare.write("Makefile", "CC = gcc\nCFLAGS := -O2\ncheck := no\ntest: a\n\t./a\n")
    bare.write("a.c", USE_AFTER_FREE)
    assert init(bare).steps[0][-1] == "test"
    assert statuses(bare.run("sanitize-asan+ubsan-O0")) == {"step-1": "finding"}


def test_a_script_that_runs_the_programs_waits_for_them_although_no_rule_says_so(bare):
    rules = "all: a run\na: a.c\n\tsleep 1; $(CC) a.c -o a\nrun:\n\tsh run.sh\n"
    bare.write("Makefile", rules)
    bare.write("run.sh", "./a")
    bare.write("a.c", READS_MEMORY)
    assert list(init(bare).steps[0]) == ["make", "-B"]


def test_empty_project_gets_files_that_nox_loads_and_is_told_what_to_edit(bare):
    said = bare.cli("init").stdout
    assert "Edit `include`" in said
    assert said.endswith("Next: nox -s sanitize\n")
    assert "sanitize-asan+ubsan-O2" in bare.nox("--list").stdout


def test_compiler_example_loads_once_uncommented(bare):
    init(bare)
    head, mark, example = (bare.root / "matrix.toml").read_text().partition("# [compilers")
    path = bare.matrix(head + (mark + example).replace("\n# ", "\n").removeprefix("# "))
    assert list(load(path).compilers) == ["mylang"]


def test_existing_files_and_dangling_links_are_kept(bare, capsys):
    noxfile = bare.write("noxfile.py", "import nox\n")
    (bare.root / "matrix.toml").symlink_to("elsewhere")
    assert cli.main(["init", str(bare.root)]) == 0
    assert noxfile.read_text() == "import nox\n"
    assert not (bare.root / "elsewhere").exists()
    assert 'sanmatrix.register("matrix.toml")' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "a command is needed"),
        (["cels"], 'Did you mean "cells"'),
        (["--matrix"], "needs a file"),
        (["--matrix", "other.toml", "cells"], "other.toml: no such file"),
        (["run"], "needs a session"),
        (["run", "t", "--shard", "5/4"], "out of range"),
        (["init", "absent"], "not a folder"),
        (["init", "--force"], "unknown option"),
    ],
)
def test_bad_command_line_exits_2_and_names_the_cause(bare, capsys, words, cause):
    bare.programs()
    assert cli.main(words) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "text"),
    [(["--help"], "init"), (["--version"], "sanmatrix"), (["run", "t", "--help"], "--shard")],
)
def test_help_and_version_exit_0(bare, capsys, words, text):
    bare.programs()
    assert cli.main(words) == 0
    assert text in capsys.readouterr().out


@pytest.mark.own_controls
@pytest.mark.parametrize(("fault", "code"), [(KeyboardInterrupt(), 130), (ToolError("gone"), 1)])
def test_fault_in_a_command_becomes_an_exit_code(bare, monkeypatch, fault, code):
    def fail(call):
        raise fault

    bare.programs()
    monkeypatch.setattr(cells, "main", fail)
    assert cli.main(["cells"]) == code


def test_run_exits_1_for_a_finding(bare):
    bare.programs()
    bare.write("t/a.c", USE_AFTER_FREE)
    done = bare.cli("--matrix=matrix.toml", "run", "t", "--", "--jobs", "1")
    assert done.returncode == 1
    assert statuses(bare.record()) == {"t/a.c": "finding"}


def test_a_makefile_without_tests_gets_its_build_and_is_refused_before_that_runs(bare, capsys):
    bare.write("makefile", "CC = gcc\na: a.o\n")
    bare.write("a.c", CLEAN)
    assert init(bare).intercept
    assert "This is a guess." in capsys.readouterr().out
    record = bare.run("sanitize-asan+ubsan-O0")
    assert (record.status, (bare.root / "a").exists()) == ("error", False)
    assert "the command that runs its tests is missing" in why(record)


HIDDEN_TESTS = {
    "CMakeLists.txt": """\
        cmake_minimum_required(VERSION 3.20)
        project(p C)
        option(P_BROKEN_TESTS "" OFF)
        option(P_LEAN "" ON)
        if(P_BROKEN_TESTS)
          find_package(Absent REQUIRED)
        elseif(NOT P_LEAN)
          enable_testing()
          add_executable(a EXCLUDE_FROM_ALL a.c)
          add_test(NAME a COMMAND a)
          add_custom_target(check COMMAND ctest DEPENDS a)
        endif()
        """,
    "test/CMakeLists.txt": CMAKE.replace("a.c", "../a.c").replace(
        "enable_testing()", "if(WITH_TESTS)\nenable_testing()\nendif()"
    ),
    "GNUmakefile": "all: a b\na: a.c\n\t$(CC) $< -o $@\n\t./$@\nb: a.c\n\t$(CC) $< -o $@\n",
    "meson.build": "project('p', 'c')\nif get_option('qa')\n  test('a', executable('a', 'a.c'))\nendif\n",
    "tests/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(a_test ../a.c)\n",
    "tests/Makefile": "NAMES := a\nall: $(NAMES:=-prog)\n%-prog: ../%.c\n\t$(CC) $< -o $@\n",
    "Makefile": "T := che\nall:\n\t@echo nothing\n$(T)ck: a\n\tfor t in a; do ./$$t; done\n",
}


@pytest.mark.parametrize("name", [slow(name) if "/" in name else name for name in HIDDEN_TESTS])
def test_the_build_system_is_asked_and_the_project_is_left_as_it_was(bare, capsys, install, name):
    install("cmake", "ninja", "make")
    bare.write(name, HIDDEN_TESTS[name])
    bare.write("meson_options.txt", "option('qa', type: 'boolean', value: false)\n")
    bare.write("a.c", USE_AFTER_FREE)
    before = set(bare.root.rglob("*"))
    init(bare)
    said = capsys.readouterr().out
    assert {path.name for path in set(bare.root.rglob("*")) - before} == {
        "matrix.toml",
        "noxfile.py",
    }
    assert "Configuring a copy" in said
    assert ("This is a guess." in said) == name.startswith(("tests/", "GNU"))
    assert "finding" in statuses(bare.run("sanitize-asan+ubsan-O0")).values()


def test_a_build_system_that_fails_gets_the_usual_commands_and_its_reason(bare, capsys, install):
    install("cmake", "ninja", "make")
    bare.write("CMakeLists.txt", 'message(FATAL_ERROR "no widgets")\n')
    assert init(bare).steps[0][0] == "ctest"
    assert "no widgets" in capsys.readouterr().out


def test_make_is_asked_about_a_built_tree_without_cleaning_it(bare):
    bare.write("a.c", CLEAN)
    bare.write("Makefile", "obj/a_test: a.c\n\t$(CC) $< -o $@\nclean:\n\trm -f obj/* out/*\n")
    bare.write("obj/a_test", b"\x7fELF")
    elsewhere = bare.write("../scratch/a.o", b"\x7fELF")
    (bare.root / "out").symlink_to(elsewhere.parent)
    assert "a_test" in str(init(bare).steps)
    assert elsewhere.stat().st_mtime > 1


def test_an_existing_matrix_asks_no_build_system(bare, capsys):
    bare.write("Makefile", "check:\n\t./a\n")
    bare.programs()
    assert cli.main(["init"]) == 0
    assert "Configuring" not in capsys.readouterr().out


def test_a_project_that_starts_threads_gets_a_tsan_cell(bare):
    bare.write("Makefile", MAKE)
    bare.write("a.c", "void start(void) { pthread_create(); }")
    init(bare)
    assert {cell.sanitizer for cell in load(bare.root / "matrix.toml").cells} == {
        "asan+ubsan",
        "tsan",
    }


def test_a_compiler_gets_the_script_that_runs_its_tests_and_its_tools_are_caught(bare, tools):
    bare.write("README.md", "A compiler on LLVM.")
    bare.write("Makefile", "all test:\n\tsh -c 'true builds the compiler'\n")
    bare.write("t/a.toy", "define i32 @main() {\n%p = alloca i8\nstore i64 0, ptr %p\nret i32 0\n}")
    llc = tools.llvm.tool("llc")
    bare.write("run-tests.sh", f"#!/bin/sh -e\n{llc} -filetype=obj t/a.toy -o a.o; cc a.o; ./a.out")
    settings = init(bare)
    assert (settings.steps[0][-1], settings.intercept[-1]) == ("{root}/run-tests.sh", "llc")
    assert statuses(bare.run("sanitize-irsan-O0")) == {"step-1": "finding"}


def test_a_collector_that_scans_the_stack_gets_its_option_at_once(bare):
    bare.use("scans-the-stack")
    assert init(bare).options == {"detect_stack_use_after_return": "0"}


def test_a_guess_that_does_not_work_says_what_went_wrong(bare, capsys):
    bare.write("test.sh", "exit 0")
    init(bare)
    assert "In a trial it ran no checked test: no program with ASan" in capsys.readouterr().out


def test_a_check_target_that_only_runs_a_linter_gives_way_to_the_tests(bare):
    bare.write("Makefile", "a:\ncheck:\n\twc a.c\ntest: a\n\tsh -c ./a\n")
    bare.write("a.c", READS_MEMORY)
    assert init(bare).steps[0][-1] == "test"


@pytest.mark.skipif(not os.path.exists("/usr/include/zlib.h"), reason="needs the host's zlib")
def test_a_build_system_is_asked_with_the_libraries_of_the_host(bare):
    bare.write("a.c", READS_MEMORY)
    tests = "option(TESTS t)\nif(TESTS)\nfind_package(ZLIB REQUIRED)\nadd_test(NAME a COMMAND a)\nendif()"
    bare.write("CMakeLists.txt", CMAKE.replace("add_test(NAME a COMMAND a)", tests))
    assert "-DTESTS=ON" in init(bare).setup[0]

"""What CI machines commonly set must change no verdict."""

import pytest

from support import CLEAN, USE_AFTER_FREE, documented, statuses, why

VARIABLES = {
    **dict.fromkeys(("CI", "GITLAB_CI", "TF_BUILD"), "true"),
    **dict.fromkeys(("FORCE_COLOR", "CLICOLOR_FORCE", "PY_COLORS", "VERBOSE"), "1"),
    **dict.fromkeys(("CARGO_TERM_COLOR", "CARGO_TERM_PROGRESS_WHEN"), "always"),
    **dict.fromkeys(("CTEST_OUTPUT_ON_FAILURE", "CTEST_PROGRESS_OUTPUT", "CARGO_INCREMENTAL"), "1"),
    **dict.fromkeys(("CMAKE_C_COMPILER_LAUNCHER", "RUSTC_WRAPPER"), "env"),
    "CARGO_TERM_PROGRESS_WIDTH": "80",
    "CARGO_TERM_HYPERLINKS": "true",
    "CARGO_PROFILE_DEV_DEBUG": "0",
    "CMAKE_COLOR_DIAGNOSTICS": "ON",
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_GENERATOR": "Ninja",
    "CTEST_PARALLEL_LEVEL": "4",
    "GTEST_COLOR": "yes",
    "RUST_BACKTRACE": "full",
    "RUST_LOG": "debug",
    "RUSTFLAGS": "-Dwarnings",
    "RUSTUP_TOOLCHAIN": "stable",
    "CC": "gcc",
    "CFLAGS": "-O3",
    "MAKEFLAGS": "-j4",
    "TERM": "xterm-256color",
    "LC_ALL": "C",
}
CRATE = '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n'


@pytest.fixture(autouse=True)
def _on_a_ci_machine(_neutral_environment, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("voice", ["CARGO_TERM_VERBOSE", "CARGO_TERM_QUIET"])
def test_programs_link_a_rust_runtime(project, monkeypatch, voice):
    monkeypatch.setenv(voice, "true")
    project.write("rt/Cargo.toml", CRATE)
    project.write(
        "rt/src/lib.rs",
        '#[link(name = "resolv")]\nextern "C" {}\n'
        '#[no_mangle]\npub unsafe extern "C" fn peek(p: *const i32) -> i32 { *p }\n',
    )
    project.write("t/a.c", "int peek(int *), zero;\nint main(void) { return peek(&zero); }")
    project.write("t/b.c", USE_AFTER_FREE)
    project.programs('runtime = "rt"\n[tasks.rt]\nkind = "runtime"\nmanifest = "rt"')
    assert statuses(project.run()) == {"t/a.c": "passed", "t/b.c": "finding"}
    (stamp,) = project.folders.working.glob("runtime/*/stamp.json")
    assert '"-lresolv"' in stamp.read_text()


@pytest.mark.own_controls
def test_a_runtime_that_nothing_can_link_does_not_pass(project):
    project.write("rt.c", "int peek(int *p) { return *p; }")
    build = '[["sh", "-c", "$CC -c rt.c && $AR rc $0 rt.o", "{out}"]]'
    project.matrix(
        f'[tasks.t]\nkind = "runtime"\nbuild = {build}\nartifact = "{{out}}"\nlink = ["-labsent"]'
    )
    record = project.run()
    assert record.status == "error"
    assert {control.status.value for control in record.controls} == {"build-error"}


@pytest.mark.parametrize(
    "voice", ["CARGO_TERM_VERBOSE", pytest.param("CARGO_TERM_QUIET", marks=pytest.mark.slow)]
)
def test_cargo_has_its_tests_and_says_when_it_has_none(project, monkeypatch, voice):
    monkeypatch.setenv(voice, "true")
    project.write("Cargo.toml", CRATE)
    project.write("src/lib.rs", "#[test] fn t() { assert_eq!(*Box::new(1), 1) }")
    project.matrix(
        '[tasks.t]\nkind = "command"\nsteps = [["cargo", "test", "--lib"]]\nincremental = true'
    )
    assert statuses(project.run()) == {"step-1::t": "passed", "step-1": "passed"}
    project.write("src/lib.rs", "")
    assert "ran no tests" in why(project.run())


def test_ctest_has_its_tests_and_says_when_it_has_none(project, install):
    install("cmake", "ninja", "make")
    project.write("a.c", CLEAN)
    project.write("b.c", USE_AFTER_FREE)
    tests = "".join(f"add_executable({n} {n}.c)\nadd_test({n} {n})\n" for n in "ab")
    project.write(
        "CMakeLists.txt",
        f"cmake_minimum_required(VERSION 3.16)\nproject(p C)\nenable_testing()\n{tests}",
    )
    project.matrix(
        documented("cmake").replace('"asan+ubsan", "tsan"', '"asan"') + "incremental = true"
    )
    found = statuses(project.run("suite"))
    assert found == {"step-1::a": "passed", "step-1::b": "finding", "step-1": "finding"}
    project.edit("matrix.toml", '"ctest",', '"ctest", "-R", "absent",')
    assert "ran no tests" in why(project.run("suite"))

"""The reference runtime, really built for macOS and Windows. Nothing of it can be run here."""

import shutil
import subprocess

import pytest

from sanmatrix.cell import runtime
from sanmatrix.cell.harness import front_ends
from sanmatrix.compile import flags, instrumented, rustflags, target
from sanmatrix.facts.units import Origin
from sanmatrix.frontends.rust import heap_of_runtime
from sanmatrix.judge import code
from sanmatrix.sanitizers.platforms import PLATFORMS
from support import HOST, REPOSITORY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(HOST != "linux-x86_64", reason="it cross-builds from this host"),
]

# There is no SDK here, so the runtime's C gets the little that it needs of one.
STDLIB = "#include <stddef.h>\nvoid *malloc(size_t);\nvoid free(void *);\nvoid abort(void);\n"


@pytest.fixture(params=["macos-arm64", "windows-x86_64"])
def run(request, project, monkeypatch):
    shutil.copytree(REPOSITORY / "corpus" / "runtime", project.root / "runtime")
    project.write("sdk/stdlib.h", STDLIB)
    triple = PLATFORMS[request.param].rust_target
    monkeypatch.setattr(target, "host_name", lambda: request.param)
    project.matrix(
        f"""
        [tasks.rt]
        kind = "runtime"
        manifest = "runtime/Cargo.toml"
        platform = "{request.param}"
        flags = ["--target={triple}", "-ffreestanding", "-nostdlibinc", "-I{{root}}/sdk"]
        """
    )
    with project.opened() as opened:
        yield opened


def test_the_audit_takes_the_real_archive_and_refuses_a_plain_member_in_it(run, project):
    built = runtime.build(run, run.cell)
    with_checks = {unit.name for unit in built.built.units if "asan" in (unit.checks or ())}
    assert {"refrt (Rust)"} < with_checks
    assert "-lSystem" in built.linkage.libraries or "-lkernel32" in built.linkage.libraries

    probe = heap_of_runtime(front_ends(run, built).built_in["c"])
    assert bool(probe) == (run.target.platform.system == "windows")
    if probe:
        assert [flag.partition("=")[0] for flag in sorted(probe.source.flags)] == [
            "-DRUST_ALLOC",
            "-DRUST_DEALLOC",
        ]

    tool, triple = run.target.tools.llvm.tool, run.target.platform.rust_target
    plain = project.write("plain.c", "int first(int *p) { return *p; }")
    subprocess.run(
        [tool("clang"), f"--target={triple}", "-c", plain, "-o", f"{plain}.o"], check=True
    )
    subprocess.run([tool("llvm-ar"), "q", built.path, f"{plain}.o"], check=True)
    members = list(instrumented.units(run.target, built.path, Origin.RUNTIME))
    assert code.refusal(members, run.target.sanitizer, ()).startswith(
        "plain.c.o was compiled without"
    )


def test_a_rust_executable_is_linked_with_clangs_asan(run, project):
    rust, clang = run.target.tools.rust, run.target.tools.llvm.tool("clang")
    linker = project.write("linker", '#!/bin/sh\nprintf "%s\\n" "$@" > "$0.words"\n')
    triple = run.target.platform.rust_target
    words = [*rustflags.of_cell(run.target, run.space), f"--target={triple}", f"-Clinker={linker}"]
    subprocess.run(
        [rust.rustc, *words, "-Csave-temps", project.write("a.rs", "fn main() {}")],
        cwd=project.root,
        env={**run.space.env, **rust.env},
        capture_output=True,
        check=False,
    )
    link = (project.root / "linker.words").read_text().splitlines()
    if run.target.platform.system == "macos":
        argv = [clang, f"--target={triple}", *link, "-###"]
        (link,) = flags.planned(subprocess.run(argv, capture_output=True, cwd=project.root).stderr)
    assert [word for word in link if "clang_rt.asan" in word]
    assert not [word for word in link if "INFERASANLIBS" in word or "rustc_rt" in word]

"""Runs the manual's examples as they stand. Those of one feature may run beside its tests."""

import asyncio
import hashlib
import http.server
import json
import os
import re
import shlex
import shutil
import tarfile
import threading
from functools import partial

import pytest
import rattler

from sanmatrix.kinds import load
from sanmatrix.pins import Pins, version_range
from sanmatrix.toolchain import conda, llvm
from support import CLEAN, HOST, REPOSITORY, case, documented, gaps, statuses, why

TASK = '[tasks.t]\nkind = "programs"\ninclude = "tests/*.c"\n'
PROOFS = '[tasks.t]\nkind = "alive2"\ninclude = "*.c"\n'
ALIVE_TV = "#!/bin/sh\nprintf 'OVERVIEW: Alive2\\nversion v21.0\\nLLVM version 21.1.8\\n'\n"


def example(project, name, more=""):
    project.matrix(documented(name) + more)
    return project


def shows(said, name):
    """Whether the output has the lines of an example, in their order."""
    lines = iter(said.splitlines())
    return all(line in lines for line in documented(name).splitlines())


def follow(project, name, *, measured=False):
    """Run the commands of a transcript, and find its lines in their output, in order.

    `...` stands for any part of a line. With `measured`, so does a number that follows a word.
    """
    for part in re.split(r"(?m)^\$ ", documented(name))[1:]:
        command, *shown = part.splitlines()
        program, *words = shlex.split(command)
        said = project.nox(*words, module=program).stdout
        lines = iter(said.splitlines())
        for line in shown:
            pattern = re.escape(line).replace(re.escape("..."), ".*")
            if measured:
                pattern = re.sub(r"(?<=[a-z=]\\ )\d+", r"\\d+", pattern)
            assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\nis not in\n{said}"


@pytest.mark.quick
def test_every_toml_example_and_transcript_has_a_name_that_a_test_uses():
    tests = "".join(path.read_text() for path in (REPOSITORY / "tests").rglob("test_*.py"))
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/**/*.md")]:
        for before in re.findall(r"(.*)\n```(?:toml|console)", page.read_text(encoding="utf-8")):
            name = re.fullmatch(r"<!-- example: (\S+) -->", before)
            assert name, page
            assert f'"{name[1]}"' in tests, name[1]


LIST = '[tasks.smoke]\nkind = "programs"\ninclude = "tests/*.c"\nsources = "src/*.c"\n'


def test_a_finding_is_told_in_each_of_four_cells(project):
    axes = 'sanitizer = ["asan+ubsan", "tsan"]\nopt = ["O0", "O2"]\nflags = ["-Isrc"]'
    project.use("list").matrix(LIST + axes)
    done = project.nox("-s", "smoke")
    assert shows(done.stdout, "readme-finding"), done.stdout
    assert len(re.findall(r"^(?:FAILED|PASSED) smoke-", done.stdout, re.MULTILINE)) == 4


def test_programs(project):
    record = example(project.use("list"), "programs").run("sweep")
    assert statuses(record) == {"tests/empty.c": "passed", "tests/pop.c": "finding"}


def test_the_first_steps(project):
    project.write("noxfile.py", documented("noxfile.py"))
    project.write("tests/a.c", CLEAN)
    follow(example(project, "by-hand"), "first-pass")
    project.write("tests/bug.c", documented("bug.c"))
    follow(project, "first-failure")
    assert statuses(project.run("smoke-asan+ubsan-O2"))["tests/bug.c"] == "finding"


def test_the_readme_and_the_guide_to_a_compiler(project):
    example(project.use("pure-too-soon"), "toy")
    assert (project.root / "tests/ids.toy").read_text() == documented("ids.toy")
    for name in ("toy-levels", "toy-blame", "false-promise", "toy-irsan"):
        follow(project, name)
    project.edit("toyc.py", "pure = len(function.body) == 1", "pure = False")
    follow(project, "toy-mended")


def test_the_guide_to_a_runtimes_suite(project):
    project.use("list").write("Makefile", documented("Makefile"))
    (project.root / "noxfile.py").unlink()
    follow(project, "suite")


@pytest.mark.slow
def test_the_guide_to_growth(project):
    project.write("tests/serve.c", documented("serve.c"))
    follow(example(project, "steady"), "growth", measured=True)


def test_the_guide_to_fibers(project):
    project.write("tests/fiber.c", documented("fiber.c"))
    follow(example(project, "fibers"), "fiber-hint")
    cure = re.search(r"options = {.*}", documented("fiber-hint"))[0]
    assert example(project, "fibers", cure).run("fibers").status == "passed"


def test_the_guide_to_a_heap(project):
    project.write("pool.c", documented("pool.c"))
    stale = """void *pool_alloc(unsigned long), pool_free(void *);
        int main(void) {
          volatile char *first = pool_alloc(24);
          pool_free((void *)first);
          pool_free(pool_alloc(24));
          *first = 1;
        }"""
    project.write("tests/stale.c", stale)
    follow(example(project, "pool"), "pool-finding")


@pytest.mark.quick
def test_the_reference_to_heaps(project):
    (heap,) = load(example(project, "heaps", TASK).root / "matrix.toml").cells[0].heaps
    assert (heap.bound, [role.extra for role in heap.roles[:2]]) == (("vm",), [0, 32])


@pytest.mark.slow
def test_the_guide_to_an_optimiser(project):
    for name in ("clamp.c", "round_up.ll"):
        project.write(f"ir/{name}", documented(name))
    follow(example(project, "both-sides"), "difference", measured=True)
    follow(project, "reduce")
    assert list(project.root.glob("build/partial/**/reduced/report.md"))


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("ALIVE_TV"), reason="ALIVE_TV is not set")
def test_the_guide_to_a_proof(project):
    project.write("ir/clamp.c", documented("clamp.c"))
    project.matrix(documented("both-sides").partition("prove =")[0])
    follow(project, "proof")


def test_axes(project):
    project.write("tests/a.c", CLEAN)
    assert example(project, "axes").run("sweep-tsan-O2").status == "passed"
    assert [cell.settings.timeout for cell in load(project.root / "matrix.toml").cells] == [
        10,
        10,
        60,
    ]


def test_tools_are_the_defaults_and_conda_forge_has_the_other_versions(project):
    project.write("tests/a.c", CLEAN)
    assert example(project, "tools", TASK).run().status == "passed"
    assert load(project.root / "matrix.toml").pins == Pins()

    async def solve(pins):
        channel, gateway = (
            os.environ.get("SANMATRIX_CONDA_CHANNEL") or "conda-forge",
            rattler.Gateway(),
        )
        for pin in map(version_range, pins):
            specs = [conda.spec(name, pin) for name in llvm.PACKAGES]
            here = rattler.VirtualPackage.detect()
            found = await rattler.solve([channel], specs, gateway=gateway, virtual_packages=here)
            yield (
                next(str(each.version) for each in found if each.name.normalized == "clang") in pin
            )

    async def solved(pins):
        return [each async for each in solve(pins)]

    assert asyncio.run(solved(re.findall(r'or "([^"]+)"', documented("tools")))) == [True, True]


def test_a_finding_is_made_known_and_goes_stale(project):
    project.write("tests/a.c", CLEAN)
    project.write("tests/sum.c", documented("sum.c"))
    project.matrix(documented("known").partition("known =")[0])
    said = project.nox("-s", "spec").stdout
    assert shows(said, "known-hint"), said
    record = example(project, "known").run("spec")
    assert (record.status, statuses(record)["tests/sum.c"]) == ("passed", "known")
    project.edit("tests/sum.c", "int sum", "unsigned sum")
    assert "stale" in why(project.run("spec"))


def test_tolerate_and_suppressions(project):
    project.write("tests/a.c", CLEAN)
    project.write("tests/broken.c", "int main(")
    project.write(
        "tests/leak.c",
        "#include <stdlib.h>\nvoid keep(void) { malloc(9); }\nint main(void) { keep(); }",
    )
    project.write("leaks.supp", "leak:keep\n")
    record = example(project, "tolerate").run("sweep")
    assert (record.status, "leak:keep" in gaps(record)["suppressed"]) == ("passed", True)


def test_deny(project):
    project.write("a.c", CLEAN)
    project.write("lib.c", "int first(int *p) { return *p; }")
    project.write(
        "t.c",
        "int first(int *), zero;\nint main(void) { int *volatile p = &zero; return first(p) + *p; }",
    )
    project.write("Makefile", "check:\n\t$(CC) -c lib.c $(OFF)\n\t$(CC) t.c lib.o -o t && ./t\n")
    assert example(project, "deny").run("suite").status == "passed"
    project.edit("Makefile", "$(OFF)", "-fno-sanitize=all")
    assert "unchecked-code is denied" in why(project.run("suite"))


def test_coverage(project):
    example(project.use("list"), "coverage").edit(
        "src/list.c",
        "  free((void *)node);\n  return node->value;",
        "  free((void *)node);\n  return 0;",
    )
    assert project.run("sweep").status == "passed"
    (project.root / "tests/pop.c").unlink()
    assert "min_coverage" in why(project.run("sweep"))


def test_pass_over(project):
    project.use("list").matrix(LIST + 'pass_over = ["pool_*", "runtime/gc/*"]')
    for name in ("src/list.h", "src/list.c", "tests/pop.c"):
        project.edit(name, "list_pop", "pool_pop")
    (finding,) = case(project.run("smoke"), "tests/pop.c").findings
    assert [frame.function for frame in finding.stacks[0].frames] == ["main"]


def test_the_same_output_at_every_level(project):
    project.write("tests/a.ll", (REPOSITORY / "tests/projects/miscompiled/t/nsw.ll").read_bytes())
    assert statuses(example(project, "levels").run("spec-none-O2")) == {
        "tests/a.ll": "wrong-output"
    }


def test_results_of_any_runner(project):
    project.write("a.c", "int zero, *volatile p = &zero;\nint main(void) { return *p; }")
    junit = "<testsuite><testcase name='one'/></testsuite>"
    project.write("run-tests", f'#!/bin/sh\n$CC a.c -o a && ./a && echo "{junit}" > "${{1#*=}}"\n')
    assert statuses(example(project, "results").run("suite"))["step-1::one"] == "passed"


def test_when(project):
    project.write(
        "a.my",
        "int n, *volatile p = &n;\nint _my_main(void) { return *p; }\nint main(void) { return _my_main(); }",
    )
    project.write(
        "mylangc",
        '#!/bin/sh\n[ "$2" = --atomic-counts ] || exit 1\nexec $CC $1 -fsanitize=$MYLANG_SANITIZE -xc $3 $4 $5\n',
    )
    example(project, "when", TASK.replace("tests/*.c", "*.my") + 'sanitizer = ["asan", "tsan"]')
    assert project.run("t-tsan-O0").status == "passed"
    assert statuses(project.run("t-asan-O0")) == {"a.my": "build-error"}


def test_a_runtime_by_cargo(project):
    project.write(
        "runtime/Cargo.toml", '[package]\nname = "rt"\nversion = "0.1.0"\nedition = "2021"\n'
    )
    project.write(
        "runtime/src/lib.rs", '#[no_mangle]\npub extern "C" fn peek(p: &i32) -> i32 { *p }\n'
    )
    project.write("tests/a.c", "int peek(int *), zero;\nint main(void) { return peek(&zero); }")
    record = example(project, "runtime-cargo").run("smoke")
    assert record.status == "passed"
    assert record.tools["runtime"]["archive"].endswith("/libmy_rt_asan.a")


def test_a_runtime_by_make(project):
    project.write("rt/rt.c", "int peek(int *p) { return *p; }")
    project.write(
        "rt/Makefile",
        "all:\n\t$(CC) -c rt.c -o $(OUT)/rt.o\n\t$(AR) rc $(OUT)/librt.a $(OUT)/rt.o\n",
    )
    assert example(project, "runtime-make").run("runtime").status == "passed"


def test_reliability(project):
    project.copy("probe.c", "qualify")
    for name, printed in (("workloads/a.c", "42"), ("wrong_value.c", "54")):
        project.write(
            f"qualify/{name}", f'#include <stdio.h>\nint main(void) {{ puts("{printed}"); }}\n'
        )
        project.write(f"qualify/{name}.expected", "42\n")
    quick = ("--seconds=1", "--cycles=3", "--rounds=2")
    record = example(project, "reliability").run(f"reliability-tsan-O2-t4-{HOST}", *quick)
    assert record.status == "passed", why(record)


def test_ci(project):
    project.write("tests/a.c", CLEAN)
    example(project, "ci", TASK + 'platform = ["linux-aarch64", "macos-arm64"]')
    assert project.cli("plan", "--event", "nightly").returncode == 0
    jobs = json.loads((project.root / "build/plan.json").read_text())["include"]
    assert [job["setup"] for job in jobs] == [
        "sudo apt-get install -y zlib1g-dev",
        "brew install zlib",
    ]


@pytest.fixture
def source_of_alive_tv(project, tools, monkeypatch, tmp_path):
    """Provisions a stand-in for alive-tv into an empty cache, and says where it came from."""
    monkeypatch.setenv("SANMATRIX_LLVM", str(tools.llvm.prefix))
    monkeypatch.setenv("SANMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("ALIVE_TV", raising=False)
    if shutil.which("alive-tv"):
        pytest.skip("the alive-tv on PATH would be taken first")
    project.write("made/alive-tv", ALIVE_TV)

    def source(text):
        project.matrix(text + PROOFS)
        with project.opened() as run:
            return run.alive2.source

    return source


def test_alive_tv_by_homebrew(project, source_of_alive_tv, monkeypatch):
    project.write(
        "bin/brew",
        f'#!/bin/sh\nmkdir -p "{project.root}/keg/bin"\ncp "{project.root}/made/alive-tv" "{project.root}/keg/bin"\necho "{project.root}/keg"\n',
    )
    monkeypatch.setenv("PATH", f"{project.root / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert source_of_alive_tv(documented("alive2-pins")).lower() == "homebrew"


def test_alive_tv_by_a_command(project, source_of_alive_tv):
    project.write("tools/get-alive-tv.sh", '[ "$1" = v21.0 ] && cp made/alive-tv "$2"\n')
    assert "install" in source_of_alive_tv(documented("alive2-install"))


def test_alive_tv_from_an_archive(project, source_of_alive_tv):
    text = documented("alive2-archive").replace("linux-x86_64", HOST)
    archive = project.root / re.search(r"example.com/(.*)\"", text)[1]
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(project.root / "made/alive-tv", "bin/alive-tv")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=project.root)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        text = text.replace("https://example.com", f"http://127.0.0.1:{server.server_port}")
        text = re.sub(r"[0-9a-f]{64}", hashlib.sha256(archive.read_bytes()).hexdigest(), text)
        try:
            assert "archive" in source_of_alive_tv(text)
        finally:
            server.shutdown()

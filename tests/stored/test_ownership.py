"""sanmatrix deletes and overwrites only what it wrote, and survives a project's `make clean`."""

import json
import os
import shutil

import pytest

from sanmatrix.errors import ConfigError, ToolError
from sanmatrix.folders import Folders
from sanmatrix.toolchain.store import Store
from support import CLEAN, DATA, HOST, USE_AFTER_FREE, documented

CELL = f"t-asan-O0-t1-{HOST}"
MINE = "MINE\n"


@pytest.fixture
def small(project):
    project.write("t/a.c", CLEAN)
    project.programs()
    return project


def test_files_of_the_project_in_our_folders_outlast_a_run_and_a_cleared_cache(small):
    names = ["cache/mine.txt", "cache/mine.json", "cache/sub/mine.o", "cache/users/mine.lock"]
    names += ["results/mine.txt", f"results/{CELL}/notes.txt", "partial/mine.txt", "runtime/a"]
    paths = [small.write(f"build/{name}", MINE) for name in names]
    assert small.run().status == "passed"
    assert small.cli("clear-cache").returncode == 0
    assert [path.read_text() for path in paths] == [MINE] * len(paths)
    assert not list(small.root.glob("build/cache/*/program"))


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "command"),
    [
        *((f"build/report/{name}", "report") for name in ("index.html", "junit.xml", "summary.md")),
        ("build/report/findings.sarif", "report"),
        ("build/report/coverage.lcov", "report"),
        ("build/plan.json", "plan --event manual"),
        (f"build/results/{CELL}/results.json", "run t"),
        (f"build/partial/{CELL}/results.json", "run t --only a.c"),
        ("build", "run t"),
    ],
)
def test_a_foreign_file_stops_the_command_with_its_name_and_the_cure(small, name, command):
    path = small.write(name, MINE)
    done = small.cli(*command.split())
    assert done.returncode == 2, done.stdout
    assert done.stdout.startswith(f"{name} is not sanmatrix's")
    assert "[output] dir" in done.stdout
    assert path.read_text() == MINE


@pytest.mark.quick
def test_another_tools_lcov_beside_our_report_is_not_ours(small):
    small.copy("stored/second-release/project")
    second = DATA / "stored/second-release/records"
    for _ in range(2):
        assert "lines reached" in small.cli("report", str(second)).stdout
    lcov = small.write("build/report/coverage.lcov", "SF:a.py\nDA:1,1\nLF:1\nLH:1\nend_of_record\n")
    assert "coverage.lcov is not sanmatrix's" in small.cli("report", str(second)).stdout
    assert "a.py" in lcov.read_text()


@pytest.mark.quick
@pytest.mark.parametrize("release", ["", "second-release"])
def test_what_an_earlier_release_left_is_ours(small, release):
    (small.root / "build").mkdir()
    shutil.copy(DATA / "stored" / release / "plan.json", small.root / "build")
    assert small.cli("plan", "--event", "manual").returncode == 0
    record = next((DATA / "stored" / release).glob("records/*/results.json"))
    small.write(f"build/results/{CELL}/results.json", record.read_bytes())
    assert small.run().cell.name == CELL


def test_the_output_key_moves_all_that_is_written_and_no_wildcard_enters_it(project):
    project.write("a.c", USE_AFTER_FREE)
    project.write("b.ll", "define i32 @main() {\n  ret i32 0\n}\n")
    mine = project.write("build", MINE)
    project.programs(documented("output").replace("build", "out"), include="**/*.{c,ll}")
    for words in ("run t", "run t", "report", "plan --event manual"):
        assert "not sanmatrix's" not in project.cli(*words.split()).stdout
    record = json.loads((project.root / f"out/results/{CELL}/results.json").read_text())
    assert [case["id"] for case in record["cases"]] == ["a.c", "b.ll"]
    assert {"results", "report", "plan.json", "cache"} == {*os.listdir(project.root / "out")}
    assert mine.read_text() == MINE


@pytest.mark.quick
@pytest.mark.parametrize("folder", [".", "..", "{root}/", "out/{opt}"])
def test_the_output_folder_cannot_hold_the_project(small, folder):
    small.programs(f'[output]\ndir = "{folder}"')
    with pytest.raises(ConfigError, match=r"output\.dir"):
        small.run()


@pytest.mark.parametrize("clean_in", ["setup", "steps"])
def test_a_clean_that_removes_build_fails_nothing_and_loses_no_record(project, clean_in):
    project.write("a.c", "#include <stdio.h>\nint main(int n, char **w) { return !puts(w[0]); }")
    clean = dict.fromkeys(("setup", "steps"), "true") | {clean_in: "rm -rf build"}
    step = f"{clean['steps']}; mkdir -p build; $CC a.c -o build/a; build/a"
    project.command(clean["setup"], steps=[["sh", "-ec", step]], opt=["O0", "O2"])
    done = project.cli("run", "t")
    assert done.returncode == 0, done.stdout
    assert "2 cells: 2 passed" in project.cli("report").stdout
    (stdout,) = project.root.glob("build/results/*O2*/cases/step-1*/stdout")
    assert stdout.read_text() == "build/a\n"


@pytest.mark.quick
def test_output_leaves_a_file_that_is_no_record(project):
    project.matrix('[tasks.t]\nkind = "reliability"\nprobe = "p.c"')
    mine = project.write("package.json", '{"name": "mine"}')
    done = project.cli("run", "t", "--output", "package.json")
    assert (done.returncode, mine.read_text()) == (1, '{"name": "mine"}')
    assert "--output: package.json is not sanmatrix's" in done.stdout


def test_install_as_replaces_only_an_archive(project):
    mine = project.write("lib/notes.a", MINE)
    project.matrix("""
        [tasks.t]
        kind = "runtime"
        build = [["false"]]
        artifact = "x.a"
        install_as = "lib/notes.a"
    """)
    assert "lib/notes.a is not sanmatrix's" in project.run().reasons[0]
    assert mine.read_text() == MINE


@pytest.mark.quick
def test_a_folder_in_the_cache_that_we_did_not_install_is_left(project, monkeypatch):
    monkeypatch.setenv("SANMATRIX_CACHE", str(project.root))
    mine = project.write("tools/llvm/mine.txt", MINE)
    with pytest.raises(ToolError, match="is not sanmatrix's"):
        Store(print).ensure("llvm", "LLVM", print)
    assert mine.read_text() == MINE


@pytest.mark.quick
def test_only_the_old_working_folders_of_projects_that_are_gone_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("SANMATRIX_CACHE", str(tmp_path / "cache"))
    old, fresh, there, new = (Folders(tmp_path / name, tmp_path / "out") for name in "abcd")
    there.root.mkdir()
    for each in (old, fresh, there):
        each.enter()
    for each in (old, there):
        os.utime(each.working / "sanmatrix-root", (0, 0))
    new.enter()
    assert [each.working.exists() for each in (old, fresh, there)] == [False, True, True]

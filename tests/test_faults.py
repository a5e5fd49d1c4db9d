"""Kills, collisions and full disks. None may leave a pass that is not one, or break the next run."""

import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest

from sanmatrix.errors import ToolError
from support import CLEAN, USE_AFTER_FREE, processes_naming, statuses, wait_for, why

# It leaves a program that would pass, and hangs before it has made the real one.
SLOW_COMPILER = """\
#!/bin/sh
echo 'define i32 @main() { ret i32 0 }' > "$2"
if [ -e hang ]; then touch building; while :; do sleep 1; done; fi
cp "$1" "$2"
"""


def test_sigkill_while_building_then_a_rerun(project):
    project.write("t/a.x", "define i32 @main() { ret i32 1 }")
    project.write("xc", SLOW_COMPILER)
    hang = project.write("hang", "")
    build = 'build = [["{root}/xc", "{src}", "{out}"]]\ninputs = "xc"'
    project.programs(f'[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\n{build}')
    with project.start("-s", "t") as run:
        wait_for((project.root / "building").exists)
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not processes_naming(project.root))
    assert project.record().status == "running"
    hang.unlink()
    assert statuses(project.run()) == {"t/a.x": "wrong-exit"}


def test_sigkill_while_building_a_runtime_then_a_rerun(project):
    project.write("t/a.c", "int code(void);\nint main(void) { return code(); }")
    project.write("rt.c", "volatile int n = 1, *volatile p = &n;\nint code(void) { return *p; }")
    script = "echo half > $0; if [ -e hang ]; then touch building; sleep 999; fi; rm $0; $CC $CFLAGS -c rt.c && $AR rc $0 rt.o"
    runtime = f'kind = "runtime"\nbuild = [["sh", "-c", "{script}", "{{out}}"]]\nartifact = "{{out}}"\ninputs = "rt.c"'
    project.programs(f'runtime = "rt"\n[tasks.rt]\n{runtime}')
    hang = project.write("hang", "")
    with project.start("-s", "t") as run:
        wait_for((project.root / "building").exists)
        run.send_signal(signal.SIGKILL)
    hang.unlink()
    assert statuses(project.run()) == {"t/a.c": "wrong-exit"}


@pytest.mark.parametrize("nth", [1, 2, 4])
def test_sigkill_while_recording_never_leaves_the_earlier_pass(project, nth):
    project.write("t/a.c", CLEAN)
    project.programs()
    assert project.run().status == "passed"
    project.write("t/a.c", USE_AFTER_FREE)
    project.write(
        "killed.py",
        f"""
        import itertools, os, sys
        from sanmatrix.__main__ import main
        replace, count = os.replace, itertools.count(1)
        def die_between_writing_and_renaming(draft, path):
            if path.name == "results.json" and (next(count) == {nth} or b'"failed"' in draft.read_bytes()):
                os.kill(os.getpid(), 9)
            replace(draft, path)
        os.replace = die_between_writing_and_renaming
        main(["run", "t"])
        """,
    )
    assert project.nox(module="killed").returncode == -9
    assert project.cli("report").returncode == 1
    assert project.run().status == "failed"
    assert not list(project.root.glob("build/results/*/.*.tmp"))


@pytest.mark.slow
def test_parallel_workers_share_a_runtime_and_two_runs_share_a_checkout(project):
    for name in "abcdef":
        project.write(f"t/{name}.c", "int code(void);\nint main(void) { return code(); }")
    project.write("rt.c", "volatile int n, *volatile p = &n;\nint code(void) { return *p; }")
    script = "echo >> builds; $CC $CFLAGS -c rt.c && $AR rc $0 rt.o"
    runtime = f'kind = "runtime"\nbuild = [["sh", "-c", "{script}", "{{out}}"]]\nartifact = "{{out}}"\ninputs = "rt.c"'
    project.programs(
        f'runtime = "rt"\n[tasks.rt]\n{runtime}\n[cache]\nmax_mib = 1', threads=[1, 2, 3]
    )
    assert project.nox("-j", "4").returncode == 0
    assert (project.root / "builds").read_text() == "\n"
    runs = [project.start("-j", "4"), project.start("-s", "t")]
    outputs = [run.communicate(timeout=600)[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert project.cli("report").returncode == 0
    assert "4 cells: 4 passed" in project.cli("run", "report").stdout


@pytest.mark.own_controls
def test_a_disk_too_full_for_the_record_leaves_no_earlier_pass(project, monkeypatch):
    project.write("t/a.c", CLEAN)
    project.programs()
    project.run()

    def full(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(ToolError, match=r"cannot write the record .*No space left"):
        project.run()
    assert not list(project.root.glob("build/results/*/results.json"))


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 1 MiB, where this user may mount one."""
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_disk_that_fills_while_building_is_an_error_although_build_errors_are_tolerated(
    project, small_disk
):
    project.write("t/big.c", "char big[2000000] = {1};\n" + CLEAN)
    project.write("t/small.c", CLEAN)
    project.programs('tolerate = "build-error"')
    (project.root / "build").mkdir()
    (project.root / "build" / "cache").symlink_to(small_disk)
    record = project.run()
    assert record.status == "error"
    assert "No space left" in why(record)


def test_a_disk_too_full_for_a_projects_own_link_is_named(project, small_disk):
    project.write("t.c", CLEAN)
    project.command(f"$CC t.c -o {small_disk}/t")
    record = project.run()
    assert record.status == "error"
    assert "disk full" in why(record) or "No space left" in why(record)


def test_a_full_disk_while_provisioning_gives_one_clear_line(project, small_disk):
    project.write("t/a.c", CLEAN)
    project.programs()
    done = project.cli("provision", SANMATRIX_CACHE=str(small_disk), SANMATRIX_LLVM="")
    assert done.returncode == 1
    assert "No space" in done.stdout.splitlines()[-1]
    assert "Traceback" not in done.stdout


def test_a_program_that_leaves_no_room_for_its_report_does_not_pass(project, small_disk):
    fill = '  FILE *f = fopen("fill", "w");\n  while (fputc(0, f) != EOF) {}\n'
    overflow = "  volatile int n = 2147483647;\n  n++;\n"
    project.write("t/a.c", f"#include <stdio.h>\nint main(void) {{\n{fill}{overflow}}}\n")
    project.programs(sanitizer="ubsan")
    assert project.cli("run", "t", "--jobs", "1", TMPDIR=str(small_disk)).returncode == 1
    assert statuses(project.record()) == {"t/a.c": "error"}


def test_a_matrix_of_a_thousand_cells_lists_and_runs_one(project):
    project.write("t/a.c", CLEAN)
    sanitizers = ["none", "asan", "ubsan", "tsan", "lsan"]
    project.programs(sanitizer=sanitizers, opt=["O0", "O1", "O2", "O3"], threads=list(range(1, 51)))
    assert project.nox("-l").stdout.count("One programs cell") == 1000
    assert "1000 cells" in project.nox("-s", "cells").stdout
    assert project.nox("-k", "tsan and O3 and t50").returncode == 0
    refused = project.nox("-s", "plan", "--", "--event", "nightly")
    assert (refused.returncode, "256" in refused.stdout) == (1, True)


@pytest.mark.skipif(os.name == "nt" or os.getuid() == 0, reason="root may remove anything")
def test_a_build_that_leaves_a_read_only_folder_can_run_again(project):
    project.write("t.c", "int main(int count, char **words) { return !words[0]; }")
    project.command(
        "$CC t.c -o {dir}/t; mkdir -p {dir}/a/b; touch {dir}/a/b/c; chmod -R a-w {dir}/a"
    )
    assert [project.run().status for _ in range(2)] == ["passed", "passed"]


COUNTING_COMPILER = """\
[compilers.x]
suffixes = ".x"
emits = "llvm-ir"
build = [["sh", "-c", 'echo $0 >> runs; cp $0 $1', "{src}", "{out}"]]
inputs = "noxfile.py"
"""
WRONG_PAIR = "define i8 @f(i8 noundef %%x) {\n  %%r = add i8 %%x, %d\n  ret i8 %%r\n}\n"


@pytest.mark.slow
def test_cells_that_share_a_front_end_at_one_time_each_get_their_verdict(project):
    for number in range(4):
        project.write(f"t/{number}.x", f"define i32 @main() {{ ret i32 {number // 3} }}")
    project.programs(COUNTING_COMPILER, sanitizer=["none", "asan", "tsan"])
    runs = {name: project.start("-s", f"t-{name}-O0") for name in ("none", "asan", "tsan")}
    for name, run in runs.items():
        output = run.communicate(timeout=600)[0]
        found = list(statuses(project.record(f"t-{name}-*")).values())
        assert sorted(found) == ["passed"] * 3 + ["wrong-exit"], output


def test_a_front_ends_output_that_a_full_disk_cut_short_is_not_reused(project, small_disk):
    project.write("t/a.x", "; padding\n" * 200_000 + "define i32 @main() { ret i32 1 }")
    project.programs(f'tolerate = "build-error"\n{COUNTING_COMPILER}')
    (project.root / "build").mkdir()
    (project.root / "build" / "cache").symlink_to(small_disk)
    assert project.run().status == "error"
    subprocess.run(["mount", "-o", "remount,size=200m", small_disk], check=True)
    assert statuses(project.run()) == {"t/a.x": "wrong-exit"}


def test_changed_after_a_killed_run_still_finds_what_that_run_never_reached(project):
    project.write("t/a.x", "define i32 @main() { ret i32 0 }")
    project.write("xc", SLOW_COMPILER)
    build = 'build = [["{root}/xc", "{src}", "{out}"]]\ninputs = "xc"'
    project.programs(f'[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\n{build}')
    assert project.run().status == "passed"
    project.edit("t/a.x", "i32 0", "i32 1")
    hang = project.write("hang", "")
    with project.start("-s", "t") as run:
        wait_for((project.root / "building").exists)
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not processes_naming(project.root))
    hang.unlink()
    assert project.cli("run", "t", "--changed").returncode != 0


def test_sigkill_while_watching_leaves_no_program_and_no_pass(project):
    body = 'fclose(fopen("working", "w")); for (;;) usleep(1000);'
    project.write("w.c", f"#include <stdio.h>\n#include <unistd.h>\nint main(void) {{ {body} }}")
    task = '[tasks.t]\nkind = "reliability"\nwatch = "w.c"\nsanitizer = "none"\ncwd = "{root}"'
    project.matrix(task)
    with project.start("-s", "t") as run:
        wait_for((project.root / "working").exists)
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: not processes_naming(project.root))
    assert project.record().status == "running"


@pytest.mark.slow
def test_sides_that_a_full_disk_kept_from_running_are_run_next_time(project, small_disk):
    project.write("a.preopt.ll", WRONG_PAIR % 1)
    project.write("a.postopt.ll", WRONG_PAIR % 2)
    project.matrix('[tasks.t]\nkind = "alive2"\ninclude = "*.preopt.ll"\nprove = false')
    (project.root / "build").mkdir()
    (project.root / "build" / "cache").symlink_to(small_disk)
    subprocess.run(["mount", "-o", "remount,size=200k", small_disk], check=True)
    assert project.run().status == "error"
    subprocess.run(["mount", "-o", "remount,size=200m", small_disk], check=True)
    assert statuses(project.run()) == {"a.preopt.ll::f": "failed"}

"""What only Windows can show. `test_wine.py` runs this file there."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from sanmatrix import locks, process
from sanmatrix.process import Ending
from support import CLEAN, DATA, HOST, child_environment, wait_for

pytestmark = [pytest.mark.quick, pytest.mark.skipif(os.name != "nt", reason="this is not Windows")]

# It starts a detached child that sleeps, and writes down the child's id.
PARENT = """
import pathlib, subprocess, sys, time
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
argv = [sys.executable, "-c", "import time; time.sleep(600)"]
child = subprocess.Popen(argv, creationflags=subprocess.DETACHED_PROCESS, **quiet)
pathlib.Path(sys.argv[1]).write_text(str(child.pid))
print("ready", flush=True)
time.sleep(float(sys.argv[2]))
"""


def is_gone(noted):
    return not psutil.pid_exists(int(noted.read_text()))


def test_the_host_is_known():
    assert HOST == "windows-x86_64"


@pytest.mark.parametrize(
    ("sleep", "limit", "ending"), [("0", 100, Ending.OUTLIVED), ("600", 1, Ending.OUTPUT_LIMIT)]
)
def test_the_job_takes_a_detached_grandchild_with_it(tmp_path, sleep, limit, ending):
    argv = [sys.executable, "-c", PARENT, tmp_path / "pid", sleep]
    assert process.run(argv, timeout=60, output_limit=limit).ending is ending
    wait_for(lambda: is_gone(tmp_path / "pid"), 10)


def test_a_timeout_names_what_still_ran():
    argv = [sys.executable, "-c", "import time; time.sleep(600)"]
    done = process.run(argv, timeout=1, snapshots=True)
    assert (done.ending, [each.pid for each in done.running]) == (Ending.TIMEOUT, [done.pid])


def test_an_exception_is_a_crash():
    code = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"
    done = process.run([sys.executable, "-c", code], timeout=60)
    assert (done.crashed, done.how) == (True, "ended by exception 0xc0000005")


def test_when_we_are_killed_our_children_die_and_our_lock_is_free(tmp_path):
    lock, noted = tmp_path / "a.lock", tmp_path / "pid"
    code = f"""if True:
        import pathlib, sys
        from sanmatrix import locks, process
        with locks.held(pathlib.Path({str(lock)!r}), "it", print):
            process.run([sys.executable, "-c", {PARENT!r}, {str(noted)!r}, "600"], timeout=600)
    """
    with subprocess.Popen([sys.executable, "-c", code], env=child_environment()) as us:
        wait_for(lambda: noted.exists() and noted.read_text())
        assert locks.is_held(lock)
        us.kill()
    wait_for(lambda: is_gone(noted) and not locks.is_held(lock), 10)


def test_the_commands_in_a_folder_with_a_space_and_an_umlaut(project):
    project.root = project.root / "my prüfung"
    project.write("tests/sub/a.c", CLEAN)
    assert project.cli("init", "--workflow", "--install", "./s").returncode == 0
    assert "windows-x86_64" in project.nox("-l").stdout
    assert "2 cells" in project.cli("cells").stdout
    assert project.cli("plan", "--event", "nightly").returncode == 0
    assert len(json.loads((project.root / "build/plan.json").read_text())["include"]) == 2

    # With no clang the cell is an error, and its record and the report say so.
    done = project.cli("run", "sanitize")
    assert (done.returncode, "Traceback" in done.stdout) == (1, False), done.stdout
    assert "clang.exe" in project.record("*-O0-*").reasons[0]
    done = project.cli("report", str(DATA / "stored" / "records"), "build/results")
    assert (done.returncode, "Traceback" in done.stdout) == (1, False), done.stdout
    sarif = (project.root / "build/report/findings.sarif").read_text()
    assert '"uri": "programs/forked_child_overflow.c"' in sarif
    assert project.cli("clear-cache").returncode == 0

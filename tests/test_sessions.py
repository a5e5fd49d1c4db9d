import json
import re
import subprocess
import sys

import pytest

from support import CLEAN, HOST, child_environment

OTHER = "windows-x86_64"
TASK = '[tasks.t]\nkind = "programs"\ninclude = "t/*"\n'
GRID = f"""{TASK}
sanitizer = ["asan", "tsan"]
opt = ["O0", "O2"]
threads = 4
platform = ["{HOST}", "{OTHER}"]
[[matrix.exclude]]
sanitizer = "asan"
opt = "O2"
reason = "too [slow] for now"
"""
HERE = {f"t-{name}-t4-{HOST}" for name in ("asan-O0", "tsan-O0", "tsan-O2")}
FOREIGN = f"t-asan-O0-t4-{OTHER}"

pytestmark = pytest.mark.skipif(HOST == OTHER, reason="Windows plays the other host")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SANMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SANMATRIX_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    return tmp_path / "cache"


def test_every_cell_and_shorter_name_is_listed_and_this_hosts_cells_are_the_default(project):
    project.matrix(GRID)
    marks = {name: m for m, name in re.findall(r"^([*-]) (\S+)", project.nox("-l").stdout, re.M)}
    short = {"t", "t-asan-O0", "t-tsan-O0", "t-tsan-O2"}
    assert set(marks) == {
        "cells",
        "provision",
        "doctor",
        "plan",
        "report",
        "clear-cache",
        FOREIGN,
        *short,
        *HERE,
    }
    assert {name for name, mark in marks.items() if mark == "*"} == HERE


def test_each_axis_is_a_tag_and_picks_only_cells_that_run_here(project):
    project.matrix(GRID)
    (listed,) = json.loads(project.nox("-l", "--json", "-t", "asan").stdout)
    assert listed["session"] == f"t-asan-O0-t4-{HOST}"
    assert listed["tags"] == ["t", "asan", "O0", "t4", HOST]


def test_listing_provisions_nothing_and_loads_no_heavy_library(project, cache):
    project.matrix(GRID)
    done = project.nox("-l", PYTHONPROFILEIMPORTTIME="1")
    imported = set(re.findall(r"^import time:.*\| +(\w+)", done.stdout, re.M))
    assert done.returncode == 0
    assert "sanmatrix" in imported
    assert not imported & {"rattler", "requests", "psutil", "rich"}
    assert not cache.exists()
    assert not (project.root / "build").exists()


def test_cells_shows_the_grid_and_why_a_cell_is_absent(project, cache):
    project.matrix(GRID)
    done = project.nox("-s", "cells")
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert set(lines) >= {
        "t-asan-O0-t4 here yes",
        "t-asan-O2-t4 no [1] no [1]",
        "t-tsan-O0-t4 here no [2]",
        "[1] too [slow] for now",
        "[2] TSan does not exist on Windows",
    }
    assert "4 cells, 3 for this host" in done.stdout
    assert not cache.exists()


def test_cells_suggests_a_task(project):
    project.matrix(GRID)
    done = project.nox("-s", "cells", "--", "tt")
    assert done.returncode == 1
    assert 'Did you mean "t"?' in done.stdout


@pytest.mark.parametrize("session", [f"t-asan-O0-t1-{OTHER}", "t"])
def test_a_name_that_has_only_foreign_cells_fails_and_says_why(project, cache, session):
    project.programs(platform=OTHER)
    project.write("t/a.c", CLEAN)
    done = project.nox("-s", session)
    assert done.returncode == 1
    assert any(OTHER in line and HOST in line for line in done.stdout.splitlines()), done.stdout
    assert not (cache / "tools").exists()


BAD = {
    "key": (TASK + "timout = 1", 'tasks.t.timout: unknown key "timout". Did you mean "timeout"?'),
    "value": (TASK + 'sanitizer = "tsna"', 'sanitizer "tsna". Did you mean "tsan"?'),
    "type": (TASK + 'timeout = "1"', "tasks.t.timeout: expected a number"),
    "name": (TASK.replace(".t]", ".plan]"), 'tasks.plan: duplicate session name "plan"'),
    "rule": (GRID.replace('opt = "O2"', 'opt = "O3"'), "matrix.exclude[0]: this rule matches no"),
    "syntax": (TASK + "opt = O2", "line 4"),
    "encoding": (b"# caf\xe9", "Save it as UTF-8"),
    "size": ("#" * (1 << 20) + "\n", "over 1 MiB"),
    "cells": (TASK + f"opt = [0, 1, 2]\nthreads = {list(range(1, 4001))}", "12,000 cells"),
    "missing": (None, "no such file"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_file_exits_2_with_one_line(project, fault):
    text, said = BAD[fault]
    if text is not None:
        project.matrix(text)
    done = project.nox("-l")
    (line,) = done.stdout.splitlines()
    assert done.returncode == 2
    assert line.startswith("matrix.toml: ")
    assert said in line


def test_a_task_cannot_take_the_name_of_the_noxfiles_session(project):
    project.matrix(TASK)
    project.write(
        "noxfile.py", "import nox, sanmatrix\n@nox.session\ndef t(s): ...\nsanmatrix.register()"
    )
    done = project.nox("-l")
    assert done.returncode == 2
    assert 'duplicate session name "t"' in done.stdout


@pytest.mark.parametrize("words", [["sanmatrix", "cells"], ["sanmatrix", "plan", "--event=weekly"]])
def test_a_closed_stdout_gives_no_traceback(project, words):
    project.programs()
    argv = ["sh", "-c", '"$@" >&-', "-", sys.executable, "-m", *words]
    done = subprocess.run(argv, cwd=project.root, env=child_environment(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("module", ["nox", "sanmatrix"])
def test_an_error_in_the_matrix_spells_out_an_escape_character(project, module):
    project.programs('sanitizer = "\\u001b[2J"')
    said = project.nox("-l" if module == "nox" else "cells", module=module).stdout
    assert ("\x1b" in said, "\\x1b[2J" in said) == (False, True)

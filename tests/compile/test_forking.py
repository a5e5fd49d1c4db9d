"""Forking a loaded clang may change how long a build takes, and nothing else."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from sanmatrix import process
from sanmatrix.cell.harness import Harness
from sanmatrix.native import plugins
from sanmatrix.process import Ending, forking
from support import CLEAN, USE_AFTER_FREE, processes_naming, statuses, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its tools")


@pytest.fixture
def forker(tools):
    made = process.Forker(lambda: plugins.fork_server(tools), [tools.llvm.tool("clang")])
    with process.supervised():
        yield made
        made.close()


def servers():
    return [each for each in processes_naming(" --version") if each.ppid() == os.getpid()]


@pytest.mark.parametrize("name", ["a.c", "a.cpp", "a.ll"])
def test_both_ways_build_the_same_bytes(project, monkeypatch, name):
    project.write("a.c", USE_AFTER_FREE)
    project.write("a.cpp", "#include <string>\nint main() { return std::string().size(); }")
    project.copy("programs/ir_use_after_free.ll")
    (project.root / "ir_use_after_free.ll").rename(project.root / "a.ll")
    project.programs("[cache]\nmax_mib = 0", name, sanitizer="asan+ubsan", opt="O2")
    with project.opened() as run:
        harness = Harness.of(run)
        forked = harness.build(harness.program(name))
        commands, program = [*forked.compiles, *forked.links], Path(forked.argv[0])
        # IR goes through `opt` first.
        assert len(servers()) == len(commands) + (name == "a.ll") > 1
        content = program.read_bytes()
        for argv in commands:
            assert process.run(argv, cwd=project.root, env=run.space.env, timeout=60).ok
        assert program.read_bytes() == content
    assert not servers()


def test_a_fork_has_the_plain_ways_output_and_leaves_failures_to_it(forker, tools, project):
    clang, source = (
        tools.llvm.tool("clang"),
        project.write("a b.c", "#warning look\n" + "int a;\n" * 99999),
    )
    for argv in ([clang, "-E", source], [clang, "-E", "-DNAME=", "", "-w", source]):
        forked = forker.run(argv, project.root, os.environ, 60)
        plain = process.run(argv, cwd=project.root, timeout=60)
        assert (forked.stdout, forked.stderr) == (plain.stdout, plain.stderr)
    assert forker.run([clang, "absent.c"], project.root, os.environ, 60) is None
    assert len(servers()) == 1


def test_a_hang_is_a_timeout_and_leaves_no_process(forker, tools, project):
    os.mkfifo(project.root / "a.c")
    done = forker.run([tools.llvm.tool("clang"), "-c", "a.c"], project.root, os.environ, 0.5)
    assert done.ending is Ending.TIMEOUT
    assert not servers()
    with pytest.raises(OSError, match="No such device"):
        wait_for(lambda: os.close(os.open(project.root / "a.c", os.O_WRONLY | os.O_NONBLOCK)), 10)


def test_a_script_in_a_tools_place_is_left_to_the_plain_way(tools, project):
    script = project.write("clang", '#!/bin/sh\necho "$@" >> calls\n')
    forker = process.Forker(lambda: plugins.fork_server(tools), [script])
    assert forker.run([script, "-c", "echo >> calls"], project.root, os.environ, 60) is None
    assert not (project.root / "calls").exists()


@pytest.mark.own_controls
def test_a_server_that_is_killed_changes_no_verdict(project, monkeypatch):
    project.write("t/a.c", CLEAN)
    project.write("t/b.c", USE_AFTER_FREE)
    project.programs()
    run, killed = forking._Server.run, []

    def kill_first(server, *words):
        killed.append(os.kill(server._tree.process.pid, signal.SIGKILL))
        return run(server, *words)

    monkeypatch.setattr(forking._Server, "run", kill_first)
    assert statuses(project.run()) == {"t/a.c": "passed", "t/b.c": "finding"}
    assert killed


def test_sigkill_to_us_leaves_no_server_and_no_fork(project):
    project.write("t/a.c", '#include "../pipe.h"\n')
    os.mkfifo(project.root / "pipe.h")
    project.programs()
    with project.start("run", "t", module="sanmatrix") as run:
        with (project.root / "pipe.h").open("wb"):
            family = psutil.Process(run.pid).children(recursive=True)
            run.kill()
            wait_for(lambda: all(not p.is_running() or p.status() == "zombie" for p in family), 10)
        assert len(family) >= 3

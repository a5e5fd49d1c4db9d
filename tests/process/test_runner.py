import os
import sys
import tracemalloc
from pathlib import Path

import pytest

from sanmatrix import process
from sanmatrix.errors import StoppedError, ToolError
from sanmatrix.process import Ending

pytestmark = pytest.mark.quick

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX")
GROW = "import time; block = b'x' * (120 << 20); time.sleep(600)"


def python(code, timeout=60, **options):
    return process.run([sys.executable, "-I", "-S", "-c", code], timeout=timeout, **options)


def test_streams_and_exit_code_are_kept_apart():
    done = python("import os; os.write(1, b'out'); os.write(2, b'err'); os._exit(3)")
    assert (done.code, done.stdout, done.stderr, done.ending) == (3, b"out", b"err", Ending.EXITED)
    assert not done.ok
    assert not done.crashed


@posix
def test_a_signal_is_a_crash():
    assert python("import os; os.kill(os.getpid(), 9)").crashed


def test_output_that_is_not_utf8_is_kept_and_can_be_shown():
    done = python(r"import os; os.write(1, b'a\xff\0b')")
    assert (done.stdout, done.tail()) == (b"a\xff\0b", "a\ufffd\0b")


def test_a_hang_is_a_timeout():
    done = python("import time; time.sleep(600)", timeout=0.2)
    assert (done.ending, done.ok) == (Ending.TIMEOUT, False)


def test_closing_its_streams_does_not_hide_a_hang():
    code = "import os, time; os.close(1); os.close(2); time.sleep(600)"
    assert python(code, timeout=0.5).ending is Ending.TIMEOUT


def test_a_flood_is_stopped_in_bounded_memory():
    tracemalloc.start()
    try:
        done = python("import os\nwhile True: os.write(1, b'x' * 65536)", output_limit=1 << 20)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (done.ending, len(done.stdout)) == (Ending.OUTPUT_LIMIT, 1 << 20)
    assert peak < 4 << 20


@pytest.mark.parametrize(("size", "ok"), [(100, True), (101, False)])
def test_the_output_limit_holds_for_a_program_that_exits_at_once(size, ok):
    assert python(f"import os; os.write(1, b'x' * {size})", output_limit=100).ok is ok


@pytest.mark.parametrize(
    "code", [GROW, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {GROW!r}])"]
)
def test_the_memory_limit_covers_the_child_and_its_children(code):
    assert python(code, memory_limit=80 << 20).ending is Ending.MEMORY_LIMIT


def test_sinks_get_all_output_and_the_result_none():
    out, err = bytearray(), bytearray()
    code = "import sys; sys.stdout.write('o' * 300000); sys.stderr.write('e' * 300000)"
    done = python(code, stdout=out.extend, stderr=err.extend)
    assert (out, err, done.text) == (b"o" * 300000, b"e" * 300000, "")


def test_a_failing_sink_fails_the_run():
    def full(block):
        raise OSError("no space")

    with pytest.raises(OSError, match="no space"):
        python("print('x')", stdout=full)


def test_stdin_is_the_file_or_else_empty(tmp_path):
    (tmp_path / "in").write_bytes(b"x" * 200000)
    code = "import sys; print(len(sys.stdin.read()), end='')"
    assert python(code, stdin=tmp_path / "in").stdout == b"200000"
    assert python(code).stdout == b"0"


def test_a_missing_program_is_named():
    with pytest.raises(ToolError, match="cannot run no-such-program"):
        process.run(["no-such-program"], timeout=60)


def test_a_missing_folder_is_not_blamed_on_the_program(tmp_path):
    with pytest.raises(ToolError, match="absent does not exist"):
        python("", cwd=tmp_path / "absent")


@posix
def test_a_program_is_found_from_the_childs_folder_and_path(project, monkeypatch):
    project.write("bin/tool", "#!/bin/sh\necho here\n")
    monkeypatch.chdir(project.root)
    assert process.run(["./tool"], cwd=Path("bin"), timeout=60).stdout == b"here\n"
    assert process.run(["tool"], env={"PATH": str(project.root / "bin")}, timeout=60).ok


def test_nothing_starts_while_stopped():
    with process.stopped(), pytest.raises(StoppedError):
        python("")
    assert python("").ok

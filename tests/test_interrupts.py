"""A run that is broken off leaves no child, and a record that is true."""

import contextlib
import signal
import sys

import psutil
import pytest

from support import CLEAN, processes_naming, read_record, statuses, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals and /proc")

# It ignores the polite signals, and has a child in a session of its own.
HANG = """\
// sanmatrix: args {tag}
#include <signal.h>
#include <unistd.h>
int main(void) {{
  signal(SIGINT, SIG_IGN);
  signal(SIGTERM, SIG_IGN);
  if (fork() == 0 && setsid() > 0 && fork() == 0) return sleep(600);
  return sleep(600);
}}
"""


def interrupt(project, number, *words, opt):
    """Signal Nox alone once every cell hangs, and return the cells' records."""
    tag = f"hanging-{project.root.parent.parent.name}-{project.root.parent.name}"
    project.write("t/a_quick.c", CLEAN)
    project.write("t/b_hang.c", HANG.format(tag=tag))
    project.programs("timeout = 600", sanitizer="none", opt=opt)
    with project.start(*words, "--", "--jobs", "1", TMPDIR=str(project.root.parent)) as nox:
        family = []
        try:
            wait_for(lambda: nox.poll() is not None or len(processes_naming(tag)) == 3 * len(opt))
            assert nox.poll() is None, nox.stdout.read()
            family = psutil.Process(nox.pid).children(recursive=True)
            nox.send_signal(number)
            assert nox.wait(60) != 0
            wait_for(lambda: not any(map(alive, family)), 30)
        finally:
            nox.kill()
            for member in family:
                with contextlib.suppress(psutil.Error):
                    member.kill()
    records = [read_record(path) for path in project.root.glob("build/results/*/results.json")]
    assert len(records) == len(opt)
    return records


def alive(member):
    with contextlib.suppress(psutil.Error):
        return member.is_running() and member.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
@pytest.mark.parametrize("opt", [["O0"], ["O0", "O1"]], ids=["alone", "parallel"])
def test_an_interrupt_keeps_finished_cases_and_leaves_no_child(project, number, opt):
    words = ["-j", "2"] if len(opt) > 1 else []
    for record in interrupt(project, number, *words, opt=opt):
        assert record.status.value == "error"
        assert "interrupted" in record.reasons
        assert statuses(record) == {"t/a_quick.c": "passed"}
        assert record.unfinished == ["t/b_hang.c"]
    assert not list(project.root.parent.glob("sanmatrix-*"))


def test_sigkill_leaves_no_child_and_a_record_that_says_running(project):
    (record,) = interrupt(project, signal.SIGKILL, opt=["O0"])
    assert record.status.value == "running"


def test_an_interrupt_shows_the_reports_that_a_running_step_has_written(project):
    project.write("t.c", "int main(int count, char **words) { return count + 0x7fffffff; }")
    steps = [["sh", "-c", "{dir}/t; touch reported; sleep 600"]]
    project.command("$CC t.c -o {dir}/t", steps=steps, sanitizer="ubsan")
    with project.start("run", "t", module="sanmatrix") as run:
        wait_for(lambda: run.poll() is not None or (project.root / "reported").exists())
        run.send_signal(signal.SIGINT)
        assert "before the interrupt: signed-integer-overflow at t.c:1" in run.stdout.read()
    assert project.record().status == "error"

import errno
import shutil
import subprocess
import sys

import pytest

from sanmatrix import locks
from sanmatrix.errors import ToolError
from sanmatrix.toolchain.store import Store
from support import child_environment

pytestmark = pytest.mark.quick

# It stops half way through the install, until its input ends.
INSTALLER = """
import sys
from sanmatrix.toolchain.store import Store
def install(folder):
    (folder / "half").write_text("x")
    print("half way", flush=True)
    sys.stdin.read()
    (folder / "tool").write_text("theirs")
Store(lambda event: None).ensure("tool", "the tool", install)
"""


def fill(folder):
    (folder / "tool").write_text("ours")


@pytest.fixture
def other_run(store):
    argv, pipe = [sys.executable, "-c", INSTALLER], subprocess.PIPE
    with subprocess.Popen(argv, env=child_environment(), stdin=pipe, stdout=pipe) as child:
        assert child.stdout.readline().strip() == b"half way"
        yield child


def test_a_second_run_waits_and_shares_the_install(other_run):
    notes = []

    def let_it_finish(note):
        notes.append(note.text)
        other_run.stdin.close()

    folder = Store(let_it_finish).ensure("tool", "the tool", fill)
    assert (folder / "tool").read_text() == "theirs"
    assert notes == ["waiting for another run that uses the tool"]


def test_a_killed_install_is_not_taken_for_a_whole_one(store, other_run):
    other_run.kill()
    other_run.wait()
    assert store.find("tool") is None
    folder = store.ensure("tool", "the tool", fill)
    assert (folder / "tool").read_text() == "ours"
    assert not (folder / "half").exists()


@pytest.mark.parametrize("name", ["tool", ".sanmatrix-installed.json"])
@pytest.mark.parametrize("left", [None, "", "[]"])
def test_a_damaged_install_is_redone(store, events, name, left):
    path = store.ensure("tool", "the tool", fill) / name
    path.unlink()
    if left is not None:
        path.write_text(left)
    assert (store.ensure("tool", "the tool", fill) / "tool").read_text() == "ours"
    assert "the cached copy is incomplete" in events[-1].text


def test_a_warm_cache_takes_no_lock_and_writes_nothing(store, monkeypatch):
    def stamps():
        return {path: path.stat().st_mtime_ns for path in store.folder.rglob("*")}

    folder, before = store.ensure("tool", "the tool", fill), stamps()
    monkeypatch.setattr(locks, "held", lambda *_: pytest.fail("it took a lock"))
    assert store.ensure("tool", "the tool", lambda _: pytest.fail("it installed")) == folder
    assert stamps() == before


def test_an_install_counts_under_another_spelling_of_its_path_but_not_as_a_copy(store, monkeypatch):
    store.ensure("tool", "the tool", fill)
    monkeypatch.setenv("SANMATRIX_CACHE", str(store.folder / "tools" / ".."))
    assert Store(store.emit).find("tool")
    copy = shutil.copytree(store.folder, store.folder.with_name("copy"))
    monkeypatch.setenv("SANMATRIX_CACHE", str(copy))
    assert Store(store.emit).find("tool") is None


def test_a_full_disk_is_one_line_and_the_part_is_removed(store):
    def overflow(folder):
        fill(folder)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ToolError, match=r"^cannot install .*No space left.*SANMATRIX_CACHE.*$"):
        store.ensure("tool", "the tool", overflow)
    assert not (store.folder / "tools" / "tool").exists()


def test_a_cache_that_cannot_be_written_is_one_line(store):
    # Permissions would not stop root.
    store.folder.write_text("a file in the folder's place")
    with pytest.raises(ToolError, match=r"^cannot install the tool .*SANMATRIX_CACHE.*$"):
        store.ensure("tool", "the tool", fill)


def test_a_cache_path_that_linkers_cannot_take_is_refused(store, monkeypatch):
    monkeypatch.setenv("SANMATRIX_CACHE", str(store.folder / "a,b"))
    with pytest.raises(ToolError, match='has a "," in its path'):
        Store(store.emit).ensure("tool", "the tool", fill)

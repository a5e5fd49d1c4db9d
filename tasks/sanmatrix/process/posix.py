"""Process trees on Linux and macOS: a session of their own, and a mark for those who leave it."""

from __future__ import annotations

import contextlib
import ctypes
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from sanmatrix.process.snapshot import family

assert sys.platform != "win32"

_MARK = "SANMATRIX_TREE"
_OURS = secrets.token_hex(8)
_PR_SET_CHILD_SUBREAPER = 36

# Runs beside us and kills the groups that are still listed when our end of its pipe closes.
# It is the only clean-up that survives a SIGKILL to this process. Where there is a /proc, it also
# finds, by the start that all our marks share, those who left their group or were not yet listed.
# A line of 0 says that we end in good order.
_GUARDIAN = """
import os, select, sys
groups, rest, hang_up = set(), b"", select.poll()
hang_up.register(0, 0)
while block := os.read(0, 1 << 16):
    *lines, rest = (rest + block).split(b"\\n")
    for line in lines:
        (groups.add if int(line) >= 0 else groups.discard)(abs(int(line)))
    hang_up.poll(200)  # Waking for every line would take time from the programs.
for group in groups - {0}:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
search = groups != {0} and os.path.isdir("/proc")
for pid in filter(str.isdigit, os.listdir("/proc") if search else ()):
    try:
        with open(f"/proc/{pid}/environ", "rb") as stream:
            if any(entry.startswith(sys.argv[1].encode()) for entry in stream.read().split(b"\\0")):
                os.kill(int(pid), 9)
    except OSError:
        pass
"""
_guardian: subprocess.Popen[bytes] | None = None
_roots: set[int] = set()


def _tell_guardian(group: int) -> None:
    if _guardian is not None and _guardian.stdin is not None:
        with contextlib.suppress(OSError, ValueError):
            _guardian.stdin.write(b"%d\n" % group)


def _children() -> set[int]:
    """Return our children, with the orphans that `adopting` gave us."""
    try:
        listed = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
        return set(map(int, listed.split()))
    except OSError:
        return {child.pid for child in psutil.Process().children()}


def _kill_with_descendants(pid: int) -> None:
    for member in family(pid):
        with contextlib.suppress(psutil.Error):
            member.kill()


def _set_subreaper(on: bool) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(on), 0, 0, 0)


@contextlib.contextmanager
def adopting() -> Iterator[None]:
    """Adopt orphaned descendants (on Linux), and kill those that are left at the end."""
    global _guardian
    before = _children()
    _set_subreaper(True)
    _guardian = guardian = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _GUARDIAN, f"{_MARK}={_OURS}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    _roots.add(guardian.pid)
    try:
        yield
    finally:
        _tell_guardian(0)
        _guardian = None
        guardian.communicate()
        _roots.discard(guardian.pid)
        while strays := _children() - before - _roots:
            for pid in strays:
                _kill_with_descendants(pid)
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)
            before |= strays
        _set_subreaper(False)


class PosixTree:
    """A child and everything that it starts."""

    def __init__(self, argv: list[str], env: dict[str, str], **options: Any) -> None:
        self._mark = _OURS + secrets.token_hex(8)
        self._lock = threading.Lock()
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            argv, env={**env, _MARK: self._mark}, start_new_session=True, **options
        )
        _roots.add(self.process.pid)
        _tell_guardian(self.process.pid)

    def _escaped(self) -> list[int]:
        """Return the orphans of this tree that left its process group."""
        found = []
        for pid in _children() - _roots if sys.platform == "linux" else ():
            with contextlib.suppress(psutil.Error, OSError):
                if psutil.Process(pid).environ().get(_MARK) == self._mark:
                    found.append(pid)
        return found

    def survivors(self) -> bool:
        """Say whether a descendant still runs. Ask only after waiting for the child itself."""
        with contextlib.suppress(ChildProcessError):
            # A dead orphan stays in the group until it is reaped.
            while os.waitpid(-self.process.pid, os.WNOHANG)[0]:
                pass
        try:
            os.killpg(self.process.pid, 0)
        except (ProcessLookupError, PermissionError):
            return bool(self._escaped())
        return True

    def members(self) -> list[psutil.Process]:
        """Return its processes that still run, parents first."""
        tops = self._escaped()
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                tops += [pid] if pid and os.getpgid(pid) == self.process.pid else []
        found: dict[int, psutil.Process] = {}
        for pid in sorted(tops, key=lambda pid: pid != self.process.pid):
            if pid not in found:
                found |= {member.pid: member for member in family(pid)}
        return list(found.values())

    def ask_to_end(self) -> None:
        """Send SIGTERM and wait a second, so that make can delete a half-written file."""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.wait(1)

    def kill(self) -> None:
        with self._lock:
            if self.process.returncode is None:
                _kill_with_descendants(self.process.pid)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            for pid in self._escaped():
                _kill_with_descendants(pid)

    def close(self) -> None:
        _roots.discard(self.process.pid)
        _tell_guardian(-self.process.pid)

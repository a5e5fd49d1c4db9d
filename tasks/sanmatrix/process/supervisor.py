"""Knows every running child, so that Ctrl-C, SIGTERM or a lost parent can stop them all."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import psutil

from sanmatrix.errors import StoppedError

if sys.platform == "win32":
    from sanmatrix.process.windows import WindowsTree as Tree
    from sanmatrix.process.windows import adopting
else:
    from sanmatrix.process.posix import PosixTree as Tree
    from sanmatrix.process.posix import adopting

__all__ = ["Tree", "started", "stopped", "stopping", "supervised", "time_limit"]

stopping = threading.Event()
_trees: set[Tree] = set()
_active = threading.Lock()


@contextlib.contextmanager
def started(argv: list[str], env: dict[str, str], **options: Any) -> Iterator[Tree]:
    if stopping.is_set():
        raise StoppedError("interrupted")
    tree = Tree(argv, env, **options)
    _trees.add(tree)
    try:
        yield tree
    except BaseException:
        tree.kill()
        tree.process.wait()
        raise
    finally:
        _trees.discard(tree)
        tree.close()


def _stop_all() -> None:
    stopping.set()
    for tree in list(_trees):
        tree.kill()


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """Kill every child, and refuse new ones while the block runs."""
    interrupted = stopping.is_set()
    _stop_all()
    try:
        yield
    finally:
        if not interrupted:
            stopping.clear()


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[threading.Event]:
    """Leave the block when its time is up, at its next child. The event says that this happened."""
    expired = threading.Event()

    def expire() -> None:
        if not stopping.is_set():
            expired.set()
            _stop_all()

    timer = threading.Timer(seconds, expire)
    timer.start()
    try:
        yield expired
    except StoppedError:
        if not expired.is_set():
            raise
    finally:
        timer.cancel()
        timer.join()
        if expired.is_set():
            stopping.clear()


def _interrupt(_signal: int, _frame: object) -> None:
    # A second signal must not break off the clean-up that the first one started.
    if not stopping.is_set():
        stopping.set()
        raise KeyboardInterrupt


def _watch(parent: int, over: threading.Event) -> None:
    while not over.wait(0.1):
        with contextlib.suppress(psutil.Error):
            if psutil.Process().ppid() == parent and psutil.pid_exists(parent):
                continue
        signal.raise_signal(signal.SIGTERM)
        return


@contextlib.contextmanager
def supervised(parent: int | None = None) -> Iterator[None]:
    """Turn termination signals, and the end of `parent`, into KeyboardInterrupt.

    When the block ends, no process that was started in it is left.
    """
    if not _active.acquire(blocking=False):
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.callback(_active.release)
        stack.callback(stopping.clear)
        if threading.current_thread() is threading.main_thread():
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                number = getattr(signal, name, None)
                # nohup ignores SIGHUP on purpose.
                if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                    stack.callback(signal.signal, number, signal.signal(number, _interrupt))
        stack.enter_context(adopting())
        stack.callback(_stop_all)
        if parent is not None:
            over = threading.Event()
            stack.callback(over.set)
            threading.Thread(target=_watch, args=(parent, over), daemon=True).start()
        yield

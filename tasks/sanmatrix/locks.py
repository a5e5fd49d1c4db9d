"""Locks between processes. The system frees one when its holder dies."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

import filelock

from sanmatrix.events import Listener, Note


@contextlib.contextmanager
def held(path: Path, what: str, emit: Listener) -> Iterator[None]:
    """Hold the lock at `path`, saying so if another run has `what` first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path)
    try:
        holding = lock.acquire(timeout=0)
    except filelock.Timeout:
        emit(Note(f"waiting for another run that uses {what}"))
        holding = lock.acquire()
    with holding:
        yield


def is_held(path: Path) -> bool:
    try:
        with filelock.FileLock(path, timeout=0):
            return False
    except filelock.Timeout:
        return True

"""Moves a child's output into memory or a sink, while waiting for it to end."""

from __future__ import annotations

import contextlib
import os
import selectors
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import IO

Sink = Callable[[bytes], object]


def by_line(take: Callable[[str], object]) -> Sink:
    """Return a sink that hands on each whole line, without its end."""
    pending = b""

    def sink(block: bytes) -> None:
        nonlocal pending
        *lines, pending = (pending + block).split(b"\n")
        for line in lines:
            take(line.decode(errors="replace").rstrip("\r"))

    return sink


class Stream:
    """One pipe. What does not go to a sink is kept, up to the limit."""

    def __init__(self, pipe: IO[bytes] | None, sink: Sink | None, limit: int) -> None:
        assert pipe is not None
        self.pipe, self._sink, self._limit = pipe, sink, limit
        self.data = bytearray()
        self.size = 0
        self.failure: Exception | None = None

    def read(self) -> bool:
        """Take one block. False at the end of the pipe."""
        block = os.read(self.pipe.fileno(), 1 << 16)
        self.size += len(block)
        if self._sink is None:
            self.data += block[: self._limit - len(self.data)]
        elif block and self.failure is None:
            try:
                self._sink(block)
            except Exception as failure:
                self.failure = failure
        return bool(block)


class _Threads:
    """Waits and reads in threads, since Windows cannot poll a pipe, nor macOS a process."""

    def __init__(self, child: subprocess.Popen[bytes], streams: Sequence[Stream]) -> None:
        self._waiter = threading.Thread(target=child.wait, daemon=True)
        self._readers = [
            threading.Thread(target=self._drain, args=[s], daemon=True) for s in streams
        ]
        for thread in (self._waiter, *self._readers):
            thread.start()

    @staticmethod
    def _drain(stream: Stream) -> None:
        with stream.pipe:
            while stream.read():
                pass

    def exited(self, seconds: float) -> bool:
        """Return whether the child ends within that time."""
        self._waiter.join(seconds)
        return not self._waiter.is_alive()

    def drained(self, seconds: float) -> bool:
        """Return whether both pipes close within that time."""
        for reader in self._readers:
            reader.join(seconds)
        return not any(reader.is_alive() for reader in self._readers)


class _Polled:
    """Polls, on Linux. Three threads for each child would take most of the harness's own time."""

    def __init__(
        self, child: subprocess.Popen[bytes], streams: Sequence[Stream], pidfd: int
    ) -> None:
        self._child, self._streams = child, streams
        self._selector = selectors.PollSelector()  # type: ignore[attr-defined, unused-ignore]
        self._selector.register(pidfd, selectors.EVENT_READ)
        for stream in streams:
            self._selector.register(stream.pipe, selectors.EVENT_READ, stream)

    def _until(self, done: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                if key.data is None:
                    self._selector.unregister(key.fileobj)
                    self._child.wait()
                elif not key.data.read():
                    self._selector.unregister(key.fileobj)
                    key.data.pipe.close()
        return done()

    def exited(self, seconds: float) -> bool:
        return self._until(lambda: self._child.returncode is not None, seconds)

    def drained(self, seconds: float) -> bool:
        return self._until(lambda: all(stream.pipe.closed for stream in self._streams), seconds)


Pump = _Threads | _Polled


def _pidfd(pid: int) -> int | None:
    try:
        return int(getattr(os, "pidfd_open")(pid))  # noqa: B009
    except (AttributeError, OSError):
        return None


@contextlib.contextmanager
def pumping(child: subprocess.Popen[bytes], streams: Sequence[Stream]) -> Iterator[Pump]:
    pidfd = _pidfd(child.pid)
    if pidfd is None:
        yield _Threads(child, streams)
        return
    try:
        yield _Polled(child, streams, pidfd)
    finally:
        os.close(pidfd)
        for stream in streams:
            stream.pipe.close()

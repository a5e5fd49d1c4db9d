"""Runs a tool by forking a copy that is loaded already. Loading is 40% of a small job of clang's.

Only a success or a timeout is taken from a fork. Anything else is left to the plain way, so this
can change how long a build takes and nothing more. The other side is `native/forkserver`.
"""

from __future__ import annotations

import contextlib
import os
import selectors
import socket
import struct
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from sanmatrix.errors import StoppedError
from sanmatrix.process.pump import Stream
from sanmatrix.process.runner import OUTPUT_LIMIT, Ending, Finished
from sanmatrix.process.supervisor import started, stopping

_TICK = 0.05


class _Server:
    def __init__(self, library: Path, tool: str, cwd: Path, env: Mapping[str, str]) -> None:
        with contextlib.ExitStack() as stack:
            self._link, theirs = socket.socketpair()
            stack.enter_context(self._link)
            ours = {"LD_PRELOAD": str(library), "SANMATRIX_FORK_LINK": str(theirs.fileno())}
            pipes = {
                "stdin": subprocess.DEVNULL,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.PIPE,
            }
            with theirs:
                # A tool that takes no preloaded library prints its version and is gone.
                self._tree = stack.enter_context(
                    started(
                        [tool, "--version"],
                        {**env, **ours},
                        cwd=cwd,
                        pass_fds=[theirs.fileno()],
                        **pipes,
                    )
                )
            stack.enter_context(self._tree.process)
            stack.callback(self._tree.kill)
            self.close = stack.pop_all().close

    def run(self, words: Sequence[str], timeout: float) -> Finished | None:
        """Run one job. Return None if the server is of no further use."""
        request = os.fsencode("\0".join([*words, ""]))
        child, start = self._tree.process, time.monotonic()
        out, err = (Stream(pipe, None, OUTPUT_LIMIT) for pipe in (child.stdout, child.stderr))
        self._link.sendall(struct.pack("I", len(request)) + request)
        with selectors.DefaultSelector() as selector:
            selector.register(self._link, selectors.EVENT_READ)
            for stream in (out, err):
                selector.register(stream.pipe, selectors.EVENT_READ, stream)
            # The status comes last, so the output is whole once nothing else is ready.
            while (ready := [key.data for key, _ in selector.select(_TICK)]) != [None]:
                if stopping.is_set():
                    raise StoppedError("interrupted")
                if time.monotonic() - start > timeout:
                    return Finished(code=-9, ending=Ending.TIMEOUT, stderr=bytes(err.data))
                if not all(stream.read() for stream in ready if stream):
                    return None
                if out.size + err.size > OUTPUT_LIMIT:
                    return None
        if len(status := self._link.recv(4)) != 4:
            return None
        return Finished(
            code=os.waitstatus_to_exitcode(struct.unpack("i", status)[0]),
            stdout=bytes(out.data),
            stderr=bytes(err.data),
            seconds=time.monotonic() - start,
        )


class Forker:
    """Keeps one server for each of the `tools` and each thread that calls it at the same time."""

    def __init__(self, library: Callable[[], Path | None], tools: Collection[Path]) -> None:
        self._library, self._tools = library, set(map(str, tools))
        self._idle: dict[object, list[_Server]] = {}
        self._lock = threading.Lock()

    def run(
        self, argv: Sequence[str | Path], cwd: Path, env: Mapping[str, str], timeout: float
    ) -> Finished | None:
        """Run a tool by forking it. Return None unless that succeeded or timed out."""
        words = list(map(str, argv))
        if words[0] not in self._tools or "LD_PRELOAD" in env or "\0" in "".join(words):
            return None
        if not (library := self._library()):
            return None
        with self._lock:
            idle = self._idle.setdefault((words[0], cwd, *env.items()), [])
            server = idle.pop() if idle else None
        done = None
        try:
            with contextlib.suppress(OSError, ValueError):
                server = server or _Server(library, words[0], cwd, env)
                done = server.run(words, timeout)
        finally:
            if server and done and done.ending is Ending.EXITED:
                idle.append(server)
            elif server:
                server.close()
        if done is None:
            self._tools.discard(words[0])
        return done if done and (done.ok or done.ending is Ending.TIMEOUT) else None

    def close(self) -> None:
        for idle in self._idle.values():
            while idle:
                idle.pop().close()

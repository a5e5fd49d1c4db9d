"""Drives an existing reducer: a file and a predicate go in, and the best result comes out.

The reducer's test is a small script that asks this process. So a predicate keeps its tools loaded
between candidates, and the best result is ours to keep, however the reducer ends.
"""

from __future__ import annotations

import contextlib
import hashlib
import shlex
import shutil
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from sanmatrix import process
from sanmatrix.errors import EvidenceError, SanmatrixError, ToolError, UnsupportedError, abridged
from sanmatrix.events import Progress
from sanmatrix.process import Ending
from sanmatrix.toolchain.reducers import DROPS_BODIES, Reducer
from sanmatrix.workspace import Workspace

# Whether a file still has the bug.
Predicate = Callable[[Path], bool]
Mend = Callable[[bytes], bytes]

_SCRIPT = "test.sh"
_CLIENT = """\
import _socket, sys
with open(sys.argv[2], "rb") as candidate:
    link = _socket.socket(_socket.AF_UNIX)
    link.connect(sys.argv[1])
    link.sendall(candidate.read())
link.shutdown(_socket.SHUT_WR)
sys.exit(link.recv(1) != b"y")
"""


def _lines(data: bytes) -> int:
    return len(data.splitlines())


class _Judge:
    """Tries candidates under the input's own name, and keeps the smallest that holds."""

    def __init__(self, predicate: Predicate, result: Path, space: Workspace):
        self._predicate, self._result, self._space = predicate, result, space
        self._lock = threading.Lock()
        self.answers: dict[bytes, bool] = {}
        self.best: bytes | None = None
        # What kept the predicate from giving an answer. That is no verdict on a candidate.
        self.failure: Exception | None = None

    def __call__(self, data: bytes) -> bool:
        key = hashlib.sha256(data).digest()
        if key not in self.answers:
            path = self._space.new_scratch() / self._result.name
            try:
                path.write_bytes(data)
                self.answers[key] = self._predicate(path)
            finally:
                shutil.rmtree(path.parent, ignore_errors=True)
        with self._lock:
            if self.answers[key] and (self.best is None or len(data) <= len(self.best)):
                self.best = data
                (partial := self._result.with_name(f".{self._result.name}")).write_bytes(data)
                partial.replace(self._result)
        return self.answers[key]


@contextlib.contextmanager
def _served(judge: _Judge, folder: Path, name: str, mend: Mend | None) -> Iterator[None]:
    """Serve a script that tests its argument, or else the file `name` in its folder."""
    if sys.platform == "win32":
        raise UnsupportedError("reducing needs Linux or macOS")

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            holds = False
            try:
                data = self.rfile.read()
                holds = judge(mend(data) if mend else data)
            except (SanmatrixError, OSError) as error:
                judge.failure = error
            # A reducer kills the tests whose answer it no longer needs.
            with contextlib.suppress(OSError):
                self.wfile.write(b"y" if holds else b"n")

    address, script = str(folder / "s"), folder / _SCRIPT
    client = shlex.join([sys.executable, "-I", "-S", "-c", _CLIENT, address])
    script.write_text(f'#!/bin/sh\n[ $# = 0 ] && set -- {shlex.quote(name)}\nexec {client} "$1"\n')
    script.chmod(0o755)
    with socketserver.ThreadingUnixStreamServer(address, Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            Path(address).unlink()


def reduce(
    source: Path,
    predicate: Predicate,
    result: Path,
    *,
    reducer: Reducer,
    space: Workspace,
    seconds: float,
    refill: Mend | None = None,
) -> str:
    """Shrink a copy of `source`, and say how that went. `result` holds the best file so far.

    Raises `EvidenceError` if the predicate does not hold for `source` itself. The predicate
    is called from several threads. `refill` gives bodies back to the functions that lost theirs.
    """
    original, start = source.read_bytes(), time.monotonic()
    result.parent.mkdir(parents=True, exist_ok=True)
    judge = _Judge(predicate, result, space)
    if not judge(original):
        raise EvidenceError("the bug does not show again in a copy of the original")
    folder = space.new_scratch()
    (work := folder / "work").mkdir()
    copy = work / f"input{result.suffix}"

    def show(_members: object) -> bool:
        if judge.failure:
            raise judge.failure
        amount = f"{_lines(judge.best or b'')} lines after {len(judge.answers)} tries"
        passed = min(int(time.monotonic() - start), int(seconds))
        space.emit(Progress(f"reducing {result.name}", passed, max(int(seconds), 1), amount))
        return False

    for argv in reducer.rounds(folder / _SCRIPT, copy, space.jobs):
        copy.write_bytes(judge.best or original)
        with _served(judge, folder, copy.name, refill if DROPS_BODIES in argv else None):
            done = process.run(
                argv,
                cwd=work,
                env={**space.env, "TMPDIR": str(folder)},
                timeout=seconds - (time.monotonic() - start),
                output_limit=1 << 30,
                watch=show,
            )
        if done.ending is Ending.TIMEOUT:
            break
    said = f"{_lines(original)} lines to {_lines(judge.best or b'')}, in {len(judge.answers)} tries"
    if done.ending is Ending.TIMEOUT:
        return f"{said}; stopped at the time limit of {seconds:g} s"
    failure = f"{reducer.name} failed: {done.how}"
    if not done.ok and judge.best == original:
        raise ToolError(f"{failure}\n{abridged(done.text.splitlines())}")
    return said if done.ok else f"{said}; {failure}"

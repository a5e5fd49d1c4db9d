"""Runs one child to its end, under limits of time, output and memory."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import psutil

from sanmatrix.errors import StoppedError, ToolError
from sanmatrix.facts.units import signal_name
from sanmatrix.process import snapshot
from sanmatrix.process.pump import Pump, Sink, Stream, pumping
from sanmatrix.process.supervisor import Tree, started, stopping

OUTPUT_LIMIT = 8 << 20
_TICK = 0.05
# It is given a way to list the processes of a run, and says whether to stop that.
Watch = Callable[[Callable[[], list[psutil.Process]]], bool]


class Ending(Enum):
    EXITED = "exited"
    TIMEOUT = "timeout"
    # The child exited, but a descendant had to be killed.
    OUTLIVED = "outlived"
    OUTPUT_LIMIT = "output limit"
    MEMORY_LIMIT = "memory limit"
    # Whoever watched it had seen enough.
    STOPPED = "stopped"


@dataclass(frozen=True, kw_only=True)
class Finished:
    code: int
    pid: int = 0
    ending: Ending = Ending.EXITED
    stdout: bytes = b""
    stderr: bytes = b""
    seconds: float = 0.0
    # What still ran when its time was up, if that was asked for.
    running: tuple[snapshot.Running, ...] = ()

    @property
    def ok(self) -> bool:
        return self.code == 0 and self.ending in (Ending.EXITED, Ending.OUTLIVED)

    @property
    def crashed(self) -> bool:
        """Whether a signal ended it or, on Windows, an exception."""
        return self.code < 0 or self.code >= 0x80000000

    @property
    def how(self) -> str:
        """Its exit code or signal, in words."""
        if not self.crashed:
            return f"exit code {self.code}"
        if self.code > 0:
            return f"ended by exception {self.code:#x}"
        return f"ended by {signal_name(-self.code)}"

    @property
    def text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.text[-8000:].strip().splitlines()[-lines:])


def run(
    argv: Sequence[str | Path],
    *,
    timeout: float,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: Path | None = None,
    stdout: Sink | None = None,
    stderr: Sink | None = None,
    merged: bool = False,
    output_limit: int = OUTPUT_LIMIT,
    memory_limit: int | None = None,
    linger: float = 0.0,
    watch: Watch | None = None,
    snapshots: bool = False,
) -> Finished:
    """Run `argv` and return how it ended. Nothing that it started is left running.

    Output goes to a sink if one is given. Descendants may go on for `linger` seconds after the
    child, within the timeout. `watch` is called about every 50 ms. If
    `merged`, stderr counts as stdout.
    """
    words = [os.fspath(word) for word in argv]
    environment = dict(os.environ if env is None else env)
    words[0] = _locate(words[0], environment, cwd)
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(stdin.open("rb")) if stdin else subprocess.DEVNULL
        pipes = {"stdin": source, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        pipes |= {"stderr": subprocess.STDOUT} if merged else {}
        start = time.monotonic()
        try:
            tree = stack.enter_context(started(words, environment, cwd=cwd, **pipes))
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            if cwd is not None and not cwd.is_dir():
                cause = f"the folder {cwd} does not exist"
            raise ToolError(f"cannot run {words[0]}: {cause}") from error
        out = Stream(tree.process.stdout, stdout, output_limit)
        err = Stream(tree.process.stderr or tree.process.stdout, stderr, output_limit)
        pump = stack.enter_context(pumping(tree.process, (out,) if merged else (out, err)))
        if sys.platform != "win32":
            # This comes while its pipes are still open.
            stack.push(lambda error, *_: tree.ask_to_end() if error is KeyboardInterrupt else None)

        def breach() -> Ending | None:
            if stopping.is_set():
                raise StoppedError("interrupted")
            if failure := out.failure or err.failure:
                raise failure
            if out.size + err.size > output_limit:
                return Ending.OUTPUT_LIMIT
            # The program may be a script around the one that grows.
            if memory_limit and resident_bytes(tree.process.pid) > memory_limit:
                return Ending.MEMORY_LIMIT
            return None

        ending = None
        while ending is None and not pump.exited(_TICK):
            ending = Ending.TIMEOUT if time.monotonic() - start > timeout else breach()
            if ending is None and watch and watch(tree.members):
                ending = Ending.STOPPED
                if sys.platform != "win32":
                    tree.ask_to_end()
        if ending is None:
            until = min(time.monotonic() + linger, start + max(timeout, _TICK))
            ending = _await_descendants(tree, pump, until, breach, with_pipes=bool(linger))
        seconds = time.monotonic() - start
        late = ending is Ending.TIMEOUT or (ending is Ending.OUTLIVED and linger >= timeout)
        running = snapshot.take(tree.members()) if snapshots and late else ()
        if ending is not None:
            tree.kill()
            while not pump.exited(_TICK):
                tree.kill()
            _await_descendants(tree, pump, time.monotonic() + 1, lambda: None, with_pipes=False)
        pump.drained(1)
        return Finished(
            code=tree.process.wait(),
            pid=tree.process.pid,
            ending=breach() or ending or Ending.EXITED,
            stdout=bytes(out.data),
            stderr=bytes(err.data),
            seconds=seconds,
            running=running,
        )


def hand_over(argv: Sequence[str | Path]) -> int:
    """Run a program that talks with the user. Ctrl-C is its own until it ends."""
    before = signal.signal(signal.SIGINT, lambda number, frame: None)
    try:
        return subprocess.call(argv)
    finally:
        signal.signal(signal.SIGINT, before)


def _await_descendants(
    tree: Tree, pump: Pump, until: float, breach: Callable[[], Ending | None], *, with_pipes: bool
) -> Ending | None:
    # An open pipe gives away a descendant that left both the process group and the environment.
    drained = pump.drained(_TICK if with_pipes else 0)
    while tree.survivors() or (with_pipes and not drained):
        if ending := Ending.OUTLIVED if time.monotonic() > until else breach():
            return ending
        if drained := pump.drained(0.005):
            time.sleep(0.005)
    return None


def _locate(program: str, env: Mapping[str, str], cwd: Path | None) -> str:
    """Find a program by the child's PATH and folder. Windows would search our own."""
    if os.path.dirname(program):
        return os.path.join(cwd.absolute() if cwd else "", program)
    return shutil.which(program, path=env.get("PATH")) or program


def resident_bytes(pid: int) -> int:
    """Return the resident memory of a process and its descendants, or 0 if it is gone."""
    total = 0
    for member in snapshot.family(pid):
        with contextlib.suppress(psutil.Error):
            total += member.memory_info().rss
    return total

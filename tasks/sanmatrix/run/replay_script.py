"""Runs a kept program again as it was run, and prints the sanitizer's report.

    python replay.py                 run it
    python replay.py --debug         start it under gdb or lldb, and stop at the report
    python replay.py strace -f       run it under another command, with no time limit

It reads replay.json beside it, and needs only Python.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

# Every LLVM sanitizer calls the first when it has printed a report, with the stack still in place.
_STOPS = ("__sanitizer_report_error_summary", "__unionsan_on_report")


def for_a_debugger(env: dict[str, str]) -> dict[str, str]:
    """Return `env` with reports on the terminal, and without LSan, which gdb breaks."""
    more = ":log_path=stderr:detect_leaks=0"
    return {name: value + more * name.endswith("SAN_OPTIONS") for name, value in env.items()}


def debugger(argv: list[str], stdin: Path | None) -> list[str] | None:
    """Return a command that runs `argv` as far as its first report or signal."""
    order = ("lldb", "gdb") if sys.platform == "darwin" else ("gdb", "lldb")
    name = next(filter(shutil.which, order), None)
    if name == "gdb":
        # The sanitizers cope with address randomisation. Not every container lets gdb end it.
        steps = ["set breakpoint pending on", "set disable-randomization off"]
        steps += [f"break {function}" for function in _STOPS]
        steps.append(
            f"run {shlex.join(argv[1:])}" + (f" < {shlex.quote(str(stdin))}" if stdin else "")
        )
        return ["gdb", "-q", *(word for s in [*steps, "bt"] for word in ("-ex", s)), argv[0]]
    if name == "lldb":
        steps = ["settings set target.disable-aslr false"]
        steps += [f"breakpoint set --name {function}" for function in _STOPS]
        steps.append("process launch" + (f" -i {shlex.quote(str(stdin))}" if stdin else ""))
        return ["lldb", *(word for step in steps for word in ("-o", step)), "--", *argv]
    return None


def main(prefix: list[str]) -> int:
    debug = prefix == ["--debug"]
    if prefix and prefix[0].startswith("-") and not debug:
        print(__doc__)
        return 2
    here = Path(__file__).resolve().parent
    plan = json.loads((here / "replay.json").read_bytes())
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        for name in ("work", "logs"):
            Path(scratch, name).mkdir()

        def local(text: str) -> str:
            return text.replace(plan["scratch"], scratch).replace(plan["folder"], str(here))

        source = None if prefix else subprocess.DEVNULL
        argv, stdin = list(map(local, plan["argv"])), here / "stdin" if plan["stdin"] else None
        env = {name: local(value) for name, value in plan["env"].items()}
        if debug:
            if not (command := debugger(argv, stdin)):
                print("replay: neither gdb nor lldb is on PATH. Install one.", file=sys.stderr)
                return 2
            signal.signal(signal.SIGINT, lambda number, frame: None)
            env = {**os.environ, **for_a_debugger(env)}
            return subprocess.call(command, cwd=local(plan["cwd"]), env=env)
        child = subprocess.Popen(
            [*prefix, *argv],
            cwd=local(plan["cwd"]),
            env={**os.environ, **env},
            stdin=stack.enter_context(stdin.open("rb")) if stdin else source,
            start_new_session=not prefix,
        )
        try:
            child.wait(None if prefix else plan["timeout"])
        except subprocess.TimeoutExpired:
            print(f"replay: still running after {plan['timeout']} s", file=sys.stderr)
        finally:
            if sys.platform != "win32" and not prefix:
                with contextlib.suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)
            child.kill()
        logs = [
            path.read_bytes() for path in sorted(Path(scratch, "logs").rglob("*")) if path.is_file()
        ]
        sys.stderr.buffer.write(b"".join(logs))
        reported = any(re.search(rb"SUMMARY: |<error>|Error #\d", log) for log in logs)
        return 1 if child.wait() < 0 else child.returncode or int(reported)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Runs a kept program again as it was run, and prints the sanitizer's report.

    python replay.py                 run it
    python replay.py gdb --args      run it under another command, with no time limit

It reads replay.json beside it, and needs only Python.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def main(prefix: list[str]) -> int:
    if prefix and prefix[0].startswith("-"):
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
        child = subprocess.Popen(
            [*prefix, *map(local, plan["argv"])],
            cwd=local(plan["cwd"]),
            env={**os.environ, **{name: local(value) for name, value in plan["env"].items()}},
            stdin=stack.enter_context((here / "stdin").open("rb")) if plan["stdin"] else source,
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

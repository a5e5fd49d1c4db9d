"""Names the cause when a compiler breaks down, so that one bug in it is one entry."""

from __future__ import annotations

import re

# Each captures the words that tell one cause from another. The first that is found counts.
_SIGNS = {
    "LLVM cannot compile it": r"(?:LLVM ERROR|error in backend): (.+)",
    "an assertion failed": r"(\S+:\d+): .*(Assertion [`'].*' failed)",
    "it reached what cannot be": r"UNREACHABLE executed at (\S+?)!",
    "it panicked": r"panicked at (\S+:\d+)|^(?:thread \d+ )?panic: (.+)",
    "it raised an exception": r'^  File "(.+)", line (\d+).*\n(?: {4}.*\n)*(\w[\w.]*)',
    "its IR fails LLVM's verifier": r"^(\S.*)\n(?:[ !].*\n|ptr .*\n|\n)*error: .*the IR is broken",
}
_FRAME = re.compile(r"^ *#\d+ 0x\w+ (?:in )?(\w[^(\n]*)", re.MULTILINE)
_HANDLER = re.compile(
    r"Signal|PrintStackTrace|CrashRecovery|^(__|raise|abort|gsignal|pthread_kill)"
)
# What differs from one program, or one run, to the next.
_INCIDENTAL = re.compile(r"0x[0-9a-f]+:?|\bt\d+\b:?")


def cause(said: str, *, crashed: bool) -> str | None:
    """What a compiler that failed says of its own fault. None if it only rejected the program."""
    for how, sign in _SIGNS.items():
        if found := re.search(sign, said[-20_000:], re.MULTILINE):
            words = " ".join(filter(None, found.groups()))
            return f"{how}: {' '.join(_INCIDENTAL.sub('', words).split())[:200]}"
    frames = (name.strip() for name in _FRAME.findall(said) if not _HANDLER.search(name))
    inside = next(frames, None)
    return f"it crashed in {inside}" if inside else "it crashed" if crashed else None

"""What blame and reduction ask LLVM about a module's functions. See `plugin/functions.cpp`."""

from __future__ import annotations

import tempfile
from pathlib import Path

import msgspec

from sanmatrix import process
from sanmatrix.native import plugins
from sanmatrix.toolchain.toolbox import Toolbox


def _ask(tools: Toolbox, name: str, module: bytes, other: Path) -> bytes | None:
    """Return a pass's answer, or None if there is no plugin or the module is broken."""
    if not (plugin := plugins.for_ir(tools).path):
        return None
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "given.ll"), Path(folder, "answer")
        given.write_bytes(module)
        argv = [str(tools.llvm.tool("opt")), f"-load-pass-plugin={plugin}", f"-passes={name}"]
        argv += [f"-sanmatrix-other={other}", f"-sanmatrix-answer={answer}", "-disable-output"]
        done = process.run([*argv, str(given)], timeout=600)
        return answer.read_bytes() if done.ok else None


def changed(tools: Toolbox, before: Path, after: Path) -> list[str]:
    """Return the functions of `before` that are different in `after`, or gone."""
    answer = _ask(tools, "sanmatrix-changed", before.read_bytes(), after)
    return msgspec.json.decode(answer or b"[]", type=list[str])


def refilled(tools: Toolbox, original: Path, candidate: bytes) -> bytes:
    """Give each function that llvm-reduce took the body from a body that only returns.

    A program that calls a mere declaration does not link, so that reduction would never succeed.
    """
    return _ask(tools, "sanmatrix-refill", candidate, original) or candidate

"""A function's text, free of the numbers that edits elsewhere in its file change.

Stored suppressions hold a hash of this very text, so it must stay as it is.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from sanmatrix.llvm.module import Module


def _outside_strings(pattern: str, change: Callable[[str], str], text: str) -> str:
    return re.sub(f'{pattern}|"[^"]*"', lambda m: m[0] if m[0][0] == '"' else change(m[0]), text)


@functools.lru_cache(maxsize=8)
def _numbered(text: str) -> dict[str, str]:
    """What each `#1` and `!1` stands for."""
    groups = re.findall(r"(?m)^attributes (#\d+) = \{ (.*) \}$", text)
    plain = {number: re.sub(r' ?"[^"]*"(="[^"]*")?', "", words) for number, words in groups}
    return plain | dict(re.findall(r"(?m)^(!\d+) = (.*)$", text))


def portable(module: Module, name: str) -> str:
    numbered = _numbered(module.text)

    def spelled_out(number: str, depth: int = 3) -> str:
        # Metadata can refer to itself, so it is followed only so far.
        text = numbered.get(number, "") if depth else ""
        return _outside_strings(r"!\d+", lambda inner: spelled_out(inner, depth - 1), text)

    return _outside_strings(r"#\d+|!\d+| *; preds = .*", spelled_out, module.text_of(name))

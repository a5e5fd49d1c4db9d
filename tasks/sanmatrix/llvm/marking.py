"""Gives a module's functions the sanitizer's attribute, without which clang adds no checks.

The compiler wrapper loads this for each module, so it imports only the standard library.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

OFF = "disable_sanitizer_instrumentation"
_QUOTED = re.compile(r'"[^"]*"')
_GROUP = re.compile(r"^attributes #(\d+) = \{(.*)\}$", re.MULTILINE)
_DEFINE = re.compile(r'^define [^@]*@("[^"]*"|[^(]+)\((.*)$', re.MULTILINE)


def definitions_with(attribute: str, printed: str) -> dict[str, bool]:
    """For each function defined in IR as `opt` prints it, whether it has the attribute."""
    groups = {
        n for n, body in _GROUP.findall(printed) if attribute in _QUOTED.sub("", body).split()
    }
    return {
        name: not groups.isdisjoint(re.findall(r" #(\d+)", _QUOTED.sub("", rest)))
        for name, rest in _DEFINE.findall(printed)
    }


class Marked(NamedTuple):
    path: Path
    # The functions that their producer left without the attribute, or gave one of the others.
    unmarked: tuple[str, ...]
    switched_off: tuple[str, ...]
    optnone: tuple[str, ...]


def mark(opt: Callable[..., object], module: Path, attribute: str | None, to: Path) -> Marked:
    """Write the module to `to`, as text. `opt` runs LLVM's opt with the given words.

    This comes before optimisation: the other order loses most bugs and invents races.
    """
    opt("-S", str(module), "-o", str(to))
    text = to.read_text(encoding="utf-8", errors="replace")

    def having(name: str, value: bool = True) -> tuple[str, ...]:
        return tuple(each for each, has in definitions_with(name, text).items() if has is value)

    if attribute is None:
        return Marked(to, (), (), having("optnone"))
    # If some functions have it, the producer chose, and forcing would override its no_sanitize.
    if not (chose := having(attribute)):
        opt("-S", "-passes=forceattrs", f"-force-attribute={attribute}", str(to), "-o", str(to))
    return Marked(to, having(attribute, False) if chose else (), having(OFF), having("optnone"))

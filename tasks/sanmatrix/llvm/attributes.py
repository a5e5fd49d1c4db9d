"""Which functions of a module have an attribute."""

from __future__ import annotations

import re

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

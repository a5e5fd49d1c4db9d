"""Sorts and reads the flags that a task gives to clang."""

from __future__ import annotations

import re
from collections.abc import Iterable


def for_language(flags: Iterable[str], language: str) -> list[str]:
    """One task may mix languages, and clang refuses another language's `-std=`."""

    def fits(flag: str) -> bool:
        standard = re.match(r"--?std=", flag)
        return not standard or language == ("c++" if "++" in flag else "c")

    return list(filter(fits, flags))


def for_linker(flags: Iterable[str]) -> list[str]:
    """The flags that name libraries or speak to the linker."""
    kept: list[str] = []
    takes_value = False
    for flag in flags:
        if takes_value or re.match(
            r"-[lL]|-Wl,|-Xlinker|-framework|--sysroot|[^-].*\.(a|o|so)$", flag
        ):
            kept.append(flag)
        takes_value = flag in ("-l", "-L", "-Xlinker", "-framework", "--sysroot")
    return kept


def folders(flags: Iterable[str], options: str) -> list[str]:
    """The values of the flags that match `options`, joined (`-Idir`) or apart (`-I dir`)."""
    words = iter(flags)
    found = (re.fullmatch(f"(?:{options})=?(.*)", word) for word in words)
    return [flag[1] or next(words, "") for flag in found if flag]

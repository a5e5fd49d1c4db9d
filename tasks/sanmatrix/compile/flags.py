"""Sorts and reads the flags that a task gives to clang."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator


def for_language(flags: Iterable[str], language: str) -> list[str]:
    """Return the flags without another language's `-std=`, which clang would refuse."""

    def fits(flag: str) -> bool:
        standard = re.match(r"--?std=", flag)
        return not standard or language == ("c++" if "++" in flag else "c")

    return list(filter(fits, flags))


def _by_use(flags: Iterable[str]) -> Iterator[tuple[str, bool, bool]]:
    """Yield each flag, whether the link needs it, and whether compiling then needs it too."""
    before = ""
    for flag in flags:
        option = before if before in ("-l", "-L", "-Xlinker", "-framework", "--sysroot") else flag
        links = re.match(r"-[lL]|-Wl,|-Xlinker|-framework|--sysroot|[^-].*\.(a|o|so)$", option)
        yield flag, bool(links), option.startswith("--sysroot")
        before = flag


_WITH_VALUE = (
    *("-l", "-L", "-Xlinker", "-framework", "--sysroot"),
    *("-I", "-D", "-U", "-isystem", "-iquote", "-include", "-Xclang", "-mllvm"),
)


def apart(words: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each word, and whether it is a flag or a flag's value rather than a file."""
    before = ""
    for word in words:
        yield word, word.startswith("-") or before in _WITH_VALUE
        before = word


def for_linker(flags: Iterable[str]) -> list[str]:
    """Return the flags that name libraries or speak to the linker."""
    return [flag for flag, links, _ in _by_use(flags) if links]


def without_linker(flags: Iterable[str]) -> list[str]:
    return [flag for flag, links, everywhere in _by_use(flags) if everywhere or not links]


def for_compiler(flags: Iterable[str]) -> list[str]:
    """Return the flags that any call of clang can take: no linker's, and no `-std=`."""
    return without_linker(for_language(flags, "any"))


def folders(flags: Iterable[str], options: str) -> list[str]:
    """Return the values of the `options`, whether joined (`-Idir`) or apart (`-I dir`)."""
    words = iter(flags)
    found = map(re.compile(f"(?:{options})=?(.*)").fullmatch, words)
    return [flag[1] or next(words, "") for flag in found if flag]


def switching_off(flags: Iterable[str], sanitizer: str) -> str | None:
    """Return the flag that has the last word against one of clang's sanitizers, if one has."""
    found = None
    for flag in flags:
        option, _, value = flag.partition("=")
        if option == "-fsanitize" and sanitizer in value.split(","):
            found = None
        elif option == "-fno-sanitize" and {sanitizer, "all"} & {*value.split(",")}:
            found = flag
    return found


def planned(printed: bytes) -> list[list[str]]:
    """Return the commands that `clang -###` has printed."""
    lines = (line for line in os.fsdecode(printed).splitlines() if line.startswith(' "'))
    quoted = (re.findall(r'"((?:\\.|[^"\\])*)"', line) for line in lines)
    return [[re.sub(r"\\(.)", r"\1", word) for word in words] for words in quoted]

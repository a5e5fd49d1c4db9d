"""What a program says about itself: `sanmatrix:` comment lines, and the files beside it."""

from __future__ import annotations

import math
import re
import shlex
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.cases.discovery import SIBLINGS
from sanmatrix.errors import ConfigError, unknown
from sanmatrix.run.launch import Expectation
from sanmatrix.sanitizers.table import KINDS

# Any language's comment mark: punctuation other than a quote, with nothing else before it.
_LINE = re.compile(
    r"^[ \t]*(?:([^\w\s\"`]+)[ \t]*)?sanmatrix([ \t]*:|[ \t])[ \t]*(\S*)[ \t]?(.*)$",
    re.MULTILINE | re.IGNORECASE,
)
_CLOSERS = {"/*": "*/", "(*": "*)", "{-": "-}", "/+": "+/", "<!--": "-->", "*": "*/"}


def _exit(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 256):
        raise ValueError(f'"exit" needs a code from 0 to 255, got "{text}".')
    return int(text)


def _finding(text: str) -> str:
    # A misspelt kind is one that no sanitizer reports: the program would be skipped for ever.
    kind = re.sub(r"[\s_]+", "-", text.lower())
    if kind not in KINDS:
        raise ValueError(unknown("kind of finding", text, KINDS))
    return kind


def _timeout(text: str) -> float:
    if not (re.fullmatch(r"[0-9.]+", text) and 0 < float(text) < math.inf):
        raise ValueError(f'"timeout" needs a number of seconds, got "{text}".')
    return float(text)


def _nothing(text: str) -> bool:
    if text:
        raise ValueError(f'this directive takes no value, got "{text}".')
    return True


def _text(text: str) -> str:
    if not text:
        raise ValueError("this directive needs a value; for `skip`, the reason.")
    return text


_SINGLE: dict[str, Any] = {
    "exit": _exit,
    "finding": _finding,
    "compile-fail": str,
    "skip": _text,
    "ignore-stderr": _nothing,
    "cwd": _text,
    "serial": _nothing,
    "timeout": _timeout,
}
_REPEATED = ("args", "stdout", "stdin")


def parse(text: str, name: str) -> dict[str, Any]:
    """The fields of `Expectation` that the comment lines of `text` set."""
    values: dict[str, Any] = {}
    for found in _LINE.finditer(text) if "sanmatrix" in text.lower() else ():
        mark, colon, word, rest = found[1] or "", found[2], found[3], found[4]
        # Without the colon it may be prose about sanmatrix, unless a directive follows.
        if ":" not in colon and not (mark and word in (*_SINGLE, *_REPEATED)):
            continue
        for opener, closer in _CLOSERS.items():
            if mark.startswith(opener):
                word = word.removesuffix(closer)
                rest = re.sub(rf" ?{re.escape(closer)}\s*$", "", rest)
        key = word.replace("-", "_")
        try:
            if ":" not in colon:
                raise ValueError(f'a colon is missing: write "sanmatrix: {word}".')
            if word == "args":
                values[key] = (*values.get(key, ()), *shlex.split(rest))
            elif word in _REPEATED:
                values[key] = values.get(key, b"") + rest.encode() + b"\n"
            elif word not in _SINGLE:
                raise ValueError(unknown("directive", word, [*_SINGLE, *_REPEATED]))
            elif key in values:
                raise ValueError(f'"{word}" is given twice.')
            else:
                values[key] = _SINGLE[word](rest.strip())
        except ValueError as error:
            line = text.count("\n", 0, found.start()) + 1
            raise ConfigError(f"{name}:{line}: {error}") from None
    return values


def read(source: Path, name: str) -> Expectation:
    data = source.read_bytes()
    # Bitcode has no comments, but may hold any bytes.
    values = {} if data.startswith(b"BC\xc0\xde") else parse(files.decode(data), name)
    for key, suffix in zip(("stdout", "stdin"), SIBLINGS, strict=True):
        sibling = source.with_name(source.name + suffix)
        if sibling.exists() or sibling.is_symlink():
            if key in values:
                raise ConfigError(
                    f'{name}: it has both "{key}" lines and {sibling.name}. Keep one.'
                )
            values[key] = sibling.read_bytes()
    near_miss = source.with_suffix(".expected")
    if "stdout" not in values and near_miss.is_file():
        values["caveats"] = (
            "its output: NAME.expected is not read, only a file like a.c.expected",
        )
    return Expectation(**values)

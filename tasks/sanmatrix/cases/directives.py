"""What a program says about itself: `sanmatrix:` comment lines, and the files beside it."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.cases.discovery import SIBLINGS
from sanmatrix.errors import ConfigError, unknown
from sanmatrix.process import OUTPUT_LIMIT
from sanmatrix.run.launch import Expectation
from sanmatrix.sanitizers.table import kind_of_finding

# Any language's comment mark: punctuation other than a quote, with nothing else before it.
_LINE = re.compile(
    r"^[ \t]*(?:([^\w\s\"`]+)[ \t]*)?sanmatrix([ \t]*:|[ \t])[ \t]*(\S*)[ \t]?(.*)$",
    re.MULTILINE | re.IGNORECASE,
)
_ANYWHERE = re.compile(
    r"(?:([^\w\s\"`])|^[ \t]*\w+?)[ \t]*sanmatrix[ \t]*:[ \t]*(\w[\w-]*)", re.IGNORECASE
)
_CLOSERS = {"/*": "*/", "(*": "*)", "{-": "-}", "/+": "+/", "<!--": "-->", "*": "*/"}


def exit_code(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,3}", text) and int(text) < 256):
        raise ValueError(f'"exit" needs a code from 0 to 255, got "{text}".')
    return int(text)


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
    "exit": exit_code,
    "finding": kind_of_finding,
    "compile-fail": str,
    "skip": _text,
    "ignore-stderr": _nothing,
    "cwd": _text,
    "serial": _nothing,
    "timeout": _timeout,
}
_REPEATED = ("args", "stdout", "stdin")


def parse(text: str, name: str) -> dict[str, Any]:
    """Return the fields of `Expectation` that the comment lines of `text` set."""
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
                values[key] = values.get(key, b"") + rest.encode(errors="surrogateescape") + b"\n"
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


def _misplaced(text: str) -> Iterator[str]:
    for number, line in enumerate(text.split("\n") if "sanmatrix" in text.lower() else (), 1):
        found = _ANYWHERE.search(line)
        # An odd number of quotes before it puts it in a string.
        if not found or _LINE.match(line) or line.count('"', 0, found.start()) % 2:
            continue
        if found[1]:
            yield f"the directive in line {number} follows code. Give it a line of its own"
        elif found[2] in (*_SINGLE, *_REPEATED):
            yield (
                f"the directive in line {number} is not read, since its comment starts with a "
                "word. Start that with punctuation, as with Fortran's ! or *"
            )


def expected_output(path: Path, name: str) -> bytes:
    # In UTF-16 with CRLF, the file may be four times as long as the output.
    if path.stat().st_size <= 4 * OUTPUT_LIMIT:
        data = path.read_bytes()
        if len(data) <= OUTPUT_LIMIT + 1 or len(files.as_utf8(data)) <= OUTPUT_LIMIT + 1:
            return data
    raise ConfigError(
        f"{name}: {path.name} can never match, since a program may print {OUTPUT_LIMIT >> 20} MiB. "
        "Let it print a checksum."
    )


def text_of(source: Path) -> str:
    data = source.read_bytes()
    # Bitcode has no comments, but may hold any bytes. Other bytes, as of Latin-1, stay as they are.
    if data.startswith(files.BITCODE):
        return ""
    return files.as_utf8(data).decode(errors="surrogateescape")


def read(source: Path, name: str) -> Expectation:
    return Expectation(**stated(source, text_of(source), name))


def stated(source: Path, text: str, name: str) -> dict[str, Any]:
    """Return the fields of `Expectation` that the program's directives and its siblings set."""
    values = parse(text, name)
    for key, suffix in zip(("stdout", "stdin"), SIBLINGS, strict=True):
        sibling = source.with_name(source.name + suffix)
        if sibling.exists() or sibling.is_symlink():
            if key in values:
                raise ConfigError(
                    f'{name}: it has both "{key}" lines and {sibling.name}. Keep one.'
                )
            values[key] = (
                expected_output(sibling, name) if key == "stdout" else sibling.read_bytes()
            )
    return {**values, "caveats": tuple(_misplaced(text))}

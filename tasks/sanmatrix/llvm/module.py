"""A module of IR, with what LLVM says of it. `proofs/describe.cpp` writes these facts."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Symbol:
    """A function, a variable or an alias."""

    linkage: int
    defined: bool
    local: bool
    # Whether no other module can count on finding it here, and whether its real body is in another.
    discardable: bool
    elsewhere: bool
    references: tuple[str, ...]
    # For a function, the byte of the module's text at which it starts.
    start: int | None = None
    # For the others, the initialiser or what it stands for, and whether a program may change that.
    content: str = ""
    changes: bool = False


@dataclass(frozen=True, kw_only=True)
class Call:
    # None if it is indirect.
    callee: str | None
    # Whether its convention is not the callee's, and all that decides where its arguments go.
    miscalled: bool
    passing: str
    attributes: tuple[str, ...]
    declared: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Block:
    label: str
    # Whether runs are meant to come there.
    live: bool
    dominator: int | None


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The function that a question is about."""

    attributes: tuple[str, ...]
    result: tuple[str, ...]
    parameters: tuple[tuple[str, ...], ...]
    returns: bool
    passing: str
    calls: tuple[Call, ...]
    # The kinds of its instructions' metadata, and `volatile`.
    marks: tuple[str, ...]
    # The kinds of its instructions, its intrinsics, and what is special about its calls.
    constructs: tuple[str, ...]
    small_copies: int
    # Its instructions, without names, hints and metadata.
    shape: str
    blocks: tuple[Block, ...]
    loops: bool
    nested: bool
    # Whether every loop is entered only through its header.
    reducible: bool


def _outside_strings(pattern: str, change: Callable[[str], str], text: str) -> str:
    return re.sub(f'{pattern}|"[^"]*"', lambda m: m[0] if m[0][0] == '"' else change(m[0]), text)


@dataclass(frozen=True, kw_only=True)
class Module:
    text: str
    layout: str
    triple: str
    symbols: dict[str, Symbol]
    subject: Definition | None

    @property
    def function(self) -> Definition:
        assert self.subject is not None
        return self.subject

    @functools.cached_property
    def functions(self) -> dict[str, Symbol]:
        """The functions that it defines."""
        return {name: s for name, s in self.symbols.items() if s.defined and s.start is not None}

    @functools.cached_property
    def globals(self) -> dict[str, Symbol]:
        return {name: s for name, s in self.symbols.items() if s.start is None}

    @functools.cached_property
    def _bytes(self) -> bytes:
        return self.text.encode()

    @functools.cached_property
    def _numbered(self) -> dict[str, str]:
        """What each `#1` and `!1` stands for."""
        groups = re.findall(r"(?m)^attributes (#\d+) = \{ (.*) \}$", self.text)
        plain = {number: re.sub(r' ?"[^"]*"(="[^"]*")?', "", words) for number, words in groups}
        return plain | dict(re.findall(r"(?m)^(!\d+) = (.*)$", self.text))

    def _spelled_out(self, number: str, depth: int = 3) -> str:
        # Metadata can refer to itself, so it is followed only so far.
        text = self._numbered.get(number, "") if depth else ""
        return _outside_strings(r"!\d+", lambda inner: self._spelled_out(inner, depth - 1), text)

    def portable(self, name: str) -> str:
        """Return a function's text without the numbers that other edits in its file change.

        Stored suppressions hold a hash of this very text, so it must stay as it is.
        """
        symbol, data = self.symbols[name], self._bytes
        word, end = (b"define ", b"\n}\n") if symbol.defined else (b"declare ", b"\n")
        start = data.index(word, symbol.start)
        text = data[start : data.index(end, start) + len(end) - 1].decode()
        return _outside_strings(r"#\d+|!\d+| *; preds = .*", self._spelled_out, text)

    def reachable(self, *names: str) -> set[str]:
        """Return all that these functions use, directly or through callees and initialisers."""
        found: set[str] = set()
        waiting = {each for name in names for each in self.symbols[name].references}
        while waiting:
            found.add(current := waiting.pop())
            waiting.update(each for each in self.symbols[current].references if each not in found)
        return found

"""What is expected of a program: by the task's patterns, by its directives, and by `cases`."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sanmatrix import globs
from sanmatrix.cases import directives, entries, strays
from sanmatrix.cases.discovery import SIBLINGS
from sanmatrix.errors import ConfigError, EvidenceError
from sanmatrix.facts import uses
from sanmatrix.facts.gaps import Unchecked
from sanmatrix.matrix import Cell, placeholders
from sanmatrix.matrix.entries import Expect, compiled
from sanmatrix.run.launch import Expectation

_PATTERN_SECONDS = 2


def _as_lines(found: Any) -> str:
    """Return the captures of a match as lines, in the text's order."""
    spans = (span for group in range(len(found.groups())) for span in found.spans(group + 1))
    parts = [found.string[start:end] for start, end in sorted(spans)]
    if parts == [""] and "\n" in found[0].strip("\n"):
        return ""
    return "".join(part if part.endswith("\n") else f"{part}\n" for part in parts)


def _line_of(found: Any) -> str:
    text: str = found.string
    start = text.rfind("\n", 0, found.start()) + 1
    return text[start:].partition("\n")[0].strip()


def _value(name: str, matches: Sequence[Any], folder: Path) -> Any:
    if name == "skip":
        return " ".join(matches[0][0].split())
    text = "".join(map(_as_lines, matches))
    if name == "exit":
        return directives.exit_code(_as_lines(matches[-1]).strip())
    if name in ("args", "flags"):
        return tuple(placeholders.literal(word) for word in shlex.split(text))
    if name == "sources":
        return tuple(str(folder / word) for word in shlex.split(text))
    return text.encode(errors="surrogateescape") if name in ("stdout", "stdin") else text.strip()


def _matches(name: str, pattern: str, text: str, case: str) -> list[Any]:
    """Return the pattern's matches, reading the last line as if it had a line end."""
    limit = _PATTERN_SECONDS * (1 + (len(text) >> 20))
    ended = text if text.endswith("\n") or not text else f"{text}\n"
    try:
        return list(compiled(pattern).finditer(ended, timeout=limit))
    except TimeoutError:
        # This ends the cell, since every further file could take as long.
        raise EvidenceError(
            f"{case}: the pattern expect.{name}, '{pattern}', took over {limit} s. It can match "
            r"a text in too many ways, as (?:.|\s)* can. For any character, write (?s:.)."
        ) from None


def _near_misses(expect: Expect, text: str, case: str) -> Iterator[str]:
    """Yield a caveat for each line that has a pattern's first words, but for case and spaces."""
    found = (m for name, each in expect.patterns.items() for m in _matches(name, each, text, case))
    read = {line.strip() for m in found for line in (_line_of(m), *m[0].splitlines())}
    for name, pattern in expect.patterns.items():
        words = re.match(r"\^?([^][\\.*+?(){}|]*)", pattern)
        start = "".join(words[1].lower().split()) if words else ""
        for number, line in enumerate(text.split("\n") if start[4:] and ":" in start else (), 1):
            if start in "".join(line.lower().split()) and line.strip() not in read:
                yield f"expect.{name} does not match its line {number}"


def _by_patterns(expect: Expect, source: Path, text: str, case: str) -> dict[str, Any]:
    values: dict[str, Any] = {"merge_stderr": expect.merge_stderr, "quotable": ()}
    values["normalise"] = expect.normalise
    for name, pattern in expect.patterns.items():
        if not (matches := _matches(name, pattern, text, case)):
            continue
        try:
            values[name] = _value(name, matches, source.parent)
        except ValueError as error:
            raise ConfigError(f"{case}: by the pattern expect.{name}: {error}") from None
        if name.startswith("compile_"):
            stating = (m for m in matches if _line_of(m) not in _as_lines(m))
            values["quotable"] += tuple(map(_line_of, stating))
    return values


class Expectations:
    def __init__(self, cell: Cell, expect: Expect, root: Path) -> None:
        self._cell, self.expect, self._root = cell, expect, root
        self._entries = entries.Entries(cell, lambda name: os.path.isfile(root / name))

    def _file(self, template: str, case: str) -> Path:
        source = self._root / case
        values = {"root": str(self._root), **placeholders.of_a_file(source, case)}
        values |= placeholders.of_axes(self._cell)
        return source.parent / placeholders.fill(template, values)

    def of(self, case: str) -> Expectation:
        source, expect = self._root / case, self.expect
        text = directives.text_of(source)
        own = _by_patterns(expect, source, text, case)
        if expect.stdout_file and (file := self._file(expect.stdout_file, case)).is_file():
            if "stdout" in own:
                raise ConfigError(
                    f"{case}: it matches expect.stdout and has {file.name}. Keep one."
                )
            own["stdout"] = directives.expected_output(file, case)
        given = self._entries.settings_for(case)
        if "stdout_file" in given:
            file = self._file(given.pop("stdout_file"), case)
            given["stdout"] = directives.expected_output(file, case)
        if "sources" in given:
            found = globs.find_paths(self._root, given["sources"], self._cell.key("cases"))
            given["sources"] = tuple(map(str, found))
        stated = directives.stated(source, text, case)
        stated["caveats"] += tuple(_near_misses(expect, text, case))
        if own.get("stdout") not in (None, stated.get("stdout", own.get("stdout"))):
            unused = "its own file or directive takes the place of what `expect` finds"
            stated["caveats"] = (*stated.get("caveats", ()), unused)
        return Expectation(**entries.combined(own, stated, given))

    def outputs_among(self, ids: Sequence[str]) -> set[str]:
        """Return the files among `ids` that hold another program's expected output."""
        template = self.expect.stdout_file
        named = {self._file(template, case) for case in ids} if template else set()
        return {case for case in ids if self._root / case in named}

    def check(self, ids: Sequence[str]) -> None:
        """Raise if an entry or a key of `expect` applies to none of the task's programs."""
        expect, root, cell = self.expect, self._root, self._cell
        for why in uses.remainder(self._entries.uses(ids), f"the {len(ids)} programs"):
            raise ConfigError(f"{cell.file}: {why}")
        if expect.stdout_file and not any(self._file(expect.stdout_file, c).is_file() for c in ids):
            raise ConfigError(
                f'{cell.key("expect")}.stdout_file: no program has a "{expect.stdout_file}".'
            )
        unused = dict(expect.patterns)
        for case in (each for each in ids if unused and (root / each).is_file()):
            text = directives.text_of(root / case)
            unused = {n: each for n, each in unused.items() if not _matches(n, each, text, case)}
        for name in unused:
            raise ConfigError(f"{cell.key('expect')}.{name}: the pattern matches in no program.")

    def strays(self, ids: Sequence[str]) -> Iterator[Unchecked]:
        """Yield a gap for each file that looks like an expectation, and is never read."""
        named = (self._entries.settings_for(case).get("stdout_file") for case in ids)
        read = {self._file(each, case) for each, case in zip(named, ids, strict=True) if each}
        shapes = [f"{strays.NAME}{suffix}" for suffix in SIBLINGS]
        if template := self.expect.stdout_file:
            values = {"root": str(self._root), **placeholders.of_axes(self._cell)}
            values |= {"stem": strays.STEM, "src": strays.NAME, "case": strays.CASE}
            shapes.append(placeholders.fill(template, values))
        return strays.among(self._root, ids, shapes, read)

"""Reads `cases` and `expect`, the keys that say from outside what is expected of a case."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sanmatrix.errors import ConfigError
from sanmatrix.matrix import axes, placeholders, settings
from sanmatrix.matrix.keys import Words, key
from sanmatrix.matrix.schema import AXES, OWN_AXIS
from sanmatrix.sanitizers.table import kind_of_finding

_TEXT, _WORDS = {"$ref": "#/$defs/text"}, {"$ref": "#/$defs/words"}
_SWITCH, _LINES = {"type": "boolean"}, {"type": ["string", "array"], "items": {"type": "string"}}
_SETTINGS: dict[str, Any] = {
    "exit": {"type": "integer", "minimum": 0, "maximum": 255},
    "timeout": {"$ref": "#/$defs/seconds"},
    "compile_fail": {"type": ["boolean", "string"]},
    "sources": {"$ref": "#/$defs/texts"},
    **dict.fromkeys(("finding", "skip", "cwd", "stdout_file"), _TEXT),
    **dict.fromkeys(("args", "flags"), _WORDS),
    **dict.fromkeys(("stdout", "stdin", "compile_output"), _LINES),
    **dict.fromkeys(("serial", "ignore_stderr", "merge_stderr"), _SWITCH),
}
_PATTERNS: Words = ("stdout", "stdin", "compile_fail", "compile_output", "exit", "args", "flags")
_PATTERNS += ("sources", "skip")
_PLACEHOLDERS = {
    **dict.fromkeys(("args", "cwd"), placeholders.PROGRAM | {"setup"}),
    "flags": placeholders.IN_FLAGS | placeholders.OF_A_FILE | {"setup"},
    "stdout_file": placeholders.OF_A_FILE | {"root", placeholders.OWN_AXIS},
}


@dataclass(frozen=True, kw_only=True)
class CaseEntry:
    """One table of `cases`."""

    key: str
    match: Words
    where: axes.Selector
    # Fields of an expectation, and `stdout_file`.
    settings: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Expect:
    # A regular expression for each of some fields of an expectation.
    patterns: Mapping[str, str] = field(default_factory=dict)
    stdout_file: str | None = None
    merge_stderr: bool = False
    normalise: tuple[tuple[str, str], ...] = ()


@functools.cache
def compiled(pattern: str) -> Any:
    # Unlike `re`, it keeps every capture of a repeated group. Listing sessions seldom needs it.
    import regex

    try:
        return regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise ValueError(f"this is no regular expression: {error}.") from None


def _value(name: str, raw: Any) -> Any:
    if name in ("stdout", "stdin", "compile_output"):
        text = "".join(f"{line}\n" for line in raw) if isinstance(raw, list) else raw
        return text if name == "compile_output" else text.encode()
    if name == "compile_fail" and isinstance(raw, bool):
        return "" if raw else None
    if name == "finding":
        return kind_of_finding(raw)
    return settings.frozen(axes.listed(raw) if name == "sources" else raw)


def _entry(table: Mapping[str, Any], at: str) -> CaseEntry:
    settings.check_placeholders(table, _PLACEHOLDERS, at)
    try:
        given = {name: _value(name, raw) for name, raw in table.items() if name in _SETTINGS}
    except ValueError as error:
        raise ConfigError(f"{at}.finding: {error}") from None
    if not given:
        raise ConfigError(f"{at}: this entry sets nothing.")
    match = tuple(axes.listed(table["match"]))
    return CaseEntry(
        key=at, match=match, where=axes.selector(table, at, {"match", *_SETTINGS}), settings=given
    )


def cases_key(*names: str) -> Any:
    """Declare the key `cases`, whose entries take these settings, or all."""
    properties = {
        "match": {"$ref": "#/$defs/names"},
        **{axis: {"$ref": f"#/$defs/{name}"} for axis, name in AXES.items()},
        **{name: _SETTINGS[name] for name in names or _SETTINGS},
    }
    item = {"type": "object", "additionalProperties": OWN_AXIS, "required": ["match"]}
    return key(
        (),
        title="Settings for some cases.",
        type="array",
        items={**item, "properties": properties},
        read=functools.partial(settings.each_of, _entry),
    )


def _expect(table: Mapping[str, Any], at: str) -> Expect:
    settings.check_placeholders(table, {"stdout_file": _PLACEHOLDERS["stdout_file"]}, at)
    patterns = {name: text for name, text in table.items() if name in _PATTERNS}
    for name, text in patterns.items():
        try:
            if not (compiled(text).groups or name in ("compile_fail", "skip")):
                raise ValueError("put parentheses around the part that is the value.")
            if compiled(text).fullmatch(""):
                raise ValueError("this pattern matches an empty text. Add the comment's words.")
        except ValueError as error:
            raise ConfigError(f"{at}.{name}: {error}") from None
    for pattern, replacement in table.get("normalise", ()):
        try:
            re.sub(pattern, replacement, "")
        except (re.error, IndexError) as error:
            raise ConfigError(
                f"{at}.normalise: '{pattern}' and '{replacement}': {error}."
            ) from None
    others = {k: settings.frozen(v) for k, v in table.items() if k not in patterns}
    return Expect(patterns=patterns, **others)


def expect_key() -> Any:
    properties = {**dict.fromkeys((*_PATTERNS, "stdout_file"), _TEXT), "merge_stderr": _SWITCH}
    pair = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 2}
    return key(
        Expect(),
        type="object",
        additionalProperties=False,
        properties={**properties, "normalise": {"type": "array", "items": pair}},
        read=_expect,
        title="Patterns for the tests' own expectations.",
    )

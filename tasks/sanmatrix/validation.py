"""Checks data against a shipped JSON Schema, and says what is wrong in the user's terms."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

import jsonschema

from sanmatrix.errors import unknown

_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a table",
    "null": "null",
}
_BOUNDS = {"minimum": "at least", "maximum": "at most", "exclusiveMinimum": "more than"}


def key_path(parts: Iterable[str | int]) -> str:
    """Spell a path of keys, as `tasks.smoke.sanitizer[1]`."""
    text = ""
    for part in parts:
        if isinstance(part, int):
            text += f"[{part}]"
        else:
            text += "." + (part if re.fullmatch(r"[\w-]+", part) else json.dumps(part))
    return text.removeprefix(".")


def first_problem(data: Any, schema: dict[str, Any], at: str = "") -> str | None:
    """Return `key: what is wrong` for the most telling fault, or None if `data` is valid."""
    errors = list(jsonschema.validators.validator_for(schema)(schema).iter_errors(data))
    if not errors:
        return None
    # A misspelt key is also a missing one; the misspelling is the cause.
    error = min(errors, key=lambda e: (e.validator != "additionalProperties", len(e.absolute_path)))
    key, message = _explain(error)
    inner = key_path([*error.absolute_path, *([key] if key else [])])
    where = at + ("." if at and inner and not inner.startswith("[") else "") + inner
    return f"{where}: {message}" if where else message


def _explain(error: Any) -> tuple[str | None, str]:
    rule, wanted, got = error.validator, error.validator_value, error.instance
    shown = json.dumps(got, default=str, ensure_ascii=False)
    shown = shown if len(shown) <= 60 else shown[:57] + "..."
    hint = error.schema.get("description")
    if rule == "additionalProperties":
        allowed = error.schema.get("properties", {})
        key = next(key for key in got if key not in allowed)
        return key, unknown("key", key, allowed)
    if rule == "required":
        key = next(key for key in wanted if key not in got)
        choices = error.schema.get("properties", {}).get(key, {}).get("enum")
        return key, "this key is required." + (
            f" Choose from: {', '.join(choices)}." if choices else ""
        )
    if rule == "enum":
        return None, unknown("value", got if isinstance(got, str) else shown, map(str, wanted))
    if rule == "type":
        names = [wanted] if isinstance(wanted, str) else wanted
        cure = ""
        if isinstance(got, str) and not hint:
            if "array" in names:
                cure = f" Did you mean {json.dumps(got.split(), ensure_ascii=False)}?"
            elif re.fullmatch(r"[\d.]+|true|false", got):
                cure = " Leave out the quotes."
        elif isinstance(got, dict) and names == ["array"] and not hint:
            cure = " For a list of tables, write the header in double brackets: [[...]]."
        elif "string" in names and isinstance(got, int | float):
            cure = " Put it in quotes."
        return None, f"expected {hint or ' or '.join(_TYPES[n] for n in names)}, got {shown}.{cure}"
    if rule in _BOUNDS:
        return None, f"must be {_BOUNDS[rule]} {wanted}, got {shown}."
    if rule in ("minItems", "minLength", "minProperties"):
        return None, "must not be empty."
    if rule == "pattern" and hint:
        return None, f"expected {hint}, got {shown}."
    return None, f"{error.message[:200]}."

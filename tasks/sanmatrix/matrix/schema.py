"""The JSON Schema of `matrix.toml`. Its part on tasks is made from the kinds' keys."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sanmatrix import files
from sanmatrix.matrix.keys import TaskKind

AXES = {"sanitizer": "names", "opt": "levels", "platform": "names", "threads": "pools"}
AXES["llvm"] = "levels"
# As the schema of a table's further keys, it allows the matrix's own axes there.
OWN_AXIS = {"$ref": "#/$defs/own_axis"}


def _of(kind: TaskKind) -> dict[str, Any]:
    required: dict[str, Any] = {"required": ["kind", *kind.required_keys]}
    return {
        "type": "object",
        "additionalProperties": False,
        **({"if": {"required": [kind.instead]}, "else": required} if kind.instead else required),
        "properties": {
            "kind": {"const": kind.name},
            **{axis: {"$ref": f"#/$defs/{AXES[axis]}"} for axis in (*kind.axes, "llvm")},
            "axes": {"$ref": "#/$defs/own_axes"},
            **{name: key.schema for name, key in kind.keys.items()},
        },
    }


def for_kinds(kinds: Collection[TaskKind]) -> dict[str, Any]:
    schema = files.schema("matrix")
    schema["$defs"]["task"] = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": [kind.name for kind in kinds]}},
        "allOf": [
            {
                "if": {"required": ["kind"], "properties": {"kind": {"const": kind.name}}},
                "then": {"$ref": f"#/$defs/{kind.name}"},
            }
            for kind in kinds
        ],
    }
    schema["$defs"] |= {kind.name: _of(kind) for kind in kinds}
    return schema


def with_axes(schema: Any, names: Collection[str]) -> Any:
    """Return the schema for a file with these own axes, which refuses any other key."""
    if isinstance(schema, list):
        return [with_axes(each, names) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("additionalProperties") == OWN_AXIS and "properties" in schema:
        properties = {**dict.fromkeys(names, OWN_AXIS), **schema["properties"]}
        return {**schema, "properties": properties, "additionalProperties": False}
    return {key: with_axes(value, names) for key, value in schema.items()}

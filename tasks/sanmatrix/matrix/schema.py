"""The JSON Schema of `matrix.toml`. Its part on tasks is made from the kinds' keys."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sanmatrix import files
from sanmatrix.matrix.keys import TaskKind

AXES = {"sanitizer": "names", "opt": "levels", "platform": "names", "threads": "pools"}


def _of(kind: TaskKind) -> dict[str, Any]:
    return {
        "type": "object",
        "additionalProperties": False,
        "required": ["kind", *kind.required_keys],
        "properties": {
            "kind": {"const": kind.name},
            **{axis: {"$ref": f"#/$defs/{AXES[axis]}"} for axis in kind.axes},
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

"""The JSON form of a record, which `schemas/results.schema.json` describes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from sanmatrix.records import Case, Record, facts

Result = TypeVar("Result", Case, Record)

# `extra` does not name its type, so each is known by a key that only it has.
_OF_A_CASE: dict[str, type[facts.Facts]] = {
    "function": facts.Proof,
    "command": facts.StepRun,
    "runner": facts.TestRun,
    "reason": facts.ProbeRun,
    "reused": facts.ProgramRun,
    "ran": facts.Rejection,
}
_OF_A_RECORD: dict[str, type[facts.Facts]] = {
    "passes": facts.Pipeline,
    "profile": facts.Endurance,
    "qualifies_release": facts.Endurance,
}


def to_json(record: Record) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(record)
    for each in (data, *data["controls"], *data["cases"]):
        each["extra"] = each.pop("facts") or {}
    if data.pop("emulated"):
        data["extra"]["emulated"] = True
    return data


def _with_facts(result: Result, data: Any, types: dict[str, type[facts.Facts]]) -> Result:
    extra = data.get("extra", {})
    found = (msgspec.convert(extra, cls) for key, cls in types.items() if key in extra)
    return replace(result, facts=next(found, None))


def from_json(data: Any) -> Record:
    """Raises ValueError if it is no record. Keys of a later release are passed over."""
    record = _with_facts(msgspec.convert(data, Record), data, _OF_A_RECORD)
    record.emulated = bool(data.get("extra", {}).get("emulated"))
    for cases, key in ((record.controls, "controls"), (record.cases, "cases")):
        pairs = zip(cases, data[key], strict=True)
        cases[:] = [_with_facts(case, raw, _OF_A_CASE) for case, raw in pairs]
    return record

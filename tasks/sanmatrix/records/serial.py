"""The JSON form of a record, which `schemas/results.schema.json` describes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import msgspec

from sanmatrix.records import Case, Record, facts

Result = TypeVar("Result", Case, Record)

# The `type` of each `extra`.
_TYPES: dict[str, type[facts.Facts]] = {
    "proof": facts.Proof,
    "step": facts.StepRun,
    "test": facts.TestRun,
    "probe": facts.ProbeRun,
    "program": facts.ProgramRun,
    "rejection": facts.Rejection,
    "pipeline": facts.Pipeline,
    "endurance": facts.Endurance,
}
_TAGS = {cls: tag for tag, cls in _TYPES.items()}
# The first two releases wrote no `type`. In their records, each type has a key that no other has.
_UNTAGGED = {
    "function": "proof",
    "command": "step",
    "runner": "test",
    "reason": "probe",
    "reused": "program",
    "ran": "rejection",
    "passes": "pipeline",
    "profile": "endurance",
    "qualifies_release": "endurance",
}


def to_json(record: Record) -> dict[str, Any]:
    data: dict[str, Any] = msgspec.to_builtins(record)
    results: list[Case | Record] = [record, *record.controls, *record.cases]
    for result, each in zip(results, (data, *data["controls"], *data["cases"]), strict=True):
        own = each.pop("facts")
        each["extra"] = {"type": _TAGS[type(result.facts)], **own} if result.facts else {}
    if data.pop("emulated"):
        data["extra"]["emulated"] = True
    return data


def _with_facts(result: Result, data: Any) -> Result:
    extra = data.get("extra", {})
    tag = extra.get("type") or next((tag for key, tag in _UNTAGGED.items() if key in extra), None)
    cls = _TYPES.get(str(tag))
    return replace(result, facts=msgspec.convert(extra, cls) if cls else None)


def from_json(data: Any) -> Record:
    """Raises ValueError if it is no record. Keys of a later release are passed over."""
    record = _with_facts(msgspec.convert(data, Record), data)
    record.emulated = bool(data.get("extra", {}).get("emulated"))
    for cases, key in ((record.controls, "controls"), (record.cases, "cases")):
        pairs = zip(cases, data[key], strict=True)
        cases[:] = [_with_facts(case, raw) for case, raw in pairs]
    return record

"""Writes a record, and reads one of any release."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from sanmatrix.facts import extras
from sanmatrix.facts.gaps import Gap, Level
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.stored.record_format import EXTRAS, StoredCase, StoredRecord

FILE_NAME = "results.json"
# The `type` of each `extra`.
_TYPES: dict[str, type[extras.Facts]] = {
    "proof": extras.Proof,
    "step": extras.StepRun,
    "test": extras.TestRun,
    "probe": extras.ProbeRun,
    "program": extras.ProgramRun,
    "rejection": extras.Rejection,
    "pipeline": extras.Pipeline,
    "endurance": extras.Endurance,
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


def _extra(facts: extras.Facts | None) -> dict[str, Any]:
    if facts is None:
        return {}
    tag = _TAGS[type(facts)]
    return {"type": tag, **{key: getattr(facts, key) for key in EXTRAS[tag].split()}}


def _facts(extra: Mapping[str, Any]) -> extras.Facts | None:
    tag = extra.get("type") or next((tag for key, tag in _UNTAGGED.items() if key in extra), None)
    return msgspec.convert(extra, _TYPES[tag]) if tag in _TYPES else None


def encode(record: Record) -> dict[str, Any]:
    data = msgspec.to_builtins(record)
    results: list[Case | Record] = [record, *record.controls, *record.cases]
    for result, each in zip(results, (data, *data["controls"], *data["cases"]), strict=True):
        each["extra"] = _extra(result.facts)
    data["extra"] |= {"emulated": True} if record.emulated else {}
    data |= {"version": 1, "not_checked": record.not_checked}
    written: dict[str, Any] = msgspec.to_builtins(msgspec.convert(data, StoredRecord))
    return written


def decode(data: Any) -> Record:
    """Decode a record, passing over unknown keys. Raises ValueError if it is none."""
    stored = msgspec.convert(data, StoredRecord)
    record = msgspec.convert(msgspec.to_builtins(stored), Record)

    def with_facts(cases: Sequence[Case], raw: Sequence[StoredCase]) -> list[Case]:
        return [replace(c, facts=_facts(each.extra)) for c, each in zip(cases, raw, strict=True)]

    # The first release kept only the messages of its gaps.
    bare = [Gap(kind="other", message=text, level=Level.SAID) for text in stored.not_checked]
    return replace(
        record,
        cases=with_facts(record.cases, stored.cases),
        controls=with_facts(record.controls, stored.controls),
        gaps=record.gaps or bare,
        emulated=bool(stored.extra.get("emulated")),
        facts=_facts(stored.extra),
    )

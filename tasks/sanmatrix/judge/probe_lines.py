"""Checks the JSON lines of a probe, one at a time and in constant memory."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

COUNTERS = (
    "cycles",
    "allocations",
    "releases",
    "live_blocks",
    "live_bytes",
    "acquired",
    "released",
)
FIELDS = (*COUNTERS, "cases", "final")


@dataclass(frozen=True)
class Fault:
    # One word for the reason: leak, unbalanced, malformed, silent, incomplete, idle, ...
    reason: str
    message: str


@dataclass
class ProbeLines:
    """What the lines showed, up to the first fault."""

    last: dict[str, Any] = field(default_factory=dict)
    fault: Fault | None = None


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 0


def _read(line: str, names: Mapping[str, str]) -> dict[str, Any]:
    """Parse one line into our field names. Raises ValueError if it lacks a field."""
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict):
        raise ValueError(f"it is no JSON object: {line.strip()[:80]}")
    entry = {key: data.get(names.get(key, key)) for key in FIELDS}
    for key in COUNTERS:
        if not _is_count(entry[key]):
            got = json.dumps(entry[key]) if names.get(key, key) in data else "missing"
            raise ValueError(f'"{names.get(key, key)}" must be a count, and is {got[:40]}')
    if isinstance(entry["cases"], list):
        entry["cases"] = {str(index): count for index, count in enumerate(entry["cases"])}
    if not (isinstance(entry["cases"], dict) and all(map(_is_count, entry["cases"].values()))):
        raise ValueError(f'"{names.get("cases", "cases")}" must give a count for each lifecycle')
    return entry


def _check(entry: Mapping[str, Any], previous: Mapping[str, Any]) -> Fault | None:
    if previous.get("final") is True:
        return Fault("malformed", "it follows the final line")
    if entry["live_blocks"] or entry["live_bytes"]:
        return Fault(
            "leak", f"{entry['live_blocks']} blocks and {entry['live_bytes']} bytes are live"
        )
    for made, freed in (("allocations", "releases"), ("acquired", "released")):
        if entry[made] != entry[freed]:
            return Fault(
                "unbalanced", f"{entry[made]} {made} and {entry[freed]} {freed} do not balance"
            )
    if entry["cycles"] < previous.get("cycles", 0):
        return Fault("backwards", f"cycles fell from {previous['cycles']} to {entry['cycles']}")
    return None


def read(lines: Iterable[str], names: Mapping[str, str]) -> ProbeLines:
    """Check a probe's lines in order. `names` maps our field names to the probe's."""
    ledger = ProbeLines()
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = _read(line, names)
        except ValueError as error:
            fault: Fault | None = Fault("malformed", str(error))
        else:
            fault = _check(entry, ledger.last)
            ledger.last = entry
        if fault:
            ledger.fault = Fault(fault.reason, f"line {number}: {fault.message}")
            break
    return ledger


def at_the_end(ledger: ProbeLines, cycles: int, lifecycles: Sequence[str]) -> Fault | None:
    """Return the fault of a probe whose every line was right, if it has one."""
    if not (last := ledger.last):
        return Fault("silent", "the probe printed nothing")
    counts: dict[str, int] = last["cases"]
    if last["final"] is not True:
        return Fault(
            "incomplete", f"the probe ended after {last['cycles']} cycles with no final line"
        )
    if last["cycles"] < cycles:
        return Fault("incomplete", f"the probe ran {last['cycles']} of {cycles} cycles")
    if missing := [name for name in lifecycles if name not in counts]:
        return Fault("idle", f"these lifecycles never ran: {', '.join(missing)}")
    if len(set(counts.values())) > 1:
        return Fault(
            "uneven", f"the lifecycles did not run equally often: {json.dumps(counts)[:300]}"
        )
    if sum(counts.values()) < last["cycles"]:
        return Fault("idle", f"{last['cycles']} cycles ran only {sum(counts.values())} lifecycles")
    if not last["allocations"]:
        return Fault("idle", "the probe allocated nothing, so its balance shows nothing")
    return None

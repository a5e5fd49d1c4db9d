"""What changed since earlier records. Nothing is fixed or lost unless its case ran again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from sanmatrix.judge.verdict import Record, Status
from sanmatrix.reports import problems
from sanmatrix.reports.axes import Runs


@dataclass
class Changes:
    new_fingerprints: set[str] = field(default_factory=set)
    new: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    @property
    def sections(self) -> dict[str, Sequence[str]]:
        return {
            "New findings": self.new,
            "Fixed findings": self.fixed,
            "Lost proofs": self.lost,
            "Not checked again": self.unchecked,
        }

    @property
    def tally(self) -> str:
        return ", ".join(f"{name.lower()}: {len(lines)}" for name, lines in self.sections.items())


def _seen(records: Sequence[Record]) -> set[str]:
    """Return the identities of all findings, also accepted ones, which are not fixed."""
    return {f.identity for record in records for case in record.cases for f in case.findings}


def compare(before: Sequence[Record], now: Sequence[Record]) -> Changes:
    old_runs, runs, seen_before, seen_now = Runs(before), Runs(now), _seen(before), _seen(now)
    # The baseline may know a bug by the fingerprints that an earlier release gave it.
    renamed = [f for r in now for c in r.cases for f in c.findings if f.broader in seen_before]
    seen_before |= {each.identity for each in renamed}
    seen_now |= {each.broader or "" for each in renamed}
    changes = Changes()
    for bug in problems.found_in(now):
        if bug.fingerprint not in seen_before:
            was_clean = any(old_runs.clean(r.cell.name, case.id) for r, case in bug.hits)
            doubt = "" if was_clean else " (the baseline has no clean run of its case)"
            changes.new_fingerprints.add(bug.fingerprint)
            changes.new.append(bug.title + doubt)
    earlier: dict[str, list[problems.Problem]] = {}
    for bug in [*problems.found_in(before), *problems.found_in(before, known=True)]:
        earlier.setdefault(bug.fingerprint, []).append(bug)
    for fingerprint, same in earlier.items():
        if fingerprint not in seen_now:
            gone = all(runs.clean(r.cell.name, case.id) for bug in same for r, case in bug.hits)
            (changes.fixed if gone else changes.unchecked).append(same[0].title)
    proofs = ((r.cell.name, c.id) for r in before for c in r.cases if c.status is Status.VERIFIED)
    for cell, name in dict.fromkeys(proofs):
        again = [case for case in runs.of(cell, name) if case.status is not Status.SKIPPED]
        if not again:
            changes.unchecked.append(f"the proof of {name} in {cell}")
        elif worse := [case for case in again if case.status is not Status.VERIFIED]:
            changes.lost.append(f"{name} in {cell}: was verified, now {worse[0].status}")
    return changes

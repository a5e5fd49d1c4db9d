"""What went wrong, each thing once: the distinct bugs, and the red cases that have no finding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath

from sanmatrix import files
from sanmatrix.facts import Finding
from sanmatrix.judge.verdict import Case, Record, Status

Hit = tuple[Record, Case]


def _in_root(file: object) -> str | None:
    if not isinstance(file, str) or not file or PureWindowsPath(file).anchor:
        return None
    return None if ".." in PurePosixPath(file).parts else file


@dataclass(frozen=True, kw_only=True)
class Problem:
    fingerprint: str
    hits: Sequence[Hit]
    finding: Finding | None = None
    control: bool = False
    # The further findings of the same cause.
    also: Sequence[Problem] = ()
    # How many places make the mistake, if its finding has a cause.
    sites: int = 1

    @property
    def case(self) -> Case:
        return self.hits[0][1]

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(case.id for _, case in self.hits))

    @property
    def cells(self) -> list[str]:
        return list(dict.fromkeys(record.cell.name for record, _ in self.hits))

    @property
    def is_red(self) -> bool:
        return any(case.is_red for _, case in self.hits)

    @property
    def is_a_bug(self) -> bool:
        """Whether it is a finding or a compiler's crash, and not only a case that failed."""
        return bool(self.finding) or (self.case.broke_down and not self.control)

    @property
    def kind(self) -> str:
        if self.finding:
            return self.finding.kind
        if self.control:
            return "control-misbehaved"
        proof = self.hits[0][0].cell.kind == "alive2" and self.case.status is Status.FAILED
        return "proof-failed" if proof else str(self.case.status)

    @property
    def place(self) -> str:
        if self.finding and self.finding.generated:
            return f"{self.case.title}, {self.finding.place}"
        return self.finding.place if self.finding and self.finding.file else self.case.title

    @property
    def title(self) -> str:
        return f"{self.kind} at {self.place}"

    @property
    def message(self) -> str:
        return (self.finding.message if self.finding else "") or self.case.message or self.kind

    @property
    def detail(self) -> str:
        if self.finding and self.finding.command:
            return f"process: {self.finding.command}\n{self.finding.report}"
        return (self.finding.report if self.finding else "") or self.case.detail

    @property
    def command(self) -> str | None:
        """The command that shows it again. `rerun` is preferred, as it works in any checkout."""
        return self.case.rerun or self.case.replay

    @property
    def location(self) -> tuple[str | None, int | None]:
        """Its file under the root, and its line if that is known."""
        if self.finding and (file := _in_root(self.finding.file)):
            return file, self.finding.line if (self.finding.line or 0) > 0 else None
        record, case = self.hits[0]
        if self.control or record.cell.kind in ("command", "runtime"):
            return None, None
        # A reliability cell's own cases, such as `memory`, are no files.
        named = case.id if PurePosixPath(case.id).suffix else None
        return _in_root(case.proof.file if case.proof else named), None


def _of_findings(key: str, seen: Sequence[tuple[Finding, Hit]]) -> Problem:
    """Return the problem of findings with one identity, shown by the smallest case."""
    ranked = sorted(seen, key=lambda each: each[0].size)
    hits = {id(hit[1]): hit for _, hit in ranked}
    sites = len({finding.broader for finding, _ in seen})
    return Problem(fingerprint=key, hits=list(hits.values()), finding=ranked[0][0], sites=sites)


def found_in(records: Sequence[Record], *, known: bool = False) -> list[Problem]:
    """Return the distinct bugs, the most often hit first, or with `known` the accepted."""
    seen: dict[str, list[tuple[Finding, Hit]]] = {}
    for record in records:
        for case in record.cases:
            for finding in [f for f in case.findings if f.known] if known else case.unexpected:
                seen.setdefault(finding.identity, []).append((finding, (record, case)))
    return sorted(map(_of_findings, seen, seen.values()), key=lambda problem: -len(problem.hits))


def collect(records: Sequence[Record]) -> list[Problem]:
    others: dict[tuple[bool, str, str], list[Hit]] = {}
    for record in records:
        for control, cases in ((False, record.cases), (True, record.controls)):
            for case in cases:
                if case.is_red and (control or not (case.unexpected or case.defers)):
                    what = case.message if case.broke_down and not control else case.id
                    others.setdefault((control, what, case.status), []).append((record, case))
    return found_in(records) + [
        Problem(fingerprint=files.digest(*key)[:16], hits=hits, control=key[0])
        for key, hits in sorted(others.items())
    ]

"""Everything that the four reports say, worked out once so that they agree."""

from __future__ import annotations

from collections.abc import Sequence

from sanmatrix.errors import plural
from sanmatrix.facts import coverage
from sanmatrix.facts.coverage import Function
from sanmatrix.judge.gate import Verdict
from sanmatrix.judge.verdict import Record
from sanmatrix.reports import axes, baseline, causes, problems
from sanmatrix.reports.problems import Problem


class Overview:
    def __init__(self, verdict: Verdict, before: Sequence[Record] = ()) -> None:
        records = verdict.records
        self.verdict = verdict
        # One for each fingerprint, and one for each cause.
        self.ungrouped = problems.collect(records)
        self.problems = causes.grouped(self.ungrouped)
        self.coverage = coverage.merged(record.coverage for record in records)
        self.known = problems.found_in(records, known=True)
        self.changes = baseline.compare(before, records) if before else None
        self._cells, self._runs = [merged.cell for merged in verdict.cells], axes.Runs(records)

    @property
    def unreached(self) -> list[tuple[str, Function]]:
        """The functions that no sanitized run reached, each with its file, the largest first."""
        files = self.coverage.files if self.coverage else {}
        found = [(path, f) for path, file in files.items() for f in file.functions if not f.reached]
        return sorted(found, key=lambda each: -each[1].size)

    def tags(self, problem: Problem) -> list[str]:
        """Return a problem's tags, such as "new" and "only at O2"."""
        new = self.changes.new_fingerprints if self.changes else ()
        return [
            *(["new"] if any(each.fingerprint in new for each in (problem, *problem.also)) else []),
            *([f"{problem.sites} sites"] if problem.sites > 1 else []),
            *([] if problem.is_red else ["tolerated"]),
            *axes.follows(problem, self._cells, self._runs),
        ]

    @property
    def headline(self) -> str:
        found = sum(problem.is_a_bug for problem in self.problems)
        counts = {"distinct bug": found, "other failure": len(self.problems) - found}
        said = [plural(count, noun) for noun, count in counts.items() if count]
        said += [str(self.coverage)] if self.coverage else []
        return "; ".join([self.verdict.tally, *said])


def clip(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[:most]}... (the rest is in the record)"

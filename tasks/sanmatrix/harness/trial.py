"""Executes, judges and keeps one launch. Programs, steps and probes all go through here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.cases import known
from sanmatrix.errors import abridged, some
from sanmatrix.evidence import libraries
from sanmatrix.matrix.settings import Known
from sanmatrix.process import Ending
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import Execution
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.classify import Outcome, classify
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Expectation, Launch, Observation
from sanmatrix.sanitizers.table import TOOLS


@dataclass(frozen=True)
class Trial:
    id: str
    launch: Launch
    seen: Observation
    outcome: Outcome

    def keep(self, kept: CaseFiles) -> None:
        done = self.seen.finished
        kept.write({"stdout": done.stdout, "stderr": done.stderr})
        kept.logs(self.launch)

    def case(self, facts: Execution) -> Case:
        done = self.seen.finished
        return Case(
            id=self.id,
            status=self.outcome.status,
            seconds=round(done.seconds, 3),
            message=self.outcome.message,
            detail=self._detail,
            findings=self.seen.findings,
            facts=replace(facts, complete=self._is_complete),
        )

    @property
    def _detail(self) -> str:
        done, detail = self.seen.finished, self.outcome.detail
        if done.ok or (detail and self.outcome.status is not Status.TIMEOUT):
            return detail
        return "\n".join(filter(None, (self._last_lines(), detail)))

    @property
    def _is_complete(self) -> bool:
        done = self.seen.finished
        # A runner that fails may have left tests out. A program's exit code says nothing of that.
        ended = done.ok if self.launch.audited else not done.crashed
        return (
            ended and done.ending is Ending.EXITED and not (self.seen.fatal or self.seen.failures)
        )

    def _last_lines(self) -> str:
        streams = zip(("stdout", "stderr"), self.launch.streams or (), strict=False)
        paths = (path for name, path in streams if name in self.launch.reports_on)
        return "\n".join(abridged(files.lines(path), last=15) for path in paths).strip()


def attempt(
    executor: Executor,
    case: str,
    launch: Launch,
    expected: Expectation,
    entries: Sequence[Known] = (),
    locate: Callable[[Finding], Finding] = lambda finding: finding,
) -> Trial:
    seen = executor.execute(launch)
    seen = replace(seen, findings=known.mark(entries, case, map(locate, seen.findings)))
    return judge(case, launch, seen, expected)


def judge(case: str, launch: Launch, seen: Observation, expected: Expectation) -> Trial:
    outcome = classify(seen, expected)
    return Trial(
        case,
        launch,
        seen,
        _doubted(seen) or outcome if outcome.status is Status.FINDING else outcome,
    )


def _doubted(seen: Observation) -> Outcome | None:
    """An error, if MSan made every new finding beside libraries that it cannot follow."""
    new = [finding for finding in seen.findings if not finding.known]
    plain = [
        libraries.without_msan(seen.found_in[finding.identity])
        if finding.kind in TOOLS["msan"].proving and finding.identity in seen.found_in
        else []
        for finding in new
    ]
    if not all(plain):
        return None
    return Outcome(
        Status.ERROR,
        f"{new[0].kind} at {new[0].place} may be a false report: MSan does not see what the "
        f"uninstrumented {some(plain[0])} writes. Build that with MSan too, or use valgrind",
        new[0].report,
    )

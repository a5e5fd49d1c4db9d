"""Runs steps again: for `--repeat`, and to explain a failure that has no finding."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sanmatrix.cases.names import OF_STEP
from sanmatrix.cell import lifecycle
from sanmatrix.diagnose import conflicts
from sanmatrix.kinds.command.narrowing import Narrowing
from sanmatrix.kinds.command.project import Project, Run
from sanmatrix.kinds.command.steps import Steps
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Record, Status
from sanmatrix.sanitizers import findings


def merged(rounds: Sequence[Sequence[Case]]) -> list[Case]:
    """For each case its worst run, with how often it failed."""
    runs: dict[str, list[Case]] = {}
    for case in (case for cases in rounds for case in cases):
        runs.setdefault(case.id, []).append(case)

    def one(every: Sequence[Case]) -> Case:
        worst = max(every, key=lambda c: (c.is_red, c.status is Status.FINDING, not c.counts))
        count = f"{sum(case.is_red for case in every) or len(every)} of {len(every)} runs"
        found = findings.distinct(f for case in (worst, *every) for f in case.findings)
        message = f"{worst.message} ({count})" if worst.message else count
        return replace(worst, message=message, findings=found)

    return [one(every) for every in runs.values()] if rounds[1:] else list(rounds[0])


def _once(
    project: Project, commands: Mapping[str, Sequence[str]], record: Record, case: Case
) -> Case:
    step = case.id.partition(OF_STEP)[0]
    only = replace(project.run.request, only=(case.id,), failed=False)
    cases = Steps(project, Narrowing(only, [record])).run(step, commands[step])
    return next((each for each in cases if each.id == case.id), replace(case, facts=None))


def explain(project: Project, commands: Mapping[str, Sequence[str]]) -> None:
    run = project.run
    record = Record(cell=run.cell.id, cases=list(run.journal.cases))

    def with_options(case: Case, options: Mapping[str, str]) -> Case:
        return _once(project.aside(options), commands, record, case)

    @functools.cache
    def plain() -> Project | None:
        other: Run = lifecycle.aside(run).at({"sanitizer": "none"})
        built = Project(other, work=run.space.new_scratch() / "work")
        return None if built.set_up() else built

    def unsanitized(case: Case) -> Case:
        built = plain()
        return _once(built, commands, record, case) if built else replace(case, facts=None)

    # A build among the sources would be replaced by the other one.
    apart = "dir" in placeholders.names(word for each in run.settings.setup for word in each)
    again = conflicts.Again(with_options, unsanitized if apart else None)
    # A step that only repeats the failures of its tests needs no run of its own.
    told = {c.id.partition(OF_STEP)[0] for c in record.cases if c.is_red and OF_STEP in c.id}
    conflicts.explain(run, again, [case for case in record.cases if case.id not in told])

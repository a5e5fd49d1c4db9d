"""Which steps and tests `--only` and `--failed` ask for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sanmatrix.cases.names import OF_STEP, asked_for
from sanmatrix.cell import selection
from sanmatrix.cell.request import Request
from sanmatrix.errors import UsageError
from sanmatrix.facts.extras import TestRun
from sanmatrix.judge.verdict import Record
from sanmatrix.kinds.command.runners import RUNNERS, listing
from sanmatrix.kinds.command.runners.base import StepCall


class Narrowing:
    """Picks the tests to run, from `earlier` records or from a runner that can list them."""

    def __init__(self, request: Request, earlier: Sequence[Record]) -> None:
        self._request = request
        self._cases = {case.id: case for record in earlier for case in record.cases}
        self._settled = set(selection.settled(earlier) if request.failed else ())
        self._unmatched = set(request.only)
        # Every case that the cell is known to have.
        self.ids = list(self._cases)

    def _wanted(self, ids: Iterable[str]) -> set[str]:
        """Return the ids that the request asks for."""
        wanted = set(ids) - self._settled
        if only := self._request.only:
            named = asked_for(only, {*self.ids, *wanted})
            wanted &= {case for cases in named.values() for case in cases}
        return wanted

    def may_skip(self, step: str) -> bool:
        """Return whether the step is known to hold nothing that is asked for."""
        own = [case for case in self._cases if case.partition(OF_STEP)[0] == step]
        unknown = {*self._request.only} - asked_for(self._request.only, self._cases).keys()
        return step in own and not self._wanted(own) and not unknown

    def apply(self, step: str, call: StepCall) -> bool:
        """Narrow the step's command as far as it can be. False if it has no test to run."""
        prefix = step + OF_STEP
        listed = {
            prefix + each.name: TestRun(runner=each.runner, selector=each.selector)
            for each in listing(call)
        }
        tests = listed or {
            name: case.facts
            for name, case in self._cases.items()
            if name.startswith(prefix) and isinstance(case.facts, TestRun)
        }
        self.ids += listed
        wanted = self._wanted([step, *tests])
        chosen = [facts for name, facts in tests.items() if name in wanted]
        before = self._cases.get(step)
        # A finding that belongs to no test may come from any.
        loose = before is not None and any(not finding.known for finding in before.findings)
        if step in wanted and (self._request.only or loose or not chosen):
            return True
        runners = {facts.runner for facts in chosen}
        if len(runners) == 1 and runners <= RUNNERS.keys() and all(f.selector for f in chosen):
            RUNNERS[runners.pop()].narrow(call, [facts.selector for facts in chosen])
        return bool(chosen) or not listed

    def unasked(self, step: str, tests: Iterable[str]) -> set[str]:
        """Return those of a step's tests that ran without being asked for."""
        ids = {step, *tests}
        self._unmatched -= asked_for(self._unmatched, ids).keys()
        return ids - self._wanted(ids)

    def check(self) -> None:
        for pattern in sorted(self._unmatched - asked_for(self._unmatched, self._settled).keys()):
            raise UsageError(f'--only "{pattern}" matches no step and no test.')

"""Which steps and tests `--only` and `--failed` ask for."""

from __future__ import annotations

from collections.abc import Sequence

from sanmatrix.cases.discovery import OF_STEP, asked_for
from sanmatrix.cell import selection
from sanmatrix.cell.request import Request
from sanmatrix.errors import UsageError
from sanmatrix.kinds.command.runners import RUNNERS
from sanmatrix.kinds.command.runners.base import Invocation
from sanmatrix.records import Case, Record
from sanmatrix.records.facts import TestRun


class Narrowing:
    """Tests are known from the cell's `earlier` records, or from a runner that can list them."""

    def __init__(self, request: Request, earlier: Sequence[Record]) -> None:
        self._request = request
        self._cases = {case.id: case for record in earlier for case in record.cases}
        self._settled = selection.settled(earlier) if request.failed else set()
        self._unmatched = set(request.only)

    def _wants(self, case: str) -> bool:
        only = self._request.only
        return case not in self._settled and (not only or any(asked_for(case, p) for p in only))

    def may_skip(self, step: str) -> bool:
        """Whether the step is known to hold nothing that is asked for."""
        own = [case for case in self._cases if case.partition(OF_STEP)[0] == step]
        unknown = [p for p in self._request.only if not any(asked_for(c, p) for c in self._cases)]
        return step in own and not any(map(self._wants, own)) and not unknown

    def apply(self, step: str, call: Invocation) -> bool:
        """Narrow the step's command as far as it can be. False if it has no test to run."""
        prefix = step + OF_STEP
        tests = {
            name: case.facts
            for name, case in self._cases.items()
            if name.startswith(prefix) and isinstance(case.facts, TestRun)
        }
        listed = {
            prefix + name: TestRun(runner=runner.name, selector=selector)
            for runner in RUNNERS.values()
            for name, selector in runner.selectors(call).items()
        }
        chosen = [facts for name, facts in (listed or tests).items() if self._wants(name)]
        before = self._cases.get(step)
        # A finding that belongs to no test may come from any.
        loose = before is not None and any(not finding.known for finding in before.findings)
        if self._wants(step) and (self._request.only or loose or not chosen):
            return True
        runners = {facts.runner for facts in chosen}
        if len(runners) == 1 and runners <= RUNNERS.keys() and all(f.selector for f in chosen):
            RUNNERS[runners.pop()].narrow(call, [facts.selector for facts in chosen])
        return bool(chosen) or not listed

    def keep(self, step: str, tests: Sequence[Case]) -> list[Case]:
        """A test that ran without being asked for counts only if it has something to show."""
        names = [step, *(case.id for case in tests)]
        self._unmatched -= {p for p in self._unmatched if any(asked_for(n, p) for n in names)}
        return [case for case in tests if self._wants(case.id) or case.is_red or case.findings]

    def check(self) -> None:
        for pattern in sorted(self._unmatched):
            if not any(asked_for(case, pattern) for case in self._settled):
                raise UsageError(f'--only "{pattern}" matches no step and no test.')

"""Takes a running cell's attempts to the judge, and is the only writer of its record."""

from __future__ import annotations

import itertools
import math
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sanmatrix import files
from sanmatrix.cell.request import Request
from sanmatrix.events import Event, Listener, Milestone, Remark
from sanmatrix.facts import Blame
from sanmatrix.facts.gaps import Unchecked
from sanmatrix.judge import cell as judging
from sanmatrix.judge import known
from sanmatrix.judge.attempts import Attempt, Measurement
from sanmatrix.judge.cell import Weighed
from sanmatrix.judge.expected import Excuses, Expected
from sanmatrix.judge.inventory import Inventory, total
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.matrix import Cell
from sanmatrix.process import schedule
from sanmatrix.stored.record import encode


@dataclass(frozen=True)
class CellStarted(Milestone):
    record: Record


@dataclass(frozen=True)
class ControlDone(Milestone):
    case: Case


@dataclass(frozen=True)
class CaseDone(Milestone):
    case: Case
    done: int
    total: int


@dataclass(frozen=True)
class CellDone(Milestone):
    record: Record
    path: Path


@dataclass(frozen=True)
class Work:
    id: str
    run: Callable[[], Attempt]
    control: bool = False
    # Nothing else runs beside it.
    serial: bool = False


def excuses_of(cell: Cell, root: Path) -> Excuses:
    settings = cell.settings
    return Excuses(
        known=known.resolved(cell.known, lambda name: os.path.isfile(root / name)),
        tolerate=settings.tolerate,
        uninstrumented=settings.uninstrumented,
        allow=settings.allow,
        deny=settings.deny,
    )


class Journal:
    """Rewrites the record at `paths` as cases finish, but never spends much of the run on that."""

    def __init__(
        self, cell: Cell, root: Path, request: Request, paths: Sequence[Path], emit: Listener
    ) -> None:
        self._request, self._paths, self._emit = request, paths, emit
        self._start = self._due = time.monotonic()
        self.excuses = excuses_of(cell, root)
        self.expected = Expected(
            cell=cell.id,
            shard=request.shard,
            narrowed=request.narrowed,
            min_coverage=cell.settings.min_coverage,
        )
        self._weighed: list[Weighed] = []
        self._waiting: set[str] = set()
        self.cases: list[Case] = []
        self.controls: list[Case] = []
        # The fields of the record, and of each case, that no verdict depends on.
        self.about: dict[str, Any] = {"notes": []}
        self._explanations: dict[str, dict[str, Any]] = {}
        self._verdict: Record | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Unchecked):
            self._weighed.append(self.weigh(Attempt(gaps=(event,))))
        elif not isinstance(event, Remark):
            self._emit(event)
        elif event.text not in self.about["notes"]:
            self.about["notes"].append(event.text)
            self._emit(event)

    def expect(self, **fields: Any) -> None:
        self.expected = replace(self.expected, **fields)
        self._waiting = {*self.expected.cases} - {each.id for each in self._weighed}

    def weigh(self, attempt: Attempt) -> Weighed:
        """Return what the judge makes of an attempt, without recording it."""
        return judging.weigh(attempt, self.expected, self.excuses)

    @property
    def inventory(self) -> Inventory:
        return total(each.inventory for each in self._weighed)

    def add(self, attempt: Attempt) -> None:
        self._weighed.append(weighed := self.weigh(attempt))
        self._waiting.discard(attempt.id)
        if (weighed.cases or weighed.controls) and time.monotonic() >= self._due:
            self.save(indent=None)
        for control in weighed.controls:
            self.controls.append(control)
            self._emit(ControlDone(control))
        count = len(self.cases) + len(weighed.cases) + len(self._waiting)
        for case in weighed.cases:
            self.cases.append(case)
            self._emit(CaseDone(case, len(self.cases), count))

    def run(self, work: Sequence[Work], budget: float | None = None) -> None:
        """Run `work` in order, serial pieces last. What did not finish stays unfinished."""
        start, expected, request = time.monotonic(), self.expected, self._request
        self.expect(
            cases=(*dict.fromkeys((*expected.cases, *(w.id for w in work if not w.control))),),
            controls=(*expected.controls, *(w.id for w in work if w.control)),
            budget=budget or expected.budget,
        )

        def may_start(_: object) -> bool:
            failed = request.fail_fast and any(case.is_red for case in self.cases)
            return not failed and time.monotonic() - start <= (budget or math.inf)

        for jobs, serial in ((request.jobs, False), (1, True)):
            pieces = (piece.run for piece in work if piece.serial is serial)
            schedule.run_all(itertools.takewhile(may_start, pieces), jobs, self.add)
        if budget:
            self.add(Measurement(seconds=time.monotonic() - start))

    def explain(
        self,
        case: str,
        *,
        hints: tuple[str, ...] = (),
        blame: Blame | None = None,
        reduced: str | None = None,
        folder: str | None = None,
    ) -> None:
        """Add to a finished case what running it again has shown."""
        words = {"hints": hints, "blame": blame, "reduced": reduced, "files": folder}
        self._explanations.setdefault(case, {}).update({k: v for k, v in words.items() if v})
        self.save()

    def close(self) -> None:
        self._verdict = judging.conclude(self.expected, self._weighed, self.excuses)

    @property
    def record(self) -> Record:
        record = self._verdict or judging.so_far(self.expected, self._weighed)
        more = self._explanations
        cases = [replace(c, **more[c.id]) if c.id in more else c for c in record.cases]
        seconds = round(time.monotonic() - self._start, 3)
        return replace(record, cases=cases, seconds=seconds, **self.about)

    def save(self, indent: int | None = 1) -> None:
        began = time.monotonic()
        data = encode(self.record) if self._paths else None
        for path in self._paths:
            files.write_json(path, data, indent)
        # A short record is cheap, and is rewritten after every case.
        pause = 100 * (time.monotonic() - began) if len(self.cases) > 20 else 0
        self._due = time.monotonic() + pause

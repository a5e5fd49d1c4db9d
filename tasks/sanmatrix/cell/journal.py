"""The only writer of a running cell's record. Other rooms return results or emit events."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from sanmatrix import files
from sanmatrix.cases.known import Review
from sanmatrix.cell import gaps, verdict
from sanmatrix.events import CaseDone, ControlDone, Event, Listener, Remark
from sanmatrix.evidence.inventory import Inventory, total
from sanmatrix.matrix import Settings
from sanmatrix.records import Case, CellStatus, Record, serial
from sanmatrix.records.coverage import Coverage, FileCoverage
from sanmatrix.records.facts import Facts
from sanmatrix.records.gaps import Unchecked
from sanmatrix.records.uses import Uses


class Journal:
    """Rewrites the record at `paths` as cases finish, but never spends much of the run on that."""

    def __init__(
        self, record: Record, settings: Settings, paths: Sequence[Path], emit: Listener
    ) -> None:
        self._record, self._paths, self._emit = record, paths, emit
        self._start = self._due = time.monotonic()
        self._settings = settings
        self._failures: list[str] = []
        self._unchecked: list[Unchecked] = []
        self._inventories: list[Inventory] = []

    def __call__(self, event: Event) -> None:
        if isinstance(event, Unchecked):
            self._unchecked.append(event)
        elif not isinstance(event, Remark):
            self._emit(event)
        elif event.text not in self._record.notes:
            self._record.notes.append(event.text)
            self._emit(event)

    @property
    def cases(self) -> Sequence[Case]:
        return self._record.cases

    @property
    def controls(self) -> Sequence[Case]:
        return self._record.controls

    @property
    def not_checked(self) -> Sequence[str]:
        return [gap.message for gap in gaps.settle(self._unchecked, self._settings)]

    @property
    def passed(self) -> bool:
        return self._record.status is CellStatus.PASSED

    @property
    def revision(self) -> str | None:
        return self._record.revision

    @property
    def inventory(self) -> Inventory:
        self._inventories = [total(self._inventories)]
        return self._inventories[0]

    def take(self, inventory: Inventory) -> None:
        self._inventories.append(inventory)

    def expect(self, ids: Iterable[str]) -> None:
        """These cases are unfinished until they are added."""
        self._record.unfinished = list(ids)

    def add(self, case: Case) -> None:
        record = self._record
        record.cases.append(case)
        with contextlib.suppress(ValueError):
            record.unfinished.remove(case.id)
        self._save_if_due()
        self._emit(CaseDone(case, len(record.cases), len(record.cases) + len(record.unfinished)))

    def amend(self, case: Case) -> None:
        """Add to a finished case what was found out about it afterwards."""
        cases = self._record.cases
        cases[:] = [case if each.id == case.id else each for each in cases]
        self.save()

    def add_control(self, control: Case) -> None:
        self._record.controls.append(control)
        self._save_if_due()
        self._emit(ControlDone(control))

    def demand(self, minimum: int | None) -> None:
        self._record.minimum = minimum

    def deal(self, ids: Iterable[str]) -> None:
        """The cases that the shards share among them."""
        self._record.dealt = files.digest(sorted(ids))[:16]

    def leave(self, uses: Uses, tests: Iterable[str]) -> None:
        """What only all shards together can account for."""
        self._record.uses, self._record.left = uses, sorted(tests)

    def fail(self, reasons: Iterable[str]) -> None:
        """Evidence against the code that no case holds."""
        self._failures += reasons

    def settle(self, review: Review) -> None:
        self._failures += review.stale
        self._record.known_matched |= review.matched

    def cover(self, measured: dict[str, FileCoverage]) -> None:
        self._record.coverage = Coverage(files=measured, minimum=self._settings.min_coverage)

    def state(self, facts: Facts | None) -> None:
        self._record.facts = facts

    def close(self, errors: Sequence[str], *, may_skip: bool) -> None:
        """Give the record its status. `errors` are what broke the run off."""
        record = self._record
        record.gaps = gaps.settle(self._unchecked, self._settings)
        record.not_checked = [gap.message for gap in record.gaps]
        record.status, record.reasons = verdict.decide(record, self._failures, errors)
        if may_skip and record.status is CellStatus.ERROR:
            record.status = CellStatus.SKIPPED
        for cases in (record.cases, record.controls):
            cases.sort(key=lambda case: case.id)

    def save(self, indent: int | None = 1) -> None:
        began = time.monotonic()
        self._record.seconds = round(began - self._start, 3)
        data = serial.to_json(self._record)
        for path in self._paths:
            files.write_json(path, data, indent)
        # A short record is cheap, and is rewritten after every case.
        pause = 100 * (time.monotonic() - began) if len(self._record.cases) > 20 else 0
        self._due = time.monotonic() + pause

    def _save_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.save(indent=None)

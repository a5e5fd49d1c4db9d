"""Runs a cell's controls and cases on all cores, and puts their results in the record."""

from __future__ import annotations

import bisect
import collections
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass, field

from sanmatrix import process
from sanmatrix.cell.journal import Journal
from sanmatrix.cell.request import Request
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.frontends.base import Product
from sanmatrix.records import Case


@dataclass(frozen=True)
class Checked:
    """A case, with what was built and run for it."""

    case: Case
    inventory: Inventory = field(default_factory=Inventory)
    # Its build, or whether its compiler refused it in good order.
    product: Product | None = None
    rejected: bool = False


@dataclass(frozen=True)
class Work:
    id: str
    # It may give the rest of the work, which then waits for its turn.
    run: Callable[[], Case | Checked | Work]
    control: bool = False
    # Nothing else runs beside it.
    serial: bool = False
    # All work of an earlier round starts before it.
    round: int = 0

    @classmethod
    def done(cls, case: Case, *, control: bool = False) -> Work:
        """Work whose result is known already."""
        return cls(case.id, lambda: case, control=control)


class Budget:
    """The time that a cell may take, from when this is made."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._start = time.monotonic()

    def overrun(self) -> list[str]:
        used = time.monotonic() - self._start
        if self._seconds is None or used <= self._seconds:
            return []
        return [f"the budget of {self._seconds:g} s was overrun: {used:.1f} s"]


def run_all(
    journal: Journal, request: Request, work: Sequence[Work], budget: Budget | None = None
) -> None:
    """Run `work` in order, serial pieces last. What did not finish stays unfinished."""

    def turn(piece: Work) -> tuple[bool, int]:
        return piece.serial, piece.round

    waiting = collections.deque(sorted(work, key=turn))
    journal.expect(piece.id for piece in work if not piece.control)
    running: dict[futures.Future[Case | Checked | Work], Work] = {}

    def keep(piece: Work, result: Case | Checked | Work) -> None:
        if isinstance(result, Work):
            bisect.insort(waiting, result, key=turn)
            return
        case = result.case if isinstance(result, Checked) else result
        if isinstance(result, Checked):
            journal.take(result.inventory)
        (journal.add_control if piece.control else journal.add)(case)
        if request.fail_fast and case.is_red and not piece.control:
            waiting.clear()

    def may_start() -> bool:
        alone = waiting[0].serial or any(piece.serial for piece in running.values())
        return len(running) < (1 if alone else request.jobs)

    with futures.ThreadPoolExecutor(request.jobs) as pool:
        try:
            while waiting or running:
                while waiting and may_start():
                    piece = waiting.popleft()
                    running[pool.submit(piece.run)] = piece
                # With no timeout, Windows would not deliver Ctrl-C.
                for done in futures.wait(running, 0.5, futures.FIRST_COMPLETED).done:
                    keep(running.pop(done), done.result())
                if budget and budget.overrun():
                    waiting.clear()
        except BaseException:
            with process.stopped():
                futures.wait(running)
            for done, piece in running.items():
                if done.exception() is None and not piece.control:
                    keep(piece, done.result())
            raise
    journal.fail(budget.overrun() if budget else ())

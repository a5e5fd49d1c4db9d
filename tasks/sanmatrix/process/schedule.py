"""The one scheduler: runs pieces of work on several threads."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Iterable
from concurrent import futures
from typing import TypeVar

from sanmatrix.process.supervisor import stopped

Item = TypeVar("Item")
Done = TypeVar("Done")


def run_all(work: Iterable[Callable[[], Done]], jobs: int, take: Callable[[Done], object]) -> None:
    """Give each result to `take`, in this thread. A piece is drawn only when it can start."""
    waiting = iter(work)
    running: set[futures.Future[Done]] = set()
    with futures.ThreadPoolExecutor(jobs) as pool:
        try:
            while running := {
                *running,
                *map(pool.submit, itertools.islice(waiting, jobs - len(running))),
            }:
                # With no timeout, Windows would not deliver Ctrl-C.
                for done in futures.wait(running, 0.5, futures.FIRST_COMPLETED).done:
                    running.remove(done)
                    take(done.result())
        except BaseException:
            # An error inside a worker is its caller's, and stops no other children.
            main = threading.current_thread() is threading.main_thread()
            with stopped() if main else contextlib.nullcontext():
                futures.wait(running)
            for done in (each for each in running if each.exception() is None):
                take(done.result())
            raise


def mapped(function: Callable[[Item], Done], items: Iterable[Item], jobs: int) -> list[Done]:
    """Return the results in the order of the items."""
    results: dict[int, Done] = {}

    def one(index: int, item: Item) -> None:
        results[index] = function(item)

    run_all((functools.partial(one, *each) for each in enumerate(items)), jobs, bool)
    return [results[index] for index in sorted(results)]

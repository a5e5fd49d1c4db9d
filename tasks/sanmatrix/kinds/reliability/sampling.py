"""Samples what a tree of processes holds, while that runs."""

from __future__ import annotations

import collections
import contextlib
import os
import random
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import psutil

from sanmatrix.judge import trend
from sanmatrix.judge.trend import Trend
from sanmatrix.kinds.reliability.meter import Meter

_LONGEST_INTERVAL = 0.25


@dataclass(frozen=True)
class Resource:
    name: str
    finding: str
    # What its stack did, and whether it is counted in bytes.
    verb: str
    in_bytes: bool = False
    # The resources whose growth makes this one grow too.
    follows: tuple[str, ...] = ()
    why_unread: str = "it has an allocator of its own, or nothing can be preloaded into it"


# In the meter's order.
RESOURCES = (
    Resource(
        "descriptors", "descriptor-growth", "opened", why_unread="the system does not show them"
    ),
    Resource("threads", "thread-growth", "started"),
    Resource("heap", "memory-growth", "allocated", True, ("threads", "descriptors")),
    Resource("mappings", "mapping-growth", "mapped", True, ("threads", "heap")),
)


def interval_for(seconds: float) -> float:
    return min(_LONGEST_INTERVAL, seconds / 100)


def _descriptors(member: psutil.Process) -> int:
    if sys.platform == "win32":
        return member.num_handles()
    return member.num_fds()


def _kinds(members: Sequence[psutil.Process]) -> collections.Counter[str]:
    """Count what the processes' descriptors stand for, where the system says so."""
    kinds: collections.Counter[str] = collections.Counter()
    for member in members:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{member.pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    kinds[re.sub(r":\[\d+\]$|^anon_inode:|[][]", "", os.readlink(link))] += 1
    return kinds


class Sampler:
    """Samples a launch. `enough` is asked after each sample, and may stop the launch."""

    def __init__(
        self,
        meter: Meter | None,
        interval: float,
        *,
        own_mappings: bool,
        enough: Callable[[Sampler], bool],
        log: TextIO | None = None,
    ) -> None:
        """Start sampling. `own_mappings` leaves out what a sanitizer maps."""
        self.meter, self._interval, self._own_mappings = meter, interval, own_mappings
        self._enough, self._log, self._start = enough, log, time.monotonic()
        self._due = 0.0
        self.times: list[float] = []
        self.series: dict[str, list[int]] = collections.defaultdict(list)
        self._readings = self.zombies = 0
        # How often each process could not be asked for a resource, and the names of the processes.
        self._unread: collections.Counter[tuple[str, int]] = collections.Counter()
        self._names: dict[int, str] = {}
        # When a process last used the processor or woke, and what showed that.
        self.worked, self._work = 0.0, object()
        self.longest_pause = 0.0
        self._kinds: list[tuple[float, collections.Counter[str]]] = []

    def __call__(self, list_members: Callable[[], list[psutil.Process]]) -> bool:
        now = time.monotonic() - self._start
        if now < self._due:
            return False
        # At even intervals, a sawtooth of nearly that period would look like a slow rise.
        self._due = now + self._interval * random.uniform(0.5, 1.5)
        members, work, self.zombies = list_members(), [], 0
        pids = {member.pid for member in members}
        total = dict.fromkeys(("resident", *(each.name for each in RESOURCES)), 0)
        for member in members:
            with contextlib.suppress(psutil.Error), member.oneshot():
                if member.status() != psutil.STATUS_ZOMBIE:
                    self._add(member, total)
                    work.append((member.pid, member.cpu_times(), member.num_ctx_switches()))
                else:
                    self.zombies += member.ppid() in pids
        # A child that nobody waited for still holds its last thread.
        total["threads"] += self.zombies
        # A process that has just ended has no memory, which is no sample.
        if not total["resident"]:
            return False
        if work != self._work:
            self.longest_pause = max(self.longest_pause, now - self.worked)
            self.worked, self._work = now, work
        if not self._kinds or now > 2 * self._kinds[-1][0]:
            self._kinds.append((now, _kinds(members)))
        self.times.append(now)
        for name, value in total.items():
            self.series[name].append(value)
        if self.meter:
            self.meter.count_a_sample()
        if self._log:
            print(f"{now:.3f}", *total.values(), sep=",", file=self._log, flush=True)
        return self._enough(self)

    def _add(self, member: psutil.Process, total: dict[str, int]) -> None:
        memory = member.memory_info()
        heap, mapped = self.meter.read(member.pid, member.exe()) if self.meter else (None, None)
        self._readings += mapped is not None
        values = {
            "resident": memory.rss,
            "descriptors": None,
            "threads": member.num_threads(),
            "heap": heap,
            "mappings": mapped if self._own_mappings else memory.vms,
        }
        with contextlib.suppress(psutil.AccessDenied):
            values["descriptors"] = _descriptors(member)
        for name, value in values.items():
            total[name] += value or 0
            if value is None:
                self._unread[name, member.pid] += 1
                self._names[member.pid] = member.name()

    @property
    def seconds(self) -> float:
        return self.times[-1] if self.times else 0.0

    @property
    def metered(self) -> bool:
        """Whether a process had the meter in it for most of the time."""
        return 2 * self._readings > len(self.times)

    def unread(self, resource: str) -> list[str]:
        """Return the lasting processes that could not be asked for it."""
        lasting = (key for key, count in self._unread.items() if 2 * count > len(self.times))
        return sorted({self._names[pid] for name, pid in lasting if name == resource})

    def trends(self) -> dict[str, Trend]:
        """Return each resource's trend, or nothing while there are too few samples."""
        if len(self.times) < trend.MIN_SAMPLES:
            return {}
        return {each.name: trend.of(self.series[each.name]) for each in RESOURCES}

    def growing_kind(self, resource: str) -> str | None:
        """Return the kind of descriptor or thread that gained most. Files count by folder."""
        if resource != "descriptors":
            unwaited = resource == "threads" and 2 * self.zombies > self.series[resource][-1]
            return "processes that nobody waited for" if unwaited else None
        gained = self._kinds[-1][1] - self._kinds[max(len(self._kinds) - 2, 0)][1]
        folders = collections.Counter(os.path.dirname(name) for name in gained if "/" in name)
        gained.update({f"files in {name}": n for name, n in folders.items() if n > 1})
        return next((name for name, _ in gained.most_common(1)), None)

    def resident(self) -> list[tuple[float, int]]:
        """The resident memory, with one sample for each quarter of a second."""
        samples = zip(self.times, self.series["resident"], strict=True)
        return list({seconds // _LONGEST_INTERVAL: (seconds, n) for seconds, n in samples}.values())

"""What every parser returns."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

from sanmatrix import files
from sanmatrix.facts import Frame

_TEXT_LINES = 80
_LINE_LENGTH = 400
_UNREAD_LINES = 8
MOST_REPORTS = 20_000
PHRASES = files.table("sanitizers/parsers/phrases.toml")


@dataclass(kw_only=True)
class Report:
    tool: str
    kind: str
    message: str
    # The first stack is the faulty access; a race has the other access second.
    stacks: list[list[Frame]] = field(default_factory=list)
    # Where the report itself says that it happened.
    place: Frame | None = None
    lines: list[str] = field(default_factory=list)
    pid: int | None = None
    # The name of its thread, where the report gives one.
    thread: str | None = None
    # The variable that it is about, where its stacks do not tell one bug from another.
    subject: str | None = None
    # What a check in IR says is wrong, in words that are the same at each site of that mistake.
    cause: str | None = None
    # Whether the tool said that it stopped the process for it.
    aborted: bool = False
    # For a leak that LSan calls indirect, its number among the leaks of its log, from 1.
    indirect: int | None = None
    # For such a leak, a number that it shares with those whose blocks are linked with its own.
    owner: int | None = None
    # Its lines that are no frames, and for each stack the one above it.
    remarks: list[str] = field(default_factory=list)
    titles: dict[int, str] = field(default_factory=dict)
    # For a stack that was cut short, the frames that follow. No fingerprint has them.
    outermost: dict[int, list[Frame]] = field(default_factory=dict)
    # The history of its object's count: how often that rose and fell at one stack.
    counts: list[tuple[int, int, Report]] = field(default_factory=list)

    @property
    def whole_stacks(self) -> list[list[Frame]]:
        return [[*stack, *self.outermost.get(i, ())] for i, stack in enumerate(self.stacks)]

    def quote(self, line: str) -> None:
        if len(self.lines) < _TEXT_LINES:
            self.lines.append(line[:_LINE_LENGTH])


@dataclass
class Parsed:
    reports: list[Report] = field(default_factory=list)
    # A tool could not start or broke down: what it said.
    failures: list[str] = field(default_factory=list)
    # Remarks that fail nothing.
    notes: list[str] = field(default_factory=list)
    # The lines that are no report and not known to be harmless, and those after the last report.
    unread: list[str] = field(default_factory=list)
    last_words: list[str] = field(default_factory=list)
    # How often each suppression matched.
    suppressed: Counter[str] = field(default_factory=Counter)
    _seen: dict[object, Report] = field(default_factory=dict)

    def add(self, report: Report) -> Report:
        """Start a report, and drop the previous one, now whole, if it is a repeat."""
        self.last_words.clear()
        if self.reports:
            last = self.reports[-1]
            what = last.kind, last.place, last.subject, last.cause, tuple(map(tuple, last.stacks))
            key = what, last.pid, last.aborted, last.indirect
            if self._seen.setdefault(key, last) is not last:
                self.reports.pop()
        if len(self.reports) < MOST_REPORTS:
            self.reports.append(report)
        else:
            self.fail(f"a limit was reached: one log has over {MOST_REPORTS} different reports")
        return report

    def leave_unread(self, line: str) -> None:
        """Note a line that is no report. Only the first and the latest such lines are kept."""
        line = line[:_LINE_LENGTH]
        if len(self.unread) < _UNREAD_LINES:
            self.unread.append(line)
        self.last_words = [*self.last_words[1 - _UNREAD_LINES :], line]

    def fail(self, reason: str) -> None:
        """Note a failure of the sanitizer. Only the first few are kept."""
        if len(self.failures) < _TEXT_LINES and reason not in self.failures:
            self.failures.append(reason)

    def extend(self, other: Parsed) -> None:
        self.reports += other.reports
        self.failures += other.failures
        self.notes += other.notes
        self.suppressed += other.suppressed


def dashed(words: str) -> str:
    """Turn a tool's words, such as `data race` or `InvalidRead`, into a kind."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", words)
    return re.sub(r"[^a-z0-9]+", "-", spaced.lower()).strip("-")

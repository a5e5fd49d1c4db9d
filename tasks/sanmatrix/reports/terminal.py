"""Shows a run as it goes, and then what failed and how to replay it."""

from __future__ import annotations

import contextlib
import json
import sys
import textwrap
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.text import Text

from sanmatrix import events, files
from sanmatrix.cell import journal
from sanmatrix.errors import plural, some
from sanmatrix.facts import Finding
from sanmatrix.facts.extras import ProgramRun
from sanmatrix.facts.gaps import CURES, Gap, Level
from sanmatrix.judge.verdict import Case, Record, Status, tally
from sanmatrix.reports import causes, failure_text, problems, text
from sanmatrix.sanitizers.table import LEAK

# A longer run lists only the cases that need a look.
_LISTED_CASES = 60
_EXPLAINED = 25
_GAPS = 6
_ENTRIES = 3
_LEVELS = {
    Level.DENIED: ("not checked, and denied", "red"),
    Level.SAID: ("not checked", "yellow"),
    Level.ALLOWED: ("not checked, as allowed", "dim"),
}


def _style(case: Case) -> str:
    return "green" if case.status.is_evidence else "bold red" if case.is_red else "yellow"


def _has_an_entry(case: Case) -> bool:
    return case.is_red and case.status is not Status.FINDING


def _entry(finding: Finding, cases: Sequence[str]) -> str:
    """Return the narrowest `known` entry that accepts it."""
    case = f"case = {json.dumps(cases[0], ensure_ascii=False)}"
    if not finding.fingerprint:
        return f'{{ kind = "{finding.kind}", {case}, reason = "..." }}'
    # A fingerprint says where a block was allocated, and not who forgot it.
    where = f", {case}" if finding.kind == LEAK and len(cases) == 1 else ""
    return f'{{ fingerprint = "{finding.fingerprint}"{where}, reason = "..." }}'


class Terminal:
    """Prints events. Progress is one line that rewrites itself, or every tenth part in a log."""

    def __init__(self, verbose: bool = False) -> None:
        self._console = Console(file=sys.stdout, soft_wrap=True, highlight=False, emoji=False)
        self._verbose = verbose
        self._lock = threading.Lock()
        self._open_line = False
        self._tenths: dict[str, int] = {}

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Note):
            self.say(f"  {event.text}", "dim")
        elif isinstance(event, events.Progress):
            amount = event.amount or f"{event.done >> 20} of {event.total >> 20} MiB"
            self._progress(event.label, amount, event.done, event.total)
        elif isinstance(event, journal.CellStarted):
            self._tenths.clear()
            self.say(event.record.label + (" (narrowed)" if event.record.partial else ""), "bold")
        elif isinstance(event, journal.ControlDone):
            # The last line of the cell counts those that behaved.
            if self._verbose or not event.case.status.is_evidence:
                self._case("control", event.case)
        elif isinstance(event, journal.CaseDone):
            if self._verbose or event.total <= _LISTED_CASES or event.case.is_red:
                self._case(f"{event.done}/{event.total}", event.case)
            else:
                self._progress("cases", f"{event.done} of {event.total}", event.done, event.total)
        elif isinstance(event, journal.CellDone):
            self._summary(event.record, event.path)

    def _write(self, line: Text, end: str = "\n") -> None:
        # Under `nox -j` the reader of our output may be gone, and the record is still to write.
        with self._lock, contextlib.suppress(OSError, SystemExit):
            if self._open_line:
                self._console.file.write("\r\x1b[K")
            encoding = self._console.encoding
            line.plain = line.plain.encode(encoding, "backslashreplace").decode(encoding)
            self._console.print(line, end=end)
            self._open_line = not end

    def say(self, message: str = "", style: str = "") -> None:
        self._write(Text(text.for_log(message), style))

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        """Print rows in columns, with the first row as their heads."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for index, row in enumerate(rows):
            cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            self.say("  ".join(cells).rstrip(), "" if index else "bold")

    def _progress(self, label: str, amount: str, done: int, total: int) -> None:
        if self._console.is_terminal and not self._console.legacy_windows:
            self._write(Text(f"  {label}: {amount}", "dim"), end="")
        elif (tenth := 10 * done // total) > self._tenths.get(label, 0):
            self._tenths[label] = tenth
            self.say(f"  {label}: {amount}", "dim")

    def _case(self, count: str, case: Case) -> None:
        tolerated = case.tolerated and case.status is not Status.TIMEOUT
        status = f"{case.status}{' (tolerated)' if tolerated else ''}"
        first = "" if _has_an_entry(case) else case.message.partition("\n")[0]
        caveats = case.caveats if case.status is Status.PARTIAL else ()
        message = "; ".join(filter(None, [first, *caveats]))
        title = text.one_line(case.title.removeprefix("control/"))
        line = Text(f"  {count:>7}  ", "dim")
        line.append(f"{status:<8}", f"not dim {_style(case)}")
        line.append(text.for_log(f" {title}"), "not dim")
        line.append(text.for_log(f"  {message[:160]}") if message else "")
        self._write(line)
        for note in case.notes[:5]:
            self.say(f"           note: {note}", "dim")
        if self._verbose and case.detail and not case.is_red:
            self.say(textwrap.indent(case.detail, " " * 11), "dim")

    def _block(self, title: str, lines: Sequence[str], case: Case) -> None:
        self.say()
        self.say(title, "bold red")
        replay = [f"replay: {case.replay}"] if case.replay else []
        rerun = [f"rerun: {case.rerun}"] if case.rerun and case.rerun != case.replay else []
        for line in [*lines, *replay, *rerun]:
            self.say(textwrap.indent(line, "    "))

    def _gaps(self, record: Record) -> None:
        """Print each kind of gap once. Allowed gaps are only counted, unless verbose."""
        kinds: dict[tuple[Level, str], list[Gap]] = {}
        for gap in record.gaps:
            kinds.setdefault((gap.level, gap.kind), []).append(gap)
        for (level, kind), gaps in kinds.items():
            count, shown = sum(gap.count for gap in gaps), len(gaps) if self._verbose else _GAPS
            title, style = _LEVELS[level]
            self.say(f"{title}: {kind} ({count})", style)
            if level is not Level.ALLOWED or self._verbose:
                lines = [gap.message for gap in gaps[:shown]]
                lines += [f"and {len(gaps) - shown} more in the record"] if gaps[shown:] else []
                # A gap of several lines has its own cure.
                plain = not all("\n" in gap.message for gap in gaps)
                lines += [cure for each, cure in CURES.items() if each == kind and plain]
                self.say(textwrap.indent("\n".join(lines), "    "))

    def _bug(self, bug: problems.Problem, record: Record) -> None:
        finding, cases = bug.finding, bug.cases
        assert finding is not None
        lines = [failure_text.headline(finding)]
        lines += [line for line, _ in failure_text.source(finding)]
        lines += failure_text.stacks(finding) + failure_text.history(finding)
        lines += [f"process: {finding.command[:300]}"] if finding.command else []
        if bug.also:
            lines += ["same cause:", *(f"  {line}" for line in failure_text.same_cause(bug))]
        lines += [f"cure: {finding.cure}"] if finding.cure else []
        lines += [f"IR: {finding.file}:{finding.line}"] if finding.generated else []
        sites = f" at {bug.sites} sites" * (bug.sites > 1)
        lines.append(f"hit{sites} by {plural(len(cases), 'case')}: {some(cases, 3)}")
        if record.cell.kind != "reliability":
            entries = [_entry(p.finding, cases) for p in (bug, *bug.also) if p.finding]
            shown = entries if self._verbose else entries[:_ENTRIES]
            lines.append(f"to accept it: known = [{', '.join(shown)}]")
            if more := len(entries) - len(shown):
                lines[-1] += f", and {more} more that --verbose lists"
        elif finding.fingerprint:
            lines.append(f"fingerprint: {finding.fingerprint}")
        lines += failure_text.answers(case for _, case in bug.hits)
        place = bug.place if finding.generated else finding.place
        self._block(f"{finding.kind} ({finding.tool}) at {place}", lines, bug.case)

    def _others(self, cases: Sequence[Case]) -> None:
        """Print the other failing cases. Those that fail in the same words share an entry."""
        alike: dict[object, list[Case]] = {}
        for case in cases:
            answers = failure_text.answers([replace(case, hints=())])
            words = case.status, case.message, "" if case.broke_down else case.detail, *answers
            alike.setdefault(words, []).append(case)
        for index, same in enumerate(alike.values()):
            case, title = same[0], f"{same[0].status}: {some([each.title for each in same], 3)}"
            if index < _EXPLAINED:
                lines = [*filter(None, [case.message, case.detail]), *failure_text.answers(same)]
                self._block(title, lines, case)
            else:
                self.say(f"{title}: {text.one_line(case.message)[:160]}", "red")

    def _summary(self, record: Record, path: Path) -> None:
        bugs = [each for each in causes.grouped(problems.collect([record])) if each.is_a_bug]
        found = [each for each in bugs if each.finding]
        for bug in found[:_EXPLAINED]:
            self._bug(bug, record)
        if found[_EXPLAINED:]:
            self.say(f"\n{len(found) - _EXPLAINED} more are in the record.")
        controls = [control for control in record.controls if control.is_red]
        self._others([*controls, *filter(_has_an_entry, record.cases)])
        self.say()
        self._gaps(record)
        colour = {"passed": "green", "skipped": "yellow"}.get(record.status, "red")
        for reason in failure_text.further_reasons(record):
            self.say(f"{record.status}: {reason}", colour)
        parts = [tally(record.cases) or "no case ran"]
        if runs := [case.facts for case in record.cases if isinstance(case.facts, ProgramRun)]:
            parts.append(f"output compared in {sum(run.compared for run in runs)}")
        parts += [plural(len(bugs), "distinct bug")] if bugs else []
        if controls := [c for c in record.controls if c.status is not Status.SKIPPED]:
            behaved = sum(not control.is_red for control in controls)
            parts.append(f"{behaved} of {len(controls)} controls behaved")
        parts += [str(record.coverage)] if record.coverage else []
        parts.append(f"{record.seconds:.1f} s")
        narrowed = " (narrowed: this is not the whole cell)" if record.partial else ""
        self.say(
            f"{record.status.upper()} {record.label}{narrowed}: {'; '.join(parts)}",
            f"bold {colour}",
        )
        self.say(f"record: {files.relative(path, Path.cwd())}", "dim")

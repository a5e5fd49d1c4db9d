"""Dr. Memory's results.txt, or the same text behind `~~Dr.M~~` on a console."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sanmatrix.facts import Frame
from sanmatrix.sanitizers.parsers.base import Parsed, Report, dashed
from sanmatrix.sanitizers.parsers.frames import function_name, parse_place
from sanmatrix.sanitizers.table import LEAK

_PREFIX = re.compile(r"^.*?~~(Dr\.M|\d+)~~ ?")
_HEADER = re.compile(r"Error #\d+: ((?:[A-Z]{3,}\b ?)+)(.*)")
_FRAME = re.compile(r"# ?(\d{1,3}) (.*?)(?:\s+\[((?:[A-Za-z]:)?[^\]]*:\d+)\])?\s*$")
_FAILURE = re.compile(r"Dr\. Memory internal crash|FATAL ERROR|System call information is missing")
# It only suspects these.
_REMARKS = ("warning", "possible-leak", "reachable-leak", "possible-handle-leak")


def _frame(name: str, place: str | None) -> Frame:
    module, _, function = (
        name.partition("!") if re.match(r"[\w.+-]+\.\w+!", name) else ("", "", name)
    )
    return parse_place(place, function=function_name(function), module=module or None)


def parse(lines: Iterable[str]) -> Parsed:
    parsed = Parsed()
    report: Report | None = None
    for raw in lines:
        line = _PREFIX.sub("", raw[:4000].rstrip("\r\n"))
        if header := _HEADER.match(line):
            kind, message = dashed(header[1]), line.partition(": ")[2]
            report = None
            if kind in _REMARKS:
                parsed.notes.append(message)
            else:
                report = Report(
                    tool="drmemory",
                    kind=LEAK if kind == "leak" else kind,
                    message=message,
                    stacks=[[]],
                )
                parsed.add(report)
        elif _FAILURE.search(line):
            parsed.fail(line.strip())
        elif not line.strip():
            report = None
        if report is not None:
            report.quote(line)
            if (frame := _FRAME.match(line)) and len(report.stacks[0]) < 64:
                report.stacks[0].append(_frame(frame[2], frame[3]))
    return parsed

"""Memcheck's XML. A killed run leaves it unfinished, so each error is read by itself."""

from __future__ import annotations

import html
import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import replace

from sanmatrix.facts import Frame
from sanmatrix.sanitizers.parsers.base import Parsed, Report, dashed
from sanmatrix.sanitizers.parsers.frames import at, function_name
from sanmatrix.sanitizers.table import LEAK

_MAX_LINES = 2000
# Blocks that are still reachable are no leaks, and indirect ones follow from a direct one.
_NO_LEAKS = ("Leak_StillReachable", "Leak_PossiblyLost", "Leak_IndirectlyLost")


def _text(tag: str, xml: str) -> str | None:
    found = re.search(f"<{tag}>([^<]*)</{tag}>", xml)
    return html.unescape(found[1]) if found else None


def _frame(xml: str) -> Frame:
    file, line = _text("file", xml), _text("line", xml) or ""
    number = int(line) if re.fullmatch(r"[0-9]{1,9}", line) else None
    place = at(os.path.join(_text("dir", xml) or "", file), number, None) if file else Frame()
    return replace(place, function=function_name(_text("fn", xml) or ""), module=_text("obj", xml))


def _stack(xml: str) -> list[Frame]:
    texts = xml.split("<frame>")[1:]
    frames = list(map(_frame, texts))
    # An inlined frame has the address of the next.
    for index, (own, caller) in enumerate(itertools.pairwise(_text("ip", text) for text in texts)):
        if frames[index].in_ir and own == caller:
            frames[index] = replace(frames[index], inlined=True)
    return frames


def _report(xml: str) -> Report | None:
    kind = _text("kind", xml)
    if not kind or kind in _NO_LEAKS:
        return None
    message = _text("what", xml) or _text("text", xml) or kind
    stacks = list(map(_stack, xml.split("<stack>")[1:]))
    report = Report(
        tool="valgrind",
        kind=LEAK if kind.startswith("Leak_") else dashed(kind),
        message=message,
        stacks=stacks,
    )
    titles = [message, *map(html.unescape, re.findall("<auxwhat>([^<]*)", xml))]
    report.remarks, report.titles = titles[1:], dict(enumerate(titles[1:], 1))
    for index, title in enumerate(titles):
        for line in [
            title,
            *(f"    {frame}" for stack in stacks[index : index + 1] for frame in stack),
        ]:
            report.quote(line)
    return report


def parse(lines: Iterable[str]) -> Parsed:
    parsed = Parsed()
    block: list[str] | None = None
    count = "0"
    for line in itertools.chain(lines, ["</error>"]):
        if ("</error>" in line or "<error>" in line) and block is not None:
            report, block = _report("".join(block)), None
            if report:
                parsed.add(report)
        if "<error>" in line:
            block = []
        if block is not None and len(block) < _MAX_LINES:
            block.append(line)
        # In <suppcounts>, a count is followed by the name of its suppression.
        count = _text("count", line) or count
        if block is None and count.isdigit() and (name := _text("name", line)):
            parsed.suppressed[name] += int(count)
        if re.match(
            r"(==\d+== )?valgrind: +(Fatal|the 'impossible'|m_|Unrecognised|.*[Gg]iving up)"
            r"|==\d+== FATAL",
            line,
        ):
            parsed.fail(line.strip())
    return parsed

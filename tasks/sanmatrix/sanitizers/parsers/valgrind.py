"""Memcheck's XML. A killed run leaves it unfinished, so each error is read by itself."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element, ParseError, XMLPullParser

from sanmatrix.facts import Frame
from sanmatrix.sanitizers.parsers.base import Parsed, Report, dashed
from sanmatrix.sanitizers.parsers.frames import at, function_name
from sanmatrix.sanitizers.table import LEAK

_MAX_LINES = 2000
# Blocks that are still reachable are no leaks, and indirect ones follow from a direct one.
_NO_LEAKS = ("Leak_StillReachable", "Leak_PossiblyLost", "Leak_IndirectlyLost")
_FAILURE = re.compile(
    r"(==\d+== )?valgrind: +(Fatal|the 'impossible'|m_|Unrecognised|.*[Gg]iving up)|==\d+== FATAL"
)
# Valgrind escapes neither a thread's name nor control characters, which XML forbids.
_NOT_XML = re.compile(r"<threadname>.*|[\0-\x08\x0b\x0c\x0e-\x1f]")


def _frame(xml: Element) -> Frame:
    file, line = xml.findtext("file"), xml.findtext("line", "")
    number = int(line) if file and re.fullmatch(r"[0-9]{1,9}", line) else None
    path = os.path.join(xml.findtext("dir", ""), file) if file else None
    function = function_name(xml.findtext("fn", ""))
    return at(path, number, None, function=function, module=xml.findtext("obj"))


def _stack(xml: Element) -> list[Frame]:
    frames = list(map(_frame, xml))
    # An inlined frame has the address of the next.
    for index, (own, caller) in enumerate(itertools.pairwise(each.findtext("ip") for each in xml)):
        if frames[index].in_ir and own == caller:
            frames[index] = replace(frames[index], inlined=True)
    return frames


def _report(xml: Element) -> Report | None:
    kind = xml.findtext("kind")
    if not kind or kind in _NO_LEAKS:
        return None
    message = xml.findtext("what") or xml.findtext(".//text") or kind
    stacks = list(map(_stack, xml.iter("stack")))
    report = Report(
        tool="valgrind",
        kind=LEAK if kind.startswith("Leak_") else dashed(kind),
        message=message,
        stacks=stacks,
    )
    titles = [message, *(each.text or "" for each in xml.iter("auxwhat"))]
    report.remarks, report.titles = titles[1:], dict(enumerate(titles[1:], 1))
    for index, title in enumerate(titles):
        for line in [
            title,
            *(f"    {frame}" for stack in stacks[index : index + 1] for frame in stack),
        ]:
            report.quote(line)
    return report


def _read(block: list[str], parsed: Parsed) -> None:
    """Add what one <error> or <pair> says. It may be unfinished, but damage is a failure."""
    parser: Any = XMLPullParser(["start"])
    parser.feed(_NOT_XML.sub("", "".join(block)))
    started: list[Element] = []
    try:
        started.extend(element for _, element in parser.read_events())
    except ParseError as error:
        parsed.fail(f"Valgrind's XML cannot be read: {error}")
    for xml in started[:1]:
        if report := _report(xml):
            parsed.add(report)
        # A pair of <suppcounts> has the name of a suppression, and one of <errorcounts> has none.
        elif (name := xml.findtext("name")) and (count := xml.findtext("count", "")).isdecimal():
            parsed.suppressed[name] += int(count)


def parse(lines: Iterable[str]) -> Parsed:
    parsed = Parsed()
    block: list[str] = []
    for line in lines:
        if "<error>" in line or "<pair>" in line:
            _read(block, parsed)
            block = [line]
        elif 0 < len(block) < _MAX_LINES:
            block.append(line)
        if "</error>" in line or "</pair>" in line:
            _read(block, parsed)
            block = []
        if _FAILURE.match(line):
            parsed.fail(line.strip())
    _read(block, parsed)
    return parsed

"""Fuzzes the readers of reports, JUnit and TAP: no traceback, and no failure becomes a pass."""

import contextlib
import re
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sanmatrix.errors import EvidenceError
from sanmatrix.kinds.command.runners import junit, tap
from sanmatrix.sanitizers import details, findings
from sanmatrix.sanitizers.parsers import drmemory, llvm, rust, valgrind
from support import DATA

pytestmark = pytest.mark.quick

SUFFIXES = (".log", ".xml", ".txt")
MARKS = ["#", "\\", " ", "TODO", "SKIP", "skipped", "ok", "not ok", "1..2", "-", "7", "é", "\x0c"]
NAMES = st.lists(st.sampled_from(MARKS), max_size=6).map("".join)
LINES = st.one_of(NAMES, st.text(max_size=30), st.sampled_from(["  ---", "  ...", "    not ok"]))


def is_red(tests):
    return any(test.result.is_failure for test in tests)


@st.composite
def damaged(draw, text, *, keep=lambda line: False):
    """The text with lines added, lost, repeated, cut or changed. Those to `keep` stay."""
    lines = text.split("\n")
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(lines) - 1))
        line, cut = lines[at], draw(st.integers(0, len(lines[at])))
        added = [[draw(LINES), line], [line, line], [line, draw(st.sampled_from(lines))]]
        spoilt = [[""], [line[:cut]], [line[:cut] + draw(LINES) + line[cut + 1 :]]]
        lines[at : at + 1] = draw(st.sampled_from(added if keep(line) else added + spoilt))
    return "\n".join(lines)


def test_tap(hunt):
    def check(results, data):
        lines = [
            f"{'not ' * failed}ok {number} - " + name.replace("\\", "\\\\").replace("#", "\\#")
            for number, (failed, name) in enumerate(results, 1)
        ]
        text = "\n".join([f"1..{len(results)}", *lines, ""])
        tests = list(tap.read(text, "r", "f"))
        assert [test.result.is_failure for test in tests] == [failed for failed, _ in results]
        list(tap.read(data.draw(damaged(text)), "r", "f"))
        spoilt = data.draw(damaged(text, keep=lambda line: line.startswith("not ok")))
        assert is_red(tap.read(spoilt, "r", "f")) or not is_red(tests)
        assert is_red(tap.read("\n".join(text.split("\n")[:-2]), "r", "f"))

    results = st.lists(st.tuples(st.booleans(), NAMES), min_size=1, max_size=4)
    hunt(lambda settings: settings(given(results, st.data())(check))(), max_examples=300)


def test_junit(hunt, tmp_path):
    path = tmp_path / "report.xml"
    places = st.sampled_from(["testcase", "testsuite", "testsuites"])
    spaces = st.sampled_from(["", ' xmlns="urn:x"'])

    def check(place, fault, space, name, data):
        name = name.replace("\x0c", "<")
        text = (
            f"<testsuites{space}>\n<testsuite>\n<testcase name={quoteattr(name)}>\n"
            "<skipped/>\n</testcase>\n</testsuite>\n</testsuites>"
        ).replace(f"</{place}>", f"<{fault}>{escape(name)}</{fault}>\n</{place}>")
        path.write_text(text, encoding="utf-8")
        assert is_red(junit.read(path, "r"))
        spoilt = data.draw(damaged(text, keep=lambda line: fault in line))
        path.write_text(spoilt, encoding="utf-8")
        with contextlib.suppress(EvidenceError):
            assert is_red(junit.read(path, "r"))

    faults = st.sampled_from(["failure", "error"])
    inputs = given(places, faults, spaces, NAMES, st.data())
    hunt(lambda settings: settings(inputs(check))(), max_examples=300)


def test_reports(hunt, tmp_path):
    logs = sorted(path for path in (DATA / "reports").rglob("*") if path.suffix in SUFFIXES)
    first = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error: ")

    def said(parser, text):
        parsed = parser.parse(text.split("\n"))
        for report in parsed.reports:
            details.added(findings.to_finding(report, tmp_path), report, tmp_path, ())
        return parsed

    def check(log, data):
        text = log.read_text(encoding="utf-8", errors="replace")
        anyhow = data.draw(damaged(text))
        for parser in (llvm, rust, valgrind, drmemory):
            said(parser, anyhow)
        if (whole := said(llvm, text)).reports and first.search(text):
            # A report may lose any line but its first, or be cut off anywhere after that.
            spoilt = said(llvm, data.draw(damaged(text, keep=first.search)))
            assert spoilt.reports or spoilt.failures, whole
            end = data.draw(st.integers(text.index("\n", first.search(text).end()), len(text)))
            assert (short := said(llvm, text[:end])).reports or short.failures

    inputs = given(st.sampled_from(logs), st.data())
    hunt(lambda settings: settings(inputs(check))(), max_examples=500)

"""JUnit and TAP, by their specifications."""

import pytest

from sanmatrix.errors import EvidenceError
from sanmatrix.kinds.command.runners import junit, tap

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("1..1\nnot ok 1 - finds \\# TODO", {"finds # TODO": "failed"}),
        ("1..1\nnot ok 1 - a #skipped lines", {"a": "failed"}),
        ("1..1\nnot ok 1 - a#TODO", {"a": "failed"}),
        ("1..2\nnot ok 1 - a # todo soon\nok 2 - b # Skipped", {"a": "skipped", "b": "skipped"}),
        ("ok - a # time=3ms\r\nok\r\n1..2\r\n", {"a": "passed", "2": "passed"}),
        ("1..1\nok 1 a\n  ---\n  got: |\n    not ok\n  ...\n", {"a": "passed"}),
        ("1..1\n    1..1\n    not ok 1 inner\nok 1 a", {"a": "failed"}),
        ("1..2\nok 1 a\nok 1 b", {"a": "passed", "b": "passed", "file": "failed"}),
        ("1..1\nok 1 a\n1..1", {"a": "passed", "file": "failed"}),
        ("1..1\nok 1 a\n    Bail out! no disk", {"a": "passed", "file": "failed"}),
        ("1..0 # SKIP no network", {}),
        ("", {"file": "failed"}),
    ],
)
def test_tap(text, wanted):
    assert {test.name: test.result for test in tap.read(text, "r", "file")} == wanted


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('<testsuite xmlns="urn:x"><testcase name="a"><failure/></testcase>', {"a": "failed"}),
        ('<testsuite name="s"><testcase name="a"/><error/>', {"a": "passed", "s": "failed"}),
        ('<testsuite name="s" failures="1"><testcase name="a"/>', {"a": "passed", "s": "failed"}),
        ('<testsuite errors="0"><testcase name="a"><flakyFailure/></testcase>', {"a": "passed"}),
        ('<testsuite><testcase name="a" status="failed"/>', {"a": "failed"}),
    ],
)
def test_junit(tmp_path, text, wanted):
    (path := tmp_path / "r.xml").write_text(f"{text}</testsuite>")
    assert {test.name: test.result for test in junit.read(path, "r")} == wanted


def test_other_xml_is_no_empty_report(tmp_path):
    (path := tmp_path / "r.xml").write_text('<test-run result="Failed"/>')
    with pytest.raises(EvidenceError, match="is not JUnit XML"):
        junit.read(path, "r")

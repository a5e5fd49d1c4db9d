"""JUnit, TAP and the runners' configuration files, by their specifications."""

import pytest

from sanmatrix.errors import EvidenceError
from sanmatrix.kinds.command.runners import junit, tap
from sanmatrix.kinds.command.runners.base import StepCall
from sanmatrix.kinds.command.runners.libtest import Libtest
from sanmatrix.kinds.command.runners.pytest import Pytest

pytestmark = pytest.mark.quick

MAY_FAIL = '<skipped message="TEST_CASE tagged with !mayfail"/>'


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
        ("1..0 # SKIP no network", {"file": "skipped"}),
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
        ('<testsuite><testcase name="a"><skipped/><error/></testcase>', {"a": "failed"}),
        (f'<testsuite><testcase name="a">{MAY_FAIL}<failure/></testcase>', {"a": "skipped"}),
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


def prepared(runner, root, *argv):
    call = StepCall(argv=list(argv), inherited={}, root=root, work=root, reports=root)
    runner.prepare(call)
    return call


@pytest.mark.parametrize(
    ("name", "text", "has_its_own"),
    [
        ("pytest.ini", "[pytest]\naddopts = -q\n  --junitxml 'a 1%.xml'", True),
        ("pytest.ini", "[pytest]\naddopts = -q\n  # --junitxml=a.xml", False),
        ("setup.cfg", "[tool:pytest]\naddopts = --junit-xml=a.xml", True),
        ("tox.ini", "[other]\naddopts = --junitxml=a.xml", False),
        ("pytest.toml", '[pytest]\naddopts = ["--junitxml", "a.xml"]', True),
        ("pyproject.toml", '[tool.pytest]\naddopts = [\n"--junitxml=a.xml",\n]', True),
        ("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--junitxml=a.xml"', True),
        ("pyproject.toml", "[tool", False),
    ],
)
def test_pytest_is_given_a_report_unless_it_has_its_own(tmp_path, name, text, has_its_own):
    (tmp_path / name).write_text(text)
    assert ("PYTEST_ADDOPTS" not in prepared(Pytest(), tmp_path, "pytest").env) == has_its_own


@pytest.mark.parametrize(
    ("text", "words", "takes_options"),
    [
        ("[lib]\nharness = false", [], False),
        ('test = [{ name = "a", harness = false }]', [], False),
        ("[[test]]\n# harness = false", [], True),
        ('[[bench]]\nrequired-features = ["a"]\nharness = false', [], True),
        ("[[bench]]\nharness = false", ["--all-targets"], False),
    ],
)
def test_only_libtests_own_harness_is_given_options(tmp_path, text, words, takes_options):
    (tmp_path / "Cargo.toml").write_text(text)
    call = prepared(Libtest(), tmp_path, "cargo", "test", *words)
    assert ("--report-time" in call.argv) == takes_options

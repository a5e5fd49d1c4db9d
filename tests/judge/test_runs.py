import pytest

from sanmatrix.facts import Finding
from sanmatrix.judge.runs import classify, difference
from sanmatrix.process import Ending, Finished
from sanmatrix.run.launch import Expectation, Observation

pytestmark = pytest.mark.quick

RACE = Finding(tool="tsan", kind="data-race")
KNOWN_RACE = Finding(tool="tsan", kind="data-race", known="accepted")
KNOWN_OVERFLOW = Finding(tool="ubsan", kind="signed-integer-overflow", known="accepted")


def status(findings=(), failures=(), expected=None, **finished):
    done = Finished(**{"code": 0, **finished})
    seen = Observation(finished=done, timeout=1, findings=findings, failures=failures)
    return classify(seen, expected or Expectation()).status


@pytest.mark.parametrize("ending", list(Ending))
def test_a_finding_outranks_every_ending(ending):
    assert status((RACE,), ("broke",), ending=ending, code=-9) == "finding"


@pytest.mark.parametrize("code", [1, 23, 66])
def test_a_sanitizers_exit_code_alone_is_no_finding(code):
    assert status(code=code) == "wrong-exit"


def test_a_known_finding_hides_no_timeout_and_no_other_finding():
    assert status((KNOWN_RACE,)) == "known"
    assert status((KNOWN_RACE,), code=-6) == "crash"
    assert status((KNOWN_RACE,), ending=Ending.TIMEOUT) == "timeout"
    assert status((KNOWN_OVERFLOW, RACE)) == "finding"


def test_a_known_finding_that_stops_nothing_does_not_excuse_wrong_output():
    assert (
        status((KNOWN_OVERFLOW,), stdout=b"1", expected=Expectation(stdout=b"2")) == "wrong-output"
    )


@pytest.mark.parametrize(
    "saved",
    [b"a\nb\n", b"a\r\nb\r\n", b"a\nb", b"\xef\xbb\xbfa\nb\n", "a\r\nb\r\n".encode("utf-16")],
)
def test_line_ends_and_encoding_marks_of_expected_output_do_not_count(saved):
    assert status(stdout=b"a\nb\n", expected=Expectation(stdout=saved)) == "passed"


@pytest.mark.parametrize("saved", [b"", b"a\n\n", b"a \n", b"\xff\n"])
def test_all_else_in_expected_output_counts(saved):
    assert status(stdout=b"a\n", expected=Expectation(stdout=saved)) == "wrong-output"


def test_a_windows_exception_is_a_crash():
    assert status(code=0xC0000005) == "crash"


def test_output_that_is_itself_utf_16_matches_the_same_bytes():
    wide = "a\n".encode("utf-16")
    assert status(stdout=wide, expected=Expectation(stdout=wide)) == "passed"
    assert status(stdout=wide, expected=Expectation(stdout=b"a\n")) == "wrong-output"


@pytest.mark.parametrize(("got", "blank"), [(b"one\ntwo", True), (b"one\ntoo", False)])
def test_a_difference_in_white_space_alone_is_called_so(got, blank):
    said = difference(b"one \ntwo\n\n", got, ("expected", "actual"))
    assert ("only in white space" in said) == blank

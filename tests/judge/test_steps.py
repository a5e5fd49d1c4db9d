"""A step of a project, and its tests."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import FREED, LEAK, OVERFLOW, judged, reported, seen, step
from sanmatrix.facts.uses import Use
from sanmatrix.run.launch import Expectation

pytestmark = pytest.mark.quick

OK, FAILED, SKIPPED = reported("ok"), reported("t", "failed"), reported("t", "skipped")
ACCEPTED = [b.known(LEAK, flaky=True), b.known(FREED, flaky=True)]
CUT, NOT_RUN = ["cut-short"], ["not-run"]


def expecting(**wanted):
    return {"expectations": {"t": Expectation(**wanted)}}


@b.table(
    ("passed", {}, None, "passed", "passed", []),
    ("failed", {}, None, "failed", "wrong-exit", []),
    ("skipped", {}, None, "skipped", "passed", NOT_RUN),
    ("passed", {}, (OVERFLOW, False), "finding", "finding", []),
    ("passed", {}, (LEAK, False), "known", "passed", []),
    ("failed", {}, (LEAK, False), "failed", "wrong-exit", []),
    ("crash", {}, (LEAK, False), "crash", "wrong-exit", []),
    ("crash", {}, (FREED, True), "known", "passed", CUT * 2),
    ("failed", {"exit": 1}, None, "passed", "passed", []),
    ("passed", {"exit": 1}, None, "wrong-exit", "passed", []),
    ("timeout", {"exit": 1}, None, "timeout", "wrong-exit", []),
    ("passed", {"finding": FREED.kind}, None, "missed", "passed", []),
    ("failed", {"finding": FREED.kind}, (FREED, False), "passed", "passed", CUT),
    ("failed", {"finding": OVERFLOW.kind}, (OVERFLOW, True), "passed", "passed", CUT),
    ("failed", {"finding": OVERFLOW.kind}, (OVERFLOW, False), "failed", "wrong-exit", []),
    ("passed", {"finding": "data-race"}, None, "skipped", "passed", NOT_RUN),
    ("passed", {"finding": "data-race"}, (OVERFLOW, False), "finding", "finding", []),
    ("failed", {"skip": "it is slow"}, (OVERFLOW, False), "skipped", "passed", NOT_RUN),
)
def test_a_test_is_judged_by_its_runner_and_its_findings(result, wanted, own, test, whole, gaps):
    found = [(own[0], "t", own[1])] if own else []
    attempt = step(OK, reported("t", result), found=found, **expecting(**wanted))
    record = judged(attempt, known=ACCEPTED)
    assert b.statuses(record) == {"step-1": whole, "step-1::ok": "passed", "step-1::t": test}
    assert b.gap_kinds(record) == gaps


@b.table(
    (step(OK, run=seen(code=1)), "failed"),
    (step(OK, found=[(OVERFLOW, None, False)]), "failed"),
    (step(OK, reported("t"), FAILED, SKIPPED, run=seen()), "failed"),
    (step(OK, FAILED, is_a_runner=False, **expecting(exit=1)), "failed"),
    (step(OK, FAILED, run=seen(code=-9), **expecting(exit=1)), "failed"),
    (step(OK, reported("t", "failed", started=False), **expecting(exit=1)), "failed"),
    (step(OK, FAILED, run=seen(), unasked={"step-1::t"}), "failed"),
    (step(OK, earlier=(step(OK, FAILED, run=seen()),)), "failed"),
    (step(run=seen(code=1), wrong_compiler="CC is gcc"), "error"),
    (step(OK, obstacle="its report is torn"), "error"),
    (step(OK, listed=["ok", "t"]), "error"),
    (step(OK, unaccounted={"ctest": [1]}), "error"),
    (step(OK, uses={"cases[0]": []}), "error"),
    (step(OK, uses={"t": [Use.EXACT]}, earlier=(step(OK, uses={"t": [Use.LOOSE]}),)), "error"),
    (step(SKIPPED), "error"),
    (step(announced=0), "error"),
    (step(wrote_results=True), "error"),
    (step(reported("t"), **expecting(skip="it is slow")), "error"),
    (step(announced=3, listed=["t"]), "passed"),
    (step(SKIPPED, reported("t"), listed=["t"], left=["step-1::u"]), "passed"),
    (step(OK, wrong_compiler="CC is gcc", uses={"t": [Use.EXACT]}), "passed"),
    (
        step(
            FAILED,
            found=[(FREED, "t", True)],
            run=seen(FREED, stopped=True, code=1),
            is_a_runner=False,
            **expecting(finding=FREED.kind),
        ),
        "failed",
    ),
    (step(OK, FAILED, obstacle="its report is torn", **expecting(exit=1)), "error"),
)
def test_a_step_passes_only_if_it_and_all_its_tests_are_accounted_for(attempt, status):
    assert judged(attempt).status == status


@b.table(
    (seen(), False, False, {"step-1": "passed", "step-1/known": "known", "step-1::ok": "passed"}),
    (seen(), True, True, {"step-1": "passed", "step-1/known": "known", "step-1::ok": "passed"}),
    (seen(), True, False, {"step-1": "known", "step-1::ok": "known"}),
    (seen(FREED, stopped=True, code=1), True, True, {"step-1": "known", "step-1::ok": "known"}),
)
def test_a_step_that_a_known_finding_stopped_shows_nothing(run, fatal, one_ended, statuses):
    attempt = step(OK, found=[(FREED, None, fatal)], run=run, one_ended=one_ended)
    record = judged(attempt, known=[b.known(FREED, case="step-1")])
    assert (b.statuses(record), b.gap_kinds(record)) == (statuses, CUT * fatal)


def test_a_known_finding_that_stopped_a_step_excuses_no_failed_test():
    attempt = step(FAILED, found=[(FREED, None, True)], run=seen(), one_ended=False)
    assert b.statuses(judged(attempt, known=ACCEPTED))["step-1::t"] == "failed"


@b.table(("step-1::t[1]", "finding"), ("step-1::t*", "known"))
def test_an_entry_with_the_exact_name_of_a_test_is_no_glob(pattern, other):
    found = [(LEAK, "t[1]", False), (LEAK, "t1", False)]
    attempt = step(reported("t[1]"), reported("t1"), found=found)
    own, *tests = judged(attempt, known=[b.known(LEAK, case=pattern)]).cases
    assert [test.status for test in tests] == [other, "known"]
    assert (own.is_red, own.findings) == (other == "finding", ())


@b.table(
    (reported("t"), [], True),
    (SKIPPED, [], False),
    (reported("t", "failed", started=False), [], False),
    (FAILED, [(FREED, "t", True)], False),
)
def test_only_a_test_that_ran_to_its_end_can_make_an_entry_stale(test, found, stale):
    entries = [b.known(LEAK, case="step-1::t")]
    record = judged(step(OK, test, found=found), known=entries)
    assert any("stale" in reason for reason in record.reasons) == stale


STOPPING = {"found": [(FREED, "t", True)], "unaccounted": {"ctest": [5]}}


def test_the_tests_that_a_finding_kept_from_running_in_its_process_are_a_gap():
    one = step(
        reported("t", "crash"), **STOPPING, sharing=["ctest"], **expecting(finding=FREED.kind)
    )
    assert (judged(one).status, b.gap_kinds(judged(one))) == ("passed", CUT * 2)
    assert judged(replace(one, unaccounted={"ctest": [5, 2]})).status == "error"


def test_a_finding_excuses_no_lost_test_of_another_process():
    assert judged(step(FAILED, **STOPPING, **expecting(finding=FREED.kind))).status == "error"


def test_a_test_that_was_left_out_or_not_asked_for_is_neither_evidence_nor_a_gap():
    record = judged(step(OK, reported("t", "skipped", excluded=True), unasked={"step-1::ok"}))
    assert (b.statuses(record), record.gaps) == ({"step-1": "passed", "step-1::t": "skipped"}, [])


@b.table(
    (step(OK, id="step-2"), "asan", "passed"),
    (step(id="step-2", ran_a_program=True), "asan", "passed"),
    (step(id="step-2"), "asan", "error"),
    (b.program(), "none", "error"),
)
def test_a_step_without_tests_needs_another_that_ran_some(other, sanitizer, status):
    record = judged(step(announced=0, ran_a_program=True), other, terms=b.terms(sanitizer))
    assert (record.status, b.gap_kinds(record)) == (status, ["no-tests"])


@b.table(("none", ["no-tests"]), ("asan", []))
def test_an_unsanitized_step_with_no_known_runner_leaves_a_gap(sanitizer, gaps):
    record = judged(step(), terms=b.terms(sanitizer))
    assert (record.status, b.gap_kinds(record)) == ("passed", gaps)

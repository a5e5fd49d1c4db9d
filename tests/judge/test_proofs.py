"""What may be claimed of a function."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import BROKEN, LIMITED, OPEN, RIGHT, SLOW, WRONG, across, case_of, function
from sanmatrix.judge.attempts import Answer, BothSides, Said
from sanmatrix.judge.proofs import BACK_END, BY_RUNNING

pytestmark = pytest.mark.quick

DOUBTED, VACUOUS = replace(WRONG, doubt="it may be false"), replace(RIGHT, vacuous="always UB")
CUT_OFF, STRIPPED = Answer(said=Said.CUT_OFF), replace(OPEN, relies_on="nsw")
DIFFERS, LATE = BothSides(difference="it returns 1, not 2"), replace(LIMITED, timed_out=True)
LOWERED = replace(DIFFERS, guilty_pass=BACK_END)


@b.table(
    (function(RIGHT), "verified"),
    (function(WRONG), "failed"),
    (function(DOUBTED), "unsupported"),
    (function(VACUOUS), "vacuous"),
    (function(LIMITED), "partial"),
    (function(CUT_OFF), "unsupported"),
    (function(replace(CUT_OFF, loops_cut=True)), "partial"),
    (function(replace(OPEN, loops_cut=True, vacuous="always UB")), "unsupported"),
    (function(SLOW), "timeout"),
    (function(BROKEN), "error"),
    (function(RIGHT, ran=DIFFERS), "failed"),
    (function(RIGHT, obstacle="its IR is broken"), "error"),
    (function(ran=b.THOROUGH), "passed"),
    (function(ran=BothSides()), "skipped"),
    (function(gone=True), "inlined"),
    (function(gone=True, needed="it is still used"), "failed"),
    (function(None, RIGHT), "inlined"),
    (function(None, RIGHT, WRONG), "failed"),
)
def test_only_a_proof_without_limits_is_verified(attempt, status):
    case = case_of(attempt)
    assert (case.status, case.is_red) == (status, status in ("failed", "error"))


@b.table(
    (function(SLOW, RIGHT, across(RIGHT)), "verified"),
    (function(SLOW, RIGHT, steps=2), "error"),
    (function(SLOW, BROKEN, WRONG), "failed"),
    (function(SLOW, RIGHT, DOUBTED), "unsupported"),
    (function(SLOW, RIGHT, VACUOUS), "vacuous"),
    (function(SLOW, RIGHT, SLOW), "timeout"),
    (function(SLOW, SLOW, OPEN), "unsupported"),
    (function(SLOW, RIGHT, LIMITED), "partial"),
    (function(SLOW, RIGHT, STRIPPED), "partial"),
    (function(SLOW, RIGHT, across(WRONG)), "partial"),
    (function(SLOW, RIGHT, across(LIMITED, inlined=True)), "partial"),
    (function(LIMITED, RIGHT), "verified"),
    (function(LIMITED, OPEN), "partial"),
    (function(LIMITED, WRONG), "failed"),
    (function(SLOW, LIMITED, SLOW), "timeout"),
    (function(SLOW, SLOW.limited("a loop was cut")), "timeout"),
)
def test_verified_in_steps_needs_an_unbroken_chain(attempt, status):
    assert case_of(attempt).status == status


def test_a_step_that_broke_alive_tv_is_an_error_although_it_is_inter_procedural():
    assert case_of(function(SLOW, across(BROKEN))).status == "error"


@b.table((SLOW, "unsupported"), (LIMITED, "partial"), (RIGHT, "partial"), (BROKEN, "error"))
def test_a_counterexample_to_the_whole_is_said_where_no_step_shows_one(answer, status):
    case = case_of(function(WRONG, answer))
    assert case.status == status
    assert "has a counterexample" in " ".join([case.message, *case.caveats])


@b.table(([SLOW], "failed"), ([across(SLOW)], "partial"), ([SLOW, across(WRONG)], "unsupported"))
def test_a_counterexample_to_a_lone_function_stands_if_an_open_step_can_explain_it(chain, status):
    assert case_of(function(WRONG, *chain, alone=True)).status == status


@b.table(
    (function(WRONG), WRONG.reason, "suppressed"),
    (function(WRONG), "Mismatch in memory", "suppression-stale"),
    (function(WRONG), "partial", "suppression-stale"),
    (function(BROKEN), WRONG.reason, "suppression-stale"),
    (function(BROKEN), "error", "suppressed"),
    (function(LIMITED), WRONG.reason, "suppressed"),
    (function(LIMITED), "of another text", "suppression-stale"),
    (function(ran=DIFFERS), BY_RUNNING, "suppressed"),
    (function(ran=DIFFERS), WRONG.reason, "suppressed"),
    (function(ran=DIFFERS), "partial", "suppression-stale"),
    (function(ran=DIFFERS, context="1", other_data=True), WRONG.reason, "suppression-stale"),
    (function(ran=DIFFERS, context="1", other_data=True), BY_RUNNING, "suppressed"),
    (function(ran=LOWERED), WRONG.reason, "suppression-stale"),
    (function(ran=LOWERED), BY_RUNNING, "suppressed"),
    (function(ran=LOWERED, context="1"), f"{BY_RUNNING}1", "suppression-stale"),
    (function(ran=DIFFERS, context="1"), f"{WRONG.reason}1", "suppressed"),
    (function(WRONG, context="1"), WRONG.reason, "suppressed"),
    (function(WRONG, context="1"), f"{WRONG.reason}1", "suppressed"),
    (function(WRONG, context="2"), f"{WRONG.reason}1", "suppression-stale"),
    (function(LIMITED, context="1"), f"{WRONG.reason}1", "suppressed"),
    (function(RIGHT), WRONG.reason, "verified"),
    (function(SLOW), WRONG.reason, "timeout"),
    (function(WRONG, id="a.c::g"), WRONG.reason, "failed"),
    (function(obstacle="it is not defined", undefined=True), "error", "error"),
    (function(ran=b.THOROUGH), WRONG.reason, "passed"),
    (function(ran=BothSides()), WRONG.reason, "skipped"),
)
def test_a_suppression_holds_for_its_own_result_or_a_milder_one(attempt, subject, status):
    assert case_of(attempt, suppressions={"a.c::f": b.suppression(subject)}).status == status


@b.table(
    *((function(answer), False) for answer in (RIGHT, SLOW, LATE)),
    *((function(answer), True) for answer in (LIMITED, VACUOUS, replace(OPEN, timed_out=True))),
    (function(SLOW, RIGHT, across(SLOW)), False),
    (function(SLOW, RIGHT, across(OPEN)), True),
    (function(ran=b.THOROUGH), False),
    (function(gone=True), True),
    (function(SLOW, replace(CUT_OFF, loops_cut=True), across(SLOW)), False),
    # A partial proof of the whole speaks, unless the steps leave out only inter-procedural ones.
    (function(LIMITED, RIGHT, across(LATE)), False),
    (function(LIMITED, RIGHT, across(LATE, inlined=True)), True),
    (function(LIMITED, LIMITED, across(SLOW)), True),
    (function(LIMITED, across(SLOW)), True),
)
def test_a_curated_list_demands_a_proof_unless_time_ran_out(attempt, fails):
    assert (case_of(attempt).fails, case_of(attempt, curated=True).fails) == (False, fails)


def test_the_entry_for_one_difference_holds_for_another_and_in_a_curated_list():
    entries = {"a.c::f": b.suppression(case_of(function(ran=DIFFERS)).proof.alive2_output_hash)}
    another = function(ran=BothSides(difference="it returns 3, not 4"))
    assert not case_of(another, suppressions=entries, curated=True).is_red


def test_a_shallow_run_is_no_evidence():
    shallow = function(ran=replace(b.THOROUGH, reached=3))
    assert b.judged(shallow).status == "error"
    assert b.judged(shallow, function(id="g", ran=b.THOROUGH, changed=False)).status == "error"
    assert b.judged(shallow, function(id="g", ran=b.THOROUGH)).status == "passed"


def test_a_listed_function_that_is_not_defined_fails_its_cell():
    assert b.judged(function(obstacle="it is not defined", undefined=True)).status == "failed"


def test_a_function_that_was_neither_proved_nor_run_thoroughly_is_a_gap():
    unrun, shallow = BothSides(obstacle="it has assembly"), replace(b.THOROUGH, reached=3)
    record = b.judged(
        function(RIGHT, id="proved", ran=unrun),
        function(WRONG, id="wrong", ran=shallow),
        function(LIMITED, id="thorough", ran=b.THOROUGH),
        function(LIMITED, id="not-asked-to-run"),
        function(LIMITED, id="shallow", ran=shallow),
        replace(function(SLOW, ran=unrun), proof=replace(function().proof, plain="b()")),
    )
    assert [(gap.kind, gap.message[:25]) for gap in record.gaps] == [
        ("not-run", "shallow: its inputs reach"),
        ("not-run", "a.c::b(): it could not be"),
    ]

"""A cell from its shards and copies, and a matrix from its cells."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import CELL, LEAK, judged, lines_reached, merged, part, program, seen
from sanmatrix.facts import Shard
from sanmatrix.facts.extras import Endurance
from sanmatrix.facts.uses import Use
from sanmatrix.judge import gate
from sanmatrix.judge.attempts import Halt, Inapplicable, Measurement, Obstructed
from sanmatrix.judge.gate import Owed, Plan, Reading
from sanmatrix.judge.verdict import CellStatus

pytestmark = pytest.mark.quick

A, B, BAD = program(), program(id="b.c"), program(seen(LEAK), id="b.c")
IDLE, ABSENT = Inapplicable(id="b.c", why="no threads"), Halt(why="no TSan", inapplicable=True)
PASSED, FAILED, SKIPPED = judged(A), judged(BAD), judged(ABSENT)
FIRST, SECOND = part(1, A), part(2, B)
KNOWN = {"known": [b.known(LEAK)], "every": ("a.c", "b.c")}


def says(status, record):
    return replace(record, status=CellStatus(status), reasons=[])


def step(test, **more):
    return b.step(b.reported(test), **more)


@b.table(
    ([PASSED, SKIPPED], "passed"),
    ([PASSED, FAILED], "failed"),
    ([PASSED, says("running", PASSED)], "running"),
    ([PASSED, says("error", PASSED)], "error"),
    ([judged(A, Measurement(seconds=2), budget=1)], "failed"),
    ([says("passed", FAILED)], "failed"),
    ([says("skipped", FAILED)], "failed"),
    ([says("passed", judged(IDLE))], "error"),
    ([says("passed", judged(A, control=None))], "error"),
    ([FIRST, says("passed", part(2, B, control=None))], "error"),
    ([FIRST, says("passed", part(2, B, cases=("b.c", "c.c")))], "error"),
    ([SKIPPED], "skipped"),
    ([says("skipped", SKIPPED)], "skipped"),
    ([], "missing"),
    ([says("passed", judged(A, minimum=2))], "failed"),
    ([judged(A, Halt(why="interrupted"), minimum=2)], "error"),
    ([FIRST, says("passed", part(2, cases=("b.c",)))], "error"),
)
def test_a_stored_status_is_not_trusted_and_a_pass_hides_nothing(records, state):
    assert merged(*records).state == state


@b.table(
    ([FIRST, SECOND], [Shard(1, 2), Shard(2, 2)], "passed"),
    ([FIRST, SECOND], [None], "passed"),
    ([PASSED, FIRST], [], "passed"),
    *(([one], [], "incomplete") for one in (FIRST, SECOND)),
    ([FIRST, FIRST, part(2, B, of=3)], [], "incomplete"),
    ([FIRST, part(2, ABSENT)], [], "incomplete"),
    ([PASSED, FIRST], [Shard(2, 2)], "incomplete"),
    ([PASSED], [Shard(2, 2)], "incomplete"),
    ([part(1, ABSENT)], [Shard(1, 2)], "skipped"),
)
def test_every_shard_must_be_there(records, planned, state):
    assert merged(*records, planned=planned).state == state


@b.table(
    ([A], [B], {"minimum": 2}, "passed"),
    ([A], [IDLE], {"minimum": 2}, "failed"),
    ([A], [IDLE], {}, "passed"),
    ([replace(IDLE, id="a.c")], [IDLE], {}, "error"),
    ([A], [Obstructed(id="b.c", why="lost")], {}, "error"),
    ([A], [B, Halt(why="interrupted")], {}, "error"),
    ([A], [], {"minimum": 2, "cases": ("a.c", "b.c")}, "error"),
    ([A, lines_reached(1, 2)], [B, lines_reached(2, 3)], {"min_coverage": 75}, "passed"),
    ([A, lines_reached(1, 2)], [B, lines_reached(2)], {"min_coverage": 75}, "failed"),
    ([A], [BAD], KNOWN, "passed"),
    ([A], [B], KNOWN, "failed"),
    ([step("t", left=["step-1::u"])], [step("u", left=["step-1::t"])], {}, "passed"),
    ([step("t", left=["step-1::u"])], [step("t", left=["step-1::u"])], {}, "error"),
    ([step("t", left=["step-1::t"])], [step("u")], {}, "error"),
    ([step("t", uses={"t": [Use.EXACT]})], [step("u", uses={"t": []})], {}, "passed"),
    ([step("t", uses={"v": []})], [step("u", uses={"v": []})], {}, "error"),
    ([step("t")], [step("u", found=[(LEAK, "u", False)])], {"known": [b.known(LEAK)]}, "passed"),
)
def test_the_rules_of_the_whole_apply_to_the_shards_together(first, second, keys, state):
    assert merged(part(1, *first, **keys), part(2, *second, **keys)).state == state


@b.table(
    ([A], [B], [IDLE], {"minimum": 2}),
    ([A, lines_reached(1)], [B, lines_reached(2, 3)], [B, lines_reached(2)], {"min_coverage": 75}),
    ([A], [BAD], [B], KNOWN),
    ([A, lines_reached(1)], [B, lines_reached(2)], [B], {"min_coverage": 50}),
)
def test_the_worst_copy_of_a_shard_counts(first, better, worse, keys):
    copies = [part(2, *each, **keys) for each in (better, worse, better)]
    assert merged(part(1, *first, **keys), *copies).state == "failed"


def test_shards_that_dealt_out_different_cases_are_an_error():
    assert merged(part(1, A, every=("a.c", "b.c")), part(2, B, every=("b.c",))).state == "error"


def test_a_shard_that_never_began_is_an_error_and_no_shortfall():
    assert merged(part(1, A, minimum=2), part(2, Halt(why="no clang"))).state == "error"


OTHER, SOAK = replace(CELL, name="u"), replace(CELL, name="soak", kind="reliability")
SOAKED = replace(PASSED, cell=SOAK, facts=Endurance(qualifies_release=True))


def plan(*cells, event="push"):
    return Plan(event, tuple(map(Owed, cells)))


def at(*revisions):
    return [replace(PASSED, revision=each) for each in revisions]


@b.table(
    ([PASSED], {}, False),
    ([], {}, True),
    ([SKIPPED], {}, True),
    ([PASSED, replace(FAILED, cell=OTHER)], {}, True),
    ([PASSED, replace(SKIPPED, cell=OTHER)], {}, False),
    ([PASSED, replace(SKIPPED, cell=OTHER)], {"plan": plan(OTHER)}, True),
    ([PASSED], {"plan": plan(CELL, OTHER)}, True),
    ([PASSED], {"plan": Plan(None, (Owed(CELL, Shard(1, 2)),))}, True),
    (at("abc", "def"), {}, False),
    (at("abc", "def"), {"plan": plan(CELL)}, True),
    (at("abc", None), {"plan": plan(CELL)}, True),
    (at("abc", "abc-dirty"), {"plan": plan(CELL)}, False),
    ([PASSED], {"matrix": [SOAK]}, False),
    ([PASSED], {"release": True, "matrix": [CELL]}, False),
    ([PASSED], {"release": True, "matrix": [SOAK]}, True),
    ([SOAKED], {"release": True, "matrix": [SOAK]}, False),
    ([SOAKED], {"release": True, "matrix": [replace(SOAK, platform="macos-arm64")]}, True),
    ([PASSED, says("skipped", SOAKED)], {"release": True, "matrix": [SOAK]}, True),
    ([replace(SOAKED, facts=None)], {"plan": plan(SOAK, event="release")}, True),
    ([PASSED], {"plan": plan(CELL, event="release")}, False),
    ([], {"release": True}, True),
    ([PASSED], {"plan": plan(SOAK, event="release")}, True),
    ([PASSED], {"plan": Plan(None, (Owed(CELL, profile="soak"),))}, False),
)
def test_the_gate_is_green_only_on_all_that_is_owed(records, keys, red):
    assert gate.judge(Reading(records), **keys).is_red == red


def test_an_unreadable_record_is_red_and_a_narrowed_one_is_not():
    assert gate.judge(Reading([PASSED], unreadable=[("results.json", "torn")])).word == "FAILED"
    assert gate.judge(Reading([PASSED], partial=[PASSED])).word == "PASSED"

"""The rules of a whole cell, and of its controls."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import FREED, LEAK, judged, program, seen
from sanmatrix.facts import Shard
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Origin, Unit
from sanmatrix.judge.attempts import (
    Acceptance,
    BothSides,
    BuildAttempt,
    Generation,
    Halt,
    Inapplicable,
    Inspection,
    Measurement,
    Obstructed,
    Role,
)
from sanmatrix.process import Ending
from sanmatrix.sanitizers.table import TOOLS

pytestmark = pytest.mark.quick

GOOD, BAD, ERRED = program(), program(seen(LEAK), id="bad.c"), Obstructed(id="e.c", why="lost")
SKIPPED, HALT = Inapplicable(id="s.c", why="no threads"), Halt(why="no clang")
ABSENT = Halt(why="no TSan here", inapplicable=True)
BLIND = program(id="blind", role=Role.CONTROL, finding=FREED.kind)
STOPPED, UNBUILT = (
    program(seen(FREED, stopped=True), id="k.c"),
    program(failure=b.REJECTED, id="u.c"),
)


@pytest.mark.parametrize(
    "failing",
    [
        BAD,
        program(finding=FREED.kind),
        program(seen(code=-6)),
        program(seen(ending=Ending.TIMEOUT)),
        program(seen(code=1)),
        program(stdout=b"1"),
        UNBUILT,
        b.function(b.WRONG),
        b.function(b.WRONG, id="stale"),
    ],
)
def test_a_failure_outranks_an_error(failing):
    record = judged(failing, ERRED, control=BLIND, suppressions={"stale": b.suppression("other")})
    assert record.status == "failed"


@b.table(
    ([], {}),
    ([SKIPPED], {}),
    ([GOOD, ERRED], {}),
    ([STOPPED], {"known": [b.known(FREED)]}),
    ([UNBUILT], {"tolerate": ["build-error"]}),
    ([b.function(b.LIMITED)], {}),
    ([b.function(b.SLOW)], {}),
    ([b.function(b.RIGHT, changed=False)], {}),
    ([b.function(b.LIMITED, ran=b.THOROUGH, changed=False)], {}),
    ([b.function(b.OPEN, ran=b.THOROUGH)], {}),
    ([b.rejection(), UNBUILT], {"tolerate": ["build-error"]}),
    ([b.rejection(), STOPPED], {"known": [b.known(FREED)]}),
    ([GOOD], {"cases": ("a.c", "b.c")}),
    ([GOOD], {"controls": ("control", "lost")}),
    ([GOOD], {"control": None}),
    ([GOOD], {"control": replace(SKIPPED, role=Role.CONTROL)}),
    ([GOOD, BLIND], {}),
    ([GOOD, HALT], {}),
    ([GOOD, HALT, ABSENT], {}),
    ([BuildAttempt(id="sources")], {"cases": ("a.c",)}),
    ([GOOD, SKIPPED], {"deny": ["not-run"]}),
    ([GOOD, Generation(made=9, passed_over=0, telling=0)], {}),
    ([GOOD, Generation(made=9, passed_over=5, telling=1)], {}),
    ([GOOD, Measurement(coverage={})], {"min_coverage": 0}),
)
def test_too_little_evidence_is_an_error(given, keys):
    assert judged(*given, **keys).status == "error"


@b.table(
    ([GOOD, SKIPPED], {"controls": ("control",)}, ["not-run"]),
    ([GOOD], {"control": BuildAttempt(id="c", role=Role.CONTROL)}, []),
    ([GOOD, replace(SKIPPED, role=Role.CONTROL)], {}, []),
    ([b.rejection()], {}, ["not-run"]),
    ([GOOD, b.rejection(id="r.c"), UNBUILT], {"tolerate": ["build-error"]}, []),
    ([BAD], {"known": [b.known(LEAK)]}, []),
    ([b.function(b.LIMITED, ran=b.THOROUGH)], {}, []),
    ([GOOD, Generation(made=10, passed_over=5, telling=1)], {}, []),
    ([GOOD, Measurement(coverage={}, seconds=9)], {}, []),
    ([program(gaps=(Unchecked(GapKind.WEAKENED, "a flag"),))], {}, ["weakened"]),
)
def test_enough_evidence_passes_with_its_gaps(given, keys, gaps):
    record = judged(*given, **keys)
    assert (record.status, record.reasons, b.gap_kinds(record)) == ("passed", [], gaps)


@pytest.mark.parametrize("demand", [{"minimum": 2}, {"min_coverage": 51}])
@b.table(
    ([], {}, "failed"),
    ([], {"shard": Shard(1, 1)}, "failed"),
    ([], {"shard": Shard(1, 2)}, "passed"),
    ([], {"narrowed": True}, "passed"),
    ([], {"cases": ("a.c", "b.c")}, "error"),
    ([HALT], {}, "error"),
    ([], {"minimum": 1, "min_coverage": 50}, "passed"),
)
def test_a_minimum_holds_for_whole_cells_only(demand, more, keys, status):
    assert judged(GOOD, SKIPPED, b.lines_reached(1, 2), *more, **demand | keys).status == status


def test_min_coverage_without_a_measurement_is_an_error():
    assert judged(GOOD, min_coverage=80, terms=b.terms()).status == "error"


@b.table((5, "passed"), (5.1, "failed"))
def test_an_overrun_budget_fails(seconds, status):
    assert judged(GOOD, Measurement(seconds=seconds), budget=5).status == status


def test_a_lost_control_hides_no_overrun():
    assert judged(GOOD, Measurement(seconds=6), budget=5, controls=("lost",)).status == "failed"


def test_only_passes_and_proofs_of_changed_functions_count_for_a_minimum():
    proofs = [b.function(b.RIGHT), b.function(b.RIGHT, changed=False)]
    proofs.append(b.function(b.LIMITED, ran=b.THOROUGH))
    assert judged(GOOD, BAD, SKIPPED, *proofs, known=[b.known(LEAK)]).achieved == 2


def test_a_cell_that_does_not_apply_is_skipped_unless_a_case_failed():
    assert [judged(*more, ABSENT).status for more in ([], [BAD])] == ["skipped", "failed"]
    assert [judged(replace(ABSENT, idle=idle)).idle for idle in (False, True)] == [False, True]


@b.table(
    (b.known(LEAK), [GOOD], {}, "failed"),
    (b.known(LEAK, flaky=True), [GOOD], {}, "passed"),
    (b.known(LEAK, case="gone.c"), [GOOD], {}, "failed"),
    (b.known(LEAK, case="gone.c"), [GOOD], {"narrowed": True}, "passed"),
    (b.known(LEAK, case="a.c"), [GOOD], {"narrowed": True}, "failed"),
    (b.known(LEAK), [GOOD], {"narrowed": True, "every": ("a.c", "b.c")}, "passed"),
    (b.known(LEAK, case="s.c"), [GOOD, SKIPPED], {}, "passed"),
    (b.known(LEAK), [GOOD, HALT], {}, "error"),
    (b.known(LEAK), [GOOD, ERRED], {}, "error"),
    (b.known(LEAK), [GOOD, UNBUILT], {"tolerate": ["build-error"]}, "failed"),
    (b.known(LEAK), [GOOD, program(seen(code=-6), id="c.c")], {"tolerate": ["crash"]}, "passed"),
    (
        b.known(LEAK),
        [GOOD, program(seen(code=1), id="c.c")],
        {"tolerate": ["wrong-exit"]},
        "failed",
    ),
    (b.known(LEAK, case="step-1::gone"), [b.step(b.reported("t"))], {}, "failed"),
    (b.known(LEAK, case="step-1::t"), [b.step(run=seen(failures=("broke",)))], {}, "error"),
    (b.known(LEAK, case="step-2::t"), [b.step(run=seen(failures=("broke",)))], {}, "failed"),
    (b.known(LEAK, case="b*.c"), [BAD], {}, "passed"),
    (b.known(LEAK, case="a.c"), [program(compilations=(seen(LEAK),))], {}, "passed"),
    (b.known(LEAK, case="step-1"), [b.step()], {"narrowed": True}, "failed"),
    (b.known(LEAK, case="step-1::gone"), [b.step()], {"shard": Shard(1, 1)}, "failed"),
    (
        b.known(LEAK, case="step-*::a::b"),
        [b.step(run=seen(code=1), wrong_compiler="gcc")],
        {},
        "error",
    ),
)
def test_a_known_entry_is_stale_if_its_case_is_gone_or_ended_without_it(entry, given, keys, status):
    assert judged(*given, known=[entry], **keys).status == status


LINKED = Unit(name="a.c", origin=Origin.SOURCE, tools=frozenset({"lsan"}))


def search(*origins, **more):
    units = [Unit(name="f", origin=each, checks=frozenset({"asan"})) for each in origins]
    return Inspection(id="checks", tool=TOOLS["asan"], units=tuple(units), **more)


@b.table(
    (Role.WRONG_EXIT, program(seen(code=1)), "passed"),
    (Role.WRONG_EXIT, GOOD, "missed"),
    (Role.WRONG_EXIT, program(seen(code=-6)), "missed"),
    (Role.WRONG_OUTPUT, program(stdout=b"1"), "passed"),
    (Role.WRONG_OUTPUT, program(seen(code=1), stdout=b"1"), "missed"),
    (Role.MISCOMPILE, b.function(b.WRONG), "passed"),
    (Role.MISCOMPILE, b.function(b.RIGHT), "missed"),
    (Role.MISCOMPILE, b.function(b.SLOW), "missed"),
    (Role.CONTROL, b.function(b.RIGHT), "passed"),
    (Role.CONTROL, b.function(b.LIMITED, ran=b.THOROUGH), "missed"),
    (Role.CONTROL, b.function(ran=b.THOROUGH), "passed"),
    (Role.CONTROL, b.function(ran=BothSides(agreed=9, reached=3, blocks=5)), "missed"),
    (Role.CONTROL, program(seen(code=-6)), "crash"),
    (Role.CONTROL, program(seen(ending=Ending.TIMEOUT), known_hang="it does here"), "timeout"),
    (Role.CONTROL, replace(b.CONTROL, blind_spot="Rust's heap"), "passed"),
    (Role.CONTROL, replace(b.CONTROL, inspection=search(Origin.GENERATED)), "passed"),
    (Role.CONTROL, replace(b.CONTROL, inspection=search(Origin.UNKNOWN, Origin.RUNTIME)), "missed"),
    (Role.CONTROL, replace(BLIND, inspection=search(Origin.GENERATED)), "missed"),
    (Role.CONTROL, replace(BLIND, inspection=search()), "missed"),
    (Role.CONTROL, search(Origin.SOURCE), "passed"),
    (Role.CONTROL, search(Origin.SYSTEM), "missed"),
    (Role.CONTROL, Acceptance(compiler="cc", answered=False), "missed"),
    (Role.CONTROL, replace(b.CONTROL, inspection=search(), known_hang="it does here"), "missed"),
    (Role.CONTROL, Inspection(tool=TOOLS["lsan"], units=(LINKED,)), "passed"),
)
def test_a_control_passes_only_by_what_its_role_demands(role, attempt, status):
    excuses = {"tolerate": ["crash", "wrong-exit"], "suppressions": {"a.c::f": b.suppression("")}}
    control = b.case_of(replace(attempt, role=role), **excuses)
    assert (control.status, control.is_red) == (status, status != "passed")


def test_a_tool_that_is_not_needed_leaves_a_gap_in_place_of_an_error():
    lack = search(needed=False, otherwise=Unchecked(GapKind.WEAKENED, "no ASan"), role=Role.CONTROL)
    record = judged(GOOD, lack, Acceptance(compiler="cc", answered=True, role=Role.CONTROL))
    assert (record.status, b.gap_kinds(record)) == ("passed", ["weakened"])
    assert [control.status for control in record.controls] == ["skipped", "passed"]


def test_a_blind_spot_is_a_denied_gap():
    record = judged(GOOD, replace(BLIND, blind_spot="Rust's heap"), terms=b.terms())
    assert [control.status for control in record.controls] == ["skipped", "passed"]
    assert (record.status, b.gap_kinds(record)) == ("error", ["own-allocator"])

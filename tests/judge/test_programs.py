"""A program's build, its runs, its compiler's runs and its other side."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import FREED, LEAK, OVERFLOW, case_of, program, seen
from sanmatrix.judge.attempts import BuildAttempt, BuildFailure, Comparison
from sanmatrix.judge.programs import passed_over, wants_another
from sanmatrix.process import Ending, Finished

pytestmark = pytest.mark.quick

ACCEPTED = [b.known(LEAK, flaky=True), b.known(FREED, flaky=True)]
LIMIT, CRASHED = replace(LEAK, kind="rss-limit-exceeded"), BuildFailure(message="", broke_down=True)
STOPPED, UNCHECKED = seen(FREED, stopped=True, code=-6), seen(failures=("no shadow memory",))
ONE, TWO = Finished(code=0, stdout=b"1"), Finished(code=0, stdout=b"2")
HUNG = Finished(code=0, ending=Ending.TIMEOUT)


@b.table(
    (BuildAttempt(), "passed"),
    (BuildAttempt(failure=CRASHED), "build-error"),
    (BuildAttempt(failure=BuildFailure(message="", hung=True)), "timeout"),
    (BuildAttempt(failure=BuildFailure(message="", lack="no cmake")), "error"),
    (b.rejection(), "passed"),
    (b.rejection(unsaid="no such type"), "build-error"),
    (b.rejection(failure=CRASHED), "build-error"),
    (program(failure=b.REJECTED), "build-error"),
    (program(compile_fail=""), "missed"),
    (program(unsaid="warning"), "wrong-output"),
    (program(seen(code=1), unsaid="warning"), "wrong-output"),
    (program(seen(LEAK), unsaid="warning"), "finding"),
)
def test_a_build_must_end_as_expected(attempt, status):
    assert case_of(attempt).status == status


@b.table(
    (seen(code=3), {"exit": 3}, "passed"),
    (seen(), {"exit": 3}, "wrong-exit"),
    (seen(ending=Ending.OUTLIVED), {}, "timeout"),
    (seen(ending=Ending.OUTPUT_LIMIT), {}, "error"),
    (seen(ending=Ending.MEMORY_LIMIT), {}, "error"),
    (UNCHECKED, {}, "error"),
    (seen(unnoted="a.out"), {}, "error"),
    (seen(LIMIT), {}, "error"),
    (seen(LIMIT), {"finding": LIMIT.kind}, "passed"),
    (seen(FREED, unfollowed={"freed": ["libz.so"]}), {}, "error"),
    (seen(FREED, LEAK, unfollowed={"freed": ["libz.so"]}), {}, "finding"),
    (STOPPED, {"finding": FREED.kind, "stdout": b"1"}, "passed"),
    (seen(FREED, unnoted="a.out"), {"finding": FREED.kind}, "passed"),
    (seen(FREED, LEAK), {"finding": FREED.kind}, "finding"),
    (seen(FREED, code=1), {"finding": FREED.kind}, "wrong-exit"),
    (seen(FREED, code=1), {"finding": FREED.kind, "only_finding": True}, "passed"),
    (seen(), {"finding": FREED.kind, "only_finding": True}, "missed"),
    (seen(stdout=b"1\r\n2\r\n"), {"stdout": b"1\n2\n"}, "passed"),
    (seen(stdout=b"\n"), {"stdout": b""}, "wrong-output"),
)
def test_a_run_must_be_checked_and_end_as_expected(run, wanted, status):
    assert case_of(program(run, **wanted)).status == status


@b.table(
    (b.known(LEAK), LEAK, "known"),
    (b.known(FREED), LEAK, "finding"),
    (b.known(LEAK, case="b.c"), LEAK, "finding"),
    (b.known(kind=LEAK.kind, case="*.c"), LEAK, "known"),
    (b.known(kind=LEAK.kind, case="*.c", exact=True), LEAK, "finding"),
    (b.known(kind=FREED.kind, case="a.c"), LEAK, "finding"),
    (b.known(fingerprint="old"), replace(LEAK, former="old"), "finding"),
    (b.known(fingerprint="old", case="a.c"), replace(LEAK, former="old"), "known"),
    (b.known(fingerprint="old"), replace(LEAK, likeness="old", file="a.c"), "known"),
)
def test_a_known_entry_accepts_only_what_it_names(entry, finding, status):
    assert case_of(program(seen(finding)), known=[entry]).status == status


@b.table(
    ([seen(), seen(LEAK)], "known", False),
    ([seen(LEAK), seen(code=-6)], "crash", False),
    ([seen(code=-6), seen(code=1), seen()], "wrong-exit", True),
    ([UNCHECKED, seen(OVERFLOW)], "finding", True),
    ([UNCHECKED, seen(LEAK, ending=Ending.TIMEOUT)], "timeout", True),
)
def test_the_gravest_run_speaks_and_a_tolerated_one_hides_no_other(runs, status, red):
    case = case_of(program(*runs, repeated=True), known=ACCEPTED, tolerate=["crash"])
    assert (case.status, case.is_red, case.facts.runs) == (status, red, len(runs))
    assert len(case.findings) == 1 or status == "wrong-exit"


@b.table(
    (seen(), {}, "passed"),
    (seen(LEAK, OVERFLOW), {}, "finding"),
    (seen(OVERFLOW), {"failure": b.REJECTED, "compile_fail": ""}, "finding"),
    (UNCHECKED, {}, "error"),
    (UNCHECKED, {"stdout": b"1"}, "wrong-output"),
    (seen(LEAK), {}, "known"),
    (seen(LEAK), {"stdout": b"1"}, "wrong-output"),
    (STOPPED, {"failure": CRASHED}, "known"),
    (STOPPED, {"failure": b.REJECTED}, "build-error"),
    (seen(LEAK), {"failure": CRASHED}, "build-error"),
)
def test_a_bug_in_its_compiler_counts_whatever_the_program_does(compiling, more, status):
    attempt = program(compilations=(compiling,), **more)
    assert case_of(attempt, known=ACCEPTED, tolerate=["wrong-output"]).status == status


@b.table(
    (program(), [(ONE, ONE)], None, "passed", False),
    (program(), [(ONE, TWO)] * 5, None, "wrong-output", False),
    (program(), [(ONE, replace(ONE, code=1))] * 5, None, "wrong-output", False),
    (program(seen(LEAK)), [(ONE, TWO)] * 5, None, "wrong-output", False),
    (program(), [], CRASHED, "build-error", False),
    (program(), [], None, "passed", True),
    (program(), [(ONE, HUNG)], None, "passed", True),
    (program(), [(ONE, TWO), (ONE, ONE)], None, "passed", True),
    (program(STOPPED), [], None, "known", True),
    (program(STOPPED, finding=FREED.kind), [], None, "passed", False),
    (program(seen(code=1)), [], None, "wrong-exit", False),
)
def test_two_sides_must_agree_or_leave_a_gap(attempt, rounds, failure, status, gap):
    other = Comparison(here="O2", there="O0", rounds=tuple(rounds), failure=failure)
    record = b.judged(replace(attempt, comparison=other), known=ACCEPTED)
    assert (record.cases[0].status, "output-not-compared" in b.gap_kinds(record)) == (status, gap)


def test_output_counts_as_compared_only_beside_an_expectation_or_another_side():
    other = Comparison(here="O2", there="O0", rounds=((ONE, ONE),))
    every = (program(), program(stdout=b""), program(comparison=other))
    assert [case_of(each).facts.compared for each in every] == [False, True, True]


def test_a_compiler_that_was_watched_and_gave_up_makes_no_entry_stale():
    unbuilt = program(id="b.c", failure=b.REJECTED, compilations=(seen(LEAK),))
    excuses = {"known": [b.known(LEAK), b.known(FREED)], "tolerate": ["build-error"]}
    assert b.judged(program(), unbuilt, **excuses).status == "passed"


def test_only_a_steady_difference_is_run_again_up_to_five_times():
    assert [wants_another([(ONE, TWO)] * n) for n in range(6)] == [True] * 5 + [False]
    assert not any(map(wants_another, ([(ONE, ONE)], [(ONE, HUNG)], [(ONE, TWO), (TWO, ONE)])))


@b.table(
    (program(failure=b.REJECTED), None, True),
    (program(failure=b.REJECTED), Ending.EXITED, False),
    (program(failure=CRASHED), None, False),
    (program(failure=b.REJECTED, compilations=(seen(LEAK),)), None, False),
    (program(seen(code=-6)), Ending.TIMEOUT, True),
    (program(seen(code=-6)), Ending.EXITED, False),
    (program(seen(code=-6)), None, False),
    (program(seen(LEAK)), Ending.TIMEOUT, False),
    (program(), Ending.TIMEOUT, False),
)
def test_a_generated_program_is_passed_over_only_if_rejected_or_endless(attempt, there, over):
    assert bool(passed_over(attempt, case_of(attempt), lambda: there)) == over

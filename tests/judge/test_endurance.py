"""Probes, watched programs, and the resources that they hold."""

from dataclasses import replace

import pytest

from judge import builders as b
from judge.builders import GROWING, LEAK, STEADY, UNEVEN, case_of, growth, line, probe, seen, watch
from sanmatrix.facts.extras import Endurance, Measured, Sampled
from sanmatrix.judge import endurance, probe_lines, trend
from sanmatrix.judge.attempts import Role
from sanmatrix.process import Ending

pytestmark = pytest.mark.quick

STOPPED = seen(ending=Ending.STOPPED, code=-15)


@b.table(
    *((probe(line(**{key: 1})), "leak") for key in ("live_blocks", "live_bytes")),
    *((probe(line(**{key: 1})), "unbalanced") for key in ("releases", "released")),
    *((probe(line(cycles=bad)), "malformed") for bad in (-1, True, "2", None)),
    *((probe(line(cases=bad)), "malformed") for bad in (2, [-1], {"a": "1"})),
    *((probe(*bad), "malformed") for bad in (["[]"], ["{"], [line(), line()])),
    (probe(line(final=False, live_bytes=1), line()), "leak"),
    (probe(line(final=False, cycles=3), line()), "backwards"),
    (probe(""), "silent"),
    (probe(line(final=1)), "incomplete"),
    (probe(cycles=3), "incomplete"),
    (probe(lifecycles=("a", "c")), "idle"),
    (probe(line(cycles=3)), "idle"),
    (probe(line(allocations=0, releases=0)), "idle"),
    (probe(line(cases=[1, 2])), "uneven"),
    (probe(duration=5.1), "early"),
    (probe(line(live_bytes=1), run=seen(code=1)), "leak"),
)
def test_a_probes_lines_must_balance_and_show_all_the_work(attempt, reason):
    case = case_of(attempt)
    assert (case.status, case.facts.reason) == ("wrong-output", reason)


@b.table(
    (
        probe("", line(cycles=0, final=False), line(final=False), line(), lifecycles=("a",)),
        "passed",
    ),
    (probe(line(cases=[1, 1]), lifecycles=("0", "1")), "passed"),
    (probe(run=seen(code=1)), "wrong-exit"),
    (probe("{", run=seen(code=-9)), "crash"),
    (probe(line(live_bytes=1), run=seen(LEAK)), "finding"),
    (watch(STOPPED), "passed"),
    (watch(STOPPED, worked=7), "passed"),
    (watch(STOPPED, worked=6.9), "error"),
    (watch(STOPPED, worked=4, longest_pause=9), "error"),
    (watch(seen()), "error"),
    (watch(seen(code=-6)), "crash"),
    (watch(seen(LEAK, ending=Ending.STOPPED)), "finding"),
    (watch(STOPPED, worked=6, longest_pause=2), "passed"),
)
def test_a_long_run_must_be_sound_and_keep_working(attempt, status):
    assert case_of(attempt).status == status


def test_a_probe_may_have_its_own_names_for_the_fields():
    renamed = line().replace("cycles", "rounds")
    assert probe_lines.read([renamed], {"cycles": "rounds"}).last["cycles"] == 2


@b.table(
    (probe(line(live_blocks=1)), "passed"),
    (probe(line(releases=1)), "passed"),
    (probe(line(releases=3)), "wrong-output"),
    (probe(line(released=1)), "wrong-output"),
    (probe("{"), "wrong-output"),
    (probe(), "missed"),
    (growth(GROWING[:25]), "passed"),
    (growth(GROWING[:24]), "missed"),
    (growth(UNEVEN), "missed"),
)
def test_a_planted_leak_must_be_caught_as_a_leak(attempt, status):
    assert case_of(replace(attempt, role=Role.LEAK)).status == status


@b.table(
    (b.resident(8), "passed", False),
    (b.resident(8.1), "finding", False),
    (b.resident(None), "skipped", True),
    (b.resident(99, limit=None), "skipped", True),
    (growth(STEADY, causes={"heap": GROWING}), "passed", False),
    (growth(GROWING, causes={"heap": UNEVEN}), "finding", False),
    (growth(GROWING, causes={"heap": GROWING}), "skipped", True),
    (growth(UNEVEN), "skipped", True),
    (growth(STEADY, unread="a child is static"), "passed", True),
    (growth([1] * 20 + [0] * 20, unread="it is static"), "skipped", True),
    (growth([0] * 40), "passed", False),
)
def test_growth_is_a_finding_and_what_cannot_be_told_is_a_gap(attempt, status, gap):
    record = b.judged(attempt)
    assert (record.cases[0].status, b.gap_kinds(record)) == (status, ["not-measured"] * gap)
    assert len(record.cases[0].findings) == (status == "finding")


@b.table(
    ([0, 2, 2, 4, 4, 5, 6, 6, 6, 7], "grows"),
    ([0, 1, 2, 5, 4, 3, 4, 7, 8, 10], "grows"),
    ([0, 0, 0, 0, 1, 2, 3, 4, 5, 6], "unsure"),
    ([0, 1, 1, 2, 3, 4, 4, 4, 5, 5], "unsure"),
    ([0, 0, 1, 2, 3, 4, 6, 7, 5, 6], "unsure"),
    ([0, 0, 1, 0, 1, 0, 1, 2, 1, 1], "unsure"),
    ([0, 1, 0, 0, 3, 3, 2, 1, 3, 3], "unsure"),
    ([0, 0, 0, 2, 3, 1, 2, 3, 5, 3], "steady"),
    ([0, 1, 1, 1, 2, 2, 2, 2, 2, 2], "steady"),
    ([0, 0, 0, 0, 0, 0, 0, 0, 0, 1], "steady"),
    ([5, 0, 1, 2, 3, 4, 6, 7, 8, 9], "unsure"),
    ([5, 5, 5, 6, 8, 8, 8, 8, 8, 8], "unsure"),
)
def test_growth_needs_floors_that_keep_rising_between_warming_up_and_the_end(floors, course):
    samples = [0] * 8 + [floor + more for floor in floors for more in (0, 9, 0)] + [0] * 2
    assert (trend.floors(samples), trend.of(samples).value) == (floors, course)


SOAK = Measured(seconds=1800, cycles=1000, rounds=1000)
UNSURE = Sampled(name="heap", unit="", trend="unsure", samples=())


@b.table(
    (b.resident(1), {}, True),
    (b.resident(1), {"measured": replace(SOAK, cycles=None, rounds=None)}, True),
    (b.resident(1), {"resources": (replace(UNSURE, trend="steady"),)}, True),
    (b.resident(1), {"resources": (UNSURE,)}, False),
    (b.resident(1), {"measured": None}, False),
    *((b.resident(1), {"measured": replace(SOAK, **{key: 999})}, False) for key in vars(SOAK)),
    (b.resident(None), {}, False),
)
def test_only_a_whole_soak_with_steady_memory_qualifies_a_release(memory, facts, qualifies):
    record = replace(b.judged(probe(), memory), facts=Endurance(**{"measured": SOAK} | facts))
    assert endurance.qualifies(record) == qualifies
    assert not endurance.qualifies(replace(record, status=b.judged().status))


def test_resident_growth_leaves_out_warming_up_and_needs_ten_samples():
    assert trend.resident_growth([0, 0, 10, 12, 99, 99, 99, 99, 20, 24]) == 11
    assert trend.resident_growth(range(9)) is None

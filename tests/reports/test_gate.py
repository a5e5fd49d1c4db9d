"""The gate: every way in which it could be green on too little."""

import json
import shutil

import pytest

from sanmatrix.errors import UsageError
from sanmatrix.facts.extras import AskedProfile, Endurance
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.kinds import load

pytestmark = pytest.mark.quick

CELL = "t-asan-O0-t1-linux"
OTHER = {"opt": "O2"}


def test_no_record_is_red_and_one_pass_is_green(desk):
    desk.results.mkdir(parents=True)
    assert not desk.passes()
    desk.add(into="artifact/build/results/cell")
    assert desk.passes()
    assert not desk.passes("build/results", "typo")
    assert "typo: there is no such folder" in desk.said


@pytest.mark.parametrize("more", [{"status": "skipped"}, {"partial": True}])
def test_skipped_and_narrowed_records_are_no_pass_and_no_failure(desk, more):
    desk.add(**more)
    assert not desk.passes()
    desk.add(cell=OTHER)
    assert desk.passes()


@pytest.mark.parametrize("status", ["failed", "error", "running"])
@pytest.mark.parametrize("folder", ["a", "z"])
def test_a_pass_of_the_same_cell_hides_nothing(desk, status, folder):
    desk.add()
    desk.add(cell=OTHER)
    desk.add(status=status, into=folder)
    assert not desk.passes()
    assert f"2 cells: 1 {status}, 1 passed" in desk.said


@pytest.mark.parametrize(
    "content",
    [
        {"cases": [Case(id="a", status=Status.PASSED), Case(id="b", status=Status.CRASH)]},
        {"cases": [Case(id="a", status=Status.PASSED), Case(id="b", status=Status.ERROR)]},
        {"cases": []},
        {"controls": [Case(id="a", status=Status.PASSED), Case(id="b", status=Status.MISSED)]},
        {"controls": []},
        {"unfinished": ["b.c"]},
    ],
)
def test_a_record_that_only_says_passed_is_red(desk, content):
    desk.add(cell=OTHER)
    desk.add(**content)
    assert not desk.passes()
    assert "the record says passed, but" in desk.said


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"", "not JSON"),
        (b"\xff\x00{", "not JSON"),
        (b"[]", "not a record"),
        (b'{"version": 1, "status": "passed"}', "not a record"),
        (b'{"version": 2}', "it has version 2"),
    ],
)
def test_an_unreadable_record_is_red(desk, content, why):
    desk.add()
    desk.project.write("build/results/x/results.json", content)
    assert not desk.passes()
    assert why in desk.said


def test_the_dashboard_and_a_cells_own_files_are_no_records(desk):
    desk.add()
    desk.add(cell=OTHER, into="artifact")
    for folder in (f"{CELL}/export", f"{CELL}/any", "artifact/export", "alive2-results"):
        desk.project.write(f"build/results/{folder}/results.json", "{}")
    assert desk.passes()


def test_a_copy_at_the_top_does_not_hide_the_records_below_it(desk):
    desk.add(into=".")
    desk.add(desk.bug(), cell=OTHER)
    assert not desk.passes()


def test_a_record_reached_twice_counts_once(desk):
    desk.add()
    shutil.copytree(desk.results / CELL, desk.results / "copy")
    assert desk.passes("build", "build/results", f"build/results/{CELL}")
    assert f"| {CELL} | passed | 1 passed |" in desk.said


def test_shards_must_all_be_there_and_reach_the_minimum_together(desk):
    desk.add(cell=OTHER)
    desk.add(shard=(1, 2), minimum=3)
    desk.add(shard=(1, 2), minimum=3, into="again", seconds=1.0)
    desk.add(shard=(2, 3), minimum=3)
    assert not desk.passes()
    assert "incomplete: shard 2/2 has no record" in desk.said
    desk.add(shard=(2, 2), minimum=3)
    assert not desk.passes()
    assert "failed: 2 cases passed, and min_passed is 3" in desk.said
    desk.add(desk.case(id="b.c"), desk.case(id="c.c"), shard=(2, 2), minimum=3)
    assert desk.passes()


def test_a_known_entry_is_stale_only_if_no_shard_matched_it(desk):
    desk.add(shard=(1, 2), known_matched={"known[0]": False})
    assert not desk.passes()
    assert "stale" not in desk.said
    desk.add(shard=(2, 2))
    assert not desk.passes()
    assert "stale known entry known[0]" in desk.said
    desk.add(shard=(2, 2), known_matched={"known[0]": True})
    assert desk.passes()


def test_a_plan_demands_each_cell_and_shard(desk):
    desk.add(cell=OTHER)
    plan = desk.plan(*({"session": CELL, "args": f"--shard {k}/2"} for k in (1, 2)))
    assert not desk.passes(plan)
    assert f"{CELL} missing" in desk.said
    desk.add(shard=(1, 2))
    desk.add(shard=(2, 2), status="skipped")
    assert not desk.passes(plan)
    assert "shard 2/2 was skipped" in desk.said
    desk.add(shard=(2, 2))
    assert desk.passes(plan)


def test_a_planned_cell_may_not_be_skipped(desk):
    desk.add(cell=OTHER)
    desk.add(status="skipped")
    assert not desk.passes(desk.plan({"session": "t", "cell": CELL, "shard": None}))


@pytest.mark.parametrize(("other", "green"), [("a1-dirty", True), ("b2", False), (None, False)])
def test_a_plan_demands_one_commit(desk, other, green):
    desk.add(revision="a1")
    desk.add(revision=other, cell=OTHER)
    assert desk.passes()
    assert desk.passes(desk.plan({"session": CELL, "args": ""})) == green
    assert ("uncommitted changes" if green else "different revisions") in desk.said


@pytest.mark.parametrize("content", ["{", "[]", json.dumps({"version": 2, "include": []})])
def test_an_unreadable_plan_is_an_error_and_leaves_no_earlier_report(desk, content):
    desk.add()
    assert desk.passes()
    desk.project.write("plan.json", content)
    with pytest.raises(UsageError, match="cannot read the plan"):
        desk.passes("--plan", "plan.json")
    assert not list((desk.project.root / "build" / "report").glob("[!.]*"))


@pytest.mark.parametrize("planned", [True, False])
def test_a_release_needs_a_soak_on_every_platform(desk, planned):
    path = desk.project.matrix(
        '[tasks.r]\nkind = "reliability"\nprobe = "p.c"\nsanitizer = "none"\nopt = "O2"\n'
        'platform = ["linux-x86_64", "macos-arm64"]\n'
        '[tasks.sanitized]\nkind = "reliability"\nprobe = "p.c"\nplatform = "linux-x86_64"\n'
    )
    linux, macos, sanitized = cells = load(path).cells
    desk.add(cell=vars(sanitized.id), facts=Endurance())
    jobs = ({"session": cell.name} for cell in cells)
    word = desk.plan(*jobs, event="release") if planned else "--release"
    desk.add(cell=vars(linux.id), facts=Endurance(qualifies_release=True))
    desk.add(cell=vars(macos.id), facts=Endurance())
    assert desk.passes()
    assert not desk.passes(word)
    assert "no record on macos-arm64 qualifies" in desk.said
    desk.add(cell=vars(macos.id), facts=Endurance(qualifies_release=True))
    assert desk.passes(word)


@pytest.mark.parametrize(
    ("ran", "noted"),
    [
        ({"name": "soak"}, False),
        ({"name": "ci"}, True),
        ({"name": "soak", "shortened": True}, True),
    ],
)
def test_a_run_that_is_shorter_than_its_plan_is_said(desk, ran, noted):
    desk.add(facts=Endurance(profile=AskedProfile(seconds=1, cycles=1, rounds=1, **ran)))
    assert desk.passes(desk.plan({"session": CELL, "args": "--profile soak"}))
    assert ("was planned with the profile soak" in desk.said) == noted


def test_a_record_of_no_cell_of_the_matrix_is_named(desk):
    desk.add(cell=vars(load(desk.project.root / "matrix.toml").cells[0].id))
    assert desk.passes()
    assert "no cell of the matrix" not in desk.said
    desk.add(desk.bug(), cell={"task": "renamed"}, in_the_matrix=False)
    assert desk.passes()
    assert "belong to no cell of the matrix, and do not count: renamed-asan" in desk.said

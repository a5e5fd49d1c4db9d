"""Axes and baselines: nothing is claimed of a case that did not run."""

import pytest

pytestmark = pytest.mark.quick

PROOFS = {"kind": "alive2", "task": "p"}


@pytest.mark.parametrize(
    ("axis", "value", "phrase"),
    [
        ("opt", "O2", "only at O2"),
        ("threads", 4, "only with 4 threads"),
        ("sanitizer", "tsan", "only under tsan"),
        ("platform", "macos", "only on macos"),
    ],
)
def test_a_bug_follows_the_axis_on_which_its_case_ran_clean(desk, axis, value, phrase):
    desk.add()
    desk.add(desk.bug(), cell={axis: value})
    desk.passes()
    assert f"- {phrase}\n" in desk.said
    assert phrase in desk.read("index.html")


@pytest.mark.parametrize("status", ["skipped", "build-error", "timeout", "crash", "known"])
def test_no_axis_is_named_if_the_case_did_not_run_clean_at_every_other_value(desk, status):
    desk.add(cell={"opt": "O1"})
    desk.add(desk.case(status), desk.case(id="b.c"))
    desk.add(desk.bug(), cell={"opt": "O2"})
    desk.passes()
    assert "only" not in desk.said


def test_no_axis_is_named_if_two_differ(desk):
    desk.add()
    desk.add(desk.bug(), cell={"opt": "O2", "threads": 4})
    desk.passes()
    assert "only" not in desk.said


def test_the_baseline_shows_what_is_new_fixed_and_lost(desk):
    old = [desk.bug(name, fingerprint=name) for name in ("fixed.c", "gone.c", "same.c", "known.c")]
    desk.add(*old, desk.case(id="new.c"), into="../old/t")
    proofs = [desk.case("verified", name) for name in ("f", "g", "h")]
    desk.add(*proofs, cell=PROOFS, into="../old/p")
    accepted = desk.bug("known.c", fingerprint="known.c", known="bug 12").findings
    now = [desk.case(id="fixed.c"), desk.case("skipped", "gone.c"), old[2], desk.bug("new.c")]
    desk.add(*now, desk.case("known", "known.c", findings=accepted))
    desk.add(proofs[0], desk.case("partial", "g"), cell=PROOFS)
    desk.passes("--baseline", "build/old")
    for part in (
        "**New findings**\n\n- segv at new.c:7\n\n",
        "**Fixed findings**\n\n- segv at fixed.c:7\n\n",
        "**Lost proofs**\n\n- g in p-asan-O0-t1-linux: was verified, now partial\n\n",
        "**Not checked again**\n\n- segv at gone.c:7\n- the proof of h in",
    ):
        assert part in desk.said
    assert "was verified, now partial" in desk.read("index.html")


def test_a_baseline_must_exist_but_its_failures_are_not_ours(desk):
    desk.add()
    assert not desk.passes("--baseline", "build/old")
    desk.add(desk.bug(), into="../old/t")
    assert desk.passes("--baseline", "build/old")


def test_a_lost_proof_is_red_only_with_fail_on_regression(desk):
    desk.add(desk.case("verified", "f"), desk.case("verified", "g"), cell=PROOFS, into="../old/p")
    desk.add(desk.case("verified", "f"), desk.case("verified", "g"), cell=PROOFS)
    assert desk.passes("--baseline", "build/old", "--fail-on-regression")
    desk.add(desk.case("verified", "f"), desk.case("partial", "g"), cell=PROOFS)
    assert desk.passes("--baseline", "build/old")
    assert not desk.passes("--baseline", "build/old", "--fail-on-regression")
    assert "lost proof: g in" in desk.said

"""The `reliability` kind: each faulty probe is rejected, and for the right reason."""

import json
from dataclasses import replace

import pytest

from sanmatrix.facts import CellId
from sanmatrix.facts.extras import Endurance, Measured, Sampled
from sanmatrix.judge import endurance, probe_lines, trend
from sanmatrix.judge.verdict import Case, CellStatus, Record, Status
from sanmatrix.kinds import load
from sanmatrix.kinds.reliability import spec
from support import case, read_record, statuses, why

PRINTS = '#include <stdio.h>\nint main(void) { puts("%s"); }\n'
WORKLOADS = 'include = "w/*"\nwrong_workload = "wrong.c"\n'
QUICK = ("--seconds", "1", "--cycles", "3", "--rounds", "3")


def setup(project, fault="", more="", sanitizer="none", probe='"probe.c"'):
    project.copy("probe.c")
    for name, printed in (("w/right.c", "42"), ("wrong.c", "54")):
        project.write(name, PRINTS % printed)
        project.write(f"{name}.expected", "42\n")
    project.matrix(
        f'[tasks.t]\nkind = "reliability"\nprobe = {probe}\nsanitizer = "{sanitizer}"\nopt = "O2"\n'
        f'env = {{ FAULT = "{fault}", EDITED = "{{root}}/fixture.txt" }}\n{more}'
    )


@pytest.mark.own_controls
def test_a_sound_probe_passes_and_its_record_holds_the_evidence(project):
    setup(project, more=WORKLOADS)
    record = project.run("t", "--seconds", "4.5", "--rounds", "4", "--profile", "smoke")
    assert record.status == "passed", why(record)
    growth = [f"growth/{name}" for name in ("descriptors", "threads", "heap", "mappings")]
    assert statuses(record) == dict.fromkeys(["memory", "probe.c", "w/right.c", *growth], "passed")
    assert case(record, "control/growth/heap").status == "passed"
    assert record.facts.measured.seconds >= 4.5
    assert (record.facts.measured.rounds, record.facts.qualifies_release) == (4, False)
    assert case(record, "wrong.c").files.startswith("controls/")
    assert case(record, "control/leak").status == "passed"


@pytest.mark.parametrize(
    ("fault", "reason", "text"),
    [
        ("leaking", "leak", "line 1: 1 blocks and 8 bytes are live"),
        ("unbalanced", "unbalanced", "1 acquired and 0 released"),
        ("silent", "silent", "printed nothing"),
        ("early", "early", "of 1 s"),
        ("hanging", "timeout", "still running"),
    ],
)
def test_a_faulty_probe_is_rejected_and_its_files_are_kept(project, fault, reason, text):
    setup(project, fault, "timeout = 2")
    record = project.run("t", *QUICK)
    probe = case(record, "probe.c")
    assert (record.status, probe.facts.reason) == ("failed", reason)
    assert text in probe.message
    kept = {path.name for path in (project.events[-1].path.parent / probe.files).iterdir()}
    assert {"lines.jsonl", "samples.csv", "program", "replay.py"} <= kept


@pytest.mark.parametrize(("sanitizer", "status"), [("none", "failed"), ("ubsan", "passed")])
def test_growth_fails_only_an_unsanitized_cell(project, sanitizer, status):
    setup(project, "growing", "max_growth_mib = 16", sanitizer)
    record = project.run("t", "--seconds", "1", "--cycles", "160")
    assert (record.status, case(record, "probe.c").status) == (status, "passed")
    assert record.facts.memory.growth_mib > 16


def test_too_few_samples_is_said_and_not_passed(project):
    setup(project)
    record = project.run("t", *QUICK)
    assert case(record, "memory").status == "skipped"
    assert any("too few samples" in gap for gap in record.not_checked)


def test_a_sanitized_cell_finds_the_probes_bug(project):
    setup(project, "stale", sanitizer="asan")
    assert case(project.run("t", *QUICK), "probe.c").findings[0].kind == "heap-use-after-free"


@pytest.mark.own_controls
def test_a_control_that_slips_through_is_an_error(project):
    setup(project, "deaf")
    assert "although SANMATRIX_CONTROL=leak" in why(project.run("t", *QUICK))
    setup(project, more=WORKLOADS)
    for text in (PRINTS % "42", "not C"):
        project.write("wrong.c", text)
        record = project.run("t", *QUICK)
        assert (record.status, case(record, "wrong.c").status) == ("error", "missed")


def test_a_command_probe_must_really_be_sanitized(project):
    script = '#!/bin/sh\n$CC %s probe.c -o "$1/probe" && exec "$1/probe" "$2" "$3"\n'
    setup(project, sanitizer="asan", probe='["./run", "{dir}"]')
    project.write("run", script % "$CFLAGS $LDFLAGS")
    record = project.run("t", *QUICK)
    assert record.status == "passed", why(record)
    project.write("run", script % "-fno-sanitize=all")
    assert "no program with ASan in it ran" in why(project.run("t", *QUICK))


def test_a_source_change_during_the_run_or_a_symbolic_link_rejects_the_result(project):
    fixture = project.write("fixture.txt", "before")
    setup(project, "edits", 'inputs = "fixture.txt"')
    record = project.run("t", *QUICK)
    assert (record.status, "fixture.txt changed during the run" in why(record)) == ("error", True)
    fixture.unlink()
    fixture.symlink_to("probe.c")
    assert "fixture.txt is a symbolic link" in why(project.run("t", *QUICK))


def test_the_fingerprint_follows_headers_and_not_build_output(project):
    setup(project, more='flags = ["-include", "extra.h"]')
    project.write("extra.h", '#include "inner.h"\n')
    prints = []
    for text in ("", "", "#define CHANGED\n"):
        project.write("inner.h", text)
        prints.append(project.run("t", *QUICK).facts.fingerprint)
    assert prints[0] == prints[1] != prints[2]


def test_a_rejected_call_replaces_the_earlier_pass(project):
    setup(project)
    copy = project.root / "out.json"
    assert project.nox("-s", "t", "--", *QUICK, "--output", "out.json").returncode == 0
    passed = copy.read_text()
    assert read_record(copy).status == "passed"
    (path,) = project.root.glob("build/results/*/results.json")
    for words in (
        "--seconds 0",
        "--cycles -1",
        "--rounds x",
        "--seconds nan",
        "--cycles 1 --cycles 1",
        "--nope",
        "--profile sok",
        "--output second.json",
    ):
        copy.write_text(passed)
        path.write_text(passed)
        assert project.cli("run", "t", "--output", "out.json", *words.split()).returncode != 0
        assert read_record(copy).status == read_record(path).status == "error", words
    assert read_record(project.root / "second.json").status == "error"
    path.write_text(passed)
    assert project.cli("run", "t", "--output", "probe.c/under_a_file").returncode != 0
    assert "--output: probe.c is not sanmatrix's" in why(read_record(path))


def test_a_wrong_workload_must_exit_zero(project):
    setup(project, more=WORKLOADS)
    project.write("wrong.c", "// sanmatrix: exit 3\nint main(void) { return 3; }")
    record = project.run("t", *QUICK)
    assert (record.status, case(record, "wrong.c").status) == ("error", "missed")
    assert record.facts.profile.shortened


def test_renaming_a_short_run_soak_qualifies_no_release(project):
    setup(project, more="profiles.soak = { seconds = 1, cycles = 3 }")
    done = project.nox("-s", "t", "--", "--profile", "soak", "--release")
    assert (done.returncode, project.record().status) == (1, "passed")
    assert "no record qualifies a release" in done.stdout


@pytest.mark.parametrize(
    ("change", "qualifies"),
    [({}, True), ({"seconds": 1799.9}, False), ({"cycles": 999}, False), ({"rounds": 999}, False)],
)
def test_a_release_is_qualified_by_what_was_measured(change, qualifies):
    record = Record(
        cell=CellId(name="t", task="t", opt="O2", platform="linux-x86_64"),
        status=CellStatus.PASSED,
        cases=[Case(id="memory", status=Status.PASSED)],
        facts=Endurance(
            measured=Measured(**{"seconds": 1800, "cycles": 1000, "rounds": 1000, **change})
        ),
    )
    assert endurance.qualifies(record) is qualifies
    uneven = Sampled(name="heap", unit="bytes", trend="unsure", samples=())
    assert not endurance.qualifies(
        replace(record, facts=replace(record.facts, resources=(uneven,)))
    )


def test_only_the_plain_optimised_cell_with_the_largest_pool_endures(project):
    axes = 'sanitizer = ["none", "asan"]\nopt = ["O0", "O2"]\nthreads = [1, 4]'
    matrix = load(project.matrix(f'[tasks.t]\nkind = "reliability"\nprobe = "p.c"\n{axes}'))
    assert [c.name[:12] for c in matrix.cells if spec.is_endurance(matrix, c)] == ["t-none-O2-t4"]


def line(**changes):
    counts = {"cycles": 4, "allocations": 9, "releases": 9, "live_blocks": 0, "live_bytes": 0}
    return json.dumps(
        {
            **counts,
            "acquired": 1,
            "released": 1,
            "cases": {"a": 4, "b": 4},
            "final": True,
            **changes,
        }
    )


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ([line()], None),
        ([line(final=False, live_bytes=1), line()], "leak"),
        ([line(final=False, cycles=5), line()], "backwards"),
        ([line(), line()], "malformed"),
        ([line(live_blocks=False)], "malformed"),
        ([line(releases=None)], "malformed"),
        (["starting", line()], "malformed"),
        ([line(final="true")], "incomplete"),
        ([line(cycles=3)], "incomplete"),
        ([line(cases={"a": 4, "b": 3})], "uneven"),
        ([line(cases={"b": 4})], "idle"),
        ([line(cases={"a": 1, "b": 1})], "idle"),
        ([line(allocations=0, releases=0)], "idle"),
    ],
)
def test_ledger(lines, reason):
    book = probe_lines.read(lines, {})
    fault = book.fault or probe_lines.at_the_end(book, 4, ["a"])
    assert (fault and fault.reason) == reason


def test_fields_map_other_names():
    renamed = line(live_blocks=2).replace("live_blocks", "liveBlocks")
    assert probe_lines.read([renamed], {"live_blocks": "liveBlocks"}).fault.reason == "leak"


def test_growth_ignores_warming_up_and_spikes():
    assert trend.resident_growth([0] * 4 + [100] * 15 + [900]) == 0
    assert trend.resident_growth(range(20)) == 12
    assert trend.resident_growth([1] * 9) is None


def test_sources_outside_the_root_are_in_the_fingerprint_and_must_build(project):
    setup(project, more='sources = "../lib.c"')
    prints = set()
    for text in ("int a;", "int b;"):
        project.write("../lib.c", text)
        prints.add(project.run("t", *QUICK).facts.fingerprint)
    assert len(prints) == 2
    project.write("../lib.c", "not C")
    assert statuses(project.run("t", *QUICK)) == {"sources": "build-error"}

"""`report` over the records of real cells, as a user runs it."""

import json
import os
import shutil
from xml.etree import ElementTree

from support import CLEAN, USE_AFTER_FREE


def test_real_failures_reach_the_annotations_and_all_four_reports(project):
    project.programs()
    project.copy("programs/binary_output.c", "t")
    project.write("t/binary_output.c.expected", "something else\n")
    project.write("t/a, b.c", USE_AFTER_FREE)
    job = project.nox("-s", "t", GITHUB_ACTIONS="true", GITHUB_WORKSPACE=str(project.root.parent))
    commands = [line for line in job.stdout.splitlines() if line.startswith("::")]
    assert [command.partition(",title=")[0] for command in commands] == [
        "::error file=project/t/a%2C b.c,line=5",
        "::error file=project/t/binary_output.c",
    ]

    done = project.nox("-s", "report")
    assert (done.returncode, "Traceback" in done.stdout) == (1, False)
    assert "heap-use-after-free at t/a, b.c:5" in done.stdout
    made = {p.name: p.read_bytes().decode() for p in (project.root / "build/report").iterdir()}
    failures = ElementTree.fromstring(made["junit.xml"]).iter("failure")
    assert [failure.get("type") for failure in failures] == ["finding", "wrong-output", None]
    results = json.loads(made["findings.sarif"])["runs"][0]["results"]
    assert [result["ruleId"] for result in results] == ["heap-use-after-free", "wrong-output"]
    for name in ("summary.md", "index.html"):
        assert "return bytes[0];" in made[name]
        assert not set(made[name]) & set(map(chr, [*range(9), *range(11, 32)]))


def test_real_shards_merge_and_the_gate_goes_red_when_one_is_deleted(project):
    project.programs("min_passed = 2")
    project.write("t/a.c", CLEAN)
    project.write("t/b.c", CLEAN)
    jobs = [{"session": "t", "args": f"--shard {index}/2"} for index in (1, 2)]
    project.write("plan.json", json.dumps({"include": jobs}))
    last = [project.run("t", *job["args"].split()) for job in jobs][-1]
    done = project.cli("report", "--plan", "plan.json")
    assert done.returncode == 0, done.stdout
    shutil.rmtree(project.root / "build" / "results" / last.label)
    done = project.cli("report", "--plan", "plan.json")
    assert (done.returncode, "shard 2/2 has no record" in done.stdout) == (1, True)
    # An upload of it would close the alerts of the shard that did not run.
    assert [p.name for p in project.root.glob("build/report/*.sarif")] == ["incomplete.sarif"]


def test_it_names_the_files_that_changed_after_the_last_run(project):
    project.programs()
    project.write("t/a.c", CLEAN)
    project.run()
    assert "files changed" not in project.cli("report").stdout
    project.write("t/b.c", USE_AFTER_FREE)
    assert "these files changed after a cell had run: t/b.c" in project.cli("report").stdout


def test_a_file_that_arrives_with_an_old_date_is_named(project):
    project.programs()
    project.write("t/a.c", CLEAN)
    project.run()
    os.utime(project.write("t/b.c", USE_AFTER_FREE), (1, 1))
    assert "these files changed after a cell had run: t/b.c" in project.cli("report").stdout


def test_an_edit_between_two_cells_is_named(project):
    project.programs(opt=["O0", "O2"])
    project.write("t/a.c", CLEAN)
    project.run("t-asan-O0")
    project.write("t/a.c", CLEAN + "\n")
    project.run("t-asan-O2")
    assert "these files changed after a cell had run: t/a.c" in project.cli("report").stdout

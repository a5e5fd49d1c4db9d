"""What users stored with an earlier release must open whole. Never rewrite tests/data/stored.

The first release wrote `records` and `plan.json` from the project `every-kind`. The second wrote
all of `second-release`, and the third all of `third-release`, each from the project in there.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sanmatrix import files
from sanmatrix.commands.arguments import parser_for
from sanmatrix.facts import Blame, CellId, Excerpt, Finding, Frame, Stack
from sanmatrix.facts.coverage import FileCoverage, Function
from sanmatrix.facts.gaps import Gap
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.kinds import KINDS, load
from sanmatrix.llvm.tool import IrTool
from sanmatrix.sanitizers.findings import to_finding
from sanmatrix.sanitizers.parsers import drmemory, llvm
from sanmatrix.stored import suppressions
from sanmatrix.stored.record import _TYPES, encode
from sanmatrix.stored.record_format import (
    EXTRAS,
    StoredBlame,
    StoredCase,
    StoredCell,
    StoredExcerpt,
    StoredFinding,
    StoredFrame,
    StoredFunction,
    StoredGap,
    StoredLines,
    StoredRecord,
    StoredStack,
)
from support import DATA, HOST, child_environment, read_record, sources_of

STORED = DATA / "stored"
RECORDS = sorted(STORED.glob("records/*/results.json"))
SECOND = STORED / "second-release"
SECOND_RECORDS = sorted(SECOND.glob("records/*/results.json"))
THIRD = STORED / "third-release"
THIRD_RECORDS = sorted(THIRD.glob("records/*/results.json"))


def stored(name):
    return json.loads((STORED / name).read_text())


def holds(now, then):
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture
def every_kind(project):
    project.copy("stored/every-kind")
    project.copy("probe.c")
    for name in ("programs", "tiny", "alive2"):
        project.copy(name, name)
    return project


@pytest.fixture
def second(project):
    project.copy("subject.c")
    for name in ("tiny", "alive2"):
        project.copy(name, name)
    project.copy("stored/second-release/project")
    return project


@pytest.fixture
def third(project):
    project.copy("stored/third-release/project")
    project.copy("probe.c")
    project.copy("tiny", "tiny")
    return project


@pytest.mark.parametrize(
    "path",
    [STORED / "results.json", *RECORDS, *SECOND_RECORDS, *THIRD_RECORDS],
    ids=lambda p: p.parent.name,
)
def test_a_record_loses_nothing(path):
    assert holds(encode(read_record(path)), json.loads(path.read_text()))


def test_stored_records_are_reported_against_their_plan(every_kind):
    done = every_kind.cli("report", str(STORED / "records"), "--plan", str(STORED / "plan.json"))
    assert "6 cells: 5 failed, 1 passed" in done.stdout, done.stdout
    assert "shard 2/2 has no record" in done.stdout
    assert "unreadable" not in done.stdout


def lasting(plan):
    return [{key: job[key] for key in job if key != "cache_key"} for job in plan["include"]]


def test_a_plan_keeps_its_fields(every_kind):
    assert every_kind.cli("plan", "--event", "manual", "--profile", "smoke").returncode == 0
    now = json.loads((every_kind.root / "build" / "plan.json").read_text())
    assert holds(lasting(now), lasting(stored("plan.json")))


def outline(record):
    """What a program that reads records relies on, and no run changes."""
    cases = {
        case["id"]: {
            "status": case["status"],
            "extra": dict.fromkeys(case["extra"]),
            "fingerprints": [f.get("broader") or f["fingerprint"] for f in case["findings"]],
        }
        for case in record["cases"]
    }
    return {
        "status": record["status"],
        "cases": cases,
        "controls": {case["id"]: case["status"] for case in record["controls"]},
        "extra": dict.fromkeys(record["extra"]),
        "fingerprint": record["extra"].get("fingerprint"),
    }


@pytest.mark.skipif(HOST != "linux-x86_64", reason="the records are from another platform")
@pytest.mark.parametrize(
    "path", [p for p in RECORDS if "proofs" not in p.parent.name], ids=lambda p: p.parent.name
)
def test_a_cell_gives_the_statuses_fingerprints_and_keys_that_it_gave(every_kind, path):
    name = path.parent.name
    every_kind.run(name, *(["--profile", "smoke"] if name.startswith("reliability") else []))
    now, then = (outline(json.loads(p.read_text())) for p in (every_kind.events[-1].path, path))
    assert holds(now, then), (now, then)


def test_a_matrix_keeps_its_sessions():
    cells = load(STORED / "matrix.toml").cells
    names = {name for cell in cells for name in (cell.name, cell.group, cell.task) if name}
    assert sorted(names) == stored("names.json")["sessions"]


@pytest.mark.parametrize("kind", stored("names.json")["keys"])
def test_a_kind_keeps_its_keys_and_options(kind):
    released = stored("names.json")
    assert set(released["keys"][kind]) <= files.schema("matrix")["$defs"][kind]["properties"].keys()
    usage = parser_for(KINDS[kind]).format_usage()
    assert set(released["options"][kind]) <= set(re.findall(r"--[\w-]+", usage))


@pytest.mark.parametrize(("name", "fingerprints"), stored("fingerprints.json").items())
def test_a_report_keeps_its_fingerprints(name, fingerprints):
    root = DATA / "reports"
    lines = (root / name).read_text().replace("/src/project", str(root)).split("\n")
    reports = (drmemory if name.endswith(".txt") else llvm).parse(lines).reports
    assert sorted({to_finding(report, root).identity for report in reports}) == fingerprints


def test_a_fingerprint_in_a_known_entry_still_matches(project):
    (finding,) = read_record(STORED / "results.json").cases[0].findings
    project.copy("programs/overflow_exits_zero.c", "t")
    project.programs(
        f'known = [{{ fingerprint = "{finding.fingerprint}", reason = "stored" }}]',
        sanitizer="ubsan",
    )
    assert project.run().cases[0].status == "known"


def test_a_suppressions_hash_still_matches(tools, tmp_path):
    (entry,) = suppressions.load([STORED / "suppressions.json"], DATA / "alive2").values()
    tool = IrTool(tools, tmp_path)
    before, after = (
        tool.read((DATA / f"alive2/one_right_one_wrong.{side}opt.ll").read_text())
        for side in ("pre", "post")
    )
    assert suppressions.subject((before, after), "g", "Value mismatch") == entry.subject


def hashes(project, names):
    """The hash that a failure of each function of these files would be suppressed by."""
    with project.opened() as run:
        sources = sources_of(run)
        for name in names:
            sources.set_up(name)
        pairs = {name: sources.pair(name) for name in names}
    return {
        name: {
            f: suppressions.subject((pair.before, pair.after), f, "Value mismatch")
            for f in pair.before.functions
        }
        for name, pair in pairs.items()
    }


def test_suppression_hashes_outlast_the_way_that_ir_is_read(every_kind):
    assert hashes(every_kind, stored("hashes.json")) == stored("hashes.json")


def test_the_second_releases_records_are_reported_with_their_gaps_tests_and_coverage(second):
    done = second.cli("report", str(SECOND / "records"), "--plan", str(SECOND / "plan.json"))
    assert "3 cells: 2 failed, 1 passed" in done.stdout, done.stdout
    assert "100% of 19 lines reached" in done.stdout
    assert "t/later.tiny: later" in (second.root / "build/report/summary.md").read_text()
    assert 'name="step-1::wraps"' in (second.root / "build/report/junit.xml").read_text()


@pytest.mark.skipif(HOST != "linux-x86_64", reason="the records are from another platform")
@pytest.mark.parametrize(
    "path",
    [p for p in SECOND_RECORDS if "proofs" not in p.parent.name],
    ids=lambda p: p.parent.name,
)
def test_a_cell_of_the_second_release_gives_what_it_gave(second, path):
    second.run(path.parent.name)
    now, then = (json.loads(p.read_text()) for p in (second.events[-1].path, path))
    assert holds(outline(now), outline(then)), (outline(now), outline(then))
    assert holds(now["coverage"], then["coverage"])
    assert [gap for gap in then["gaps"] if not any(holds(new, gap) for new in now["gaps"])] == []


def test_the_second_releases_suppression_hashes_hold(second):
    released = stored("second-release/hashes.json")
    assert hashes(second, released) == released


def key_paths(node, at=""):
    for name, inner in node.get("properties", {}).items():
        yield f"{at}.{name}".strip(".")
        yield from key_paths(inner, f"{at}.{name}")
    for name, inner in node.get("$defs", {}).items():
        yield from key_paths(inner, name)
    for inner in map(node.get, ("items", "additionalProperties")):
        yield from key_paths(inner, at) if isinstance(inner, dict) else ()


def test_the_second_releases_keys_options_and_placeholders_remain(second):
    released = stored("second-release/names.json")
    assert set(released["keys"]) <= set(key_paths(files.schema("matrix")))
    for name, kind in KINDS.items():
        usage = parser_for(kind).format_usage()
        assert set(released["options"].get(name, ())) <= set(re.findall(r"--[\w-]+", usage))
        for key, allowed in released["placeholders"].get(name, {}).items():
            assert set(allowed) <= set(kind.keys[key].placeholders), (name, key)
    for command, options in released["commands"].items():
        assert set(options) <= set(re.findall(r"--[\w-]+", second.cli(command, "--help").stdout))


def test_the_last_releases_workflow_gets_all_that_it_reads(second, tmp_path):
    texts = [(THIRD / f"verification{end}.yml").read_text() for end in ("", "-stage")]
    jobs = {name: job for text in texts for name, job in yaml.safe_load(text)["jobs"].items()}
    env = child_environment(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        GITHUB_OUTPUT=str(tmp_path / "output"),
        TRIGGER="schedule",
        STAGE="1",
    )
    for step in (*jobs["plan"]["steps"], *jobs["ready"]["steps"]):
        if "id" in step:
            subprocess.run(["bash", "-ec", step["run"]], cwd=second.root, env=env, check=True)
    written = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    read = re.findall(r"steps\.(?:plan|checkout|ready)\.outputs\.(\w+)", "".join(texts))
    assert set(read) <= written.keys()
    fields = set(re.findall(r"\bmatrix\.(?!toml)(\w+)", texts[1]))
    assert [fields <= job.keys() for job in json.loads(written["jobs"])] == [True] * 3
    now = json.loads((second.root / "build" / "plan.json").read_text())
    assert holds(lasting(now), lasting(stored("second-release/plan.json")))


@pytest.mark.skipif(HOST != "linux-x86_64", reason="the records are from another platform")
@pytest.mark.parametrize("path", THIRD_RECORDS, ids=lambda p: p.parent.name)
def test_a_cell_of_the_third_release_gives_what_it_gave(third, path):
    then = json.loads(path.read_text())
    shard = ["--shard={index}/{total}".format(**then["shard"])] if then["shard"] else []
    third.run(then["cell"]["name"], *shard)
    now = json.loads(third.events[-1].path.read_text())
    assert holds(outline(now), outline(then)), (outline(now), outline(then))
    assert holds(now, {"coverage": then["coverage"], "dealt": then["dealt"]})


def test_the_third_releases_shards_are_merged_over_the_report_that_it_left(third):
    third.copy("stored/third-release/report", "build/report")
    done = third.cli("report", str(THIRD / "records"), "--plan", str(THIRD / "plan.json"))
    assert "2 cells: 1 failed, 1 passed; 4 distinct bugs" in done.stdout, done.stdout
    assert (third.root / "build/report/junit.xml").read_text().count("<failure") == 5


def test_every_field_of_a_result_has_its_place_in_the_stored_format():
    """A live field that is renamed would otherwise vanish from the file in silence."""
    pairs = {
        CellId: StoredCell,
        Frame: StoredFrame,
        Stack: StoredStack,
        Excerpt: StoredExcerpt,
        Finding: StoredFinding,
        Blame: StoredBlame,
        Case: StoredCase,
        Gap: StoredGap,
        Function: StoredFunction,
        FileCoverage: StoredLines,
        Record: StoredRecord,
    }
    apart = {"facts", "extra", "emulated", "briefs", "idle", "version", "not_checked"}
    for live, kept in pairs.items():
        assert live.__dataclass_fields__.keys() - apart == {*kept.__struct_fields__} - apart
    for tag, live in _TYPES.items():
        assert [*live.__dataclass_fields__] == EXTRAS[tag].split()

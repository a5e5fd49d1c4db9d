"""What users stored with an earlier release must open whole. Never rewrite tests/data/stored.

The first release wrote `records` and `plan.json` from the project `every-kind`.
"""

import json
import re

import pytest

from sanmatrix import files
from sanmatrix.commands.arguments import parser_for
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.alive2 import suppressions
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.llvm.tool import IrTool
from sanmatrix.records import serial
from sanmatrix.sanitizers.findings import to_finding
from sanmatrix.sanitizers.parsers import drmemory, llvm
from support import DATA, HOST, read_record, sources_of

STORED = DATA / "stored"
RECORDS = sorted(STORED.glob("records/*/results.json"))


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


@pytest.mark.parametrize("path", [STORED / "results.json", *RECORDS], ids=lambda p: p.parent.name)
def test_a_record_loses_nothing(path):
    assert holds(serial.to_json(read_record(path)), json.loads(path.read_text()))


def test_stored_records_are_reported_against_their_plan(every_kind):
    done = every_kind.cli("report", str(STORED / "records"), "--plan", str(STORED / "plan.json"))
    assert "6 cells: 5 failed, 1 passed" in done.stdout, done.stdout
    assert "shard 2/2 has no record" in done.stdout
    assert "unreadable" not in done.stdout


def test_a_plan_keeps_its_fields(every_kind):
    def lasting(plan):
        return [{**job, "cache_key": ""} for job in plan["include"]]

    assert every_kind.cli("plan", "--event", "manual", "--profile", "smoke").returncode == 0
    now = json.loads((every_kind.root / "build" / "plan.json").read_text())
    assert holds(lasting(now), lasting(stored("plan.json")))


def outline(record):
    """What a program that reads records relies on, and no run changes."""
    cases = {
        case["id"]: {
            "status": case["status"],
            "extra": dict.fromkeys(case["extra"]),
            "fingerprints": [finding["fingerprint"] for finding in case["findings"]],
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
    pair = Pair(before, after, tool)
    assert suppressions.output_hash("Value mismatch", pair, "g") == entry["alive2_output_hash"]


def hashes(project, names):
    """The hash that a failure of each function of these files would be suppressed by."""
    with project.opened() as run:
        sources = sources_of(run)
        pairs = {name: sources.pair(name) for name in names}
    return {
        name: {
            f: suppressions.output_hash("Value mismatch", pair, f) for f in pair.before.functions
        }
        for name, pair in pairs.items()
    }


def test_suppression_hashes_outlast_the_way_that_ir_is_read(every_kind):
    assert hashes(every_kind, stored("hashes.json")) == stored("hashes.json")

"""`plan`: which jobs an event gets, and what is refused."""

import collections
import json
import re
import shutil

import pytest

from sanmatrix import __main__ as cli
from sanmatrix.commands.arguments import request_for
from sanmatrix.commands.jobs import CACHE_SLOTS
from sanmatrix.kinds import KINDS
from sanmatrix.pins import Pins
from sanmatrix.sanitizers.platforms import PLATFORMS
from support import CLEAN, REPOSITORY

pytestmark = pytest.mark.quick

LINUX = ["linux-x86_64"]
UNIX = [*LINUX, "linux-aarch64", "macos-arm64"]
SMOKE = {(1, "smoke"): list(PLATFORMS), (1, "native"): LINUX}
RELIABILITY = {(1, "reliability"): UNIX}
NIGHTLY = {(1, "alive2-nightly"): LINUX, (1, "promises"): LINUX, (2, "sweep"): LINUX}
NIGHTLY |= {(1, "optimiser"): LINUX}
WEEKLY = {(1, "alive2-nightly"): LINUX, (2, "alive2-weekly"): LINUX}


def task(name, kind="programs", **keys):
    keys = {**({"include": ["t/*.c"]} if kind == "programs" else {}), **keys}
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    return "\n".join([f"[tasks.{name}]", f'kind = "{kind}"', *lines, ""])


def reliability(**keys):
    axes = {"sanitizer": ["none", "asan"], "opt": "O2", **keys}
    return task("r", "reliability", probe="t/a.c", **axes)


class Planner:
    def __init__(self, project, capsys):
        self.project, self.capsys = project, capsys
        self.path = project.root / "build" / "plan.json"

    def call(self, matrix, event, *words):
        path = self.project.matrix(matrix)
        code = cli.main(["--matrix", str(path), "plan", "--event", event, *words])
        self.said = " ".join("".join(self.capsys.readouterr()).split())
        return code

    def jobs(self, matrix, event="nightly", *words):
        assert self.call(matrix, event, *words) == 0, self.said
        plan = json.loads(self.path.read_text())
        assert (plan["version"], plan["event"]) == (1, event)
        return plan["include"]

    def refusal(self, matrix, event="nightly", *words):
        assert self.call(matrix, event, *words) == 2
        assert not self.path.exists()
        return self.said


@pytest.fixture
def planner(project, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("SANMATRIX_CACHE", str(tmp_path / "cache"))
    for name in "abc":
        project.write(f"t/{name}.c", CLEAN)
    yield Planner(project, capsys)
    assert not (tmp_path / "cache").exists(), "planning must provision nothing"


def stages(jobs):
    return {job["cell"].partition("-")[0]: job["stage"] for job in jobs}


@pytest.mark.parametrize(
    ("event", "expected", "profile"),
    [
        ("pull_request", SMOKE | RELIABILITY, "ci"),
        ("nightly", SMOKE | NIGHTLY, None),
        ("weekly", WEEKLY, None),
        ("manual", SMOKE | RELIABILITY | NIGHTLY | WEEKLY, "soak"),
        ("release", SMOKE | RELIABILITY, "soak"),
    ],
)
def test_the_shipped_matrix(planner, event, expected, profile):
    ignored = shutil.ignore_patterns("target")
    for folder in ("corpus", "tests/native"):
        shutil.copytree(REPOSITORY / folder, planner.project.root / folder, ignore=ignored)
    jobs = planner.jobs((REPOSITORY / "matrix.toml").read_text(), event)
    assert "will fail" not in planner.said
    found, qualifying = collections.defaultdict(set), []
    for job in jobs:
        name = re.match(r"alive2-\w+|\w+", job["cell"])[0]
        found[job["stage"], name].add(job["platform"])
        request = request_for(KINDS[job["kind"]], job["args"].split())
        assert (request.shard.total if request.shard else 1) == (
            4 if name in ("sweep", "alive2-weekly") else 1
        )
        assert name != "reliability" or request.profile == profile
        assert job["runner"] == PLATFORMS[job["platform"]].runner
        assert 30 <= job["timeout"] <= 360
        qualifying += [job["platform"]] * getattr(request, "release", False)
    assert found == {key: set(platforms) for key, platforms in expected.items()}
    assert qualifying == (UNIX if event == "release" else [])
    assert len({job["artifact"] for job in jobs}) == len(jobs)


def test_no_shard_is_empty(planner):
    jobs = planner.jobs(task("few", shards=8) + task("one", shards=8, include=["t/a.c"]))
    assert [job["args"] for job in jobs] == ["--shard 1/3", "--shard 2/3", "--shard 3/3", ""]
    assert [job["shard"] for job in jobs[2:]] == [{"index": 3, "total": 3}, None]


def test_a_command_task_gets_all_the_shards_that_it_asks_for(planner):
    assert len(planner.jobs(task("c", "command", steps=[["make"]], shards=5))) == 5


def test_missing_files_fail_their_own_job_unless_shards_must_be_counted(planner):
    assert len(planner.jobs(task("a", include=["gone/*.c"]) + task("b"))) == 2
    assert "The jobs of a will fail" in planner.said
    assert "matches no file" in planner.refusal(task("a", include=["gone/*.c"], shards=2))


def test_an_override_takes_a_cell_off_an_event(planner):
    override = '[[matrix.override]]\nopt = "O2"\nset = { on = ["weekly"] }\n'
    (job,) = planner.jobs(task("a", opt=["O0", "O2"]) + override)
    assert "-O0-" in job["cell"]


def test_order_holds_through_a_needed_task_that_is_not_on_the_event(planner):
    matrix = task("c", needs=["b"]) + task("b", needs=["a"], on=["weekly"]) + task("a")
    assert stages(planner.jobs(matrix, "weekly")) == {"a": 1, "b": 2, "c": 3}
    assert stages(planner.jobs(matrix, "nightly")) == {"a": 1, "c": 2}
    assert "c needs b, which is not on nightly" in planner.said


def test_a_chain_deeper_than_the_workflow_is_refused(planner):
    matrix = task("a") + "".join(task(b, needs=[a]) for a, b in ("ab", "bc", "cd"))
    assert "a -> b -> c -> d takes 4 stages, and the workflow has 3" in planner.refusal(matrix)


def test_256_jobs_are_planned_and_257_are_refused(planner):
    matrix = task("c", "command", steps=[["make"]], shards=256)
    assert len(planner.jobs(matrix)) == 256
    assert "257 jobs, and GitHub allows 256. Lower `shards`" in planner.refusal(matrix + task("a"))


def test_github_output_is_appended_to_and_lists_every_stage(planner, monkeypatch):
    output = planner.project.write("output", "earlier=1\n")
    monkeypatch.setenv("GITHUB_OUTPUT", str(output))
    jobs = planner.jobs(task("a") + task("b", needs=["a"]))
    values = dict(line.split("=", 1) for line in output.read_text().splitlines())
    assert (values["earlier"], values["event"], values["stage3"]) == ("1", "nightly", "[]")
    lists = [json.loads(values[name]) for name in ("stage1", "stage2")]
    assert lists == [jobs[:1], jobs[1:]]


def test_an_event_with_no_task_gets_an_empty_plan_and_advice(planner):
    assert planner.jobs(task("a", on=["weekly"])) == []
    assert "No task is on nightly" in planner.said


def test_only_a_manual_run_chooses_its_profile(planner):
    def args(event):
        return [job["args"] for job in planner.jobs(reliability(), event, "--profile", "smoke")]

    assert args("manual") == ["--profile smoke"] * 2
    assert args("pull_request") == ["--profile ci"] * 2
    assert args("release") == ["--profile soak --release", "--profile soak"]
    assert "release always takes soak" in planner.said
    assert 'Did you mean "soak"' in planner.refusal(reliability(), "manual", "--profile", "sook")


@pytest.mark.parametrize("rule", ['exclude]]\nreason = "slow"', "override]]\nset = { on = [] }"])
def test_a_release_that_would_not_soak_on_a_platform_is_refused(planner, rule):
    matrix = (
        f'{reliability(platform=UNIX)}[[matrix.{rule}\nsanitizer = "none"\nplatform = "macos-arm64"'
    )
    assert len(planner.jobs(matrix, "manual")) == 5
    assert "would not soak on macos-arm64." in planner.refusal(matrix, "release")


def test_the_time_limit_leaves_room_for_a_soak_and_is_within_githubs(planner):
    assert [job["timeout"] for job in planner.jobs(reliability(job_minutes=9), "release")] == [
        39,
        9,
    ]
    assert planner.jobs(task("a", timeout=86400))[0]["timeout"] == 360
    assert "after 360 minutes" in planner.refusal(task("a", job_minutes=361))
    day = reliability() + "profiles.soak.seconds = 86400"
    assert "would run for 1440 minutes" in planner.refusal(day, "release")


def test_cells_share_a_cache_key_only_if_they_need_the_same_tools(planner):
    planner.project.write("t/a.rs", "fn main() {}\n")
    matrix = task("c", sanitizer=["asan", "tsan"], opt=["O0", "O2"])
    matrix += task("rs", include=["t/a.rs"], sanitizer=["asan", "asan+ubsan", "tsan", "none"])
    matrix += task("cargo", "command", steps=[["cargo", "test"]])
    matrix += task("proof", "alive2", include=["t/a.c"])
    matrix += task("far", platform=list(PLATFORMS))

    def keys(pins=""):
        return [job["caches"][-1]["key"] for job in planner.jobs(pins + matrix)]

    before = keys()
    assert [before.index(key) for key in before[:10]] == [0, 0, 0, 0, 4, 4, 6, 7, 8, 9]
    assert len(set(before[10:])) == 4
    assert not set(before) & set(keys('[tools.llvm]\nversion = "20.1.8"\n'))
    after = keys('[tools.rust]\nnightly = "2026-02-01"\n')
    assert [index for index, key in enumerate(after) if key != before[index]] == [4, 5, 6, 7, 8]


def test_each_large_tool_is_in_one_cache_entry(planner):
    planner.project.write("t/a.rs", "fn main() {}\n")
    matrix = task("c", sanitizer=["asan", "union"], llvm=["20", "21"])
    matrix += task("rs", include=["t/a.rs"], sanitizer=["asan", "tsan"], llvm=["21"])
    matrix += "same_output_as = { llvm = '20' }\n"
    matrix += task("proof", "alive2", include=["t/a.*"])
    jobs = planner.jobs(matrix)
    assert max(len(job["caches"]) for job in jobs) == CACHE_SLOTS
    large = {(each["key"], each["path"]) for job in jobs for each in job["caches"][:-1]}
    assert sorted(path.rpartition("/")[2] for _, path in large) == [
        "alive2-v21.0-*",
        "llvm-20-*",
        "llvm-21.1.8-*",
        f"rust-nightly-{Pins().rust.nightly}*",
        "rust-std-address-*",
        "rust-std-thread-*",
    ]
    for *own, rest in (job["caches"] for job in jobs):
        assert rest["path"].splitlines()[1:] == [f"!{each['path']}" for each in own]


def test_a_misspelt_event_is_refused(planner):
    assert 'Did you mean "pull_request"' in planner.refusal(task("a"), "pull-request")

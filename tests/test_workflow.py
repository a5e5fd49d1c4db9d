"""The workflow: its text, `init --workflow`, and a run of its own steps on this host."""

import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sanmatrix.commands import init, workflow
from sanmatrix.errors import UsageError
from support import CLEAN, HOST, REPOSITORY, child_environment

TEXT, STAGE_TEXT = ((REPOSITORY / p).read_text() for p in (workflow.PATH, workflow.STAGE_PATH))
WORKFLOW, STAGE = yaml.safe_load(TEXT), yaml.safe_load(STAGE_TEXT)
JOBS = WORKFLOW["jobs"] | STAGE["jobs"]
# YAML 1.1 reads the key `on` as true.
TRIGGERS = WORKFLOW[True]
STAGES = [name for name in JOBS if name.startswith("stage")]
URL = "git+https://example.invalid/sanmatrix@v1"

MATRIX = """
[tasks.smoke]
kind = "programs"
include = ["t/a.c"]
sanitizer = "asan+ubsan"

[tasks.sweep]
kind = "programs"
include = ["t/*.c"]
shards = 4
on = ["nightly"]
needs = ["smoke"]
"""


def step(job, name):
    return next(each for each in JOBS[job]["steps"] if each.get("name") == name)


def fill(text, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: str(context[found[1]]), text)


def play(job, name, root, context, **more):
    """Run a step's own text, with the job's and the step's `env`, as GitHub's bash does."""
    chosen = step(job, name)
    declared = {**JOBS[job].get("env", {}), **chosen.get("env", {})}
    env = {key: fill(value, context) for key, value in declared.items()}
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", chosen["run"]],
        cwd=root,
        env=child_environment(**env, **more),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )


def plan(root, trigger, schedule="", profile=""):
    """The outputs of the plan job."""
    context = {
        "github.event_name": trigger,
        "github.event.schedule": schedule,
        "inputs.profile": profile,
    }
    output = root.parent / "github-output"
    done = play("plan", "Plan", root, context, GITHUB_OUTPUT=str(output))
    assert done.returncode == 0, done.stdout
    lines = [line.split("=", 1) for line in output.read_text().splitlines()]
    written = {f"steps.plan.outputs.{name}": value for name, value in lines}
    written["env.SANMATRIX_REQUIREMENT"] = "."
    return {name: fill(value, written) for name, value in JOBS["plan"]["outputs"].items()}


def ready(root, stage, folder="build"):
    """The jobs that a stage starts, given the plan and the artifacts that are under `root`."""
    output = root.parent / "ready-output"
    context = {"inputs.stage": JOBS[stage]["with"]["stage"], "inputs.output": folder}
    name = JOBS["ready"]["steps"][-1]["name"]
    done = play("ready", name, root, context, GITHUB_OUTPUT=str(output))
    assert done.returncode == 0, done.stdout
    return json.loads(output.read_text().splitlines()[-1].removeprefix("jobs="))


def test_a_failed_job_blocks_only_the_tasks_that_need_it(project):
    needs = {"a": [], "b": [], "after_a": ["a"], "after_b": ["b"], "last": ["after_a"]}
    task = '[tasks.{}]\nkind = "programs"\ninclude = "*.c"\nneeds = {}\n'
    project.matrix("".join(task.format(*each) for each in needs.items()))
    project.write("a.c", CLEAN)
    plan(project.root, "pull_request")

    def tasks(stage):
        return [job["session"].partition("-")[0] for job in ready(project.root, stage)]

    assert (tasks("stage1"), tasks("stage2")) == (["a", "b"], [])
    project.run("b")
    project.write("a.c", "int main(void) { return 1; }")
    project.run("a")
    shutil.copytree(project.root / "build/results", project.root / "build/artifacts/results-all")
    assert (tasks("stage2"), tasks("stage3")) == (["after_b"], [])


def test_a_nightly_run_is_green_and_goes_red_when_a_shard_is_deleted(project, tmp_path):
    project.matrix(f'{MATRIX}[output]\ndir = "our out"')
    project.write("t/a.c", CLEAN)
    project.write("t/b.c", CLEAN)

    def checkout(name):
        return shutil.copytree(project.root, tmp_path / "runners" / name)

    planner, gate = checkout("plan"), checkout("report")
    outputs = plan(planner, "schedule", TRIGGERS["schedule"][0]["cron"])
    downloads = [
        each["with"] for each in JOBS["report"]["steps"] if "download" in each.get("uses", "")
    ]
    out = dict.fromkeys(("needs.plan.outputs.output", "inputs.output"), outputs["output"])
    shutil.copytree(planner / "our out", gate / fill(downloads[0]["path"], out))
    artifacts = gate / fill(downloads[1]["path"], out)
    assert [len(json.loads(outputs[stage])) for stage in STAGES] == [1, 2, 0]
    for stage in STAGES:
        jobs = ready(gate, stage, outputs["output"]) if outputs[stage] != "[]" else []
        assert jobs == json.loads(outputs[stage])
        for job in jobs:
            assert job["platform"] == HOST
            context = {f"matrix.{key}": value for key, value in job.items()}
            runner = checkout(job["artifact"])
            for name in ("Provision", "Run the cell"):
                done = play("cell", name, runner, context)
                assert done.returncode == 0, done.stdout
            upload = step("cell", "Upload the results")["with"]
            shutil.move(
                runner / fill(upload["path"], out), artifacts / fill(upload["name"], context)
            )
            shutil.rmtree(runner)
    assert len(list(artifacts.glob(downloads[1]["pattern"]))) == 3

    done = play("report", "Report", gate, out)
    assert done.returncode == 0, done.stdout
    assert (gate / fill(step("report", "Upload the findings")["with"]["sarif_file"], out)).is_file()

    (lost,) = artifacts.glob("*shard-2-of-2")
    shutil.rmtree(lost)
    done = play("report", "Report", gate, out)
    assert done.returncode == 1, done.stdout
    assert re.search(r"2/2|2-of-2|2 of 2", done.stdout), done.stdout


@pytest.mark.parametrize(
    ("trigger", "event", "args"),
    [
        (["pull_request"], "pull_request", "--profile ci"),
        (["schedule", "30 2 * * *"], "nightly", "--profile ci"),
        (["schedule", "0 4 * * 0"], "weekly", "--profile ci"),
        (["workflow_dispatch", "", "smoke"], "manual", "--profile smoke"),
        (["release"], "release", "--profile soak --release"),
    ],
)
def test_each_trigger_is_planned_as_its_event(project, trigger, event, args):
    assert trigger[0] in TRIGGERS
    assert trigger[0] != "schedule" or {"cron": trigger[1]} in TRIGGERS["schedule"]
    project.matrix('[tasks.r]\nkind = "reliability"\nprobe = "p.c"\nsanitizer = "none"\nopt = "O2"')
    project.write("p.c", CLEAN)
    outputs = plan(project.root, *trigger)
    assert (outputs["event"], json.loads(outputs["stage1"])[0]["args"]) == (event, args)


def test_a_stage_waits_for_the_earlier_ones_however_they_end():
    for index, stage in enumerate(STAGES):
        assert JOBS[stage]["needs"] == ["plan", *STAGES[:index]]
        # Without a status function, GitHub skips a job whenever one that it needs did not pass.
        assert JOBS[stage]["if"].split(" && ") == [
            "!cancelled()",
            "needs.plan.result == 'success'",
            f"needs.plan.outputs.{stage} != '[]'",
        ]


def test_no_expression_reaches_a_shell_and_only_the_report_may_write():
    assert not [
        s for job in JOBS.values() for s in job.get("steps", ()) if "${{" in s.get("run", "")
    ]
    assert WORKFLOW["permissions"] == STAGE["permissions"] == {}
    assert JOBS["report"]["permissions"]["actions"] == "read"
    granted = [(name, *p) for name, job in JOBS.items() for p in job["permissions"].items()]
    assert [each for each in granted if each[2] != "read"] == [
        ("report", "security-events", "write")
    ]
    assert (JOBS["report"]["if"], JOBS["report"]["needs"]) == ("always()", ["plan", *STAGES])


@pytest.fixture
def written(project):
    def run(*words):
        init.command([str(project.root), "--workflow", *words])
        return (project.root / workflow.PATH).read_text()

    return run


def test_init_writes_this_repositorys_workflow_but_for_the_install_line_and_the_paths(
    written, project
):
    paths = TRIGGERS["pull_request"]["paths"][:-2]
    assert workflow.render(".", paths) == {workflow.PATH: TEXT, workflow.STAGE_PATH: STAGE_TEXT}
    unfiltered = re.sub(r"    paths:\n(      - .*\n)+", "", TEXT)
    assert written("--install", URL) == unfiltered.replace('MENT: "."', f'MENT: "{URL}"')
    assert (project.root / workflow.STAGE_PATH).read_text() == STAGE_TEXT


def test_init_keeps_a_workflow_that_exists(written, project):
    project.write(workflow.PATH, "mine\n")
    assert written("--install", URL) == "mine\n"
    assert not (project.root / workflow.STAGE_PATH).exists()


@pytest.mark.parametrize("text", ["sanmatrix", "sanmatrix==0.1", "", "-e .", "./a\nb", "${{ x }}"])
def test_init_refuses_a_bare_name_or_what_is_no_requirement(written, project, text):
    with pytest.raises(UsageError, match="--install"):
        written(f"--install={text}")
    assert not (project.root / "matrix.toml").exists()


def installed_from(project, monkeypatch, origin):
    folder = project.write("info/direct_url.json", json.dumps(origin)).parent
    distribution = importlib.metadata.PathDistribution(folder)
    monkeypatch.setattr(importlib.metadata, "distribution", lambda name: distribution)


def test_init_pins_the_commit_that_sanmatrix_was_installed_from(written, project, monkeypatch):
    vcs = {"vcs": "git", "commit_id": "abc123", "requested_revision": "main"}
    installed_from(project, monkeypatch, {"url": "https://example.invalid/s", "vcs_info": vcs})
    requirement = yaml.safe_load(written())["env"]["SANMATRIX_REQUIREMENT"]
    assert requirement == "sanmatrix @ git+https://example.invalid/s@abc123"


def test_with_a_local_install_both_init_and_the_workflow_say_what_is_missing(
    written, project, monkeypatch, capsys
):
    installed_from(project, monkeypatch, {"url": project.root.as_uri(), "dir_info": {}})
    env = yaml.safe_load(written())["env"]
    assert "cannot run yet" in capsys.readouterr().out
    done = play("plan", "Install sanmatrix", project.root, {}, **env)
    assert done.returncode != 0
    assert "SANMATRIX_REQUIREMENT: set it" in done.stdout


def test_ci_gives_each_platform_its_setup_and_every_checkout_its_submodules(project):
    project.write("t/a.c", CLEAN)
    project.matrix(
        """
        [ci]
        submodules = true
        setup.linux = [["touch", "it's $HOME"], ["false"], ["touch", "late"]]
        setup.osx-arm64 = [["brew", "install", "zlib"]]

        [tasks.t]
        kind = "programs"
        include = "t/*.c"
        platform = ["linux-x86_64", "macos-arm64", "windows-x86_64"]
        """
    )
    linux, macos, windows = json.loads(plan(project.root, "pull_request")["stage1"])
    assert (macos["setup"], windows["setup"]) == ("brew install zlib", "")
    context = {f"matrix.{key}": value for key, value in linux.items()}
    assert fill(JOBS["cell"]["steps"][0]["with"]["submodules"], context) == "recursive"
    assert play("cell", "Set up the runner", project.root, context).returncode == 1
    assert [(project.root / name).exists() for name in ("it's $HOME", "late")] == [True, False]
    output = project.root / "output"
    play("plan", "Ask for submodules", project.root, {}, GITHUB_OUTPUT=str(output))
    assert output.read_text() == "submodules=recursive\n"


@pytest.mark.parametrize(
    ("requirement", "absent"), [("./vendor/sanmatrix", True), ("./here", False), (URL, False)]
)
def test_a_submodule_that_holds_sanmatrix_is_checked_out_before_the_install(
    project, requirement, absent
):
    (project.root / "vendor/sanmatrix").mkdir(parents=True)
    project.write("here/pyproject.toml", "")
    output, name = project.write("output", ""), "Look for sanmatrix in the checkout"
    env = {"SANMATRIX_REQUIREMENT": requirement, "GITHUB_OUTPUT": str(output)}
    assert play("plan", name, project.root, {}, **env).returncode == 0
    assert output.read_text() == "absent=true\n" * absent
    for job in ("plan", "ready", "cell", "report"):
        steps = [each.get("name") for each in JOBS[job]["steps"]]
        assert steps.index("Check out the submodule that holds it") < steps.index(
            "Install sanmatrix"
        )


def test_homebrew_comes_after_the_jobs_own_tools(project):
    context, env = {"matrix.session": "", "matrix.args": ""}, project.write("env", "")
    play("cell", "Put Homebrew last on PATH", project.root, context, GITHUB_ENV=str(env))
    assert env.read_text().endswith(f"{os.environ['PATH']}:/home/linuxbrew/.linuxbrew/bin\n")


def test_a_pull_request_uploads_its_findings_in_a_category_that_the_base_branch_has():
    category = step("report", "Upload the findings")["with"]["category"]
    assert "github.event_name == 'pull_request' && 'nightly' ||" in category

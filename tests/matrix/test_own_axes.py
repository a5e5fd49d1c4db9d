"""The `llvm` axis and a matrix's own axes, as far as no toolchain is needed."""

import json

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.kinds import load
from support import CLEAN, HOST

pytestmark = pytest.mark.quick

LANES = '[matrix.axes]\nlanes = ["narrow", "wide"]\n'
PLAIN = '[tasks.t]\nkind = "programs"\ninclude = "*.c"\n'
TASK = PLAIN + 'flags = ["-D{axis.lanes}"]\n'
COMPILER = (
    '[compilers.x]\nsuffixes = ".x"\nemits = "llvm-ir"\nbuild = [["x", "{src}", "{flags}"]]\n'
)
RUNTIME = '[tasks.rt]\nkind = "runtime"\nmanifest = "rt"\n'


def names(project, text):
    return [c.name.removesuffix(f"-{HOST}") for c in load(project.matrix(text)).cells]


def test_both_kinds_of_axis_multiply_and_a_task_may_pin_them(project):
    proofs = '[tasks.p]\nkind = "alive2"\ninclude = "*.c"\nllvm = 21\naxes.lanes = "wide"\n'
    assert names(project, '[matrix]\nllvm = ["20", "21"]\n' + LANES + TASK + proofs) == [
        *("t-asan-O0-t1-llvm20-narrow", "t-asan-O0-t1-llvm20-wide"),
        *("t-asan-O0-t1-llvm21-narrow", "t-asan-O0-t1-llvm21-wide"),
        "p-O2-llvm21-wide",
    ]


def test_rules_pick_cells_by_them(project):
    rules = '[[matrix.exclude]]\nllvm = 20\nlanes = "wide"\nreason = "r"\n'
    rules += '[[matrix.override]]\nlanes = "wide"\nset.timeout = 7\n'
    matrix = load(project.matrix(LANES + PLAIN + "llvm = [20, 21]\n" + rules))
    assert [(c.llvm, c.axes["lanes"], c.settings.timeout) for c in matrix.cells] == [
        *(("20", "narrow", 10), ("21", "narrow", 10), ("21", "wide", 7))
    ]
    assert [matrix.pins_of(cell).llvm.version for cell in matrix.cells[:2]] == ["20", "21.1.8"]


def test_tags_the_grid_and_the_plan_have_them(project):
    project.matrix(LANES + TASK + "llvm = [20, 21]\n")
    project.write("a.c", CLEAN)
    for tag, count in (("llvm20", 2), ("wide", 2), ("lanes=narrow", 2)):
        assert len(json.loads(project.nox("-l", "--json", "-t", tag).stdout)) == count
    assert "t-asan-O0-t1-llvm20-wide " in project.cli("cells").stdout
    assert project.cli("plan", "--event", "nightly").returncode == 0
    jobs = json.loads((project.root / "build/plan.json").read_text())["include"]
    assert (len({j["artifact"] for j in jobs}), len({j["caches"][-1]["key"] for j in jobs})) == (
        4,
        2,
    )


@pytest.mark.parametrize(
    "use",
    [
        'cases = [{ match = "a.c", lanes = "wide", exit = 1 }]',
        'env.LANES = "{axis.lanes}"',
        'expect.stdout_file = "{stem}.{axis.lanes}"',
        COMPILER + 'when = [{ lanes = "wide", flags = ["-w"] }]',
        'runtime = "rt"\n' + RUNTIME + 'rustflags = ["--cfg={axis.lanes}"]',
    ],
)
def test_each_of_these_uses_an_axis(project, use):
    assert names(project, LANES + PLAIN + use)[:2] == ["t-asan-O0-t1-narrow", "t-asan-O0-t1-wide"]


BAD = [
    (LANES + PLAIN, "matrix.axes.lanes", "nothing uses"),
    (PLAIN + "axes.lanes = [1, 2]", "tasks.t.axes.lanes", "nothing uses"),
    (LANES + PLAIN + 'known = [{ lanes = "wide", kind = "segv", case = "a", reason = "{axis.lanes}" }]', "matrix.axes.lanes", "nothing uses"),
    (LANES + TASK + PLAIN.replace(".t]", ".u]") + 'same_output_as.lanes = "wide"', "tasks.u.same_output_as", "nothing uses"),
    (TASK, "tasks.t.flags[0]", "Declare it in [matrix.axes]"),
    (LANES + TASK.replace("axis.lanes", "axis.lane"), "tasks.t.flags[0]", 'Did you mean "lanes"?'),
    (LANES.replace("lanes", "opt") + PLAIN, "matrix.axes.opt", "built in"),
    (LANES.replace("lanes", "flags") + PLAIN, "matrix.axes.flags", "another name"),
    (LANES.replace("lanes", '"a b"') + PLAIN, "matrix.axes", "Start with a letter"),
    (LANES.replace("wide", "a/b") + TASK, "matrix.axes.lanes[1]", "part of a session's name"),
    (LANES.replace("wide", "") + TASK, "matrix.axes.lanes[1]", "part of a session's name"),
    (LANES.replace("wide", "narrow") + TASK, "matrix.axes.lanes[1]", "listed twice"),
    (LANES.replace("wide", "Narrow") + TASK, "tasks.t", "duplicate session name"),
    (LANES + TASK + 'lanes = "wide"', "tasks.t.lanes", "write axes.lanes"),
    (LANES + TASK + '[[matrix.exclude]]\nlane = "wide"\nreason = "r"', "matrix.exclude[0].lane", '"lanes"?'),
    (LANES + TASK + '[[matrix.exclude]]\nlanes = "big"\nreason = "r"', "matrix.exclude[0]", "matches no cell"),
    (LANES + TASK + 'cases = [{ match = "a", lanes = "wid", exit = 1 }]', "tasks.t.cases[0].lanes", '"wide"?'),
    (LANES + TASK + COMPILER + 'when = [{ lanes = "wid" }]', "compilers.x.when[0].lanes", '"wide"?'),
    (LANES + TASK + 'same_output_as.lanes = "narow"', "tasks.t.same_output_as.lanes", '"narrow"?'),
    (PLAIN + 'same_output_as.llvm = "21"', "tasks.t.same_output_as.llvm", "has the axis"),
    (PLAIN + 'same_output_as.opt = ["O0", "O1"]', "tasks.t.same_output_as.opt", "one value"),
    (PLAIN + 'same_output_as.platform = "macos-arm64"', "tasks.t.same_output_as.platform", "unknown key"),
    (PLAIN + 'llvm = ">=20"', "tasks.t.llvm", "A range cannot"),
    (PLAIN + "llvm = 21.1", "tasks.t.llvm", "Put it in quotes"),
    (PLAIN + 'runtime = "rt"\n' + RUNTIME + 'axes.n = [1, 2]\nrustflags = ["{axis.n}"]', "tasks.t.runtime", "that axis too"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "key", "cure"), BAD, ids=[key for _, key, _ in BAD])
def test_a_fault_names_its_key_and_its_cure(project, text, key, cure):
    with pytest.raises(ConfigError) as caught:
        load(project.matrix(text))
    assert f"matrix.toml: {key}: " in str(caught.value)
    assert cure in str(caught.value)

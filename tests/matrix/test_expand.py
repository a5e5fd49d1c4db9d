import itertools
import json
import random

import pytest

from sanmatrix.errors import ConfigError
from sanmatrix.kinds import load
from support import HOST

pytestmark = pytest.mark.quick

PROGRAMS = 'kind = "programs"\ninclude = "*.c"\n'
MIXED = f'[tasks.p]\n{PROGRAMS}[tasks.c]\nkind = "command"\nsteps = [["make"]]\n'
VALUES = {
    "sanitizer": ["none", "asan", "asan+ubsan", "tsan", "msan"],
    "opt": ["O0", "O2", "Oz"],
    "threads": [1, 2, 16],
    "platform": ["linux-x86_64", "macos-arm64", "windows-x86_64"],
}
IMPOSSIBLE = {
    ("msan", "macos-arm64"),
    *[(name, "windows-x86_64") for name in ("asan+ubsan", "tsan", "msan")],
}


def test_each_kind_is_named_by_its_own_axes(project):
    text = f"""
        matrix = {{ sanitizer = "tsan", opt = "O1", threads = 4, platform = "linux-arm64" }}
        tasks.smoke = {{ kind = "programs", include = "*.c" }}
        tasks.runtime = {{ kind = "runtime", manifest = "Cargo.toml" }}
        tasks.weekly = {{ kind = "alive2", include = "*.ll" }}
        tasks.own = {{ kind = "alive2", include = "*.ll", opt = "O3", platform = "{HOST}" }}
    """
    assert [cell.name for cell in load(project.matrix(text)).cells] == [
        "smoke-tsan-O1-t4-linux-aarch64",
        "runtime-tsan-O1-linux-aarch64",
        "weekly-O2-linux-aarch64",
        f"own-O3-{HOST}",
    ]


def test_overrides_merge_tables_replace_lists_and_the_last_wins(project):
    project.programs("""
        env = { A = "task", B = "task" }
        flags = ["-a"]
        [[matrix.override]]
        task = "t"
        opt = "O0"
        set = { timeout = 1, env = { B = "first" }, flags = ["-b"] }
        [[matrix.override]]
        set = { timeout = 2 }
    """)
    (cell,) = load(project.root / "matrix.toml").cells
    assert (cell.settings.timeout, cell.settings.flags) == (2, ("-b",))
    assert cell.settings.env == {"A": "task", "B": "first"}


def test_an_override_for_all_tasks_gives_each_kind_the_keys_that_it_has(project):
    text = MIXED + "[[matrix.override]]\nset = { timeout = 7, min_passed = 3 }"
    got = [
        (c.settings.timeout, getattr(c.settings, "min_passed", None))
        for c in load(project.matrix(text)).cells
    ]
    assert got == [(7, 3), (7, None)]


def test_an_override_that_names_a_task_must_fit_it(project):
    text = MIXED + '[[matrix.override]]\ntask = ["p", "c"]\nset = { min_passed = 3 }'
    with pytest.raises(ConfigError, match=r"set\.min_passed: .* command task c"):
        load(project.matrix(text))


def test_a_rule_for_another_host_is_fine_where_the_platform_is_left_open(project):
    other = next(name for name in VALUES["platform"] if name != HOST)
    text = MIXED + f'[[matrix.exclude]]\nplatform = "{other}"\nreason = "r"'
    assert len(load(project.matrix(text)).cells) == 2


def _some(rng, choices, least):
    keys = rng.sample(list(choices), rng.randint(least, len(choices)))
    return {key: rng.sample(choices[key], rng.randint(1, len(choices[key]))) for key in keys}


def _table(header, values):
    return "\n".join([header, *(f"{key} = {json.dumps(v)}" for key, v in values.items()), ""])


def _hits(rules, point):
    return [n for n, rule in enumerate(rules, 1) if all(point[k] in rule[k] for k in rule)]


@pytest.mark.parametrize("seed", range(40))
def test_a_random_matrix_expands_as_nested_loops_would(project, seed):
    rng = random.Random(seed)
    shared = _some(rng, VALUES, 4)
    own = {name: _some(rng, VALUES, 0) for name in ("a", "b", "c")}
    spans = [{"task": [name], **shared, **own[name]} for name in own]
    excludes, overrides = ([_some(rng, rng.choice(spans), 1) for _ in range(n)] for n in (2, 4))
    text = _table("[matrix]", shared)
    text += "".join(_table(f"[tasks.{name}]\n{PROGRAMS}", own[name]) for name in own)
    for number, rule in enumerate(excludes, 1):
        text += _table("[[matrix.exclude]]", {**rule, "reason": "slow" * number})
    for number, rule in enumerate(overrides, 1):
        text += _table("[[matrix.override]]", {**rule, "set.timeout": number})

    present, absent = [], set()
    for span in spans:
        for values in itertools.product(*span.values()):
            point = dict(zip(span, values, strict=True))
            name = "{task}-{sanitizer}-{opt}-t{threads}-{platform}".format(**point)
            if _hits(excludes, point) or (point["sanitizer"], point["platform"]) in IMPOSSIBLE:
                absent.add(name)
            else:
                present.append((name, max(_hits(overrides, point), default=10)))

    matrix = load(project.matrix(text))
    assert sorted((cell.name, cell.settings.timeout) for cell in matrix.cells) == sorted(present)
    assert {cell.name for cell in matrix.grid if cell.absent} == absent

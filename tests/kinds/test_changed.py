"""The loop of one who changes a compiler: the two halves of a build, and `--changed`."""

import shutil

import pytest

from support import CLEAN, USE_AFTER_FREE, case, statuses, why

ASAN = "t-asan-O0"
ALL = ["t/first.cell", "t/one.cell", "t/three.cell", "t/word.cell"]


@pytest.fixture
def cells(project):
    record = project.use("cells").in_one_nox_run().run(ASAN)
    assert statuses(record) == dict.fromkeys(ALL, "passed"), why(record)
    return project


def compiled(project):
    """The programs that the compiler was given since this was last asked."""
    log = project.root / "compiled.log"
    names = sorted(log.read_text().split())
    log.write_text("")
    return names


def objects(project):
    return set(project.root.glob("build/cache/*/module0.o"))


def test_cells_share_the_compilers_output(cells):
    compiled(cells)
    for session in ("t-asan+ubsan-O0", "t-tsan-O0"):
        assert cells.run(session).status == "passed"
        assert compiled(cells) == ["word.cell"]


@pytest.mark.parametrize("before", ["inputs =", "kind ="])
def test_cells_that_give_the_compiler_other_words_share_nothing(cells, before):
    cells.edit("matrix.toml", before, f'env = {{ LINES = "{{sanitizer}}" }}\n{before}')
    cells.run(ASAN)
    compiled(cells)
    cells.run("t-tsan-O0")
    assert len(compiled(cells)) == len(ALL)


@pytest.mark.parametrize("inputs", ['inputs = ["cellc.py"]', ""])
def test_the_same_ir_is_not_built_again(cells, inputs):
    cells.edit("matrix.toml", 'inputs = ["cellc.py"]', inputs)
    cells.edit("cellc.py", "CELLS = 4", "CELLS = 4  # A comment.")
    before, _ = objects(cells), compiled(cells)
    assert cells.run(ASAN).status == "passed"
    assert len(compiled(cells)) == len(ALL)
    assert objects(cells) == before
    done = cells.cli("run", ASAN, "--changed")
    assert (done.returncode, cells.record(folder="partial").status) == (0, "skipped")


def test_a_finding_names_the_ir_that_is_kept(cells):
    cells.edit("cellc.py", "CELLS = 4", "CELLS = 3")
    for _ in range(2):
        (finding,) = case(cells.run(ASAN), "t/three.cell").findings
        assert (
            "store volatile"
            in (cells.root / finding.file).read_text().splitlines()[finding.line - 1]
        )
        assert finding.file.startswith("build/results/")


def test_a_module_that_was_changed_in_the_cache_is_made_again(cells):
    for module in cells.root.glob("build/cache/*/one.ll"):
        module.write_text("define i32 @main() {\n  ret i32 1\n}\n")
    assert cells.run("t-asan+ubsan-O0").status == "passed"


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("t/three.cell", "3", "4", {"t/three.cell": "finding"}),
        ("t/one.cell.expected", "1", "2", {"t/one.cell": "wrong-output"}),
        ("cellc.py", "warning:", "note:", {"t/first.cell": "wrong-output"}),
        ("cellc.py", "no number", "bad", {"t/word.cell": "build-error"}),
        ("show.c", "%d", "%d.", {ALL[0]: "passed", ALL[1]: "wrong-output", ALL[2]: "passed"}),
        ("matrix.toml", 'opt = "O0"', 'opt = "O0"\ntimeout = 9', dict.fromkeys(ALL[:3], "passed")),
    ],
)
def test_changed_runs_what_an_edit_touches(cells, name, old, new, expected):
    cells.edit(name, old, new)
    record = cells.run(ASAN, "--changed")
    assert (statuses(record), record.partial) == (expected, True)
    assert cells.record("t-asan-*").status == "passed"


def test_changed_runs_what_was_red_or_is_new_and_everything_at_first(project):
    project.programs(sanitizer="asan", opt="O2", same_output_as="O0")
    project.write("t/clean.c", CLEAN)
    project.write("t/red.c", USE_AFTER_FREE)
    assert list(statuses(project.run("t", "--changed"))) == ["t/clean.c", "t/red.c"]
    project.run()
    project.write("t/new.c", CLEAN)
    assert statuses(project.run("t", "--changed")) == {"t/new.c": "passed", "t/red.c": "finding"}


def test_changed_sees_an_edit_that_only_the_other_side_reads(project):
    project.programs(sanitizer="none", opt="O2", same_output_as="O0")
    project.write(
        "t/a.c",
        '#ifndef __OPTIMIZE__\n#include "../slow.h"\n#else\n#define N 0\n#endif\nint main(void) { return N; }\n',
    )
    project.write("slow.h", "#define N 0\n")
    assert project.run().status == "passed"
    project.write("slow.h", "#define N 1\n")
    assert statuses(project.run("t", "--changed")) == {"t/a.c": "wrong-output"}
    shutil.rmtree(project.root / "build" / "cache")
    assert statuses(project.run("t", "--changed")) == {"t/a.c": "wrong-output"}

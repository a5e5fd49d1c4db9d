import pytest

from sanmatrix.cell.verdict import decide
from sanmatrix.records import Case, CellId, Record, Shard, Status

pytestmark = pytest.mark.quick


def status(cases, controls=("passed",), tolerated=False, **fields):
    record = Record(
        cell=CellId(name="t", task="t", opt="O0", platform="linux-x86_64"),
        cases=[Case(id="a", status=Status(word), tolerated=tolerated) for word in cases],
        controls=[Case(id="c", status=Status(word)) for word in controls],
        **fields,
    )
    return decide(record)[0]


@pytest.mark.parametrize("word", ["finding", "missed", "crash", "timeout", "suppression-stale"])
def test_a_failure_outranks_an_error(word):
    assert status([word, "error"], controls=["missed"]) == "failed"


@pytest.mark.parametrize("cases", [[], ["skipped"], ["known"], ["partial"], ["passed", "error"]])
def test_no_evidence_is_an_error(cases):
    assert status(cases) == "error"


@pytest.mark.parametrize("controls", [[], ["skipped"], ["passed", "missed"]])
def test_passes_without_a_working_control_are_an_error(controls):
    assert status(["passed"], controls) == "error"


def test_unfinished_and_merely_tolerated_cases_are_no_pass():
    assert status(["passed"], unfinished=["b"]) == "error"
    assert status(["build-error"], tolerated=True) == "error"


def test_the_minimum_holds_for_whole_cells_only():
    assert status(["passed"], minimum=2) == "failed"
    assert status(["passed"], minimum=2, shard=Shard(1, 1)) == "failed"
    assert status(["passed"], minimum=2, shard=Shard(1, 2)) == "passed"

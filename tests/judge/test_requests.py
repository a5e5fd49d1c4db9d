"""Each key and entry of a task must apply in one of its cells."""

import pytest

from judge import builders as b
from sanmatrix.judge import requests
from sanmatrix.matrix import Cell
from sanmatrix.matrix.settings import Settings

pytestmark = pytest.mark.quick

ON_MACOS = {"known": (b.known(b.LEAK, where={"platform": ("macos-arm64",)}),)}
WITH_TSAN = {"known": (b.known(b.LEAK, where={"sanitizer": ("tsan",)}),)}


def cell(sanitizer, platform=b.CELL.platform, **keys):
    point = vars(b.CELL) | {"sanitizer": sanitizer, "platform": platform}
    return Cell(**point, settings=Settings(**keys), file="matrix.toml")


@b.table(
    (cell("none", coverage=True), cell("asan", coverage=True), 0),
    (cell("none", coverage=True), cell("asan"), 1),
    (cell("asan", **WITH_TSAN), cell("tsan"), 0),
    (cell("asan", **WITH_TSAN), cell("none"), 1),
    (cell("asan", **ON_MACOS), cell("none"), 0),
    (cell("asan", **ON_MACOS), cell("asan", "linux-aarch64"), 1),
)
def test_a_request_that_no_cell_applies_is_refused(asking, sibling, refused):
    assert len(list(requests.unapplied(asking, [asking, sibling]))) == refused


def test_some_cell_must_be_able_to_report_a_planted_bug():
    assert requests.unreportable(["data-race"], [cell("asan"), cell(None)])
    assert not requests.unreportable(["data-race"], [cell("asan"), cell("tsan")])

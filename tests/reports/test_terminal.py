"""What the terminal shows. `nox -s tests -- --snapshot-update` takes a change of wording."""

from dataclasses import replace
from pathlib import Path

import pytest

from sanmatrix.cell.journal import CaseDone, CellDone, CellStarted, ControlDone
from sanmatrix.judge.verdict import CellStatus
from sanmatrix.reports.terminal import Terminal
from support import DATA, read_record

pytestmark = pytest.mark.quick

RECORDS = {path.parent.name: path for path in sorted(DATA.glob("stored/records/*/results.json"))}


def shown(record, capsys):
    terminal = Terminal()
    terminal(CellStarted(record))
    for control in record.controls:
        terminal(ControlDone(control))
    for done, case in enumerate(record.cases, 1):
        terminal(CaseDone(case, done, len(record.cases)))
    terminal(CellDone(record, Path("build", "results", record.label, "results.json")))
    return capsys.readouterr().out


@pytest.mark.parametrize("name", RECORDS)
def test_a_cell_of_each_kind(name, capsys, snapshot):
    assert shown(read_record(RECORDS[name]), capsys) == snapshot


def test_a_cell_that_could_not_start(capsys, snapshot):
    record = read_record(next(iter(RECORDS.values())))
    reasons = ['matrix.toml: tasks.t.include: "t/*" matches no file under /src/project.']
    broken = replace(record, status=CellStatus.ERROR, cases=[], controls=[], reasons=reasons)
    assert shown(broken, capsys) == snapshot

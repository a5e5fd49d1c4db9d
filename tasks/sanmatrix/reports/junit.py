"""JUnit XML: a suite for each cell, and one for the gate. It is red whenever the gate is."""

from __future__ import annotations

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from sanmatrix.judge.shards import Merged
from sanmatrix.judge.verdict import Case, CellStatus
from sanmatrix.reports import text
from sanmatrix.reports.overview import Overview, clip

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_LONGEST = 20_000


def _add(parent: Element, tag: str, body: str = "", **attributes: str) -> Element:
    child = SubElement(parent, tag, {k: text.printable(v) for k, v in attributes.items()})
    child.text = text.printable(body) or None
    return child


def _case(suite: Element, group: str, case: Case) -> None:
    test = _add(suite, "testcase", classname=group, name=case.id, time=f"{case.seconds:.3f}")
    if case.is_red:
        parts = [case.detail, *(finding.report for finding in case.unexpected)]
        parts = [clip("\n".join(filter(None, parts)), _LONGEST)]
        parts += [f"{k}: {v}" for k, v in (("rerun", case.rerun), ("replay", case.replay)) if v]
        tag, body = "failure" if case.fails else "error", "\n".join(parts).strip()
        _add(test, tag, body, type=str(case.status), message=case.message or str(case.status))
    elif not case.status.is_evidence:
        # What is neither evidence nor a failure must not read as a pass.
        why = "; ".join(filter(None, (case.message, *case.caveats)))
        _add(test, "skipped", message=f"{case.status}: {why}" if why else str(case.status))


def _cell(root: Element, merged: Merged) -> None:
    name = merged.cell.name
    seconds = sum(record.seconds for record in merged.records)
    suite = _add(root, "testsuite", name=name, time=f"{seconds:.3f}")
    for case in merged.cases:
        _case(suite, name, case)
    for control in merged.controls:
        _case(suite, f"{name}.controls", control)
    if merged.state is not CellStatus.PASSED:
        otherwise = "error" if merged.is_red else "skipped"
        tag = "failure" if merged.state is CellStatus.FAILED else otherwise
        test = _add(suite, "testcase", classname=name, name="(cell)")
        _add(test, tag, message=f"{merged.state}: {'; '.join(merged.reasons)}")


def render(overview: Overview) -> str:
    root = Element("testsuites", name="sanmatrix")
    for merged in overview.verdict.cells:
        _cell(root, merged)
    if faults := overview.verdict.faults:
        suite = _add(root, "testsuite", name="gate")
        for number, fault in enumerate(faults, 1):
            test = _add(suite, "testcase", classname="gate", name=f"fault {number}")
            _add(test, "error", message=fault)
    for element in (root, *root):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'

"""JUnit XML, as the schemas of Ant, Surefire and Jenkins have it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from sanmatrix.errors import EvidenceError
from sanmatrix.judge.attempts import Result, Test

Attributes = Mapping[str, str]
_SUITES = ("testsuites", "testsuite")
_FAULTS = ("failure", "error")
# Some writers give a test's result as its `status`.
_IDLE = ("notrun", "disabled", "skipped", "skip", "ignored")
_FAILED = ("fail", "failed", "failure", "error")


def _dotted(attributes: Attributes) -> str:
    group, name = attributes.get("classname", ""), attributes.get("name", "")
    return name if group in ("", name) else f"{group}.{name}"


def _within(element: ElementTree.Element, *tags: str) -> list[ElementTree.Element]:
    return [each for each in element.iter() if each.tag in tags]


def _has_failed(element: ElementTree.Element) -> bool:
    return any(
        each.tag in _FAULTS or each.get("status", "").lower() in _FAILED for each in element.iter()
    )


def _test(case: ElementTree.Element, runner: str, name: str) -> Test:
    faults, skips = _within(case, *_FAULTS), _within(case, "skipped")
    idle = skips or case.get("status", "").lower() in _IDLE
    # Catch2 lists the failures that a test's tag allows.
    failed = _has_failed(case) and not any("!mayfail" in each.get("message", "") for each in skips)
    time = re.fullmatch(r"\d{1,9}(\.\d*)?", case.get("time", ""))
    printed = _within(case, "system-out", "system-err")
    return Test(
        runner=runner,
        name=name,
        result=Result.FAILED if failed else Result.SKIPPED if idle else Result.PASSED,
        seconds=float(time[0]) if time else 0.0,
        message=next((each.get("message", "") for each in (*faults, *skips)), ""),
        output="\n".join(each.text or "" for each in (*printed, *faults)),
        selector=(name,),
        retried=bool(_within(case, "flakyfailure", "flakyerror", "rerun")),
    )


def _of_suites(root: ElementTree.Element) -> Iterator[tuple[str, str, str]]:
    """Yield the name, message and text of each failure outside a test, as in a tear-down."""
    of_tests = {each for case in _within(root, "testcase") for each in case.iter()}
    for parent in (each for each in root.iter() if each not in of_tests):
        name = parent.get("name") or parent.tag
        for fault in (each for each in parent if each.tag in _FAULTS):
            yield name, fault.get("message", ""), fault.text or ""
        # `tests` is no check: some writers count assertions there.
        counted = any(re.search("[1-9]", parent.get(f"{each}s", "")) for each in _FAULTS)
        if counted and parent.tag in _SUITES and not _has_failed(parent):
            yield name, "its suite counts failures, and lists none", ""


def read(path: Path, runner: str, name_of: Callable[[Attributes], str] = _dotted) -> list[Test]:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise EvidenceError(f"{path} is not JUnit XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if not _within(root, *_SUITES, "testcase"):
        raise EvidenceError(f"{path} is not JUnit XML: it has no suite, but <{root.tag}>")
    tests = [_test(case, runner, name_of(case.attrib)) for case in _within(root, "testcase")]
    return tests + [
        Test(runner=runner, name=name, result=Result.FAILED, message=message, output=text)
        for name, message, text in _of_suites(root)
    ]

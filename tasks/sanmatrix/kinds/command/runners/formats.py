"""JUnit XML and TAP, the two formats that many runners write."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from tap.line import Bail, Plan, Result
from tap.parser import Parser

from sanmatrix import files
from sanmatrix.errors import EvidenceError
from sanmatrix.kinds.command.runners.base import Test
from sanmatrix.records import Status

Attributes = Mapping[str, str]


def _dotted(attributes: Attributes) -> str:
    group, name = attributes.get("classname", ""), attributes.get("name", "")
    return name if group in ("", name) else f"{group}.{name}"


def junit(path: Path, runner: str, name_of: Callable[[Attributes], str] = _dotted) -> list[Test]:
    try:
        cases = list(ElementTree.parse(path).iter("testcase"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise EvidenceError(f"{path} is not JUnit XML: {error}") from None
    tests = []
    for case in cases:
        faults = [each for each in case if each.tag in ("failure", "error")]
        skips = case.findall("skipped")
        idle = skips or case.get("status") in ("notrun", "disabled")
        time = re.fullmatch(r"\d{1,9}(\.\d*)?", case.get("time", ""))
        printed = [each for each in case if each.tag in ("system-out", "system-err")]
        tests.append(
            Test(
                runner=runner,
                name=(name := name_of(case.attrib)),
                status=Status.FAILED if faults else Status.SKIPPED if idle else Status.PASSED,
                seconds=float(time[0]) if time else 0.0,
                message=next((each.get("message", "") for each in (*faults, *skips)), ""),
                output="\n".join(each.text or "" for each in (*printed, *faults)),
                selector=(name,),
            )
        )
    return tests


def tap(path: Path, runner: str, prefix: str = "") -> Iterator[Test]:
    """A stream that broke off, or does not keep its plan, gives a failed test of its own."""
    # An indented line belongs to a subtest, which its parent's line sums up.
    text = "".join(line for line in files.read_text(path).splitlines(True) if line[0] not in " \t")
    count, planned, fault = 0, None, ""
    for line in Parser().parse_text(text):
        if isinstance(line, Plan):
            planned = line.expected_tests
        elif isinstance(line, Bail):
            fault = f"it bailed out: {line.reason}"
        elif isinstance(line, Result):
            count += 1
            idle = line.skip or (line.todo and not line.ok)
            yield Test(
                runner=runner,
                name=prefix + (line.description.removeprefix("- ").strip() or str(count)),
                status=Status.SKIPPED if idle else Status.PASSED if line.ok else Status.FAILED,
                message=line.directive.text if idle else "",
            )
    if planned != count and not fault:
        fault = f"it has {count} results, and " + (f"plans {planned}" if planned else "no plan")
    if fault:
        yield Test(runner=runner, name=path.name, status=Status.FAILED, message=fault)


def read(paths: list[Path]) -> list[Test]:
    """The files of a task's `results`."""
    tests: list[Test] = []
    for path in paths:
        if files.read_text(path).lstrip().startswith("<"):
            tests += junit(path, "results")
        else:
            tests += tap(path, "results", f"{path.stem}::" if paths[1:] else "")
    return tests

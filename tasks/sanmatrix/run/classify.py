"""Decides what a run of a program means. Pure: it needs no process to test."""

from __future__ import annotations

import codecs
import difflib
import itertools
from dataclasses import dataclass

from sanmatrix import files
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Status
from sanmatrix.run.launch import Expectation, Observation

_DIFF_LINES = 40


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    detail: str = ""


def classify(seen: Observation, expected: Expectation) -> Outcome:
    done = seen.finished
    unexpected = [f for f in seen.findings if f.kind != expected.finding and not f.known]
    if unexpected:
        instead = f", where {expected.finding} was expected" if expected.finding else ""
        return Outcome(Status.FINDING, f"{unexpected[0].kind} at {unexpected[0].place}{instead}")
    if seen.failures:
        said = "\n".join(seen.failures[:5])
        return Outcome(
            Status.ERROR, f"the sanitizer could not do its work: {seen.failures[0]}", said
        )
    if done.ending is Ending.OUTPUT_LIMIT:
        return Outcome(
            Status.ERROR, f"stopped at the output limit of {seen.output_limit >> 20} MiB"
        )
    if done.ending is Ending.TIMEOUT:
        return Outcome(Status.TIMEOUT, f"still running after {seen.timeout:g} s")
    if done.ending is Ending.OUTLIVED:
        return Outcome(Status.TIMEOUT, f"a child of it was still running after {seen.timeout:g} s")
    if any(finding.kind == expected.finding for finding in seen.findings):
        return Outcome(Status.PASSED, f"{expected.finding} was reported, as expected")
    if expected.finding:
        return Outcome(Status.MISSED, f"no {expected.finding} was reported ({done.how})")
    outcome = _without_findings(done, expected)
    # A known finding that stops the program explains its exit code and its lost output.
    explained = any(map(seen.stopped_by, seen.findings))
    if seen.findings and (explained or outcome.status is Status.PASSED):
        return Outcome(Status.KNOWN, seen.findings[0].known or "")
    return outcome


def _without_findings(done: Finished, expected: Expectation) -> Outcome:
    stderr = "\n".join(done.stderr[-2000:].decode(errors="replace").strip().splitlines()[-10:])
    if done.crashed:
        return Outcome(Status.CRASH, done.how, stderr)
    if done.code != expected.exit:
        return Outcome(Status.WRONG_EXIT, f"{done.how}, expected {expected.exit}", stderr)
    if expected.stdout is not None:
        wanted, got = _lines(expected.stdout), _lines(done.stdout)
        if wanted != got:
            return Outcome(Status.WRONG_OUTPUT, "stdout is not as expected", _diff(wanted, got))
    return Outcome(Status.PASSED)


def _lines(data: bytes) -> list[bytes]:
    """Line ends do not count, the last one included; nor does how an editor saved the file."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            data = files.decode(data, "strict").encode()
        except UnicodeError:
            return data.splitlines()
    return data.removeprefix(codecs.BOM_UTF8).splitlines()


def _diff(wanted: list[bytes], got: list[bytes]) -> str:
    # difflib is quadratic, so it gets only a window around the first difference.
    first = next(i for i, (a, b) in enumerate(itertools.zip_longest(wanted, got)) if a != b)
    start = max(first - 3, 0)

    def window(lines: list[bytes]) -> list[str]:
        return [line[:300].decode(errors="backslashreplace") for line in lines[start : start + 200]]

    diff = difflib.unified_diff(window(wanted), window(got), "expected", "actual", lineterm="")
    body = [line for line in itertools.islice(diff, _DIFF_LINES) if not line.startswith("@@")]
    blank = b"".join(wanted).split() == b"".join(got).split()
    only = ", only in white space or empty lines" if blank else ""
    return "\n".join([f"first difference at line {first + 1}{only}", *body])

"""Decides what a run of a program, a step or a test means. Pure: it needs no process to test."""

from __future__ import annotations

import difflib
import itertools
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.errors import abridged
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Status
from sanmatrix.run.launch import Expectation, Observation, Reported

_DIFF_LINES = 40
_TEST_LINES = 20
_OWN_LIMIT = "rss-limit-exceeded"


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    detail: str = ""
    # Whether it got as far as comparing the output.
    compared: bool = False


def classify(seen: Observation | Reported, expected: Expectation) -> Outcome:
    """A test is judged like a process, with its runner's word in place of an exit code."""
    new = [f for f in seen.findings if f.kind != expected.finding and not f.known]
    # A sanitizer's own memory limit says nothing of the program.
    if new := [finding for finding in new if finding.kind != _OWN_LIMIT]:
        instead = f", where {expected.finding} was expected" if expected.finding else ""
        return Outcome(Status.FINDING, f"{new[0].kind} at {new[0].place}{instead}")
    if cut_short := _not_done(seen, expected) or _cut_short(seen):
        return cut_short
    if expected.finding and all(f.kind != expected.finding for f in seen.findings):
        how = f" ({seen.finished.how})" if isinstance(seen, Observation) else ""
        return Outcome(Status.MISSED, f"no {expected.finding} was reported{how}")
    # Only a finding that stopped this very process explains its exit code and its lost output.
    if seen.fatal_to_it or expected.only_finding:
        outcome = Outcome(Status.PASSED)
    elif isinstance(seen, Reported):
        outcome = _by_its_runner(seen, expected)
    else:
        outcome = _without_findings(seen.finished, expected)
    if outcome.status is not Status.PASSED:
        return outcome
    if isinstance(seen, Observation) and seen.unnoted and not seen.findings:
        return Outcome(
            Status.ERROR,
            f"{seen.unnoted} ran without the library that sanmatrix preloads, so reports may have "
            "been lost. Can the temporary folder hold programs, and is it writable?",
            abridged(files.lines(seen.finished.stderr)),
        )
    if expected.finding:
        return replace(outcome, message=f"{expected.finding} was reported, as expected")
    if seen.findings:
        return replace(outcome, status=Status.KNOWN, message=seen.findings[0].known or "")
    return outcome


def _as_reported(test: Reported) -> Outcome:
    if not test.status.is_failure:
        return Outcome(test.status, test.message)
    detail = abridged(test.output.splitlines(), last=_TEST_LINES)
    return Outcome(test.status, test.message or "its runner says that it failed", detail)


def _by_its_runner(test: Reported, expected: Expectation) -> Outcome:
    if not expected.exit:
        return _as_reported(test)
    if test.status.is_failure:
        return Outcome(Status.PASSED, "it failed, as expected")
    return Outcome(Status.WRONG_EXIT, "it passed, and is expected to fail")


def _not_done(seen: Observation | Reported, expected: Expectation) -> Outcome | None:
    """An error, if a limit on memory or a fault of the sanitizer left the run unchecked."""
    failures = [f.message for f in seen.findings if f.kind == _OWN_LIMIT]
    if isinstance(seen, Observation):
        if seen.finished.ending is Ending.MEMORY_LIMIT:
            return Outcome(
                Status.ERROR, f"stopped at the memory limit: memory_mib is {seen.memory_mib}"
            )
        failures = [*seen.failures, *failures]
    if failures and expected.finding != _OWN_LIMIT:
        said = "\n".join(failures[:5])
        return Outcome(Status.ERROR, f"the sanitizer could not do its work: {failures[0]}", said)
    return None


def _cut_short(seen: Observation | Reported) -> Outcome | None:
    if isinstance(seen, Reported):
        ended = seen.status in (Status.PASSED, Status.FAILED, Status.CRASH)
        return None if ended and seen.started else _as_reported(seen)
    ending = seen.finished.ending
    if ending is Ending.OUTPUT_LIMIT:
        return Outcome(
            Status.ERROR, f"stopped at the output limit of {seen.output_limit >> 20} MiB"
        )
    if ending is Ending.TIMEOUT:
        return Outcome(
            Status.TIMEOUT, f"still running after {seen.timeout:g} s", seen.still_running
        )
    if ending is Ending.OUTLIVED:
        message = f"a child of it was still running after {seen.timeout:g} s"
        return Outcome(Status.TIMEOUT, message, seen.still_running)
    return None


def _without_findings(done: Finished, expected: Expectation) -> Outcome:
    said = done.stdout if expected.merge_stderr else done.stderr
    stderr = abridged(files.lines(said)) if done.crashed or done.code != expected.exit else ""
    if done.crashed:
        return Outcome(Status.CRASH, done.how, stderr)
    if done.code != expected.exit:
        return Outcome(Status.WRONG_EXIT, f"{done.how}, expected {expected.exit}", stderr)
    if expected.stdout is not None:
        # The expectation is a file that some editor saved. The output is bytes.
        got = _lines(done.stdout)
        if got != _lines(expected.stdout) and got != (
            wanted := _lines(files.as_utf8(expected.stdout))
        ):
            return Outcome(
                Status.WRONG_OUTPUT, "stdout is not as expected", _diff(wanted, got), True
            )
    return Outcome(Status.PASSED, compared=expected.stdout is not None)


def _lines(data: bytes) -> list[bytes]:
    """CRLF counts as LF, and the last line need not end."""
    return data.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if data else []


def difference(wanted: bytes, got: bytes, names: tuple[str, str]) -> str:
    return _diff(wanted.split(b"\n"), got.split(b"\n"), names)


def _diff(
    wanted: list[bytes], got: list[bytes], names: tuple[str, str] = ("expected", "actual")
) -> str:
    # difflib is quadratic, so it gets only a window around the first difference.
    first = next(i for i, (a, b) in enumerate(itertools.zip_longest(wanted, got)) if a != b)
    start = max(first - 3, 0)

    def window(lines: list[bytes]) -> list[str]:
        return [line[:300].decode(errors="backslashreplace") for line in lines[start : start + 200]]

    diff = difflib.unified_diff(window(wanted), window(got), *names, lineterm="")
    body = [line for line in itertools.islice(diff, _DIFF_LINES) if not line.startswith("@@")]
    blank = b"".join(b"".join(wanted).split()) == b"".join(b"".join(got).split())
    only = ", only in white space or empty lines" if blank else ""
    return "\n".join([f"first difference at line {first + 1}{only}", *body])

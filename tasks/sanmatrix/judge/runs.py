"""Judges one run of a process, or a runner's word on one test."""

from __future__ import annotations

import difflib
import itertools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from sanmatrix import files
from sanmatrix.errors import abridged, some
from sanmatrix.facts import Finding
from sanmatrix.facts.extras import Execution, ProgramRun
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.facts.units import Process, signal_name
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.process import Ending, Finished
from sanmatrix.run.launch import Expectation, Observation
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import TOOLS

_DIFF_LINES = 40
_TEST_LINES = 20
_OWN_LIMIT = "rss-limit-exceeded"
# A failure as TAP, GoogleTest, Unity, unittest, Node, a script and a thread of Rust print it.
_PRINTED_FAILURE = re.compile(
    rb"(?m)^(?:not ok(?= \d+\b(?!.*\s#\s*(?i:todo|skip)))|Bail out!|\[  FAILED  \]|\S+:\d+:\w+:FAIL"
    rb"|FAILED \((?:failures|errors)|\xe2\x84\xb9 fail [1-9]|FAIL(?:ED)?(?=: +[^\d ])"
    rb"|thread '<unnamed>'.* panicked)"
)
_PLAN, _POINT = re.compile(rb"(?m)^1\.\.(\d{1,9})\r?$"), re.compile(rb"(?m)^(?:not )?ok\b")
# The programs that a test's IR goes through, with our stand-ins for them.
_OF_LLVM = re.compile(r".*/(for-)?(opt|llc|lli)(-[\d.]+)?")
# Of several runs, the one with the first of these statuses speaks for the case.
_GRAVITY = (
    *(Status.FINDING, Status.TIMEOUT, Status.ERROR, Status.MISSED, Status.CRASH, Status.FAILED),
    *(Status.WRONG_EXIT, Status.WRONG_OUTPUT, Status.KNOWN, Status.SKIPPED, Status.PASSED),
)


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    detail: str = ""
    # Whether it got as far as comparing the output.
    compared: bool = False


@dataclass(frozen=True, kw_only=True)
class Reported:
    """One test of a step: what its runner says of it, and the findings of its processes."""

    test: Test
    findings: tuple[Finding, ...] = ()
    # The identities of the findings that explain its failure.
    fatal_to_it: frozenset[str] = frozenset()


def classify(seen: Observation | Reported, expected: Expectation) -> Outcome:
    """Judge a process or a test. A test has its runner's word in place of an exit code."""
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
        outcome = _by_its_runner(seen.test, expected)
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


def case_of(case: str, seen: Observation, expected: Expectation, facts: Execution) -> Case:
    """Return the case of a run whose findings have been marked by `known`."""
    outcome, done = classify(seen, expected), seen.finished
    if outcome.status is Status.FINDING:
        outcome = _doubted(seen) or outcome
    detail = outcome.detail
    if not (done.ok or (detail and outcome.status is not Status.TIMEOUT)):
        detail = "\n".join(filter(None, (seen.last_lines, detail)))
    # A runner that fails may have left tests out. A program's exit code says nothing of that.
    ended = done.ok if seen.audited else not done.crashed
    complete = ended and done.ending is Ending.EXITED and not (seen.fatal or seen.failures)
    if isinstance(facts, ProgramRun):
        facts = replace(facts, compared=outcome.compared)
    return Case(
        id=case,
        status=outcome.status,
        seconds=round(done.seconds, 3),
        message=outcome.message,
        detail=detail,
        findings=seen.findings,
        facts=replace(facts, complete=complete, notes=seen.notes),
    )


def unless_swallowed(case: Case, seen: Observation, allowed: Collection[str]) -> Case:
    """Fail a case whose handler turned a fault into exit code 0, unless that is allowed."""
    if case.is_red or GapKind.HANDLED_FAULT in allowed:
        return case
    for each in (p for p in seen.processes if p.own and p.fault and p.in_handler and p.code == 0):
        # A test of an assertion may well end so.
        if not each.died and (name := signal_name(each.fault)) != "SIGABRT":
            message = (
                f"{os.path.basename(each.program)} got {name}, and its handler ended it with exit "
                'code 0. If that is meant, set allow = ["handled-fault"]'
            )
            return replace(case, status=Status.CRASH, message=message)
    return case


def only_printed(name: str, outputs: Iterable[bytes]) -> Iterator[Unchecked]:
    """Yield a gap if what passed has printed a failure, or fewer results than it planned."""
    for text in outputs:
        planned = sum(map(int, _PLAN.findall(text)))
        if said := _PRINTED_FAILURE.search(text):
            what = f'it printed "{files.decode(said[0])}", and passed'
            yield Unchecked(GapKind.NOT_JUDGED, what, name)
        elif planned > (count := len(_POINT.findall(text))) > 0:
            what = f"it planned {planned} tests, and printed the result of {count}"
            yield Unchecked(GapKind.NOT_RUN, what, name)


def _compares(process: Process, outputs: Collection[str]) -> bool:
    """Say whether it checks a test's output. A build does so quietly, or in `configure`."""
    read = {
        process.stdin,
        *(posixpath.normpath(posixpath.join(process.cwd, w)) for w in process.argv),
    }
    quiet = any(word in ("-s", "-q") or "conf" in word for word in process.argv)
    is_a_check = not (quiet and read.isdisjoint(outputs))
    return os.path.basename(process.program) in ("diff", "cmp", "FileCheck") and is_a_check


def unheeded(seen: Observation, case: str, *, forked: bool = False) -> Iterator[Unchecked]:
    """Yield a gap for each child that failed in a run which passed and names no tests."""
    # What ran a program that succeeded, and then failed, is a script that has judged it.
    scripts = {id(each) for p in seen.processes if p.own and p.code == 0 for each in p.lineage}
    outputs = {each.stdout for each in seen.processes if each.own} - {"", "/dev/null"}
    judging = (
        p
        for p in seen.processes
        if p.own or id(p) in scripts or _compares(p, outputs) or _OF_LLVM.fullmatch(p.program)
    )
    own = [p for p in judging if not (p.replaced or p.died) and p.forked <= forked]
    for program, count in Counter(p.program for p in own if (p.code or 0) > 0).items():
        what = "it exited with a code of failure, and nothing shows whether that was meant"
        every = sum(each.program == program for each in own)
        place = f"{os.path.basename(program)} in {case}" + f" ({count} of {every} runs)" * (
            every > 1
        )
        yield Unchecked(GapKind.NOT_JUDGED, what, place)
    for name in dict.fromkeys(n for each in seen.processes for n in each.missed if n[:1] == "/"):
        what = "it could not be started, and nothing shows whether that was meant"
        yield Unchecked(GapKind.NOT_JUDGED, what, f"{os.path.basename(name)} in {case}")
    for source in dict.fromkeys(name for each in seen.processes for name in each.compiles):
        what = "it did not build, and nothing shows whether that was meant"
        yield Unchecked(GapKind.NOT_JUDGED, what, f"{source} in {case}")


def _doubted(seen: Observation) -> Outcome | None:
    """Return an error if each new finding was made beside libraries that the tool cannot follow."""
    new = [finding for finding in seen.findings if not finding.known]
    if not all(finding.identity in seen.unfollowed for finding in new):
        return None
    first, title = new[0], TOOLS[new[0].tool].title
    return Outcome(
        Status.ERROR,
        f"{first.kind} at {first.place} may be a false report: {title} does not see what the "
        f"uninstrumented {some(seen.unfollowed[first.identity])} writes. Build that with {title} "
        "too, or use valgrind",
        first.report,
    )


def gravity(case: Case) -> tuple[bool, int]:
    """Rank the runs of one case, the gravest lowest. What is tolerated hides no other failure."""
    return not case.is_red, _GRAVITY.index(case.status)


def worst(runs: Sequence[tuple[Case, int]], *, counted: bool) -> Case:
    """Return one case for several runs, each with its number."""
    case = min((each for each, _ in runs), key=gravity)
    every = sum(times for _, times in runs)
    bad = sum(times for each, times in runs if each.status not in (Status.PASSED, Status.SKIPPED))
    found = findings.distinct(f for each, _ in ((case, 1), *runs) for f in each.findings)
    case, count = replace(case, findings=found), f"{bad or every} of {every} runs"
    if isinstance(case.facts, ProgramRun):
        notes = tuple(dict.fromkeys(note for each, _ in runs for note in each.notes))
        case = replace(case, facts=replace(case.facts, runs=every, bad_runs=bad, notes=notes))
    message = f"{case.message} ({count})" if case.message else count
    return replace(case, message=message) if counted else case


def _as_reported(test: Test) -> Outcome:
    status, message = Status(test.result.value), test.message.partition("\n")[0][:400]
    if not test.result.is_failure:
        return Outcome(status, message)
    detail = abridged(test.output.splitlines(), last=_TEST_LINES)
    return Outcome(status, message or "its runner says that it failed", detail)


def _by_its_runner(test: Test, expected: Expectation) -> Outcome:
    if not expected.exit:
        return _as_reported(test)
    if test.result.is_failure:
        return Outcome(Status.PASSED, "it failed, as expected")
    return Outcome(Status.WRONG_EXIT, "it passed, and is expected to fail")


def _not_done(seen: Observation | Reported, expected: Expectation) -> Outcome | None:
    """Return an error if a memory limit or a sanitizer's fault left the run unchecked."""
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
        ended = seen.test.result in (Result.PASSED, Result.FAILED, Result.CRASH)
        return None if ended and seen.test.started else _as_reported(seen.test)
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
        got, saved, wanted = (
            _lines(each, expected.normalise)
            for each in (done.stdout, expected.stdout, files.as_utf8(expected.stdout))
        )
        if got not in (saved, wanted):
            return Outcome(
                Status.WRONG_OUTPUT, "stdout is not as expected", _diff(wanted, got), True
            )
        # Patterns that leave nothing of the expectation have compared nothing.
        return Outcome(Status.PASSED, compared=any(got) or not expected.stdout.strip())
    return Outcome(Status.PASSED)


def _lines(data: bytes, normalise: Sequence[tuple[str, str]] = ()) -> list[bytes]:
    """Split output into normalised lines. CRLF counts as LF, and the last need not end."""
    data = data.replace(b"\r\n", b"\n")
    for pattern, replacement in normalise:
        text = re.sub(pattern, replacement, data.decode(errors="surrogateescape"), flags=re.M)
        data = text.encode(errors="surrogateescape")
    return data.removesuffix(b"\n").split(b"\n") if data else []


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

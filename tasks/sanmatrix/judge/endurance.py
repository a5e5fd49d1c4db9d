"""Judges a long run: its probe or watched program, and the resources that it held."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sanmatrix.errors import some
from sanmatrix.facts.extras import PROFILES, ProbeRun
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge import probe_lines, runs, trend
from sanmatrix.judge.attempts import (
    Attempt,
    GrowthAttempt,
    ProbeAttempt,
    ResidentAttempt,
    Role,
    WatchAttempt,
)
from sanmatrix.judge.probe_lines import Fault
from sanmatrix.judge.trend import Trend
from sanmatrix.judge.verdict import Case, CellStatus, Record, Status
from sanmatrix.process import Ending
from sanmatrix.run.launch import Expectation


def _of_probe(attempt: ProbeAttempt) -> Case:
    lines, spoke_for = attempt.lines, attempt.seen.spoke_for
    fault, seconds = lines.fault, round(spoke_for, 3)
    facts = ProbeRun(
        reason="", fault=fault.reason if fault else None, last=lines.last, measured_seconds=seconds
    )
    case = runs.case_of(attempt.id, attempt.seen, Expectation(), facts)
    # A killed probe leaves half a line, which is not its fault.
    outranks = case.status in (Status.FINDING, Status.ERROR)
    if case.is_red and (outranks or not fault or fault.reason == "malformed"):
        return _for(case, case.status.value)
    fault = fault or probe_lines.at_the_end(lines, attempt.cycles, attempt.lifecycles)
    if fault is None and spoke_for < attempt.duration:
        fault = Fault("early", f"the probe ended after {spoke_for:.2f} of {attempt.duration:g} s")
    if fault:
        return _for(replace(case, status=Status.WRONG_OUTPUT, message=fault.message), fault.reason)
    message = f"{lines.last['cycles']} cycles in {spoke_for:.1f} s"
    return _for(replace(case, message=message), "passed")


def _for(case: Case, reason: str) -> Case:
    assert isinstance(case.facts, ProbeRun)
    return replace(case, facts=replace(case.facts, reason=reason))


def of_probe(attempt: ProbeAttempt) -> Case:
    """Judge a probe. As a control, it must be rejected for the leak that it was asked for."""
    case, fault, last = _of_probe(attempt), attempt.lines.fault, attempt.lines.last
    if attempt.role is not Role.LEAK:
        return case
    unbalanced = fault and fault.reason == "unbalanced" and last["allocations"] > last["releases"]
    if unbalanced or (fault and fault.reason == "leak"):
        message = f"rejected, as expected: {case.message}"
        return replace(case, status=Status.PASSED, message=message, detail="")
    if case.status is Status.PASSED:
        message = "the probe passed although SANMATRIX_CONTROL=leak asks it to keep an allocation"
        return replace(case, status=Status.MISSED, message=message)
    message = f"it misbehaved: {case.status}: it was rejected, but not for a leak: {case.message}"
    return replace(case, message=message)


def of_watch(attempt: WatchAttempt, allowed: Collection[str]) -> Case:
    seen, lasted, worked = attempt.seen, attempt.sampled, attempt.worked
    if stopped := seen.finished.ending is Ending.STOPPED:
        seen = replace(seen, finished=replace(seen.finished, code=0, ending=Ending.EXITED))
    facts = ProbeRun(reason="", fault=None, last={}, measured_seconds=round(lasted, 3))
    case, idle = runs.case_of(attempt.id, seen, Expectation(), facts), None
    case = runs.unless_swallowed(case, seen, allowed)
    if not stopped:
        idle = f"it ended after {lasted:.1f} s, and must keep working until it is stopped"
    # It may be in one of its usual pauses when it is stopped.
    elif lasted - worked > min(2 * attempt.longest_pause + 1, worked):
        idle = (
            f"it did no work after {worked:.1f} of {lasted:.1f} s. Does it hang, or wait for input?"
        )
    crashes = [each.crash for each in seen.processes if each.own and each.crash]
    if case.status is Status.PASSED and crashes and GapKind.CUT_SHORT not in allowed:
        message = f"{len(crashes)} of its processes died of {some(sorted({*crashes}))}"
        case = replace(case, status=Status.CRASH, message=message)
    elif case.status is Status.PASSED:
        status = Status.ERROR if idle else Status.PASSED
        case = replace(case, status=status, message=idle or f"it worked for {lasted:.1f} s")
    return _for(case, case.status.value)


def _grows(attempt: ResidentAttempt | GrowthAttempt, message: str) -> Case:
    found = (replace(attempt.finding, message=message),)
    return Case(id=attempt.id, status=Status.FINDING, message=message, findings=found)


def _untold(attempt: Attempt, why: str) -> Iterator[Case | Unchecked]:
    yield Case(id=attempt.id, status=Status.SKIPPED, message=why)
    yield Unchecked(GapKind.NOT_MEASURED, why, attempt.id)


def of_resident(attempt: ResidentAttempt) -> Iterable[Case | Unchecked]:
    mib, limit = attempt.memory.growth_mib, attempt.memory.limit_mib
    if mib is None:
        few = f"{attempt.memory.count} of {trend.MIN_RESIDENT_SAMPLES}"
        return _untold(attempt, f"too few samples to tell growth: {few}")
    if limit is None:
        return _untold(attempt, f"it grew by {mib:g} MiB; a sanitized cell has no limit")
    message = f"resident memory grew by {mib:g} MiB, and the limit is {limit:g} MiB"
    if mib > limit:
        return [_grows(attempt, message)]
    if trend.fills(attempt.samples):
        return [_grows(attempt, f"resident memory rose steadily, by {mib:g} MiB")]
    return [Case(id=attempt.id, status=Status.PASSED, message=message)]


def of_growth(attempt: GrowthAttempt) -> Iterator[Case | Unchecked]:
    samples, unit = attempt.samples, " bytes" * attempt.in_bytes
    if attempt.role is Role.LEAK:
        caught = len(samples) >= trend.MIN_SAMPLES and trend.of(samples) is Trend.GROWS
        why = "the planted leak went unseen. Does the program end early, or vary too widely?"
        status, message = (Status.PASSED, "it was caught") if caught else (Status.MISSED, why)
        yield Case(id=attempt.id, status=status, message=message)
        return
    if attempt.unread and not attempt.measured:
        yield from _untold(attempt, attempt.unread)
        return
    if attempt.unread:
        yield Unchecked(GapKind.NOT_MEASURED, attempt.unread, attempt.id)
    low, course = trend.floors(samples), trend.of(samples)
    rose = f"{attempt.name} rose from {low[0]:,} to {low[-1]:,}{unit} in {attempt.duration:.0f} s"
    rose += f", mostly {attempt.mostly}" if attempt.mostly else ""
    if course is Trend.STEADY:
        # A rise that is smaller than the scatter of the floors can hide in it.
        scatter = max(low) - min(low)
        steady = f"steady, to within {scatter:,}{unit}" if scatter else "steady"
        yield Case(id=attempt.id, status=Status.PASSED, message=steady)
    elif causes := [name for name, each in attempt.causes.items() if trend.of(each) is Trend.GROWS]:
        yield from _untold(attempt, f"it rises with the {causes[0]}")
    elif course is Trend.UNSURE:
        yield from _untold(attempt, f"{rose}, but not steadily")
    else:
        yield _grows(attempt, rose)


def qualifies(record: Record) -> bool:
    """Say whether the measured figures reach the built-in soak, whatever the profile's name."""
    measured, soak = record.endurance.measured, PROFILES["soak"]
    return bool(
        record.status is CellStatus.PASSED
        and measured
        and measured.seconds >= soak.seconds
        and (measured.cycles is None or measured.cycles >= soak.cycles)
        and (measured.rounds is None or measured.rounds >= soak.rounds)
        and any(case.id == "memory" and case.status is Status.PASSED for case in record.cases)
        and all(each.trend != "unsure" for each in record.endurance.resources)
    )

"""Turns samples into cases: one for each resource, with its control and the stack that grows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sanmatrix import files
from sanmatrix.errors import some
from sanmatrix.events import Note
from sanmatrix.kinds.reliability import trend
from sanmatrix.kinds.reliability.meter import Mode
from sanmatrix.kinds.reliability.sampling import RESOURCES, Resource, Sampler
from sanmatrix.kinds.reliability.subject import Subject
from sanmatrix.kinds.reliability.trend import Trend
from sanmatrix.records import Case, Finding, Frame, Status
from sanmatrix.records.facts import Memory, Sampled
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.sanitizers import details, findings, symbols
from sanmatrix.sanitizers.parsers.base import Report

MIB = 1 << 20
_PLOTTED = 300
_CONTROL_SAMPLES = 100
_TRACED_SECONDS = 10


def _thinned(samples: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """Of each stretch the highest sample is kept, so that no peak is lost."""
    step = -(-len(samples) // _PLOTTED) or 1
    peaks = (max(samples[i : i + step], key=lambda s: s[1]) for i in range(0, len(samples), step))
    return tuple((round(seconds, 3), value) for seconds, value in peaks)


def _finding(subject: Subject, kind: str, message: str) -> Finding:
    """A task has one fingerprint for each kind of growth, wherever its stack leads."""
    fingerprint = files.digest(kind, subject.harness.cell.task)[:16]
    file = None if subject.own_build else subject.id
    return Finding(tool="none", kind=kind, message=message, file=file, fingerprint=fingerprint)


def resident(subject: Subject, sampler: Sampler, like: Case) -> tuple[Memory, Case]:
    samples = sampler.resident()
    grown = trend.resident_growth([size for _, size in samples])
    mib = None if grown is None else round(grown / MIB, 2)
    limit = None if subject.harness.target.sanitizer.tools else subject.settings.max_growth_mib
    plotted = _thinned([(seconds, round(size / MIB, 2)) for seconds, size in samples])
    facts = Memory(growth_mib=mib, limit_mib=limit, count=len(samples), samples=plotted)
    case = replace(like, id="memory", status=Status.SKIPPED)
    if mib is None:
        few = f"{len(samples)} of {trend.MIN_RESIDENT_SAMPLES}"
        return facts, replace(case, message=f"too few samples to tell growth: {few}")
    if limit is None:
        return facts, replace(
            case, message=f"it grew by {mib:g} MiB; a sanitized cell has no limit"
        )
    message = f"resident memory grew by {mib:g} MiB, and the limit is {limit:g} MiB"
    if mib <= limit:
        return facts, replace(case, status=Status.PASSED, message=message)
    found = (_finding(subject, "memory-growth", message),)
    return facts, replace(case, status=Status.FINDING, message=message, findings=found)


def _again(
    subject: Subject, mode: Mode, enough: Callable[[Sampler], bool], seconds: float
) -> Sampler:
    """A further run, of which only the samples count."""
    kept = CaseFiles(subject.harness.space.results, mode.name.lower(), "controls")
    launch, _ = subject.launch(1, seconds, kept)
    # TSan would end a forked child that starts threads, since ours made its parent threaded.
    launch = replace(launch, options={"die_after_fork": "0"}, profiles=None, snapshots=False)
    launch, sampler = subject.sampled(launch, mode, 0, enough)
    subject.harness.executor.execute(launch)
    return sampler


def _controls(subject: Subject, names: Sequence[str]) -> Iterator[Case]:
    """The meter leaks each resource inside the user's processes."""

    def missed(sampler: Sampler) -> set[str]:
        return {name for name in names if sampler.trends().get(name) is not Trend.GROWS}

    def enough(sampler: Sampler) -> bool:
        return not missed(sampler) or len(sampler.times) >= _CONTROL_SAMPLES

    unseen = missed(_again(subject, Mode.PLANT, enough, 60))
    for name in names:
        case = Case(id=f"control/growth/{name}", status=Status.PASSED, message="it was caught")
        why = "the planted leak went unseen. Does the program end early, or vary too widely?"
        yield replace(case, status=Status.MISSED, message=why) if name in unseen else case


def _stacks(subject: Subject, seconds: float) -> dict[str, list[Frame]]:
    """For each resource, the stack whose holdings rise most in a run that traces them all."""
    held: list[list[int]] = []

    def enough(sampler: Sampler) -> bool:
        held.append(sampler.meter.sites() if sampler.meter else [])
        return sampler.seconds >= seconds

    meter, best = _again(subject, Mode.TRACE, enough, seconds + 1).meter, {}
    if meter is None or len(held) < trend.MIN_SAMPLES:
        return {}
    series = [[row[at] if at < len(row) else 0 for row in held] for at in range(len(held[-1]))]
    rises = {at: (low := trend.floors(each))[-1] - low[0] for at, each in enumerate(series)}
    rising = [at for at in rises if rises[at] > 0 and trend.of(series[at]) is not Trend.STEADY]
    for at in sorted(rising, key=lambda at: (trend.of(series[at]) is Trend.GROWS, rises[at])):
        number, frames = meter.site(at)
        best[RESOURCES[number].name] = frames
    return best


def _with_stack(subject: Subject, finding: Finding, verb: str, stack: list[Frame]) -> Finding:
    harness = subject.harness
    ours = [frame for frame in stack if not findings.is_tool_frame(frame)]
    report = Report(tool="none", kind=finding.kind, message=finding.message, stacks=[ours])
    symbols.complete([report], harness.target.tools.llvm.tool("llvm-symbolizer"))
    placed = findings.to_finding(report, harness.space.root)
    placed = details.added(placed, report, harness.space.root, subject.settings.pass_over)
    stacks = tuple(replace(each, title=verb) for each in placed.stacks)
    return replace(placed, fingerprint=finding.fingerprint, likeness=None, stacks=stacks)


def _rise(resource: Resource, sampler: Sampler) -> str:
    low = trend.floors(sampler.series[resource.name])
    unit = " bytes" if resource.in_bytes else ""
    kind = sampler.growing_kind() if resource.name == "descriptors" else None
    rose = f"{resource.name} rose from {low[0]:,} to {low[-1]:,}{unit} in {sampler.seconds:.0f} s"
    return f"{rose}, mostly {kind}" if kind else rose


def _steady(resource: Resource, values: Sequence[int]) -> str:
    """A rise that is smaller than the scatter of the floors can hide in it."""
    scatter = max(low := trend.floors(values)) - min(low)
    return f"steady, to within {scatter:,}{' bytes' * resource.in_bytes}" if scatter else "steady"


def _case(
    subject: Subject, resource: Resource, sampler: Sampler, like: Case
) -> tuple[Case, Sampled | None]:
    name, trends, say = resource.name, sampler.trends(), subject.harness.space.not_checked
    case, values = replace(like, id=f"growth/{name}", status=Status.SKIPPED), sampler.series[name]
    if unread := sampler.unread(name):
        why = "it has an allocator of its own, or nothing can be preloaded into it"
        why = "the system does not show them" if name == "descriptors" else why
        if not any(values[len(values) // 2 :]):
            return replace(case, message=f"not measured in {some(unread)}: {why}"), None
        say(GapKind.NOT_MEASURED, f"not measured in {some(unread)}: {why}", case.id)
    if trends[name] is Trend.STEADY:
        case = replace(case, status=Status.PASSED, message=_steady(resource, values))
    elif causes := [each for each in resource.follows if trends[each] is Trend.GROWS]:
        case = replace(case, message=f"it rises with the {causes[0]}")
    elif trends[name] is Trend.UNSURE:
        case = replace(case, message=f"{_rise(resource, sampler)}, but not steadily")
    else:
        found = (_finding(subject, resource.finding, message := _rise(resource, sampler)),)
        case = replace(case, status=Status.FINDING, message=message, findings=found)
    plotted = _thinned(list(zip(sampler.times, values, strict=True)))
    unit = "bytes" if resource.in_bytes else ""
    return case, Sampled(name=name, unit=unit, trend=trends[name].value, samples=plotted)


def judge(
    subject: Subject, sampler: Sampler, like: Case
) -> tuple[list[Case], list[Case], tuple[Sampled, ...]]:
    """The cases, which are `like` the given one, their controls, and what the record keeps."""
    space = subject.harness.space
    if sampler.seconds < trend.MIN_SECONDS or not sampler.trends():
        why = f"the run was too short to tell a trend, which takes {trend.MIN_SECONDS} s"
        space.not_checked(GapKind.NOT_MEASURED, why, "descriptors, threads, heap and mappings")
        return [], [], ()
    judged = {each: _case(subject, each, sampler, like) for each in RESOURCES}
    cases = {resource: case for resource, (case, _) in judged.items()}
    steady = [each.name for each, case in cases.items() if case.counts]
    controls: list[Case] = []
    if not sampler.metered:
        why = "no leak can be planted in a process that takes no preloaded library"
        space.not_checked(GapKind.UNWATCHED, why, "the controls of growth")
    elif any(case.is_red for case in cases.values()):
        space.emit(Note("running it again, to find the stack of what grows"))
        stacks = _stacks(subject, min(sampler.seconds / 2, _TRACED_SECONDS))
        for each, case in cases.items():
            if case.is_red and each.name in stacks:
                found = _with_stack(subject, case.findings[0], each.verb, stacks[each.name])
                cases[each] = replace(case, findings=(found,))
    elif steady:
        controls += _controls(subject, steady)
    return list(cases.values()), controls, tuple(facts for _, facts in judged.values() if facts)

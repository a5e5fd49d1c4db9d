"""Turns samples into attempts: one for each resource, with its control and the stack that grows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sanmatrix import files
from sanmatrix.errors import some
from sanmatrix.events import Note
from sanmatrix.facts import Finding, Frame
from sanmatrix.facts.extras import Memory, Sampled
from sanmatrix.facts.gaps import GapKind
from sanmatrix.judge import trend
from sanmatrix.judge.attempts import Attempt, GrowthAttempt, ResidentAttempt, Role
from sanmatrix.judge.trend import Trend
from sanmatrix.kinds.reliability.meter import Mode
from sanmatrix.kinds.reliability.sampling import RESOURCES, Resource, Sampler
from sanmatrix.kinds.reliability.subject import Subject
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.sanitizers import details, findings, symbols
from sanmatrix.sanitizers.parsers.base import Report

MIB = 1 << 20
_PLOTTED = 300
_CONTROL_SAMPLES = 100
_TRACED_SECONDS = 10


def _thinned(samples: Sequence[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
    """Thin the samples for a plot, keeping the highest of each stretch."""
    step = -(-len(samples) // _PLOTTED) or 1
    peaks = (max(samples[i : i + step], key=lambda s: s[1]) for i in range(0, len(samples), step))
    return tuple((round(seconds, 3), value) for seconds, value in peaks)


def _finding(subject: Subject, kind: str) -> Finding:
    """Return a finding of growth. A task has one fingerprint for each kind of it."""
    fingerprint = files.digest(kind, subject.harness.cell.task)[:16]
    file = None if subject.own_build else subject.id
    return Finding(tool="none", kind=kind, file=file, fingerprint=fingerprint)


def resident(subject: Subject, sampler: Sampler) -> ResidentAttempt:
    samples = sampler.resident()
    grown = trend.resident_growth([size for _, size in samples])
    mib = None if grown is None else round(grown / MIB, 2)
    limit = None if subject.harness.target.sanitizer.tools else subject.settings.max_growth_mib
    plotted = _thinned([(seconds, round(size / MIB, 2)) for seconds, size in samples])
    facts = Memory(growth_mib=mib, limit_mib=limit, count=len(samples), samples=plotted)
    # Any other resource that grows says more, and so does its finding.
    told = sampler.seconds < trend.MIN_SECONDS or Trend.GROWS in sampler.trends().values()
    own, finding = () if told else sampler.series["resident"], _finding(subject, "memory-growth")
    return ResidentAttempt(id="memory", memory=facts, samples=own, finding=finding)


def _again(
    subject: Subject, mode: Mode, enough: Callable[[Sampler], bool], seconds: float
) -> Sampler:
    """Run the program again, and return only its samples."""
    kept = CaseFiles(subject.harness.space.results, mode.name.lower(), "controls")
    launch, _ = subject.launch(1, seconds, kept)
    # TSan would end a forked child that starts threads, since ours made its parent threaded.
    launch = replace(launch, options={"die_after_fork": "0"}, profiles=None, snapshots=False)
    launch, sampler = subject.sampled(launch, mode, 0, enough)
    subject.harness.executor.execute(launch)
    return sampler


def _controls(subject: Subject, steady: Sequence[GrowthAttempt]) -> Iterator[Attempt]:
    """Yield a control for each steady resource, which the meter leaks in the program."""

    def enough(sampler: Sampler) -> bool:
        caught = all(sampler.trends().get(each.name) is Trend.GROWS for each in steady)
        return caught or len(sampler.times) >= _CONTROL_SAMPLES

    series = _again(subject, Mode.PLANT, enough, 60).series
    for each in steady:
        yield replace(each, id=f"control/{each.id}", role=Role.LEAK, samples=series[each.name])


def _stacks(subject: Subject, seconds: float) -> dict[str, list[Frame]]:
    """Trace a further run, and return each resource's stack whose holdings rise most."""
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
    symbols.complete(report.stacks[:2], harness.target.tools.llvm.tool("llvm-symbolizer"))
    placed = findings.to_finding(report, harness.space.root)
    placed = details.added(placed, report, harness.space.root, subject.settings.pass_over)
    stacks = tuple(replace(each, title=verb) for each in placed.stacks)
    return replace(placed, fingerprint=finding.fingerprint, likeness=None, stacks=stacks)


def _attempt(subject: Subject, resource: Resource, sampler: Sampler) -> GrowthAttempt:
    name, unread = resource.name, sampler.unread(resource.name)
    return GrowthAttempt(
        id=f"growth/{name}",
        name=name,
        samples=sampler.series[name],
        in_bytes=resource.in_bytes,
        duration=sampler.seconds,
        causes={each: sampler.series[each] for each in resource.follows},
        unread=f"not measured in {some(unread)}: {resource.why_unread}" if unread else None,
        mostly=sampler.growing_kind(name),
        finding=_finding(subject, resource.finding),
    )


def attempts(subject: Subject, sampler: Sampler) -> tuple[list[Attempt], tuple[Sampled, ...]]:
    """Return the attempts of the resources and of their controls, and what the record keeps."""
    harness, space = subject.harness, subject.harness.space
    if sampler.seconds < trend.MIN_SECONDS or not (trends := sampler.trends()):
        why = f"the run was too short to tell a trend, which takes {trend.MIN_SECONDS} s"
        space.not_checked(GapKind.NOT_MEASURED, why, "descriptors, threads, heap and mappings")
        return [], ()
    own = {each: _attempt(subject, each, sampler) for each in RESOURCES}
    growing = [each for each in own if harness.judged(own[each]).is_red]
    controls: list[Attempt] = []
    if not sampler.metered:
        why = "no leak can be planted in a process that takes no preloaded library"
        space.not_checked(GapKind.UNWATCHED, why, "the controls of growth")
    elif growing:
        space.emit(Note("running it again, to find the stack of what grows"))
        stacks = _stacks(subject, min(sampler.seconds / 2, _TRACED_SECONDS))
        for each in (each for each in growing if each.name in stacks):
            found = _with_stack(subject, own[each].finding, each.verb, stacks[each.name])
            own[each] = replace(own[each], finding=found)
    elif steady := [each for each in own.values() if harness.judged(each).counts]:
        controls += _controls(subject, steady)
    plotted = (
        Sampled(
            name=each.name,
            unit="bytes" if each.in_bytes else "",
            trend=trends[each.name].value,
            samples=_thinned(list(zip(sampler.times, each.samples, strict=True))),
        )
        for each in own.values()
        if each.measured
    )
    return [*own.values(), *controls], tuple(plotted)

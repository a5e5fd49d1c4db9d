"""Makes one entry of the findings that share a root, and puts the gravest first.

This is for display. Each fingerprint still needs its own `known` entry.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from sanmatrix.facts import ALLOCATED, Finding, Frame
from sanmatrix.judge.verdict import Status
from sanmatrix.reports.problems import Problem
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import LEAK


def _gravity(problem: Problem) -> int:
    """Rank a problem, with 0 the gravest. What kept checks from running comes first."""
    if problem.control or problem.case.status is Status.BUILD_ERROR:
        return 0
    return findings.gravity_of(problem.finding) if problem.finding else 5


def _allocation(finding: Finding) -> tuple[Frame, ...]:
    frames = next((stack.frames for stack in finding.stacks if stack.title == ALLOCATED), ())
    return tuple(frames) if all(f.line for f in frames) else ()


def _calls(finding: Finding) -> list[Hashable]:
    """Return the calls that were open at its allocation, the innermost first.

    The callee is part of a call, since one line of a test runner calls every test.
    """
    path = _allocation(finding)
    return [(f.file, f.function, path[depth:]) for depth, f in enumerate(path[:-1], 1)]


def _roots(finding: Finding, calls: set[Hashable]) -> Iterator[Hashable]:
    if finding.root:
        yield finding.root
    if finding.line and finding.kind in (*findings.BAD_ACCESS, findings.MISALIGNED):
        yield finding.file, finding.line, finding.kind == findings.MISALIGNED
    if finding.kind == LEAK:
        # What one call leaked, itself and through the functions that it called.
        yield from filter(calls.__contains__, _calls(finding))
    elif path := _allocation(finding):
        yield "allocation", path


def grouped(problems: Sequence[Problem]) -> list[Problem]:
    """Return one problem for each cause, with the cause's others in its `also`."""
    ranked = sorted(problems, key=lambda p: (not p.is_red, _gravity(p), -len(p.hits)))
    index = {p.finding.identity: at for at, p in enumerate(ranked) if p.finding}
    cases = {id(case): case for p in ranked if p.finding for _, case in p.hits}
    every = [f for case in cases.values() for f in case.unexpected if f.identity in index]
    calls = {call for f in every if f.kind == LEAK for call in _calls(f)[:1]}
    leader = list(range(len(ranked)))

    def lead(at: int) -> int:
        while leader[at] != at:
            leader[at] = leader[leader[at]]
            at = leader[at]
        return at

    first: dict[Hashable, int] = {}
    for finding in every:
        for root in _roots(finding, calls):
            own = index[finding.identity]
            graver, other = sorted((lead(own), lead(first.setdefault(root, own))))
            leader[other] = graver
    groups: dict[int, list[Problem]] = {}
    for at, problem in enumerate(ranked):
        groups.setdefault(lead(at), []).append(problem)
    return [_joined(group) for group in groups.values()]


def _joined(group: Sequence[Problem]) -> Problem:
    hits = {id(hit[1]): hit for problem in group for hit in problem.hits}
    return replace(group[0], hits=list(hits.values()), also=group[1:])

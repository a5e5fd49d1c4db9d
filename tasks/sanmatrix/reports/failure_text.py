"""The lines that describe a failure, which the terminal, the page and the summary share."""

from __future__ import annotations

import collections
import re
import textwrap
from collections.abc import Iterable

from sanmatrix.errors import abridged
from sanmatrix.facts import Count, Finding
from sanmatrix.judge.shards import Merged
from sanmatrix.judge.verdict import Case, Record
from sanmatrix.reports.problems import Problem
from sanmatrix.sanitizers.table import TOOLS

_ALSO, _SCREEN = 8, 20


def headline(finding: Finding) -> str:
    """Return what happened, without a message that only repeats the access's address."""
    bare = re.fullmatch(r"[\w -]+?( on (unknown )?address 0x\w+)?", finding.message)
    whose = f"in the compiler {finding.compiler}: " if finding.compiler else ""
    tool = TOOLS.get(finding.tool)
    if finding.access and bare and not (tool and tool.wraps):
        return whose + finding.access
    return whose + "; ".join(filter(None, (finding.message, finding.access)))


def source(finding: Finding) -> list[tuple[str, bool]]:
    """Return numbered lines of source, each with whether it is the finding's own."""
    if not (excerpt := finding.excerpt):
        return [(f"{finding.line} | {finding.source}", True)] if finding.source else []
    lines = textwrap.dedent("\n".join(excerpt.lines)).split("\n")
    width = len(str(excerpt.first + len(lines) - 1))
    return [
        (f"{'>' if at == excerpt.line else ' '} {at:{width}} | {line}".rstrip(), at == excerpt.line)
        for at, line in enumerate(lines, excerpt.first)
    ]


def stacks(finding: Finding) -> list[str]:
    if not finding.stacks:
        return [f"in {frame}" for frame in finding.frames]
    return [line for stack in finding.stacks for line in stack.lines()]


def _unbalanced(counts: Iterable[Count], depth: int) -> list[str]:
    shown = (each for each in counts if depth and not each.balances)
    return [f"  {line}" for c in shown for line in (str(c), *_unbalanced(c.within, depth - 1))]


def history(finding: Finding) -> list[str]:
    """Return the calls that do not balance, as deep as fits on a screen."""
    every = (_unbalanced(finding.history, depth) for depth in range(_SCREEN, 0, -1))
    lines = next((each for each in every if len(each) <= _SCREEN), None)
    lines = lines or abridged(_unbalanced(finding.history, 1), _SCREEN - 5, 5).splitlines()
    return ["its count, without the calls that balance:", *lines] if lines else []


def same_cause(problem: Problem) -> list[str]:
    counts = collections.Counter(other.title for other in problem.also)
    lines = [f"{title} ({count})" if count > 1 else title for title, count in counts.items()]
    return lines[:_ALSO] + ([f"and {len(lines) - _ALSO} more"] if lines[_ALSO:] else [])


def answers(cases: Iterable[Case]) -> list[str]:
    """Return what running the cases again has found."""
    lines = []
    for case in cases:
        lines += [f"hint: {hint}" for hint in case.hints]
        if case.blame:
            lines.append(f"blame: {case.blame.message}")
            lines += [f"{name}: {path}" for name, path in case.blame.files.items()]
        lines += [f"reduced: {case.reduced}"] if case.reduced else []
    return list(dict.fromkeys(lines))


def further_reasons(cell: Record | Merged) -> list[str]:
    """Return those that no entry of a control or a case has told."""
    return list(dict.fromkeys(filter(None, (cell.briefs.get(each, each) for each in cell.reasons))))

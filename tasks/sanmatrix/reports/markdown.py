"""The summary in Markdown, the most urgent part first, within GitHub's limit on size."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from sanmatrix.errors import plural, some
from sanmatrix.judge.verdict import tally
from sanmatrix.reports import failure_text, text
from sanmatrix.reports.overview import Overview, clip

# GitHub drops a step summary of more than 1 MiB.
LIMIT = (1 << 20) - 1024
_CUT = "The summary is cut short here. `index.html` has the rest.\n"
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")
_LISTED = 50


def _plain(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text.one_line(clip(words, 1000)).strip())


def _fenced(words: str) -> str:
    body = text.printable(clip(words, 3000))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}text\n{body}\n{fence}"


def _list(lines: Iterable[str]) -> str:
    every = [f"- {_plain(line)}" for line in lines]
    more = [f"- and {len(every) - _LISTED} more"] if every[_LISTED:] else []
    return "\n".join([*every[:_LISTED], *more])


def _blocks(overview: Overview) -> Iterator[str]:
    verdict = overview.verdict
    yield f"## sanmatrix: {verdict.word}\n\n{_plain(overview.headline)}"
    red = [f"{c.cell.name} {c.state}: {'; '.join(c.reasons)}" for c in verdict.red_cells]
    yield _list([*verdict.faults, *red, *(f"note: {note}" for note in verdict.notes)])
    if changes := overview.changes:
        yield f"### Since the baseline\n\n{_plain(changes.tally)}"
        yield from (f"**{k}**\n\n{_list(v)}" for k, v in changes.sections.items() if v)
    for problem in overview.problems:
        finding, tags = problem.finding, overview.tags(problem)
        facts = [problem.message, ", ".join(tags)]
        facts += [finding.access, finding.cure or ""] if finding else []
        facts += [f"same cause: {line}" for line in failure_text.same_cause(problem)]
        facts += failure_text.answers(case for _, case in problem.hits)
        facts += [f"cases: {some(problem.cases)}", f"cells: {some(problem.cells)}"]
        parts = [f"### {_plain(problem.title)}", _list(filter(None, facts))]
        if finding and finding.source:
            parts.append(_fenced(f"{finding.line} | {finding.source}"))
        elif problem.detail:
            parts.append(_fenced(problem.detail))
        yield "\n\n".join([*parts, *([_fenced(problem.command)] if problem.command else [])])
    if overview.known:
        accepted = (f"{p.title}: {p.finding.known}" for p in overview.known if p.finding)
        yield f"### Known findings\n\n{_list(accepted)}"
    if unreached := overview.unreached:
        named = (f"{f.name} at {path}:{f.line}, {plural(f.size, 'line')}" for path, f in unreached)
        yield f"### Never reached\n\n{_list(named)}"
    if verdict.cells:
        rows = ["| Cell | Status | Cases | Controls | Not checked |", "|---|---|---|---|---|"]
        for merged in sorted(verdict.cells, key=lambda merged: not merged.is_red):
            state = f"**{merged.state}**" if merged.is_red else str(merged.state)
            counts = f"{tally(merged.cases)} | {tally(merged.controls)}"
            gaps = _plain("; ".join(gap.message for gap in merged.gaps))
            rows.append(f"| {_plain(merged.cell.name)} | {state} | {counts} | {gaps} |")
        yield "### Cells\n\n" + "\n".join(rows)


def render(overview: Overview, limit: int = LIMIT) -> str:
    """Render at most `limit` bytes, cutting between blocks so that no fence stays open."""
    kept, room = [], limit - len(_CUT)
    for block in filter(None, _blocks(overview)):
        room -= len(block.encode()) + 2
        if room < 0:
            kept.append(_CUT if limit >= len(_CUT) else "")
            break
        kept.append(f"{block}\n\n")
    return "".join(kept)

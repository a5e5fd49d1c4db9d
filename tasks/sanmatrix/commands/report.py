"""`report`: merges records into four reports, and is the gate for the whole matrix."""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import EvidenceError, ToolError, UsageError, plural, some
from sanmatrix.judge import gate
from sanmatrix.judge.verdict import Record
from sanmatrix.matrix.model import Matrix
from sanmatrix.reports import baseline, html, junit, lcov, markdown, sarif, text
from sanmatrix.reports.overview import Overview, clip
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import host_name
from sanmatrix.stored import ownership, reading
from sanmatrix.stored.plan import load_plan
from sanmatrix.stored.record import FILE_NAME

# Code scanning closes each alert that an upload lacks, so a workflow must not find a partial file.
_SARIF = {True: "findings.sarif", False: "incomplete.sarif"}
_NAMES = ("junit.xml", *_SARIF.values(), "summary.md", "index.html", "coverage.lcov")
_LISTED = 20


def _options(call: Invocation) -> argparse.Namespace:
    parser = Parser("nox -s report --")
    parser.add_argument("folders", nargs="*", metavar="FOLDER", help="default: build/results")
    parser.option("--plan", "fail unless every job of this plan has a record", metavar="FILE")
    parser.option("--baseline", "show what changed since these records", metavar="FOLDER")
    parser.flag("--fail-on-regression", "with --baseline, fail for a lost proof or a new finding")
    parser.flag("--release", "fail unless a soak qualifies each platform")
    return parser.read(call.words)


def _edited(matrix: Matrix, records: Sequence[Record]) -> list[str]:
    """Return a note on the project's files that have changed since some cell ran."""
    paths = {matrix.folders.results / each.label / FILE_NAME: each.seconds for each in records}
    ends = {path.stat().st_mtime: seconds for path, seconds in paths.items() if path.is_file()}
    first = min(ends, default=math.inf)
    newer = sorted(
        name
        for name, (*_, at) in freshness.tree(matrix.root).items()
        # What changed while a cell ran is that cell's output.
        if at / 1e9 > first and not any(0 <= end - at / 1e9 <= took for end, took in ends.items())
    )
    return [f"these files changed after a cell had run: {some(newer, 3)}"] if newer else []


def _overview(call: Invocation, options: argparse.Namespace) -> Overview:
    matrix, plan = call.matrix, None
    if options.plan is not None:
        plan = load_plan(call.path(options.plan), matrix.cells, host_name())
    folders = [call.path(name) for name in options.folders] or [matrix.folders.results]
    found = reading.read(folders, call.cwd)
    own = matrix.folders.results.resolve() in map(Path.resolve, folders)
    narrowed = reading.read([matrix.folders.output / "partial"] * own, call.cwd).partial
    verdict = gate.judge(
        found,
        plan,
        release=options.release,
        matrix=matrix.cells,
        host=host_name(),
        narrowed=narrowed,
    )
    if own and not plan:
        verdict = replace(verdict, notes=[*verdict.notes, *_edited(matrix, verdict.records)])
    if options.baseline is None:
        if options.fail_on_regression:
            raise UsageError("--fail-on-regression needs --baseline.")
        return Overview(verdict)
    folder = call.path(options.baseline)
    before = reading.read([folder], call.cwd)
    said = [f"baseline: {path}: {why}" for path, why in before.unreadable]
    if not folder.exists():
        return Overview(replace(verdict, faults=[*verdict.faults, *said]))
    said += [] if before.records else ["the baseline holds no record, so nothing was compared"]
    if not options.fail_on_regression:
        return Overview(replace(verdict, notes=[*verdict.notes, *said]), before.records)
    changes = baseline.compare(before.records, found.records)
    said += [f"lost proof: {line}" for line in changes.lost]
    said += [f"new finding: {line}" for line in changes.new]
    return Overview(replace(verdict, faults=[*verdict.faults, *said]), before.records)


def _append_summary(overview: Overview, path: Path) -> None:
    with path.open("ab") as stream:
        if summary := markdown.render(overview, markdown.LIMIT - stream.tell()):
            stream.write(f"\n{summary}".encode())


def _say(overview: Overview, page: str) -> None:
    terminal, verdict = Terminal(), overview.verdict
    cells = [f"{c.state}: {c.cell.name}: {'; '.join(c.reasons)}" for c in verdict.red_cells]
    found = [", ".join([p.title, *overview.tags(p)]) for p in overview.problems]
    notes = [f"note: {note}" for note in verdict.notes]
    for lines, style in ((notes, "yellow"), (found, ""), (cells, "red"), (verdict.faults, "red")):
        for line in lines[:_LISTED]:
            terminal.say(text.one_line(clip(line, 400)), style)
        if lines[_LISTED:]:
            terminal.say(f"and {len(lines) - _LISTED} more", style)
    if names := [function.name for _, function in overview.unreached]:
        terminal.say(text.one_line(clip(f"never reached, largest first: {some(names)}", 400)))
    if overview.changes:
        terminal.say(f"since the baseline: {overview.changes.tally}")
    style = "bold red" if verdict.is_red else "bold green"
    terminal.say(f"{verdict.word} {overview.headline}", style)
    terminal.say(f"report: {page}", "dim")


def main(call: Invocation) -> None:
    options, folder = _options(call), call.matrix.folders.output / "report"
    try:
        # If this call breaks off, an earlier green report must not pass for its result.
        for path in [ownership.claim(folder / n, call.matrix.root) for n in _NAMES]:
            path.unlink(missing_ok=True)
        overview = _overview(call, options)
        reports = {
            "junit.xml": junit.render(overview),
            _SARIF[overview.verdict.covers_its_plan]: sarif.render(overview, call.matrix.path.name),
            "summary.md": markdown.render(overview),
            "index.html": html.render(overview),
            **({"coverage.lcov": lcov.render(overview.coverage)} if overview.coverage else {}),
        }
        for name, content in reports.items():
            files.write_atomic(files.marked(folder) / name, content)
        _say(overview, files.relative(folder / "index.html", call.cwd))
        if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            _append_summary(overview, Path(step_summary))
    except OSError as error:
        where = error.filename or folder
        raise ToolError(f"cannot write the report: {where}: {error.strerror or error}.") from error
    if overview.verdict.is_red:
        counts = {"red cell": overview.verdict.red_cells, "other fault": overview.verdict.faults}
        said = [plural(len(found), noun) for noun, found in counts.items() if found]
        raise EvidenceError(f"the gate is red: {', '.join(said)}")

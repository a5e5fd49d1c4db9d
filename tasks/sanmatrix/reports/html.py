"""The page: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import jinja2

from sanmatrix import files
from sanmatrix.errors import plural, some
from sanmatrix.facts.gaps import Level
from sanmatrix.judge.shards import Merged
from sanmatrix.judge.verdict import Status, tally
from sanmatrix.reports import failure_text, plots, text
from sanmatrix.reports.overview import Overview, clip


@dataclass
class _Grid:
    """One task: a column for each level and pool size, and a row for the rest of the axes."""

    columns: list[tuple[str, int]] = field(default_factory=list)
    rows: dict[tuple[str, str], dict[tuple[str, int], list[Merged]]] = field(default_factory=dict)


def _row(merged: Merged) -> tuple[str, str]:
    words = merged.cell.words
    own = (word for axis, word in words.items() if axis not in ("opt", "threads", "platform"))
    return merged.cell.platform, " · ".join(own)


def _grids(cells: Sequence[Merged]) -> dict[str, _Grid]:
    grids: dict[str, _Grid] = {}
    for merged in sorted(cells, key=lambda merged: (merged.cell.task, *_row(merged))):
        cell = merged.cell
        grid, column = grids.setdefault(cell.task, _Grid()), (cell.opt, cell.threads or 0)
        grid.columns = sorted({*grid.columns, column})
        row = grid.rows.setdefault(_row(merged), {})
        row.setdefault(column, []).append(merged)
    return grids


def _reasons(cells: Sequence[Merged]) -> dict[str, list[str]]:
    """What no entry under Failures tells, each once, with the cells that it is true of."""
    found: dict[str, list[str]] = {}
    for merged in (merged for merged in cells if not merged.only_its_cases_fail):
        if reasons := failure_text.further_reasons(merged):
            found.setdefault(f"{merged.state}: {'; '.join(reasons)}", []).append(merged.cell.name)
    return found


def _gaps(cells: Sequence[Merged]) -> dict[tuple[str, str], dict[str, list[str]]]:
    """By level and kind, each message with its cells. What is denied comes first."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    every = [(gap, merged.cell.name) for merged in cells for gap in merged.gaps]
    for gap, name in sorted(every, key=lambda each: list(Level).index(each[0].level)):
        found.setdefault((gap.level.value, gap.kind), {}).setdefault(gap.message, []).append(name)
    return found


def _revision(revision: str) -> str:
    commit, dash, rest = revision.partition("-")
    return commit[:12] + dash + rest


def render(overview: Overview) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(files.PACKAGE / "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        tally=tally,
        some=some,
        clip=clip,
        plural=plural,
        anchor=files.slug,
        revision=_revision,
    )
    verdict = overview.verdict
    page = environment.get_template("page.html.jinja").render(
        overview=overview,
        verdict=verdict,
        grids=_grids(verdict.cells),
        plots=[plot for record in verdict.records for plot in plots.of(record)],
        reasons=_reasons(verdict.red_cells),
        gaps=_gaps(verdict.cells),
        failure_text=failure_text,
        Status=Status,
    )
    # The spelt-out forms hold no markup, so this is safe after escaping.
    return text.printable(page) + "\n"

"""The page: one file, with no script and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import jinja2

from sanmatrix import files
from sanmatrix.errors import plural, some
from sanmatrix.facts.gaps import Level
from sanmatrix.judge.shards import Merged
from sanmatrix.judge.verdict import Record, Status, tally
from sanmatrix.reports import failure_text, text
from sanmatrix.reports.overview import Overview, clip

# The drawing area within the template's viewBox.
_LEFT, _WIDTH, _BOTTOM, _HEIGHT = 44, 306, 112, 102
_TRENDS = {"steady": "steady", "unsure": "rose, but not steadily", "grows": "grows"}

# One task: a column for each level and pool size, in a row for the rest of the axes.
_Grid = dict[tuple[str, str], dict[tuple[str, int], list[Merged]]]


def _row(merged: Merged) -> tuple[str, str]:
    words = merged.cell.words
    own = (word for axis, word in words.items() if axis not in ("opt", "threads", "platform"))
    return merged.cell.platform, " · ".join(own)


def _grids(cells: Sequence[Merged]) -> dict[str, _Grid]:
    grids: dict[str, _Grid] = {}
    for merged in sorted(cells, key=lambda merged: (merged.cell.task, *_row(merged))):
        row = grids.setdefault(merged.cell.task, {}).setdefault(_row(merged), {})
        row.setdefault((merged.cell.opt, merged.cell.threads or 0), []).append(merged)
    return grids


def _reasons(cells: Sequence[Merged]) -> dict[str, list[str]]:
    """Return the reasons that no entry under Failures tells, each with its cells."""
    found: dict[str, list[str]] = {}
    for merged in (merged for merged in cells if not merged.only_its_cases_fail):
        if reasons := failure_text.further_reasons(merged):
            found.setdefault(f"{merged.state}: {'; '.join(reasons)}", []).append(merged.cell.name)
    return found


def _gaps(cells: Sequence[Merged]) -> dict[tuple[str, str], dict[str, list[str]]]:
    """Return each gap's message with its cells, by level and kind, the denied first."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    every = [(gap, merged.cell.name) for merged in cells for gap in merged.gaps]
    for gap, name in sorted(every, key=lambda each: list(Level).index(each[0].level)):
        found.setdefault((gap.level.value, gap.kind), {}).setdefault(gap.message, []).append(name)
    return found


@dataclass(frozen=True, kw_only=True)
class Plot:
    """The samples of a reliability run, laid out for SVG."""

    record: Record
    points: str
    area: str
    top: str
    unit: str
    seconds: str
    caption: str
    red: bool


def _plot(
    record: Record, name: str, samples: Sequence[tuple[float, float]], unit: str, verdict: str
) -> Plot:
    end, peak = (max(column) for column in zip(*samples, strict=True))
    # The scale starts at zero, so that noise does not look like growth.
    top = max(peak, 0) * 1.25 or 1
    xs = [_LEFT + _WIDTH * seconds / (end or 1) for seconds, _ in samples]
    ys = [_BOTTOM - _HEIGHT * max(amount, 0) / top for _, amount in samples]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return Plot(
        record=record,
        points=points,
        area=f"{xs[0]:.1f},{_BOTTOM} {points} {xs[-1]:.1f},{_BOTTOM}",
        top=f"{top:.1f}" if unit and top < 100 else f"{top:.0f}",
        unit=unit,
        seconds=f"{end:.0f}",
        caption=f"{name}: peak {f'{peak:.4g} {unit}'.strip()}, {verdict}",
        red=any(each.id.removeprefix("growth/") == name and each.is_red for each in record.cases),
    )


def plots_of(record: Record) -> Iterator[Plot]:
    """Yield a plot of resident memory and of each resource that has two samples."""
    if (memory := record.endurance.memory) and memory.samples[1:]:
        growth, limit = memory.growth_mib, memory.limit_mib
        caption = "too short to tell growth" if growth is None else f"grew {growth:g} MiB"
        caption += ", no limit" if limit is None else f", limit {limit:g} MiB"
        yield _plot(record, "memory", memory.samples, "MiB", caption)
    for each in (each for each in record.endurance.resources if each.samples[1:]):
        large = max(amount for _, amount in each.samples) >= 1 << 20
        unit, scale = ("", 1) if not each.unit else ("MiB", 1 << 20) if large else ("KiB", 1 << 10)
        samples = [(seconds, amount / scale) for seconds, amount in each.samples]
        yield _plot(record, each.name, samples, unit, _TRENDS.get(each.trend, each.trend))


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
        columns=lambda grid: sorted({column for row in grid.values() for column in row}),
    )
    verdict = overview.verdict
    page = environment.get_template("page.html.jinja").render(
        overview=overview,
        verdict=verdict,
        grids=_grids(verdict.cells),
        plots=[plot for record in verdict.records for plot in plots_of(record)],
        reasons=_reasons(verdict.red_cells),
        gaps=_gaps(verdict.cells),
        failure_text=failure_text,
        Status=Status,
    )
    # The spelt-out forms hold no markup, so this is safe after escaping.
    return text.printable(page) + "\n"

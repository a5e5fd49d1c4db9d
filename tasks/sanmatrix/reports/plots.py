"""Lays out the samples of a reliability run for SVG plots."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sanmatrix.judge.verdict import Record

# The drawing area within the template's viewBox.
_LEFT, _WIDTH, _BOTTOM, _HEIGHT = 44, 306, 112, 102
_TRENDS = {"steady": "steady", "unsure": "rose, but not steadily", "grows": "grows"}


@dataclass(frozen=True, kw_only=True)
class Plot:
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


def of(record: Record) -> Iterator[Plot]:
    """One for resident memory and for each resource, if it has two samples."""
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

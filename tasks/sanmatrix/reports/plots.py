"""Lays out a reliability run's memory samples for an SVG plot."""

from __future__ import annotations

from dataclasses import dataclass

from sanmatrix.records import Record

# The drawing area within the template's viewBox.
_LEFT, _WIDTH, _BOTTOM, _HEIGHT = 44, 306, 112, 102


@dataclass(frozen=True, kw_only=True)
class Plot:
    record: Record
    points: str
    area: str
    top_mib: str
    seconds: str
    caption: str
    over_limit: bool


def of(record: Record) -> Plot | None:
    """None if there are not two samples."""
    memory = record.endurance.memory
    if memory is None or len(samples := memory.samples) < 2:
        return None
    end, peak = (max(column) for column in zip(*samples, strict=True))
    # The scale starts at zero, so that noise does not look like growth.
    top = peak * 1.25 or 1
    xs = [_LEFT + _WIDTH * seconds / (end or 1) for seconds, _ in samples]
    ys = [_BOTTOM - _HEIGHT * mib / top for _, mib in samples]
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    growth, limit = memory.growth_mib, memory.limit_mib
    caption = "too short to tell growth" if growth is None else f"grew {growth:g} MiB"
    caption += ", no limit" if limit is None else f", limit {limit:g} MiB"
    return Plot(
        record=record,
        points=points,
        area=f"{xs[0]:.1f},{_BOTTOM} {points} {xs[-1]:.1f},{_BOTTOM}",
        top_mib=f"{top:.1f}" if top < 100 else f"{top:.0f}",
        seconds=f"{end:.0f}",
        caption=f"peak {peak:g} MiB, {caption}",
        over_limit=any(case.id == "memory" and case.is_red for case in record.cases),
    )

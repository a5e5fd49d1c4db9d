"""Says whether a series of samples grows."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Sequence
from enum import Enum

_STRETCHES = 10
# Less than this can come from code and stacks that are touched for the first time.
_LEAST_FILLED = 512 << 10
MIN_SAMPLES = 25
MIN_SECONDS = 4
# For resident memory. Fewer would leave a quarter with one sample, which is no median.
MIN_RESIDENT_SAMPLES = 10


class Trend(Enum):
    STEADY = "steady"
    # It rose, but too seldom or too unevenly to tell a leak from warming up.
    UNSURE = "unsure"
    GROWS = "grows"


def floors(samples: Sequence[int]) -> list[int]:
    """Return the least sample of each stretch, without warming up and shutting down."""
    kept = samples[len(samples) // 5 : len(samples) - len(samples) // 20]
    ends = [len(kept) * index // _STRETCHES for index in range(_STRETCHES + 1)]
    return [min(kept[start:end]) for start, end in itertools.pairwise(ends)]


def of(samples: Sequence[int]) -> Trend:
    """Classify a trend by the order of its floors, whatever the size of their steps.

    Ten floors make 45 pairs. Noise puts 41 of them in rising order once in 5,000 runs.
    """
    low = floors(samples)
    pairs = list(itertools.combinations(low, 2))
    rises, falls = sum(a < b for a, b in pairs), sum(a > b for a, b in pairs)
    early, late = low[4] - low[0], low[-1] - low[5]
    # A cache fills ever more slowly, or stops.
    if rises >= 40 and falls <= 4 and 2 * late >= early and low[-1] > low[-4]:
        return Trend.GROWS
    # What doubles may rest for the whole second half, after its largest step.
    unfinished = low[-1] > low[4] or low[4] - low[3] > low[3] - low[0]
    if len(set(low)) > 2 and unfinished and rises >= 4 * falls:
        return Trend.UNSURE
    return Trend.STEADY


def resident_growth(samples: Sequence[int]) -> float | None:
    """Return the bytes between the medians of the first and last quarters, after warming up."""
    if len(samples) < MIN_RESIDENT_SAMPLES:
        return None
    steady = samples[len(samples) // 5 :]
    quarter = len(steady) // 4
    return statistics.median(steady[-quarter:]) - statistics.median(steady[:quarter])


def fills(resident: Sequence[int]) -> bool:
    """Say whether resident memory keeps rising, as when a large mapping is filled."""
    if len(resident) < MIN_SAMPLES or of(resident) is not Trend.GROWS:
        return False
    low = floors(resident)
    return low[-1] - low[0] >= _LEAST_FILLED

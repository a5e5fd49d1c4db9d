"""The one way to run a child: an argv, limits, and no descendant left behind."""

from sanmatrix.process.forking import Forker
from sanmatrix.process.pump import by_line
from sanmatrix.process.runner import OUTPUT_LIMIT, Ending, Finished, hand_over, resident_bytes, run
from sanmatrix.process.supervisor import stopped, supervised

__all__ = [
    "OUTPUT_LIMIT",
    "Ending",
    "Finished",
    "Forker",
    "by_line",
    "hand_over",
    "resident_bytes",
    "run",
    "stopped",
    "supervised",
]

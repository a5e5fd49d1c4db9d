"""The one way to run a child: an argv, limits, and no descendant left behind."""

from sanmatrix.process.forking import Forker
from sanmatrix.process.pump import by_line
from sanmatrix.process.runner import OUTPUT_LIMIT, Ending, Finished, Watch, hand_over, run
from sanmatrix.process.supervisor import stopped, supervised, time_limit

__all__ = [
    "OUTPUT_LIMIT",
    "Ending",
    "Finished",
    "Forker",
    "Watch",
    "by_line",
    "hand_over",
    "run",
    "stopped",
    "supervised",
    "time_limit",
]

"""What a running cell tells its caller. Only a listener prints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sanmatrix.facts.gaps import Unchecked


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Remark(Note):
    """A note that the record keeps."""


@dataclass(frozen=True)
class Uncaught(Remark):
    """A suite hands IR to LLVM in these ways, which `intercept` does not name."""

    ways: frozenset[str]


@dataclass(frozen=True)
class Progress:
    """A long step, such as a download, has come `done` of `total` far."""

    label: str
    done: int
    total: int
    # The same in words, if it is not counted in bytes.
    amount: str = ""


class Milestone:
    """A cell or a case has begun or ended. The journal has the kinds."""


Event = Note | Unchecked | Progress | Milestone
Listener = Callable[[Event], None]

"""What a running cell tells its caller. Only a listener prints."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.records import Case, Record
from sanmatrix.records.gaps import Unchecked


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Remark(Note):
    """A note that the record keeps."""


@dataclass(frozen=True)
class Progress:
    """A long step, such as a download, has come `done` of `total` far."""

    label: str
    done: int
    total: int
    # The same in words, if it is not counted in bytes.
    amount: str = ""


@dataclass(frozen=True)
class CellStarted:
    record: Record


@dataclass(frozen=True)
class ControlDone:
    case: Case


@dataclass(frozen=True)
class CaseDone:
    case: Case
    done: int
    total: int


@dataclass(frozen=True)
class CellDone:
    record: Record
    path: Path


Event = Note | Unchecked | Progress | CellStarted | ControlDone | CaseDone | CellDone
Listener = Callable[[Event], None]

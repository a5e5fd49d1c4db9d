"""What should come of a run, and what may excuse a failure. Neither holds a result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sanmatrix.facts import CellId, Shard
from sanmatrix.matrix.settings import Known
from sanmatrix.sanitizers.table import Sanitizer


@dataclass(frozen=True)
class Terms:
    """What the cell asked of its code and its processes."""

    sanitizer: Sanitizer
    opt: str
    # The sanitizer's options, and the task's suppressions by tool.
    options: Mapping[str, str]
    suppressions: Mapping[str, str]
    # The files in which its processes were given those.
    suppression_files: Sequence[str] = ()
    # Whether some cell of the task looks for races.
    races: bool = True
    # The names of the variables that the task gives its programs.
    variables: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Expected:
    cell: CellId
    shard: Shard | None = None
    narrowed: bool = False
    # The ids of the attempts that this run owes.
    cases: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    # The cases of all shards, if they can be known before they run.
    every: tuple[str, ...] | None = None
    # `min_passed` or `min_verified`, `min_coverage`, and `budget`.
    minimum: int | None = None
    min_coverage: float | None = None
    budget: float | None = None
    # Whether a curated list demands a proof of each function.
    curated: bool = False
    terms: Terms | None = None


@dataclass(frozen=True, kw_only=True)
class Suppression:
    """An accepted result of one function."""

    file: str
    function: str
    category: str
    reason: str
    # The hash of the kind of result and of the function's text.
    subject: str


@dataclass(frozen=True, kw_only=True)
class Excuses:
    known: Sequence[Known] = ()
    # By the id of their function.
    suppressions: Mapping[str, Suppression] = field(default_factory=dict)
    # The task's keys of these names.
    tolerate: Sequence[str] = ()
    uninstrumented: Sequence[str] = ()
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()

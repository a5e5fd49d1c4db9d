"""Version 1 of a record, as `schemas/results.schema.json` describes it. Keys are only ever added.

These types belong to the file. No other room uses them, so a live type can change its names.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1)]
Texts = list[str]


class StoredCell(msgspec.Struct, kw_only=True):
    name: str
    task: str
    kind: str = "programs"
    sanitizer: str | None = None
    opt: str
    threads: int | None = None
    platform: str
    llvm: str | None = None
    axes: dict[str, str] = {}


class StoredShard(msgspec.Struct, kw_only=True):
    index: Positive
    total: Positive


class StoredFrame(msgspec.Struct, kw_only=True):
    function: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None
    module: str | None = None
    offset: str | None = None
    in_ir: bool = False
    inlined: bool = False
    unit: str | None = None
    generated: bool = False


class StoredStack(msgspec.Struct, kw_only=True):
    title: str
    frames: list[StoredFrame]


class StoredCount(msgspec.Struct, kw_only=True):
    calls: str
    rises: int
    falls: int
    allocates: bool = False
    within: list[StoredCount] = []


class StoredExcerpt(msgspec.Struct, kw_only=True):
    file: str
    line: int
    first: int
    lines: Texts


class StoredFinding(msgspec.Struct, kw_only=True):
    tool: str
    kind: str
    message: str = ""
    file: str | None = None
    line: int | None = None
    column: int | None = None
    function: str | None = None
    fingerprint: str
    likeness: str | None = None
    former: str | None = None
    broader: str | None = None
    cause: str | None = None
    size: int = 0
    generated: bool = False
    frames: list[StoredFrame] = []
    source: str | None = None
    report: str = ""
    intercepted: bool = False
    command: str | None = None
    compiler: str | None = None
    known: str | None = None
    access: str = ""
    stacks: list[StoredStack] = []
    excerpt: StoredExcerpt | None = None
    history: list[StoredCount] = []
    root: str | None = None
    cure: str | None = None


class StoredBlame(msgspec.Struct, kw_only=True):
    side: str
    message: str
    guilty_pass: str | None = None
    function: str | None = None
    files: dict[str, str] = {}


class StoredCase(msgspec.Struct, kw_only=True):
    id: str
    status: str
    seconds: float = 0.0
    message: str = ""
    findings: list[StoredFinding] = []
    detail: str = ""
    broke_down: bool = False
    tolerated: bool = False
    demanded: bool = False
    caveats: Texts = []
    replay: str | None = None
    rerun: str | None = None
    files: str | None = None
    hints: Texts = []
    blame: StoredBlame | None = None
    reduced: str | None = None
    extra: dict[str, Any] = {}


class StoredGap(msgspec.Struct, kw_only=True):
    kind: str
    message: str
    level: Literal["denied", "said", "allowed"]
    count: int = 1
    unless: str | None = None


class StoredFunction(msgspec.Struct, kw_only=True):
    name: str
    line: int
    size: int
    reached: bool


class StoredLines(msgspec.Struct, kw_only=True):
    reached: int
    total: int
    hit: list[int] = []
    missed: list[int] = []
    functions: list[StoredFunction] = []


class StoredCoverage(msgspec.Struct, kw_only=True):
    files: dict[str, StoredLines]
    minimum: float | None = None


class StoredRecord(msgspec.Struct, kw_only=True):
    version: Literal[1]
    status: Literal["running", "passed", "failed", "error", "skipped"]
    cell: StoredCell
    shard: StoredShard | None = None
    partial: bool = False
    started: str = ""
    seconds: float = 0.0
    revision: str | None = None
    reasons: Texts = []
    notes: Texts = []
    gaps: list[StoredGap] = []
    not_checked: Texts = []
    coverage: StoredCoverage | None = None
    tools: dict[str, dict[str, Any]]
    controls: list[StoredCase]
    cases: list[StoredCase]
    unfinished: Texts = []
    minimum: int | None = None
    known_matched: dict[str, bool] = {}
    demands: dict[str, bool] = {}
    dealt: str | None = None
    shown: list[str] = []
    uses: dict[str, list[Literal["exact", "loose"]]] = {}
    left: Texts = []
    extra: dict[str, Any] = {}


# The keys of each `type` of `extra`.
_RAN = "notes complete"
EXTRAS = {
    "proof": """file function plain pair changed reused timed_out guilty_pass steps steps_proved
        local_steps_left agreed blocks blocks_reached not_run differs alive2_output
        alive2_output_hash suppression_category unsuppressed""",
    "step": f"{_RAN} command tests",
    "test": f"{_RAN} runner selector expected",
    "probe": f"{_RAN} reason fault last measured_seconds",
    "program": f"{_RAN} reused expected runs bad_runs compared builds",
    "rejection": "ran",
    "pipeline": "passes flags seed unneeded_suppressions",
    "endurance": "profile fingerprint measured memory resources qualifies_release",
}

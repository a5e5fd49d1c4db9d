"""What is to be executed, what is expected of it, and what was seen."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix.process import OUTPUT_LIMIT, Finished
from sanmatrix.records import Finding
from sanmatrix.sanitizers.table import ends_the_program

_STREAMED_LIMIT = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Expectation:
    exit: int = 0
    args: tuple[str, ...] = ()
    finding: str | None = None
    # Text that the compiler's message must hold; empty if any rejection will do.
    compile_fail: str | None = None
    skip: str | None = None
    ignore_stderr: bool = False
    stdout: bytes | None = None
    stdin: bytes | None = None
    cwd: str | None = None
    serial: bool = False
    timeout: float | None = None
    # What looks like an expectation, and is none.
    caveats: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Launch:
    argv: Sequence[str]
    cwd: Path
    # A folder of its own, for the sanitizer's logs.
    scratch: Path
    timeout: float
    env: Mapping[str, str] = field(default_factory=dict)
    stdin: Path | None = None
    # The files that take its stdout and stderr, if those are too long to hold.
    streams: tuple[Path, Path] | None = None
    # Which of the two may hold reports.
    reports_on: tuple[str, ...] = ("stderr",)
    # How long descendants may outlive it before they are stopped. None makes that a timeout.
    grace: float | None = None
    # Called with its process id while it runs.
    watch: Callable[[int], None] | None = None

    @property
    def logs(self) -> Path:
        return self.scratch / "logs"

    @property
    def output_limit(self) -> int:
        return _STREAMED_LIMIT if self.streams else OUTPUT_LIMIT


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A finished run with what the tools said about it."""

    finished: Finished
    timeout: float
    output_limit: int = OUTPUT_LIMIT
    # The kinds of finding after which the task lets no program go on.
    halting: frozenset[str] = frozenset()
    findings: tuple[Finding, ...] = ()
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # Seconds from its start to the last text on a stdout that went to a file.
    spoke_for: float = 0.0
    # Whether descendants were stopped after their time of grace.
    left_processes: bool = False

    def stopped_by(self, finding: Finding) -> bool:
        return ends_the_program(finding.tool, finding.kind) or finding.kind in self.halting

"""What is to be executed, what is expected of it, and what was seen."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sanmatrix.facts import Finding
from sanmatrix.facts.units import Process
from sanmatrix.process import OUTPUT_LIMIT, Finished, Watch

_STREAMED_LIMIT = 1 << 30


@dataclass(frozen=True, kw_only=True)
class Expectation:
    exit: int = 0
    args: tuple[str, ...] = ()
    finding: str | None = None
    # A control need only show its finding, whatever it does afterwards.
    only_finding: bool = False
    # Text that the compiler's message must hold; empty if any rejection will do.
    compile_fail: str | None = None
    skip: str | None = None
    ignore_stderr: bool = False
    stdout: bytes | None = None
    stdin: bytes | None = None
    cwd: str | None = None
    serial: bool = False
    timeout: float | None = None
    # Whether `stdout` is what it prints on both streams.
    merge_stderr: bool = False
    # Patterns with their replacements, for both what it prints and what it must.
    normalise: tuple[tuple[str, str], ...] = ()
    # Lines that its compiler must print.
    compile_output: str = ""
    # The lines of its source that state those, and that a diagnostic may quote.
    quotable: tuple[str, ...] = ()
    # What its build gets besides the task's settings. The files are absolute.
    flags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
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
    # Sanitizer options in place of the cell's.
    options: Mapping[str, str] = field(default_factory=dict)
    # The kind of finding that it is run for, and the sources that we compiled into it ourselves.
    expected: str | None = None
    built_from: Sequence[str] = ()
    # Whether it is a control, which shows nothing of what the cell's cases use.
    planted: bool = False
    stdin: Path | None = None
    # Where the counts of its lines go, if they count.
    profiles: Path | None = None
    # Whether each process has a file of its own there, whose name starts with its id.
    profile_each: bool = False
    # Whether the programs that it starts will be audited, although it may delete them.
    audited: bool = False
    # The files that take its stdout and stderr, if those are too long to hold.
    streams: tuple[Path, Path] | None = None
    # How much it may print otherwise.
    most_output: int = OUTPUT_LIMIT
    # Which of the two may hold reports.
    reports_on: tuple[str, ...] = ("stderr",)
    # Whether its stderr goes where its stdout does.
    merged: bool = False
    # Whether each process repeats its reports on its stderr.
    echo: bool = False
    # How long descendants may outlive it before they are stopped. None makes that a timeout.
    grace: float | None = None
    watch: Watch | None = None
    # Whether a timeout is explained with the stacks of what still runs.
    snapshots: bool = True

    @property
    def logs(self) -> Path:
        return self.scratch / "logs"

    @property
    def output_limit(self) -> int:
        return _STREAMED_LIMIT if self.streams else self.most_output


@dataclass(frozen=True, kw_only=True)
class Trace:
    """Where something happened, from which a runner may tell the test."""

    process: Process | None
    # Whether it stopped its process.
    fatal: bool = False
    thread: str | None = None
    # The functions of each of its stacks, the innermost first.
    stacks: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Sighting(Trace):
    """One report. Several may be of the same bug."""

    finding: Finding


@dataclass(frozen=True, kw_only=True)
class Observation:
    """A finished run with what the tools said about it."""

    finished: Finished
    timeout: float
    output_limit: int = OUTPUT_LIMIT
    memory_mib: int | None = None
    # The identities of the findings that stopped some process, and the launched one itself.
    fatal: frozenset[str] = frozenset()
    fatal_to_it: frozenset[str] = frozenset()
    processes: Sequence[Process] = ()
    # The process of each finding, by its identity, where that is known.
    found_in: Mapping[str, Process] = field(default_factory=dict)
    # How often each of the task's and the program's suppressions matched.
    suppressed: Mapping[str, int] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    sightings: Sequence[Sighting] = ()
    failures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The launched program, if the witness should have left a note from inside it, and has not.
    unnoted: str | None = None
    # Seconds from its start to the last text on a stdout that went to a file.
    spoke_for: float = 0.0
    # Whether descendants were stopped after their time of grace.
    left_processes: bool = False
    # At a timeout, the processes that were killed, with their stacks.
    still_running: str = ""
    # The end of the output that went to files, if it failed.
    last_lines: str = ""
    # Whether it was a command of the project's, which may run many tests.
    audited: bool = False
    # For a finding's identity, the libraries in its process that its tool cannot follow.
    unfollowed: Mapping[str, Sequence[str]] = field(default_factory=dict)

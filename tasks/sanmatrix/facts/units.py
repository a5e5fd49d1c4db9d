"""What a cell built and what it ran. The judge turns these facts into evidence and gaps."""

from __future__ import annotations

import signal
from dataclasses import dataclass, field
from enum import Enum

_CRASHES = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS")
REPLACED_NEW = {"_Znwm", "_Znam"}
_SIGNALS = {int(each): each.name for each in signal.Signals}


def signal_name(number: int) -> str:
    return _SIGNALS.get(number, f"signal {number}")


class Origin(str, Enum):
    SOURCE = "source"
    GENERATED = "generated"
    RUNTIME = "runtime"
    SYSTEM = "system"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True)
class Unit:
    """A compiled file, a member of an archive, a program or library that ran, or a function."""

    name: str
    origin: Origin
    # One of the built-in languages, if it is known to be in one.
    language: str | None = None
    # Further names by which `uninstrumented` may excuse it: its object, and the program around it.
    aliases: tuple[str, ...] = ()
    # Whether it has no stamp, although it is part of a project's own build.
    unstamped: bool = False
    # What the project and the task gave its compiler, beside the cell's own flags.
    flags: tuple[str, ...] = ()
    # The tools that are compiled into it, for a unit that we did not compile ourselves.
    tools: frozenset[str] | None = None
    # The tools whose checks it calls, if that was looked at.
    checks: frozenset[str] | None = None
    ran: bool = False
    # The functions that lack the sanitizer's attribute, and those that are marked optnone.
    unmarked: tuple[str, ...] = ()
    optnone: tuple[str, ...] = ()
    # For IR, all that it holds which may be a promise.
    constructs: tuple[str, ...] = ()
    # Why our plugin did not read this IR, if it did not.
    unread: str = ""
    # Where an attribute switches a sanitizer off, and that attribute.
    switched_off: tuple[tuple[str, str], ...] = ()
    # The functions that it calls which may hide a finding, and each operator new that it defines.
    annotations: tuple[str, ...] = ()
    # Whether NDEBUG has removed assertions from it.
    idle_asserts: bool = False
    # Why the tests in it do not run, if they do not.
    unused: str = ""
    # Whether the cell's opt level reached its compiler.
    optimised: bool = True
    # Whether it sets Rust's global allocator.
    own_allocator: bool = False


@dataclass(kw_only=True)
class Process:
    pid: int
    program: str = ""
    argv: tuple[str, ...] = ()
    sanitized: bool = False
    # Whether its program is known to be under test, with or without a sanitizer.
    tested: bool = False
    # If it is the compiler behind the wrapper, the sources or the object that it failed on.
    compiles: tuple[str, ...] = ()
    # Whether it has a note of its own, and whether it then limited itself and could write no more.
    witnessed: bool = True
    confined: bool = False
    # Whether it is a copy of its parent, which started no program of its own.
    forked: bool = False
    # How many processes it stands for, where like ones are counted as one.
    times: int = 1
    # The program that started it, or that it was before.
    parent: Process | None = field(default=None, repr=False, compare=False)
    # When it started, in seconds since 1970, with its working folder and its streams' files.
    started: float = 0.0
    cwd: str = ""
    stdin: str = ""
    stdout: str = ""
    # A runner's name for its test, or Cargo's flags, at its start and at its death.
    variables: dict[str, str] = field(default_factory=dict)
    last_variables: dict[str, str] = field(default_factory=dict)
    # Each library that it had, also those that it closed: the file by its first and last address.
    libraries: dict[tuple[int, int], str] = field(default_factory=dict)
    # The functions that ran from objects for a JIT: each one's object and name, by its address.
    loaded: dict[int, tuple[str, str]] = field(default_factory=dict)
    # What it did not find: files by their relative paths, and programs by their whole ones.
    missed: tuple[str, ...] = ()
    # The variables that it asked for in vain.
    unset: tuple[str, ...] = ()
    # A copy of its program, for when that is gone.
    copy: str | None = None
    # Whether it ran to its end, with its destructors.
    ended: bool = False
    # Whether it became another program, or a sanitizer stopped it.
    replaced: bool = False
    died: bool = False
    # Its exit code or its negated signal, if that is known, and whether we had to stop it.
    code: int | None = None
    stopped: bool = False
    # Whether it exited with a multiple of 256.
    lost_code: bool = False
    # A fatal signal from which its own handler did not resume, and whether that handler ended it.
    fault: int = 0
    in_handler: bool = False
    checked_leaks: bool = False
    threaded: bool = False
    # Whether its program holds a sanitizer's runtime, and keeps that from its libraries.
    hides_runtime: bool = False
    # If it replaces malloc, the file that does.
    own_malloc: str = ""
    # The sanitizer options from its own hooks, and those from its environment.
    hooks: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # What the names of its logs start with.
    log_stems: tuple[str, ...] = ()
    # The file that its reports went to at its end; empty for a stream, and None if unknown.
    log: str | None = None
    # The leaks of its log, counted from 1, that are direct or belong to a direct one.
    owned_leaks: set[int] = field(default_factory=set)
    # For another leak, the first of those whose blocks are linked with its own.
    leak_kin: dict[int, int] = field(default_factory=dict)

    @property
    def own(self) -> bool:
        return self.sanitized or self.tested

    @property
    def crash(self) -> str | None:
        """The signal of a fault that ended it with no sanitizer's report."""
        name = signal_name(-(self.code or 0))
        return name if name in _CRASHES and not self.died else None

    @property
    def lineage(self) -> list[Process]:
        """Its ancestors, the oldest first, and then itself."""
        line = [self]
        while line[-1].parent:
            line.append(line[-1].parent)
        return line[::-1]

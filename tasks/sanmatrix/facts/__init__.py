"""Values that say what happened. None of them holds a status."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, field

_TOP_FRAMES = 5
# The title of the stack at which a finding's block was allocated.
ALLOCATED = "allocated"


@dataclass(frozen=True, kw_only=True)
class CellId:
    name: str
    task: str
    kind: str = "programs"
    sanitizer: str | None = None
    opt: str
    threads: int | None = None
    platform: str
    # Its value on the `llvm` axis, and on the matrix's own axes.
    llvm: str | None = None
    axes: dict[str, str] = field(default_factory=dict, hash=False)

    @property
    def point(self) -> dict[str, str | int]:
        """The value of each axis that it has, in the order of a session's name."""
        every = {"sanitizer": self.sanitizer, "opt": self.opt, "threads": self.threads}
        every |= {"llvm": self.llvm, **self.axes, "platform": self.platform}
        return {axis: value for axis, value in every.items() if value is not None}

    @property
    def words(self) -> dict[str, str]:
        """The value of each axis, as a session's name spells it."""
        return {axis: word_for(axis, value) for axis, value in self.point.items()}


def word_for(axis: str, value: str | int) -> str:
    return {"threads": "t", "llvm": "llvm"}.get(axis, "") + str(value)


@dataclass(frozen=True)
class Shard:
    index: int
    total: int

    def __str__(self) -> str:
        return f"{self.index}/{self.total}"


@dataclass(frozen=True, kw_only=True)
class Frame:
    function: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None
    module: str | None = None
    offset: str | None = None
    # Whether its line is one that sanmatrix gave to IR, and whether its code is in the next frame.
    in_ir: bool = False
    inlined: bool = False
    # For such a frame in a local function, the file that the symbol table has that under.
    unit: str | None = None
    # Whether its file is IR that a build made, whose folder says nothing.
    generated: bool = False

    def __str__(self) -> str:
        file = os.path.basename(self.file or "") if self.generated else self.file
        place = f"{file}:{self.line}" if self.line else file or self.module
        return " at ".join(filter(None, (self.function, place))) or "?"


@dataclass(frozen=True)
class Stack:
    """The user's frames on one side of a finding, such as where its block was freed."""

    title: str
    frames: tuple[Frame, ...]

    def lines(self) -> list[str]:
        """The stack as lines. A long one loses its middle, but not a file's outermost frame."""
        outermost = {frame.file: at for at, frame in enumerate(self.frames) if frame.file}
        # Beyond the innermost frame of a test, there may be those of its framework.
        innermost = {f.file: at for at, f in reversed(list(enumerate(self.frames))) if f.file}
        kept = {*range(_TOP_FRAMES), *outermost.values(), *innermost.values(), len(self.frames) - 1}
        lines = [f"{self.title}:"]
        for shown, run in itertools.groupby(enumerate(self.frames), lambda each: each[0] in kept):
            frames = [f"  {frame}" for _, frame in run]
            lines += frames if shown or len(frames) < 3 else [f"  ... {len(frames)} frames ..."]
        return lines


@dataclass(frozen=True, kw_only=True)
class Count:
    """How often an object's count rose and fell within some calls, and whether they made it."""

    calls: str
    rises: int
    falls: int
    allocates: bool = False
    within: tuple[Count, ...] = ()

    @property
    def balances(self) -> bool:
        """Whether its rises equal its falls, and it did not make the object."""
        return self.rises == self.falls and not self.allocates

    def __str__(self) -> str:
        is_new = self.allocates and not (self.rises or self.falls)
        both = f" (+{self.rises} -{self.falls})" if self.rises and self.falls else ""
        return f"{'new' if is_new else f'{self.rises - self.falls:+}'} {self.calls}{both}"


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    """The source around `line`, from the line `first` on."""

    file: str
    line: int
    first: int
    lines: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Blame:
    """Why a case fails only when it is optimised."""

    # `front-end`, `llvm` or `unknown`.
    side: str
    message: str
    guilty_pass: str | None = None
    function: str | None = None
    # The code before and after the pass, relative to the root.
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Finding:
    tool: str
    kind: str
    message: str = ""
    file: str | None = None
    line: int | None = None
    column: int | None = None
    function: str | None = None
    # Empty if it has no known place, since other bugs would then have the same one.
    fingerprint: str = ""
    # In that case, a hash that it shares with the findings that look like it.
    likeness: str | None = None
    # The fingerprint that the first releases gave it, and the other bugs of its case too.
    former: str | None = None
    # What earlier releases printed: its fingerprint without the caller at fault, or of its site.
    broader: str | None = None
    # What is wrong, if its fingerprint is of that and not of its site; and the bytes of its test.
    cause: str | None = None
    size: int = 0
    # Whether `file` is IR that a build made.
    generated: bool = False
    frames: tuple[Frame, ...] = ()
    # The text of the source line, so that a report needs no checkout.
    source: str | None = None
    report: str = ""
    # The sanitizer's runtime or a standard library caught it, not a check in the user's code.
    intercepted: bool = False
    # The command line of its process, where no case says which that was.
    command: str | None = None
    # The name of the compiler, if it is that one's bug and not the program's.
    compiler: str | None = None
    # The reason of the `known` entry that accepts it.
    known: str | None = None
    # The rest is only shown. `access` says what was read or written, and where in which object.
    access: str = ""
    stacks: tuple[Stack, ...] = ()
    excerpt: Excerpt | None = None
    history: tuple[Count, ...] = ()
    # The findings about one object share it.
    root: str | None = None
    cure: str | None = None

    @property
    def identity(self) -> str:
        """What it is grouped by."""
        return self.likeness or self.fingerprint

    @property
    def place(self) -> str:
        if self.generated and self.function:
            return f"@{self.function}"
        if self.excerpt:
            return f"{self.excerpt.file}:{self.excerpt.line}"
        return f"{self.file}:{self.line}" if self.line else self.file or "an unknown place"


def folder_name(cell: str, shard: Shard | None) -> str:
    return f"{cell}.shard-{shard.index}-of-{shard.total}" if shard else cell

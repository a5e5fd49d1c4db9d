"""Turns a parsed report into a finding: its place in the user's code, and its fingerprint."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts import Finding, Frame
from sanmatrix.sanitizers.parsers.base import Report
from sanmatrix.sanitizers.table import CORRUPTION, LEAK, RUNTIME_NAMES, TOOLS, Trait

_SHOWN_FRAMES = 6
_HASHED_FRAMES = 3
_CORRUPTION = CORRUPTION | {"double-free", "bad-free", "invalid-free"}
_CORRUPTION |= {"invalid-read", "invalid-write", "unaddressable-access"}
# UBSan says these just before ASan or a signal stops the same access.
BAD_ACCESS = _CORRUPTION | {"out-of-bounds-index", "insufficient-object-size"}
BAD_ACCESS |= {"null-pointer-use", "segv"}
_AFTER_A_FREE = {
    "heap-use-after-free",
    "double-free",
    "invalid-read",
    "invalid-write",
    "invalid-free",
}
MISALIGNED = "misaligned-pointer-use"

_TOOL_FUNCTION = re.compile(
    rf"_*(interceptor|{RUNTIME_NAMES}|sanitizer|sanmatrix)[_:]|operator (new|delete)"
    r"|(wrap|replace)_(malloc|calloc|realloc|free|operator_|mem(cpy|move|set)$)"
    r"|(malloc|calloc|realloc|free|strdup|aligned_alloc|posix_memalign|mem(cpy|move|set|cmp))$"
    r"|__libc_|_start$|start_thread$|_*clone3$|__scrt_|invoke_main|BaseThreadInitThunk"
    r"|RtlUserThreadStart|\(below main\)|__(rust|rdl|rg)_|__rustc|rust_(begin_unwind|panic)"
    r"|[<&*]*(mut |const )?(std|__gnu_cxx)::"
)
# The system's names, which a user's function may have too. The user's comes with its source.
_COMMON_NAME = re.compile(r"(start|clone)$")
# Rust's, which a C++ namespace may have too.
_RUST_LIBRARY = re.compile(r"[<&*]*(mut |const )?(core|alloc|hashbrown)::")
_TOOL_FILE = re.compile(
    r"compiler-rt[/\\]|libsanitizer/|sanitizer_common|/rustc/[0-9a-f]+/|rustlib[/\\]src[/\\]"
    r"|^library/(std|core|alloc)/|/include/c\+\+/|(^|/)sysdeps/|^(\./)?(csu|nptl|libio)/"
    r"|vg_replace_|vcstartup|[/\\]hashbrown-\d|[/\\]drmemory[/\\]common"
)
_TOOL_MODULE = re.compile(
    r"clang_rt|lib[altm]san|libubsan|libunionsan|vgpreload|libsanmatrix-|libc\.so|libc-\d|libstdc\+\+|libc\+\+"
    r"|libpthread|ld-linux|libsystem_|libdyld|ucrtbase|kernel32|kernelbase|ntdll",
    re.IGNORECASE,
)
_DEFINED = re.compile(r'@(?:"(.*?)"|([^(]+))\(')
# Stored fingerprints leave out a function with such a name. `_callers` needs no names.
_ALLOCATOR = re.compile(r"(^|_|::)(x?[mcz]alloc|x?realloc|alloc(ate)?)(_\w+)?(\(.*|<.*)?$")


def is_tool_frame(frame: Frame) -> bool:
    """Return whether the frame is a sanitizer's, an allocator's or a standard library's."""
    return bool(
        _TOOL_FUNCTION.match(frame.function or "")
        or (not frame.file and _COMMON_NAME.match(frame.function or ""))
        or ((frame.file or ".rs").endswith(".rs") and _RUST_LIBRARY.match(frame.function or ""))
        or _TOOL_FILE.search(frame.file or "")
        or _TOOL_MODULE.search(os.path.basename(frame.module or ""))
    )


def user_frames(stack: Iterable[Frame], root: Path) -> list[Frame]:
    return [_rooted(frame, root) for frame in stack if not is_tool_frame(frame)]


def _rooted(frame: Frame, root: Path) -> Frame:
    # An address with no module differs from run to run.
    frame = frame if frame.module else replace(frame, offset=None)
    if not frame.file:
        return frame
    file = files.relative(frame.file, root)
    generated = frame.in_ir and file.endswith(".ll") and _portable(file, root) != file
    return replace(frame, file=file, generated=generated)


def _lines_up_to(frame: Frame, root: Path) -> list[str]:
    """Return the frame's file as far as its line, or nothing if that line cannot be read."""
    if not (frame.file and frame.line):
        return []
    try:
        # Unlike C, IR may have been saved as UTF-16.
        if frame.in_ir:
            lines = files.read_text(root / frame.file).split("\n")[: frame.line]
        else:
            with (root / frame.file).open(encoding="utf-8-sig", errors="replace") as stream:
                lines = list(itertools.islice(stream, frame.line))
    except (OSError, ValueError):
        return []
    return [line.strip()[:200] for line in lines] if len(lines) == frame.line else []


def _source_line(frame: Frame, root: Path) -> str | None:
    return "".join(_lines_up_to(frame, root)[-1:]) or None


def _place(frame: Frame, root: Path) -> list[object]:
    """Return a place as the nth line with its text, which an edit further up leaves alone."""
    lines = _lines_up_to(frame, root)
    line = [lines[-1], lines.count(lines[-1])] if lines else frame.line
    return [_portable(frame.file, root), line, frame.column]


def _portable(file: str | None, root: Path) -> str | None:
    """Return a path, or only its last part if it lies outside the sources."""
    if file and (re.match(r"/|[A-Za-z]:", file) or files.output_around((root / file).parent, root)):
        return re.split(r"[/\\]", file)[-1]
    return file


def _identity(frames: list[Frame], root: Path, depth: int) -> list[object]:
    """Return the top frames within one file, so that callers in other files share a bug.

    The text of the line stands in for its number: an edit further up changes nothing, and a
    second bug in the same function is still another bug.
    """
    if not frames:
        return []
    top = frames[0]
    if top.file is None:
        return [top.function or f"{_portable(top.module, root)}+{top.offset}"]
    same_file = itertools.takewhile(lambda frame: frame.file == top.file, frames)
    names = [name for name, _ in itertools.groupby(frame.function for frame in same_file)]
    return [_portable(top.file, root), _source_line(top, root), *names[:depth]]


def _without_ir_lines(stack: Iterable[Frame]) -> list[Frame]:
    """Return a stack without the lines that we add to IR, which fingerprints leave out."""
    kept = (frame for frame in stack if not frame.inlined)
    return [
        Frame(function=frame.function, file=frame.unit) if frame.in_ir else frame for frame in kept
    ]


def _instruction(frame: Frame, root: Path) -> list[object]:
    """Return an instruction's text and its function's, without numbers that edits change."""
    lines = [re.sub(r"[%!#]\d+|\s*;.*", "", line) for line in _lines_up_to(frame, root)]
    start = max((at for at, line in enumerate(lines) if line.startswith("define ")), default=0)
    return [lines[start], lines[-1], lines[start:].count(lines[-1])] if lines else [frame.line]


def _cause(report: Report, top: Frame, root: Path) -> str | None:
    """Return what is wrong, if that is one mistake in whichever program it stands.

    A check of a promise says so itself. An instruction that faults on a global and has no variable
    among its operands does so wherever it is.
    """
    if report.cause or not (top.generated and report.kind in ("segv", "global-buffer-overflow")):
        return report.cause
    text = re.sub(r"^%\S+ = |, !.*| #\d+|\s*;.*", "", _source_line(top, root) or "")
    return text if "%" not in text and re.search(r"@[^\s(,)]+(?:[,)]|$)", text) else None


def _own_frames(stacks: Iterable[list[Frame]], kind: str) -> list[Frame]:
    frames = next((stack for stack in stacks if stack), [])
    beyond = itertools.dropwhile(lambda frame: _ALLOCATOR.search(frame.function or ""), frames)
    return (list(beyond) or frames) if kind == LEAK else frames


def _callers(kind: str, stacks: Sequence[list[Frame]], handing_on: Collection[str]) -> list[Frame]:
    """Return the frames that are at fault, if the top one only allocates or releases for them.

    A function that returns its block leaves that to its caller. One that touches a block which it
    freed in another call is a release that was called once too often.
    """
    own = _own_frames(stacks, kind)
    if kind == LEAK and own and plain_name(own[0]) in handing_on:
        return [frame for frame in own if plain_name(frame) not in handing_on][:1]
    if not (kind in _AFTER_A_FREE and stacks[1:] and stacks[0]):
        return []
    (used, freed), release = stacks[:2], stacks[0][0].function
    if all(frame.function != release for frame in freed):
        return []
    places = [{(f.function, f.file, f.line) for f in stack} for stack in (used, freed)]
    apart = (
        [f for f in stack if f.function != release and (f.function, f.file, f.line) not in other]
        for stack, other in zip((used, freed), places[::-1], strict=True)
    )
    return [stack[0] for stack in apart if stack]


def plain_name(frame: Frame) -> str:
    """Return its function, without a scope and parameters."""
    return re.sub(r"\(anonymous namespace\)|[(<].*", "", frame.function or "").rpartition("::")[2]


def to_finding(report: Report, root: Path, handing_on: Collection[str] = ()) -> Finding:
    """Make a finding of a report. `handing_on` are functions that may return a block."""
    shown = _own_frames((user_frames(stack, root) for stack in report.stacks), report.kind)
    stacks = [user_frames(_without_ir_lines(stack), root) for stack in report.stacks]
    frames = _own_frames(stacks, report.kind)
    top = shown[0] if shown else Frame()
    identity: object
    former = None
    if report.subject:
        # Its stacks are the loader's, by which the first two releases knew it.
        former = files.digest(report.kind, _identity(frames, root, _HASHED_FRAMES))[:16]
        identity, top, shown = report.subject, _rooted(report.place or Frame(), root), []
    elif report.place:
        place = _rooted(report.place, root)
        # The frame has the whole path. The report's own is as the compiler was given it, and
        # may follow a line that the program left unfinished.
        if top.file and top.line == place.line and (place.file or "").endswith(Path(top.file).name):
            place = replace(place, file=top.file)
        top = replace(place, function=top.function)
        identity = _instruction(top, root) if top.in_ir else _place(top, root)
        # A promise may be broken in another function than the one that makes it.
        if top.generated and (name := _DEFINED.search(str(_instruction(top, root)[0]))):
            top = replace(top, function=name[1] or name[2])
        if report.kind == "memcpy-param-overlap":
            # It is one bug, whether ASan or UBSan reports it.
            identity = _identity(frames, root, _HASHED_FRAMES)
    elif report.kind.startswith(("data-race", "lock-order")):
        # Either of the two accesses can come first.
        identity = sorted(repr(_identity(stack, root, 1)) for stack in stacks[:2])
    elif report.kind == "stack-overflow":
        # Chance decides where in the recursion the stack ends.
        names = [frame.function or "" for frame in frames]
        cycle = sorted({name for name in names if name and names.count(name) > 1})
        identity = cycle or _identity(frames, root, _HASHED_FRAMES)
    elif not frames:
        # The quick unwinder stops in the C library, whose functions are then all that differs.
        identity = [
            frame.function for stack in report.stacks[:1] for frame in stack[:_SHOWN_FRAMES]
        ]
    else:
        identity = _identity(frames, root, _HASHED_FRAMES)
    digest, broader = files.digest(report.kind, identity)[:16], None
    with_lines = [user_frames(stack, root) for stack in report.stacks]
    callers = _callers(report.kind, with_lines, handing_on)
    # In IR, the identity of an access or a leak holds only its function.
    is_vague = top.in_ir and not (report.place or report.kind in ("stack-overflow", "data-race"))
    if callers := callers + [top] * (is_vague and not (callers and report.kind == LEAK)):
        at_fault = [
            _instruction(f, root) if f.in_ir else [f.function, _source_line(f, root)]
            for f in callers
        ]
        digest, broader = files.digest(digest, at_fault)[:16], digest
    if cause := _cause(report, top, root):
        digest, broader = files.digest(report.kind, cause)[:16], broader or digest
    message = report.message
    for file in {frame.file or "" for frame in (top, *shown) if frame.generated}:
        message = message.replace(str(root / file), Path(file).name)
    placed = report.subject or top.file or top.function or top.module
    return Finding(
        tool=report.tool,
        kind=report.kind,
        message=message.replace(f"{root}/", "")[:400],
        file=top.file,
        line=top.line,
        column=top.column,
        function=top.function,
        fingerprint=digest if placed else "",
        likeness=None if placed else digest,
        former=former,
        broader=broader,
        cause=cause,
        generated=top.generated,
        frames=tuple(shown[:_SHOWN_FRAMES]),
        source=_source_line(top, root),
        report="\n".join(report.lines).strip(),
        intercepted=any(is_tool_frame(stack[0]) for stack in report.stacks[:1] if stack),
    )


def distinct(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the first finding of each bug, and of a cause the first at each site."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.identity, finding.broader), finding)
    return tuple(first.values())


def gravity_of(finding: Finding) -> int:
    """Rank a finding for display. 1 is the gravest."""
    kind, tool = finding.kind, TOOLS.get(finding.tool)
    if kind in _CORRUPTION:
        return 1
    if kind in (LEAK, MISALIGNED):
        return 7 if kind == LEAK else 6
    return 2 if not (tool and Trait.NAMED_CHECKS in tool.traits) else 3 if kind in BAD_ACCESS else 4

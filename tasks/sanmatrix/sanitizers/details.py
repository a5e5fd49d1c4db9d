"""Adds to a finding what its reader needs. None of it goes into the fingerprint."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.facts import ALLOCATED, Excerpt, Finding, Frame, Stack
from sanmatrix.sanitizers import findings, history
from sanmatrix.sanitizers.parsers.base import Report
from sanmatrix.sanitizers.table import LEAK, UNDEFINED

_AROUND = 2
_LONGEST_FILE = 64 << 20
# What a report says of the access, and our words for it.
_ACCESS = {
    r"^(READ|WRITE) of size (\d+)": "{} of {} bytes",
    r"^The signal is caused by a (READ|WRITE) ": "{}",
    r"^Hint: address points to the zero page": "through a null pointer",
    r"is located (\d+ bytes [a-z ]+?) (\d+-byte) region": "{} a {} block",
    r"is located (\d+ bytes [a-z ]+?) global variable ('(?!__sanmatrix).*?').* of size (\d+)": (
        "{} the global {} of {} bytes"
    ),
    r"^It belongs to (the heap .+)": "in {}",
    r"^\[(\d+), (\d+)\) ('.*').* <== Memory access at offset (\d+)": "",
    r"^Location is global ('.*') of size (\d+)": "on the global {} of {} bytes",
    r"^Location is heap block of size (\d+)": "on a {}-byte block",
    r"^Location is (stack|TLS) of ([\w ]+)": "on the {} of {}",
    r"^Address 0x\w+ is ([\d,]+ bytes [a-z ]+ block of size [\d,]+)": "{}",
}
# The line above a stack, and our title for it. The first that fits.
_TITLES = {
    r"(?i)^((?:previous )?(?:atomic )?(?:read|write)) of size (\d+) at \w+ by ([\w ]*\w)": (
        "{} of {} bytes by {}"
    ),
    r"^freed by thread|free'd$": "freed",
    r"allocated by|alloc'd|created by a heap allocation": ALLOCATED,
    r"located in stack of|created by an allocation of": "declared",
    r"^Thread (T\d+).* created by": "thread {} started",
    r"^Mutex (M\d+) (acquired|previously acquired|created)|^Mutex (M\d+) \(\w+\) (created)": (
        "mutex {} {}"
    ),
    r"was stored to memory": "stored",
}
_OBJECT = re.compile(r"(?:misaligned address|^Location is (?:global|heap) .* at) (0x[0-9a-f]+)")
_SIGNALS = {
    "segv": "handle_segv",
    "bus": "handle_sigbus",
    "fpe": "handle_sigfpe",
    "ill": "handle_sigill",
    "abrt": "handle_abort",
    "trap": "handle_sigtrap",
}
_OF_A_STACK = re.compile(r"stack-(buffer|use-after-scope)")
_FENCE = (
    rb"atomic_thread_fence|__sync_synchronize|\bfence ?(?:\((?:Ordering|Acq|Rel|Seq)|acq|rel|seq)"
)
_TOO_MUCH = ("allocation-size-too-big", "calloc-overflow", "reallocarray-overflow", "out-of-memory")


def _access(remarks: Sequence[str]) -> str:
    parts = []
    for pattern, words in _ACCESS.items():
        for found in filter(None, (re.search(pattern, line) for line in remarks)):
            given = [part.lower() if part in ("READ", "WRITE") else part for part in found.groups()]
            parts.append(words.format(*given) if words else _in_a_local(*given))
            break
    return _singular(", ".join(parts))


def _singular(words: str) -> str:
    return re.sub(r"(?<![\d,])1 bytes", "1 byte", words)


def _in_a_local(start: str, end: str, name: str, offset: str) -> str:
    at, size = int(offset) - int(start), int(end) - int(start)
    distance = f"{-at} bytes before" if at < 0 else f"{at} bytes inside of"
    distance = f"{at - size} bytes after" if at >= size else distance
    return f"{distance} the local {name} of {size} bytes"


def _title(report: Report, index: int) -> str:
    line = report.titles.get(index, "")
    for pattern, words in _TITLES.items():
        if found := re.search(pattern, line):
            title = _singular(words.format(*filter(None, found.groups())))
            return title[0].lower() + title[1:]
    if index:
        return line.rstrip(":") or "also"
    if report.kind == LEAK:
        return ALLOCATED
    return "freed again" if report.kind == "double-free" else "used" if report.stacks[1:] else "at"


def own_frames(stack: Iterable[Frame], root: Path, pass_over: Sequence[str]) -> tuple[Frame, ...]:
    """Return the user's frames, less those that the task passes over, unless that leaves none."""
    frames = [
        replace(f, column=None, module=None, offset=None, inlined=False, unit=None) if f.file else f
        for f in findings.user_frames(stack, root)
    ]

    def passed_over(frame: Frame) -> bool:
        function = frame.function or ""
        names = filter(None, (function, function.partition("(")[0], frame.file))
        return globs.matches(names, pass_over)

    return tuple([frame for frame in frames if not passed_over(frame)] or frames)


@functools.lru_cache(maxsize=4)
def _lines(path: Path, _changed: int) -> list[str]:
    """Read a file's lines, once for each state of it, as many reports share a file."""
    return files.read_text(path).removesuffix("\n").split("\n")


def _excerpt(file: str | None, line: int | None, root: Path) -> Excerpt | None:
    if not (file and line):
        return None
    first = max(line - _AROUND, 1)
    try:
        about = (root / file).stat()
        lines = _lines(root / file, about.st_mtime_ns) if about.st_size <= _LONGEST_FILE else []
    except (OSError, ValueError):
        return None
    shown = tuple(each.rstrip().expandtabs(4)[:160] for each in lines[first - 1 : line + _AROUND])
    return Excerpt(file=file, line=line, first=first, lines=shown) if line <= len(lines) else None


def added(finding: Finding, report: Report, root: Path, pass_over: Sequence[str]) -> Finding:
    every = (
        Stack(_title(report, index), own_frames(stack, root, pass_over))
        for index, stack in enumerate(report.whole_stacks)
    )
    stacks = tuple(stack for stack in every if stack.frames and not report.subject)
    file, line = finding.file, finding.line
    if pass_over and stacks:
        frames = stacks[0].frames
        if all((frame.file, frame.line) != (file, line) for frame in frames):
            file, line = frames[0].file, frames[0].line
    access, excerpt = _access(report.remarks), _excerpt(file, line, root)
    paths = [
        (up, down, own_frames(itertools.chain(*r.whole_stacks), root, pass_over))
        for up, down, r in report.counts
    ]
    born = next((stack.frames for stack in stacks if stack.title == ALLOCATED), None)
    counts = history.tree(paths, born) if paths else ()
    # The outermost frame is in the test itself, or in its module.
    test = [root / f.file for stack in stacks[:1] for f in stack.frames if f.file][-1:]
    size = sum(path.stat().st_size for path in test if finding.cause and path.is_file())
    return replace(
        finding, access=access, stacks=stacks, excerpt=excerpt, history=counts, size=size
    )


def with_roots(found: Sequence[tuple[Report, Finding]]) -> list[tuple[Report, Finding]]:
    """Give one `root` to the findings of a process that are about one object."""
    first: dict[object, str] = {}
    marked = []
    for report, finding in found:
        addresses = filter(None, map(_OBJECT.search, [report.message, *report.remarks]))
        thing = report.owner or next((address[1] for address in addresses), None)
        root = first.setdefault((report.pid, thing), finding.identity) if thing else None
        marked.append((report, replace(finding, root=root)))
    return marked


def _names(rule: str, finding: Finding) -> bool:
    pattern = rule.partition(":")[2].strip("^$")
    names = [finding.file, *(frame.function for frame in finding.frames[:1])]
    return globs.matches(filter(None, names), [f"*{pattern}*"])


def _has_a_fence(finding: Finding, root: Path) -> bool:
    names = {frame.file for stack in finding.stacks for frame in stack.frames if frame.file}
    return any(files.find_all(root / name, _FENCE) for name in names)


def cure(
    finding: Finding, rules: Mapping[str, str], root: Path, *, cannot_recover: bool
) -> str | None:
    """Return the line that ends a finding, where the program may mean what it did.

    `cannot_recover` says that the check which made the finding was built to stop.
    """
    if option := _SIGNALS.get(finding.kind):
        return f"if the program or a child crashes on purpose, set options = {{ {option} = 0 }}"
    if finding.kind in _TOO_MUCH and " in operator new" in finding.report:
        return "a sanitizer's operator new never throws. If the test expects that, skip it here"
    if finding.kind in _TOO_MUCH:
        return "if the program expects null here, set options = { allocator_may_return_null = 1 }"
    if _OF_A_STACK.search(finding.kind) and "located in stack of thread" not in finding.report:
        return (
            "this memory was a stack, and is no thread's now. If it is a fiber's, call "
            "__asan_unpoison_memory_region before it is used again, and put "
            "__sanitizer_start_switch_fiber and __sanitizer_finish_switch_fiber around each switch"
        )
    if "A function of that heap was called" in finding.report:
        return "the heap was at work. If this code is its own, add it to the heap's `inside`"
    if finding.kind == "data-race" and _has_a_fence(finding, root):
        return (
            "TSan does not understand fences, and this code has one. Give the atomic accesses "
            "acquire and release order themselves, or call __tsan_acquire and __tsan_release"
        )
    if finding.kind in UNDEFINED and cannot_recover:
        for rule in (
            rule for rule in rules.get(finding.tool, "").splitlines() if _names(rule, finding)
        ):
            return (
                f'-fno-sanitize-recover disables suppressions such as "{rule}". '
                "Drop that flag, or use a `known` entry"
            )
    return None

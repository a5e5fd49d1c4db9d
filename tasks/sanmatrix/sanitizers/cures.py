"""The one line that ends a finding, where the program may mean what it did."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.facts import Finding
from sanmatrix.sanitizers.table import UNDEFINED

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


def _names(rule: str, finding: Finding) -> bool:
    pattern = rule.partition(":")[2].strip("^$")
    names = [finding.file, *(frame.function for frame in finding.frames[:1])]
    return globs.matches(filter(None, names), [f"*{pattern}*"])


def _has_a_fence(finding: Finding, root: Path) -> bool:
    names = {frame.file for stack in finding.stacks for frame in stack.frames if frame.file}
    return any(files.find_all(root / name, _FENCE) for name in names)


def of(
    finding: Finding, rules: Mapping[str, str], root: Path, *, cannot_recover: bool
) -> str | None:
    """`cannot_recover` says that the check which made the finding was built to stop."""
    if option := _SIGNALS.get(finding.kind):
        return f"if the program or a child crashes on purpose, set options = {{ {option} = 0 }}"
    if finding.kind in _TOO_MUCH:
        return "if the program expects null here, set options = { allocator_may_return_null = 1 }"
    if _OF_A_STACK.search(finding.kind) and "located in stack of thread" not in finding.report:
        return (
            "this memory was a stack, and is no thread's now. If it is a fiber's, call "
            "__asan_unpoison_memory_region before it is used again, and put "
            "__sanitizer_start_switch_fiber and __sanitizer_finish_switch_fiber around each switch"
        )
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

"""The one line that ends a finding, where the program may mean what it did."""

from __future__ import annotations

from sanmatrix import globs
from sanmatrix.records import Finding

_SIGNALS = {
    "segv": "handle_segv",
    "bus": "handle_sigbus",
    "fpe": "handle_sigfpe",
    "ill": "handle_sigill",
    "abrt": "handle_abort",
    "trap": "handle_sigtrap",
}
_TOO_MUCH = ("allocation-size-too-big", "calloc-overflow", "reallocarray-overflow", "out-of-memory")


def _names(rule: str, finding: Finding) -> bool:
    pattern = rule.partition(":")[2].strip("^$")
    names = [finding.file, *(frame.function for frame in finding.frames[:1])]
    return globs.matches(filter(None, names), [f"*{pattern}*"])


def of(finding: Finding, ubsan_rules: str, *, cannot_recover: bool) -> str | None:
    """`cannot_recover` says that the check which made the finding was built to stop."""
    if option := _SIGNALS.get(finding.kind):
        return f"if the program crashes on purpose, set options = {{ {option} = 0 }}"
    if finding.kind in _TOO_MUCH:
        return "if the program expects null here, set options = { allocator_may_return_null = 1 }"
    if finding.tool == "ubsan" and cannot_recover:
        for rule in (rule for rule in ubsan_rules.splitlines() if _names(rule, finding)):
            return (
                f'-fno-sanitize-recover disables suppressions such as "{rule}". '
                "Drop that flag, or use a `known` entry"
            )
    return None

"""The run-time options of the sanitizers, and their suppression files."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from sanmatrix.errors import ConfigError, unknown
from sanmatrix.sanitizers.table import LEAK, RECOVERABLE, TOOLS, UNDEFINED, VARIABLES

DEFAULTS = {
    "print_stacktrace": "1",
    "print_summary": "1",
    # Without it every UBSan summary says "undefined-behavior".
    "report_error_type": "1",
    "symbolize": "1",
    "color": "never",
    "print_suppressions": "1",
    "check_initialization_order": "1",
}

# Reports are found and read through these, so a matrix may not set them.
_OURS = "sanmatrix sets it, to find and read the reports"
_RESERVED = {
    "log_path": _OURS,
    "log_suffix": _OURS,
    "log_exe_name": _OURS,
    "print_summary": _OURS,
    "report_error_type": _OURS,
    "stack_trace_format": _OURS,
    "color": _OURS,
    "suppressions": "name the file in the task's own `suppressions` key",
}

# The kinds of UBSan whose checks are not in clang's group `undefined`.
_NOT_UNDEFINED = ("unsigned-", "implicit-", "float-divide-", "local-", "dynamic-type-", "cfi-")

_OPTION = re.compile(r"""(\w+)=("[^"]*"|'[^']*'|[^\s:,]*)""")


@functools.cache
def _names() -> list[str]:
    return Path(__file__).with_name("option_names.txt").read_text().split()


def halting(options: Mapping[str, str], flags: Iterable[str]) -> frozenset[str]:
    """Return the kinds of finding at which the task is known to stop a program."""
    if is_on(options.get("halt_on_error", "0")):
        return frozenset(k for t in TOOLS.values() if not t.wraps for k in t.kinds) - {LEAK}
    groups = {
        "all": RECOVERABLE,
        "undefined": {k for k in UNDEFINED if not k.startswith(_NOT_UNDEFINED)},
    }
    kinds: set[str] = set()
    for flag in flags:
        name, _, checks = flag.partition("=")
        if name == "-fsanitize-recover":
            kinds.clear()
        elif name == "-fno-sanitize-recover":
            for check in (checks or "undefined").split(","):
                kinds |= groups.get(check, UNDEFINED & {check})
    return frozenset(kinds)


def refusal(name: str) -> str | None:
    """Return why a matrix may not set this option. A sanitizer would ignore a misspelt one."""
    if name in _RESERVED:
        return f"this option cannot be set here: {_RESERVED[name]}."
    return None if name in _names() else unknown("sanitizer option", name, _names())


def is_on(value: str) -> bool:
    return value.lower() not in ("0", "no", "false")


def parse(texts: Iterable[str]) -> dict[str, str]:
    """Parse options as a runtime does, where the last value wins."""
    found = (pair for text in texts for pair in _OPTION.findall(text))
    return {name: value.strip("\"'") for name, value in found}


@functools.cache
def harmless() -> dict[str, list[str]]:
    """Return the options that hide no bug, each with the ends of its harmless range."""
    lines = Path(__file__).with_name("harmless_options.txt").read_text().splitlines()
    return {row[0]: row[1:] for row in map(str.split, lines) if row and row[0] != "#"}


def weakens(name: str, value: str) -> bool:
    """Say whether an option may keep a bug from being reported, as any unlisted one may."""
    low, high = harmless().get(name, ("1", "0"))
    number = int(value) if value.isdecimal() else int(is_on(value))
    return low.isdigit() and not int(low) <= number <= int(high)


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w./+-]+", value):
        return value
    if '"' in value and "'" in value:
        raise ConfigError(f"a sanitizer option cannot hold both kinds of quote: {value}")
    return f"'{value}'" if '"' in value else f'"{value}"'


def environment(options: Mapping[str, str], suppressions: Mapping[str, Path]) -> dict[str, str]:
    """Return the `*SAN_OPTIONS` variables. `suppressions` maps a tool to its file."""
    # UBSAN_OPTIONS overrides log_path even in an ASan-only binary, so all get the same value.
    shared = ":".join(f"{name}={_quoted(value)}" for name, value in options.items())
    env = dict.fromkeys(VARIABLES, shared)
    if "ignore_noninstrumented_modules" not in options:
        # Archer warns unless it reads a 1 here, and reads only numbers. TSan takes the last word.
        env["TSAN_OPTIONS"] += ":ignore_noninstrumented_modules=1:ignore_noninstrumented_modules=no"
    for tool, path in suppressions.items():
        if variable := TOOLS[tool].variable:
            env[variable] += f":suppressions={_quoted(str(path))}"
    return env


def unjudged(log: Path) -> dict[str, str]:
    """Return variables that keep a sanitized tool silent and passing on a leak or a race."""
    return environment({"detect_leaks": "0", "report_bugs": "0", "log_path": str(log)}, {})


def split_suppressions(named_texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Sort the lines of suppression files by tool, since a tool dies on another tool's line."""
    owners = {kind: tool.name for tool in TOOLS.values() for kind in tool.suppressions}
    texts: dict[str, str] = {}
    for name, text in named_texts:
        lines = [
            (number, line.strip())
            for number, line in enumerate(text.splitlines(), 1)
            if line.strip() and not line.lstrip().startswith("#")
        ]
        if whole := _wrapper_of(lines[0][1] if lines else ""):
            texts[whole] = texts.get(whole, "") + text + "\n\n"
            continue
        for number, line in lines:
            kind, _, pattern = (part.strip() for part in line.partition(":"))
            if kind not in owners:
                raise ConfigError(f"{name}:{number}: {unknown('suppression type', kind, owners)}")
            if not pattern:
                raise ConfigError(f'{name}:{number}: "{kind}:" needs a pattern after the colon.')
            texts[owners[kind]] = texts.get(owners[kind], "") + f"{kind}:{pattern}\n"
    return texts


def _wrapper_of(first_line: str) -> str | None:
    """Return the tool with a format of its own whose suppression starts with this line."""
    if first_line == "{":
        return "valgrind"
    kind = first_line.lower().replace(" ", "-")
    known = TOOLS["drmemory"].kinds | {"leak", "possible-leak"}
    return "drmemory" if first_line.isupper() and kind in known else None

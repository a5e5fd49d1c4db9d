"""The checking tools, whose rows are in table.toml, and the values of the sanitizer axis."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from sanmatrix import files
from sanmatrix.errors import unknown

LEAK = "memory-leak"
_CANNOT = {
    "c++": "cannot check C++ on an uninstrumented libstdc++",
    "ir": "cannot check LLVM IR: a C or C++ front end makes its checks",
    "c": "cannot check C",
    "rust": "cannot check Rust",
}


class Trait(Enum):
    """What a tool can do or needs. Code asks for these, and never for a tool's name."""

    # It checks each access against its own record of the heap, and marks a vector's spare capacity.
    ADDRESSES = "addresses"
    CONTAINERS = "containers"
    # Its runtime comes as a library too, which is quicker to link.
    SHARED_RUNTIME = "shared-runtime"
    # It looks for leaks only on the platforms that say so, or else looks for nothing but leaks.
    LEAKS_BY_PLATFORM = "leaks-by-platform"
    ONLY_LEAKS = "only-leaks"
    # Its checks have names of their own in -fsanitize=, and a program may go on after one.
    NAMED_CHECKS = "named-checks"
    # A front end makes its checks: for IR our plugin does, and for Rust rustc's own.
    FRONT_END_CHECKS = "front-end-checks"
    # It checks what IR promises.
    PROMISES = "promises"
    # It must be told how OpenMP's threads wait for each other.
    OPENMP = "openmp"
    # It must see into the functions of std::string, which libstdc++ would have prebuilt.
    STRINGS = "strings"
    # Code without it in the same process gives it false reports.
    WHOLE_PROGRAM = "whole-program"
    # It is our own plugin for clang, with our own runtime.
    CLANG_PLUGIN = "clang-plugin"


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    title: str
    # What stands before "Sanitizer" in its reports.
    reports_as: str | None = None
    traits: tuple[Trait, ...] = ()
    # The options that may explain why a correct program fails under it.
    conflicts: frozenset[str] = frozenset()
    # The planted bug that shows that it works.
    control: str
    # Those of its further families of checks.
    more_controls: tuple[str, ...] = ()
    # Kinds whose report shows that the tool sees into the program's own code.
    proving: frozenset[str]
    # Kinds that it also reports for code without checks, so that they are useless as controls.
    others: frozenset[str] = frozenset()
    # Its word in -fsanitize= and in rustc's -Zsanitizer=.
    clang: str | None = None
    rust: str | None = None
    # The IR attribute without which a function gets no checks.
    attribute: str | None = None
    # Regular expressions: the functions that its checks call, and one that marks its runtime.
    checks: str | None = None
    marker: str | None = None
    # The built-in languages that it can check.
    languages: frozenset[str] = frozenset({"c", "c++", "ir", "rust"})
    # The languages in which what it sees is legal, each with the option that makes it a finding.
    only_with: Mapping[str, str] = field(default_factory=dict, hash=False)
    # The variable with its options, and the types that its suppression file may hold.
    variable: str | None = None
    suppressions: frozenset[str] = frozenset()
    # It runs the program, in place of being compiled into it.
    wraps: bool = False
    # The tools that it adds checks of IR to. They answer for all other code, and for evidence.
    extends: tuple[str, ...] = ()
    # Whether it sees only the blocks of its own heap.
    has_a_heap: bool = False
    # A regular expression for the flags that switch a part of it off, beside -fno-sanitize=.
    weakened_by: str | None = None
    # A regular expression for the functions with which a program hides findings from it.
    hidden_by: str | None = None
    # The accesses in IR that it does not check, by the names that our plugin gives them.
    unseen: frozenset[str] = frozenset()
    # Flags that undo what would blind it, or make it report correct code.
    last_flags: tuple[str, ...] = ()
    # What lld needs on Linux, for the witness to see into it.
    link_flags: tuple[str, ...] = ()
    # Whether it says which suppressions matched.
    counts_suppressions: bool = False
    # The first major version of LLVM that has it.
    since: int = 0
    # The systems on which it does not exist, each with the reason.
    absent: Mapping[str, str] = field(default_factory=dict, hash=False)

    def gap(self, language: str) -> str | None:
        """Return why it cannot check a built-in language, if it cannot."""
        return None if language in self.languages else f"{self.title} {_CANNOT[language]}"

    @property
    def kinds(self) -> frozenset[str]:
        return self.proving | self.others


_TABLE = files.table("sanitizers/table.toml")
_GROUPS: dict[str, frozenset[str]] = {k: frozenset(v) for k, v in _TABLE["groups"].items()}


def _tool(name: str, row: dict[str, Any]) -> Tool:
    shared = [kind for group in row.pop("other_groups", ()) for kind in _GROUPS[group]]
    return files.row_as(Tool, {**row, "name": name, "others": [*row.get("others", ()), *shared]})


TOOLS = {name: _tool(name, row) for name, row in _TABLE["tools"].items()}
KINDS = frozenset().union(*(tool.kinds for tool in TOOLS.values()))
VARIABLES = tuple(tool.variable for tool in TOOLS.values() if tool.variable)
HIDING = "|".join({tool.hidden_by: None for tool in TOOLS.values() if tool.hidden_by})
# A regular expression for what the functions of the runtimes are called after: `asan|ubsan|...`.
RUNTIME_NAMES = "|".join(variable.removesuffix("_OPTIONS").lower() for variable in VARIABLES)


RACES, CORRUPTION = TOOLS["tsan"].proving, TOOLS["asan"].proving
# A program goes on after one of these, and keeps its exit code.
UNDEFINED = TOOLS["ubsan"].proving
RECOVERABLE = UNDEFINED | TOOLS["irsan"].proving
# No program goes on after one of these.
FATAL = _GROUPS["signals"] | _GROUPS["allocator"] | {"unreachable-call", "missing-return"}


@dataclass(frozen=True)
class Sanitizer:
    """A value of the sanitizer axis."""

    name: str
    tools: tuple[Tool, ...]

    @property
    def fsanitize(self) -> str:
        return ",".join(tool.clang for tool in self.tools if tool.clang)

    @property
    def rust(self) -> str | None:
        return next((tool.rust for tool in self.tools if tool.rust), None)

    @property
    def instrumenting(self) -> Tool | None:
        """The tool, if any, that is blind to code which was compiled without it."""
        return next((tool for tool in self.tools if tool.attribute), None)

    @property
    def standing_alone(self) -> tuple[Tool, ...]:
        return tuple(tool for tool in self.tools if not tool.extends)

    def having(self, trait: Trait) -> Tool | None:
        return next((tool for tool in self.tools if trait in tool.traits), None)


def _sanitizer(name: str) -> Sanitizer:
    named = [TOOLS[part] for part in name.split("+") if part != "none"]
    return Sanitizer(name, (*(TOOLS[each] for tool in named for each in tool.extends), *named))


SANITIZERS = {name: _sanitizer(name) for name in ("none", *sorted([*TOOLS, "asan+ubsan"]))}


# Those with which a program is searched for undefined behaviour.
FOR_BUGS, FOR_PROMISES, FOR_VALUES = (SANITIZERS[name] for name in ("asan+ubsan", "irsan", "msan"))
FOR_RACES = SANITIZERS["tsan"]


def kind_of_finding(text: str) -> str:
    """Return a kind in our spelling. Raises `ValueError` for one that does not exist."""
    kind = re.sub(r"[\s_]+", "-", text.strip().lower())
    if kind not in KINDS:
        raise ValueError(unknown("kind of finding", text, KINDS))
    return kind

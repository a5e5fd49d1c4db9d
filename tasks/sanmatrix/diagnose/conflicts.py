"""Says whether a failure that no report explains is the program's or the sanitizer's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sanmatrix import process
from sanmatrix.cell.running import AnyRun
from sanmatrix.errors import SanmatrixError, StoppedError
from sanmatrix.events import Note
from sanmatrix.facts import Finding
from sanmatrix.facts.extras import Execution
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.sanitizers.table import LEAK

SECONDS = 30


@dataclass(frozen=True)
class Option:
    name: str
    value: str
    # What it means if the option changes the result.
    meaning: str

    @property
    def setting(self) -> str:
        return f"options = {{ {self.name} = {self.value} }}"


FAKE_STACK = Option(
    "detect_stack_use_after_return",
    "0",
    "ASan moves locals off the stack, which misleads a conservative collector or a library "
    "that copies stacks",
)
# What such a collector causes when it misses a local.
OF_A_LOST_ROOT = {LEAK, "heap-use-after-free"}
OPTIONS = (
    FAKE_STACK,
    Option("handle_segv", "2", "the program's own handler hid the fault"),
    Option(
        "fast_unwind_on_malloc",
        "0",
        "code without frame pointers cut the stack short, so that no suppression could match it",
    ),
    Option(
        "allocator_may_return_null",
        "1",
        "the program expects an allocation to fail",
    ),
    Option("die_after_fork", "0", "a child starts threads after a threaded fork"),
)
_ONLY_ONCE = "it ran once. --blame runs it again, to see whether the sanitizer is the cause"
_STATIC = "-static cannot go with a sanitizer, whose runtime needs the loader. Leave it out here"


@dataclass(frozen=True)
class Again:
    """How a kind runs a case again. Each gives the new case, or None if it did not run."""

    with_options: Callable[[Case, Mapping[str, str]], Case | None]
    # None if it cannot be built beside the cell's own build.
    unsanitized: Callable[[Case], Case | None] | None


def _new(case: Case) -> list[Finding]:
    return [each for each in case.findings if not each.known and each.kind != case.expected]


def _placed(case: Case) -> set[str]:
    """Return the kinds of its new findings that say where they are."""
    return {each.kind for each in _new(case) if each.file or each.compiler}


def _is_unexplained(case: Case) -> bool:
    quick = case.status not in (Status.TIMEOUT, Status.MISSED) and case.seconds < SECONDS / 3
    doubtful = _placed(case) <= OF_A_LOST_ROOT
    return case.is_red and isinstance(case.facts, Execution) and quick and doubtful


def _hints(run: AnyRun, case: Case, again: Again) -> Iterator[str]:
    @functools.cache
    def repeats() -> bool:
        """Say whether it fails again, and did not only differ from its other side."""
        return bool((same := again.with_options(case, {})) and same.is_red)

    placed = _placed(case)
    for option in [FAKE_STACK] if placed else OPTIONS if repeats() else ():
        concerns = any(option.name in tool.conflicts for tool in run.target.sanitizer.tools)
        if option.name in run.settings.options or not concerns:
            continue
        other = again.with_options(case, {option.name: option.value}) or case
        if not other.is_red and repeats():
            yield f"{option.setting} makes it pass: {option.meaning}"
            return
        for finding in (each for each in _new(other) if each.file and not placed):
            yield f"{option.setting} shows {finding.kind} at {finding.place}: {option.meaning}"
            return
    if again.unsanitized and not case.findings and repeats():
        plain = again.unsanitized(case)
        if plain and plain.is_red:
            yield "it fails without the sanitizer too"
        elif plain:
            yield "it passes without the sanitizer, and no known conflict explains that"


def explain(run: AnyRun, again: Again | None, cases: Sequence[Case]) -> None:
    """Try each cause once. Without `again`, only say how to have that done."""
    if not any(tool.clang for tool in run.target.sanitizer.tools):
        return
    causes: dict[object, list[Case]] = {}
    for case in cases:
        # In a static link, a sanitizer's runtime lacks the loader's symbol.
        if case.is_red and ("-static" in run.settings.flags or "_DYNAMIC" in case.detail):
            run.journal.explain(case.id, hints=(_STATIC,))
        elif _is_unexplained(case):
            cause = case.status, tuple(each.identity for each in _new(case)) or case.message
            causes.setdefault(cause, []).append(case)
    with process.time_limit(SECONDS) as expired:
        for first, *_ in causes.values():
            if not _placed(first) and again:
                run.space.emit(Note(f"trying {first.id} with other options"))
            elif not _placed(first):
                run.journal.explain(first.id, hints=(_ONLY_ONCE,))
            try:
                hints = tuple(_hints(run, first, again)) if again else ()
            except StoppedError:
                raise
            except SanmatrixError:
                continue
            if hints and not expired.is_set():
                run.journal.explain(first.id, hints=hints)
    if expired.is_set():
        run.space.emit(Note(f"stopped trying other options after {SECONDS} s"))

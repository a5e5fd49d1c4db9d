"""What the inside of the sanitized processes leaves unchecked. Pure, like `rules`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sanmatrix.records.gaps import GapKind, Level, Unchecked
from sanmatrix.records.inventory import Process
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import TOOLS, Sanitizer


def _place(case: str, process: Process) -> str:
    name = os.path.basename(process.program)
    return case if name == "program" else f"{name} in {case}"


def _weakened(process: Process, ours: Mapping[str, str]) -> Iterator[str]:
    given = options.parse(process.options)
    for source, values in (("its hook", options.parse(process.hooks)), ("its environment", given)):
        for name, value in values.items():
            stands = values is given or name not in given
            # The options of every launch have this pair for Archer.
            harmless = name == "ignore_noninstrumented_modules" and not options.is_on(value)
            if stands and not harmless and ours.get(name) != value and options.weakens(name, value):
                yield f"{source} sets the option {name}={value}"
    if process.log == "":
        yield "it sends its reports to a stream, where they may be lost"


def gaps(
    processes: Sequence[tuple[str, Process]], sanitizer: Sanitizer, ours: Mapping[str, str]
) -> Iterator[Unchecked]:
    """`processes` come with their cases, and `ours` are the cell's options."""
    watched = [(case, process) for case, process in processes if process.sanitized]
    leaks = (
        options.is_on(ours["detect_leaks"]) and not sanitizer.tools[0].wraps if watched else False
    )
    # Finding leaks is all that LSan does.
    blind = sanitizer.has("lsan") and not any(p.checked_leaks or p.died for _, p in watched)
    for case, process in watched:
        place = _place(case, process)
        if process.own_malloc:
            what = "it replaces malloc, so the sanitizer does not see its heap"
            yield Unchecked(GapKind.OWN_ALLOCATOR, what, place, Level.DENIED)
        if leaks and not (process.checked_leaks or process.died or process.replaced):
            what = (
                "it switched the leak check off"
                if process.ended
                else "it ended before the leak check"
            )
            yield Unchecked(
                GapKind.NO_LEAK_CHECK, what, place, Level.DENIED if blind else Level.SAID
            )
        yield from (Unchecked(GapKind.WEAKENED, what, place) for what in _weakened(process, ours))


def suppressed(
    counts: Iterable[Counter[str]], rules: Mapping[str, str], sanitizer: Sanitizer
) -> Iterator[Unchecked]:
    """`rules` are the task's suppressions, by tool."""
    for rule, count in sorted(sum(counts, Counter()).items()):
        yield Unchecked(GapKind.SUPPRESSED, f"it matched {count} time{'s' * (count != 1)}", rule)
    for tool in (TOOLS[name] for name in rules if sanitizer.has(name)):
        for rule in () if tool.counts_suppressions or tool.wraps else rules[tool.name].splitlines():
            yield Unchecked(
                GapKind.SUPPRESSED, f"{tool.title} does not say whether it matched", rule
            )

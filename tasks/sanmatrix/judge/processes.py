"""What the inside of the sanitized processes leaves unchecked."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sanmatrix.facts.gaps import GapKind, Level, Unchecked
from sanmatrix.facts.units import Process
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import Sanitizer, Trait


def _command(process: Process) -> str:
    words = [os.path.basename(process.program), *process.argv[1:]]
    return textwrap.shorten(" ".join(words), 60, placeholder=" ...")


def _place(case: str, hit: Sequence[Process], every: Sequence[Process]) -> str:
    """Names the processes that were `hit`, among `every` one of that program in the case."""
    name, (count, total) = os.path.basename(hit[0].program), (_count(hit), _count(every))
    child = "a forked child of " if all(each.forked for each in hit) else ""
    if name == "program":
        return f"{child}{case}" + (f" ({count} of its {total} processes)" if count < total else "")
    if total == 1:
        return f"{child}{name} in {case}"
    which = "such as " * (count > 1) + f"{child}`{_command(hit[0])}`"
    return f"{count} of the {total} processes of {name} in {case} ({which})"


def _count(processes: Iterable[Process]) -> int:
    return sum(each.times for each in processes)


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


_Found = tuple[GapKind, str, Level]


def _of_one(
    process: Process, ours: Mapping[str, str], leaks: Level | None, *, noted: bool
) -> Iterator[_Found]:
    """`leaks` is the level of a missed leak check, if the cell has that check.

    `noted` says whether any process of the same program left a note.
    """
    if process.confined:
        what = "it limited its files or its system calls, so a report of it may be lost"
        yield GapKind.UNWATCHED, what, Level.SAID
    elif not process.witnessed and noted:
        what = "it left no note, as when it is killed as it starts"
        yield GapKind.CUT_SHORT, what, Level.SAID if process.sanitized else Level.ALLOWED
    elif not process.witnessed:
        # A tool of the system with no sanitizer in it has no report to lose.
        what = "it took no preloaded library, as when it is linked statically or is setuid"
        yield GapKind.UNWATCHED, what, Level.SAID if process.sanitized else Level.ALLOWED
    elif leaks and not (process.checked_leaks or process.died or process.replaced):
        what = (
            "it switched the leak check off" if process.ended else "it ended before the leak check"
        )
        yield GapKind.NO_LEAK_CHECK, what, leaks
    if process.own_malloc:
        what = "it replaces malloc, so the sanitizer does not see its heap"
        yield GapKind.OWN_ALLOCATOR, what, Level.DENIED
    yield from ((GapKind.WEAKENED, what, Level.SAID) for what in _weakened(process, ours))


def gaps(
    processes: Sequence[tuple[str, Process]], sanitizer: Sanitizer, ours: Mapping[str, str]
) -> Iterator[Unchecked]:
    """`processes` come with their cases, and `ours` are the cell's options."""
    if not sanitizer.tools:
        return
    programs: dict[tuple[str, str], list[Process]] = {}
    for case, process in processes:
        if process.sanitized or not process.witnessed:
            programs.setdefault((case, process.program), []).append(process)
    blind = sanitizer.having(Trait.ONLY_LEAKS) and not any(
        p.checked_leaks or p.died for _, p in processes
    )
    checks = options.is_on(ours["detect_leaks"]) and not sanitizer.tools[0].wraps
    leaks = (Level.DENIED if blind else Level.SAID) if checks else None
    noted = {process.program for _, process in processes if process.witnessed}
    for (case, program), every in programs.items():
        hits: dict[_Found, list[Process]] = {}
        for process in every:
            for found in _of_one(process, ours, leaks, noted=program in noted):
                hits.setdefault(found, []).append(process)
        for (kind, what, level), hit in hits.items():
            yield Unchecked(kind, what, _place(case, hit, every), level)


def suppressed(
    counts: Iterable[Counter[str]], rules: Mapping[str, str], sanitizer: Sanitizer
) -> Iterator[Unchecked]:
    """`rules` are the task's suppressions, by tool."""
    for rule, count in sorted(sum(counts, Counter()).items()):
        yield Unchecked(GapKind.SUPPRESSED, f"it matched {count} time{'s' * (count != 1)}", rule)
    for tool in (tool for tool in sanitizer.tools if tool.name in rules):
        for rule in () if tool.counts_suppressions or tool.wraps else rules[tool.name].splitlines():
            yield Unchecked(
                GapKind.SUPPRESSED, f"{tool.title} does not say whether it matched", rule
            )

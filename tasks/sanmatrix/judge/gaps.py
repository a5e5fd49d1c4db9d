"""Turns a cell's processes and the rest of its inventory into gaps, and gives gaps their levels."""

from __future__ import annotations

import os
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from sanmatrix.errors import some
from sanmatrix.facts.gaps import A_LEAK_CHECK, Gap, GapKind, Level, Unchecked
from sanmatrix.facts.units import Process, signal_name
from sanmatrix.judge import code
from sanmatrix.judge.expected import Excuses, Terms
from sanmatrix.judge.inventory import RUST, Inventory
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import Sanitizer, Trait

_Found = tuple[GapKind, str, Level]


def _command(process: Process) -> str:
    words = [os.path.basename(process.program), *process.argv[1:]]
    return textwrap.shorten(" ".join(words), 60, placeholder=" ...")


def _place(case: str, hit: Sequence[Process], every: Sequence[Process]) -> str:
    """Name the processes that were `hit`, among `every` one of that program in the case."""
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


def _set_by_itself(process: Process, terms: Terms) -> Iterator[_Found]:
    """Yield the options of its hooks and its environment that may hide a bug."""
    given = options.parse(process.options)
    for source, texts in (("its hook", process.hooks), ("its environment", process.options)):
        for name, value in (pair for text in texts for pair in options.parse([text]).items()):
            stands = texts is process.options or name not in given
            if name == "suppressions" and value and value not in terms.suppression_files:
                what = (
                    f"{source} has suppressions that the task does not: {os.path.basename(value)}"
                )
                yield GapKind.SUPPRESSED, what, Level.SAID
            elif stands and terms.options.get(name) != value and options.weakens(name, value):
                yield GapKind.WEAKENED, f"{source} sets the option {name}={value}", Level.SAID


def _wraps(terms: Terms) -> bool:
    return any(tool.wraps for tool in terms.sanitizer.tools)


def _end(process: Process, terms: Terms, leaks: Level | None) -> Iterator[_Found]:
    """Yield what the way in which it ended leaves unchecked."""
    code, launcher = process.code, process.forked and process.replaced
    if process.fault and not process.crash:
        what = f"its own handler took a {signal_name(process.fault)}, and did not resume there"
        yield GapKind.HANDLED_FAULT, what, Level.SAID
    if process.lost_code:
        what = "it exited with a multiple of 256, which the system shows as 0. Return 0 or 1"
        yield GapKind.NOT_JUDGED, what, Level.SAID
    if process.died or launcher:
        return
    if process.crash:
        yield GapKind.CUT_SHORT, f"it died of {process.crash}", Level.SAID
    elif leaks and process.sanitized and not process.checked_leaks:
        how = f"was killed by {signal_name(-code)}" if code and code < 0 else "ended"
        how = "called exec" if process.replaced else how
        what = (
            "it switched the leak check off" if process.ended else f"it {how} before the leak check"
        )
        yield GapKind.NO_LEAK_CHECK, what, leaks
    elif process.replaced and _wraps(terms):
        yield GapKind.CUT_SHORT, "it called exec, which loses what was seen until then", Level.SAID
    elif not (process.ended or process.replaced or process.stopped):
        if code is None:
            yield (
                GapKind.CUT_SHORT,
                "nothing shows how it ended, so it may have crashed",
                Level.SAID,
            )
        elif code < 0 and process.sanitized:
            yield GapKind.CUT_SHORT, f"it was killed by {signal_name(-code)}", Level.SAID


def _of_one(
    process: Process, terms: Terms, leaks: Level | None, *, noted: bool
) -> Iterator[_Found]:
    """Yield one process's gaps. `leaks` is the level of a missed leak check, if any.

    `noted` says whether any process of the same program left a note.
    """
    # Where findings leave the exit code alone, nothing else would show a lost report.
    lost = Level.DENIED if terms.options.get("exitcode") == "0" else Level.SAID
    # A tool of the system with no sanitizer in it has no report to lose.
    unnoted = Level.SAID if process.sanitized else Level.ALLOWED
    if process.witnessed and not process.confined:
        yield from _end(process, terms, leaks)
    elif not terms.sanitizer.tools:
        return
    elif process.confined:
        what = "it limited its files or its system calls, so a report of it may be lost"
        yield GapKind.UNWATCHED, what, lost
    elif noted:
        yield GapKind.CUT_SHORT, "it left no note, as when it is killed as it starts", unnoted
    else:
        what = "it took no preloaded library, as when it is linked statically or is setuid"
        yield GapKind.UNWATCHED, what, unnoted
    if process.tested and not process.sanitized and terms.sanitizer.having(Trait.ONLY_LEAKS):
        yield GapKind.NO_LEAK_CHECK, "it was linked without LSan", Level.SAID
    if process.threaded and not terms.races:
        yield GapKind.NO_RACE_CHECK, "it starts threads, and races were not checked", Level.SAID
    if process.hides_runtime:
        what = "its link hides the sanitizer from its libraries, as a version script can"
        yield GapKind.OWN_ALLOCATOR, what, Level.DENIED
    if process.log == "":
        yield GapKind.WEAKENED, "it sends its reports to a stream, where they may be lost", lost
    for name in (name for name in process.unset if name in terms.variables):
        what = f"it asked for the task's {name}, which its runner had cleared. Pass it on"
        yield GapKind.NOT_RUN, what, Level.SAID
    yield from _set_by_itself(process, terms)


def _overruled(processes: Iterable[tuple[str, Process]]) -> Iterator[Unchecked]:
    """Yield a gap where a step gave Cargo flags of its own, which it ignores beside the cell's."""
    for case, each in processes:
        if ours := each.variables.get("CARGO_ENCODED_RUSTFLAGS"):
            configured = (word for word in each.argv if ".rustflags" in word.partition("=")[0])
            words = (*each.variables.get("RUSTFLAGS", "").split(), *configured)
            if lost := " ".join(word for word in words if word not in ours):
                what = f"Cargo ignored `{lost}` beside the cell's flags. Move it to `rustflags`"
                yield Unchecked(GapKind.NOT_RUN, what, case)


def checked_leaks(processes: Iterable[tuple[str, Process]]) -> bool:
    return any(process.checked_leaks or process.died for _, process in processes)


def of_processes(
    processes: Sequence[tuple[str, Process]], terms: Terms, vouched: Collection[str]
) -> Iterator[Unchecked]:
    """Yield the gaps of the cases' processes. A control was caught in `vouched` heaps."""
    sanitizer = terms.sanitizer
    programs: dict[tuple[str, str], list[Process]] = {}
    for case, process in processes:
        if process.own or not process.witnessed:
            programs.setdefault((case, process.program), []).append(process)
    checked = checked_leaks(processes)
    level = Level.DENIED if sanitizer.having(Trait.ONLY_LEAKS) and not checked else Level.SAID
    checks = options.is_on(terms.options["detect_leaks"]) and not _wraps(terms)
    leaks = level if checks else None
    noted = {process.program for _, process in processes if process.witnessed}
    for (case, program), every in programs.items():
        hits: dict[_Found, list[Process]] = {}
        for process in every:
            found = list(_of_one(process, terms, leaks, noted=program in noted))
            if (heap := process.own_malloc) and heap not in vouched:
                what = f"{heap} replaces malloc, so the sanitizer does not see its heap"
                found.append((GapKind.OWN_ALLOCATOR, what, Level.DENIED))
            for each in dict.fromkeys(found):
                hits.setdefault(each, []).append(process)
        for (kind, what, level), hit in hits.items():
            unless = (
                A_LEAK_CHECK if (kind, level) == (GapKind.NO_LEAK_CHECK, Level.DENIED) else None
            )
            yield Unchecked(kind, what, _place(case, hit, every), level, unless)


def _suppressed(
    counts: Iterable[Counter[str]], rules: Mapping[str, str], sanitizer: Sanitizer
) -> Iterator[Unchecked]:
    """Yield a gap for each suppression that matched or may have. `rules` are by tool."""
    for rule, count in sorted(sum(counts, Counter()).items()):
        yield Unchecked(GapKind.SUPPRESSED, f"it matched {count} time{'s' * (count != 1)}", rule)
    for tool in (tool for tool in sanitizer.tools if tool.name in rules):
        for rule in () if tool.counts_suppressions or tool.wraps else rules[tool.name].splitlines():
            yield Unchecked(
                GapKind.SUPPRESSED, f"{tool.title} does not say whether it matched", rule
            )


def in_inventory(inventory: Inventory, terms: Terms, excuses: Excuses) -> Iterator[Unchecked]:
    sanitizer, patterns = terms.sanitizer, excuses.uninstrumented
    in_rust = RUST in inventory.heaps
    units = (replace(unit, own_allocator=False) if in_rust else unit for unit in inventory.units)
    found = [gap for unit in units for gap in code.gaps(unit, sanitizer, terms.opt)]
    found += of_processes(inventory.processes, terms, inventory.heaps)
    found += _overruled(inventory.processes)
    found += _suppressed(inventory.suppressed, terms.suppressions, sanitizer)
    if sanitizer.having(Trait.PROMISES) and not any(
        unit.language == "ir" for unit in inventory.units
    ):
        what = "no LLVM IR reached sanmatrix, so irsan checked no more than ASan and UBSan do"
        found.append(Unchecked(GapKind.UNCHECKED_PROMISE, what))
    # What excuses an object excuses its source.
    sources = {
        unit.name
        for unit in (inventory.units if patterns else ())
        if any(code.is_excused(alias, patterns) for alias in unit.aliases)
    }
    for gap in found:
        excused = gap.kind is GapKind.UNCHECKED_CODE and gap.place in sources
        yield replace(gap, level=Level.ALLOWED) if excused else gap
    for place in () if in_rust else sorted(inventory.unseen_rust_heaps):
        what = "ASan does not see Rust's heap here, unless a #[global_allocator] calls malloc"
        yield Unchecked(GapKind.OWN_ALLOCATOR, what, place, Level.DENIED)


def _level(found: Unchecked, excuses: Excuses) -> Level:
    """Return a gap's level. A named file counts before a kind, and a kind before "all"."""
    if found.kind is GapKind.UNCHECKED_CODE and code.is_excused(
        found.place or "", excuses.uninstrumented
    ):
        return Level.ALLOWED
    if found.level is Level.ALLOWED:
        return Level.ALLOWED
    for name in (found.kind.value, "all"):
        if name in excuses.deny or name in excuses.allow:
            return Level.DENIED if name in excuses.deny else Level.ALLOWED
    return found.level


def untested(name: str) -> Unchecked:
    return Unchecked(GapKind.NOT_TESTED, "no step ran it", name)


def of_all_shards(ran: Mapping[str, bool], excuses: Excuses) -> Iterator[tuple[str, bool]]:
    """Yield the error of each thing that some shard must run, with whether this one has."""
    for name in (each for each in ran if _level(untested(each), excuses) is Level.DENIED):
        yield f"the gap {GapKind.NOT_TESTED} is denied: no shard ran {name}", ran[name]


def settle(found: Iterable[Unchecked], excuses: Excuses) -> list[Gap]:
    """Return the gaps with their levels, and like ones as one."""
    alike: dict[tuple[GapKind, str, Level, str | None], set[str]] = {}
    for each in found:
        level = _level(each, excuses)
        # Another shard lifts only our own denial of a gap that the whole cell would still have.
        asked = each.level is _level(replace(each, level=Level.SAID), excuses) is Level.DENIED
        places = alike.setdefault(
            (each.kind, each.what, level, None if asked else each.unless), set()
        )
        places.update([each.place] if each.place else [])
    return [
        Gap(
            kind=kind.value,
            message=f"{some(sorted(places), 3)}: {what}" if places else what,
            level=level,
            count=len(places) or 1,
            unless=unless,
        )
        for (kind, what, level, unless), places in alike.items()
    ]

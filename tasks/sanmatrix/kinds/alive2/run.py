"""Runs an `alive2` cell: its controls, then a run and a proof of each function, on all cores."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, freshness, globs
from sanmatrix.cell import selection
from sanmatrix.cell.harness import front_ends
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError, EvidenceError, UsageError, listed, unknown
from sanmatrix.events import Remark
from sanmatrix.facts.extras import Pipeline, Proof
from sanmatrix.facts.gaps import GapKind
from sanmatrix.judge.attempts import (
    Attempt,
    BuildAttempt,
    BuildFailure,
    FunctionAttempt,
    Obstructed,
)
from sanmatrix.kinds.alive2 import caveats, reproducer, summary, targets
from sanmatrix.kinds.alive2.cases import FunctionCases, NeedsTime, Run, optimiser_of
from sanmatrix.kinds.alive2.pairs import Optimiser, Pair, Sources
from sanmatrix.llvm.tool import IrError
from sanmatrix.process import schedule
from sanmatrix.stored import export, suppressions
from sanmatrix.stored.suppressions import AFTER, BEFORE

# Every function first gets this part of its time, before any gets the whole.
_FIRST_SHARE = 0.1


def _load(run: Run, sources: Sources, wanted: targets.Targets) -> dict[str, Pair | Attempt]:
    """Return each file's pair, or the attempt that says why it has none."""
    for file in wanted:
        sources.set_up(file)

    if run.settings.modules_of and not run.request.file:
        caught = min((run.space.root / file).stat().st_mtime_ns for file in wanted)
        if newer := [n for n, (_, at, _) in freshness.tree(run.space.root).items() if at > caught]:
            what = f"{listed(sorted(newer))} changed after it ran. Run it again"
            run.space.not_checked(GapKind.MAYBE_STALE, what, run.settings.modules_of)

    def one(file: str) -> Pair | Attempt:
        try:
            pair = sources.pair(file)
        except BuildError as error:
            return BuildAttempt(
                id=file, failure=BuildFailure(message=str(error), detail=error.tail)
            )
        except ConfigError as error:
            return Obstructed(id=file, why=str(error))
        stem = run.space.results / export.FOLDER / files.slug(file)
        files.write_atomic(Path(f"{stem}{BEFORE}"), pair.before.text)
        files.write_atomic(Path(f"{stem}{AFTER}"), pair.after.text)
        return pair

    return dict(zip(wanted, schedule.mapped(one, wanted, run.request.jobs), strict=True))


def _check_passes(run: Run, optimiser: Optimiser) -> None:
    try:
        optimiser.tool.changed("", optimiser.words)
    except IrError as error:
        where = "--passes" if run.request.passes else run.cell.key("passes")
        where += " or an -mllvm flag" if optimiser.options else ""
        raise ConfigError(f"{where}: opt refuses it: {error}") from None


def _functions(
    run: Run, wanted: targets.Targets, pairs: dict[str, Pair]
) -> dict[str, tuple[str, Pair, str]]:
    """Return the file, the pair and the name of each function that is asked for, by its id."""
    work: dict[str, tuple[str, Pair, str]] = {}
    only, patterns = run.request.function, run.settings.functions
    unmatched = set(patterns)

    for file, pair in pairs.items():
        defined = pair.before.functions
        names = {name for name in wanted[file] if name}
        plain = run.target.tools.llvm.demangled(defined)
        pair.plain = {name: text for name, text in plain.items() if text != name}
        spelled = {name: (name, text, text.partition("(")[0]) for name, text in plain.items()}
        own = {name: spelled[name] for name in defined if name in pair.own}
        unmatched -= {p for p in unmatched if any(globs.matches(s, [p]) for s in own.values())}
        if None in wanted[file]:
            names |= {n for n, each in own.items() if not patterns or globs.matches(each, patterns)}
        pair.wanted = sorted(n for n in names if not only or only in spelled.get(n, [n]))
        work |= {f"{file}::{name}": (file, pair, name) for name in pair.wanted}
        if changed := caveats.outside_functions(pair.before, pair.after):
            what = f"changed or removed globals: {listed(changed, '@')}"
            run.space.not_checked(GapKind.NOT_PROVED, what, file)
        if not own and not (defined and names):
            what = "it defines no function" + " of its own" * bool(defined)
            run.space.not_checked(GapKind.NOT_PROVED, what, file)
    if unmatched and len(pairs) == len(wanted) and not run.request.file:
        raise ConfigError(f'{run.cell.key("functions")}: "{min(unmatched)}" matches no function.')
    return work


def _sources(run: Run, optimiser: Optimiser) -> Sources:
    """Return the maker of pairs, with debug information if `own_functions` needs it."""
    settings = run.settings
    if settings.own_functions:
        flags, rustflags = (*settings.flags, "-gline-tables-only"), (*settings.rustflags, "-g")
        settings = replace(settings, flags=flags, rustflags=rustflags)
        run = run.under(replace(run.cell, settings=settings))
    return Sources(front_ends(run), optimiser, own=settings.own_functions)


def _check(run: Run, proofs: FunctionCases, functions: Sequence[tuple[str, Pair, str]]) -> None:
    """Try each function briefly, and then the rest in full. Inlined ones go last."""
    later = []

    def first(file: str, pair: Pair, name: str) -> Attempt:
        if name not in pair.before.functions:
            why = unknown("function", name, pair.before.functions)
            proof = Proof(file=file, function=name)
            return FunctionAttempt(id=f"{file}::{name}", obstacle=why, undefined=True, proof=proof)
        with contextlib.suppress(NeedsTime):
            if name in pair.after.functions:
                return proofs.attempt(file, pair, name, _FIRST_SHARE)
        later.append((file, pair, name))
        return Attempt()

    jobs, add = run.request.jobs, run.journal.add
    schedule.run_all((functools.partial(first, *each) for each in functions), jobs, add)
    later.sort(key=lambda each: (each[2] not in each[1].after.functions, each[0], each[2]))
    schedule.run_all((functools.partial(proofs.attempt, *each) for each in later), jobs, add)


def run(run: Run) -> None:
    journal, request, space = run.journal, run.request, run.space
    journal.expect(
        minimum=run.settings.min_verified, curated=bool(run.settings.list and not request.file)
    )
    wanted = targets.of(run.matrix, run.cell, run.settings, request.file)
    named = globs.find_paths(space.root, run.settings.suppressions, run.cell.key("suppressions"))
    entries = suppressions.load(named, space.root)
    journal.excuses = replace(journal.excuses, suppressions={} if request.strict else entries)
    _check_passes(run, optimiser := optimiser_of(run))
    proofs = FunctionCases(run)
    sources, seed = _sources(run, optimiser), request.seed if proofs.runner else None
    journal.about["facts"] = facts = Pipeline(
        passes=optimiser.passes, flags=sources.flags, seed=seed
    )
    journal.run(proofs.control_work())
    if any(control.is_red for control in journal.controls):
        raise EvidenceError("a control was judged wrongly, so no function was checked.")

    loaded = _load(run, sources, wanted)
    pairs = {file: pair for file, pair in loaded.items() if isinstance(pair, Pair)}
    broken = {file: each for file, each in loaded.items() if isinstance(each, Attempt)}
    for file in (file for file in pairs if not pairs[file].optimiser):
        if request.passes or run.settings.passes:
            space.not_checked(GapKind.NOT_RUN, "`passes` does not run on a given pair", file)
    work = _functions(run, wanted, pairs)
    if request.function and not (work or broken):
        every = [name for pair in pairs.values() for name in pair.before.functions]
        raise UsageError(f"--function: {unknown('function', request.function, every)}")
    chosen = selection.select(run, [*broken, *work])
    for file in filter(broken.__contains__, chosen):
        journal.add(broken[file])
    _check(run, proofs, [work[case] for case in chosen if case in work])
    if request.reduce:
        reproducer.reduce_failures(run, proofs, pairs)
    for line in summary.lines(journal.cases):
        space.emit(Remark(line))
    if request.review_suppressions:
        lines = summary.unneeded(entries, journal.cases, pairs, space.root)
        journal.about["facts"] = replace(facts, unneeded_suppressions=tuple(lines))
        said = [f"suppression no longer needed: {line}" for line in lines]
        for line in said or ["no suppression can go"]:
            space.emit(Remark(line))

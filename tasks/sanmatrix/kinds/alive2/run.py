"""Runs an `alive2` cell: its controls, then a run and a proof of each function, on all cores."""

from __future__ import annotations

from collections.abc import Callable
from concurrent import futures
from dataclasses import replace

from sanmatrix import files, globs
from sanmatrix.cell import schedule, selection
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.errors import ConfigError, EvidenceError, UsageError, unknown
from sanmatrix.events import Remark
from sanmatrix.harness import assembly
from sanmatrix.kinds.alive2 import caveats, export, reproducer, summary, suppressions, targets
from sanmatrix.kinds.alive2.cases import FunctionCases, Run, optimiser_of
from sanmatrix.kinds.alive2.optimiser import Optimiser
from sanmatrix.kinds.alive2.pairs import Pair, Sources
from sanmatrix.kinds.alive2.targets import AFTER, BEFORE
from sanmatrix.llvm.tool import IrError
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import Pipeline, Proof
from sanmatrix.records.gaps import GapKind

_ACCEPTED_IN_A_LIST = (Status.VERIFIED, Status.SUPPRESSED, Status.TIMEOUT, Status.PASSED)
# Every function first gets this part of its time, before any gets the whole.
_FIRST_SHARE = 0.1


def _load(run: Run, sources: Sources, wanted: targets.Targets) -> dict[str, Pair | Case]:
    """Each file's pair, or the case that says why it has none."""
    for file in wanted:
        sources.set_up(file)

    def one(file: str) -> Pair | Case:
        try:
            pair = sources.pair(file)
        except BuildError as error:
            return Case(id=file, status=Status.BUILD_ERROR, message=str(error), detail=error.tail)
        except ConfigError as error:
            return Case(id=file, status=Status.ERROR, message=str(error))
        for suffix, side in ((BEFORE, pair.before), (AFTER, pair.after)):
            files.write_atomic(
                run.space.results / export.FOLDER / (files.slug(file) + suffix), side.text
            )
        return pair

    with futures.ThreadPoolExecutor(run.request.jobs) as pool:
        return dict(zip(wanted, pool.map(one, wanted), strict=True))


def _check_passes(run: Run, optimiser: Optimiser) -> None:
    try:
        optimiser.tool.changed("", optimiser.words)
    except IrError as error:
        where = "--passes" if run.request.passes else run.cell.key("passes")
        where += " or an -mllvm flag" if optimiser.options else ""
        raise ConfigError(f"{where}: opt refuses it: {error}") from None


def _missing(file: str, pair: Pair, name: str) -> Case:
    return Case(
        id=f"{file}::{name}",
        status=Status.ERROR,
        message=unknown("function", name, pair.before.functions),
        demanded=True,
        facts=Proof(file=file, function=name),
    )


def _work(
    run: Run,
    wanted: targets.Targets,
    pairs: dict[str, Pair],
    check: Callable[[str, Pair, str, float], Case | None],
) -> dict[str, Work]:
    """One piece of work for each function that is asked for, by its id."""
    work, only, patterns = {}, run.request.function, run.settings.functions
    unmatched = set(patterns)

    def piece(file: str, pair: Pair, name: str, share: float, round: int) -> Work:
        def attempt() -> Case | Work:
            return check(file, pair, name, share) or piece(file, pair, name, 1, round + 1)

        return Work(f"{file}::{name}", attempt, round=round)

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
        for name in pair.wanted:
            case_id = f"{file}::{name}"
            if name in defined:
                # A function that was inlined away is checked in its callers, so it goes last.
                stays = name in pair.after.functions
                work[case_id] = piece(file, pair, name, *((_FIRST_SHARE, 0) if stays else (1, 2)))
            else:
                work[case_id] = Work.done(_missing(file, pair, name))
        if changed := caveats.outside_functions(pair.before, pair.after):
            run.space.not_checked(
                GapKind.NOT_PROVED,
                f"changed or removed globals: {caveats.listed(changed, '@')}",
                file,
            )
        if not own and not (defined and names):
            what = "it defines no function" + " of its own" * bool(defined)
            run.space.not_checked(GapKind.NOT_PROVED, what, file)
    if unmatched and len(pairs) == len(wanted) and not run.request.file:
        raise ConfigError(f'{run.cell.key("functions")}: "{min(unmatched)}" matches no function.')
    return work


def _sources(run: Run, optimiser: Optimiser) -> Sources:
    """Debug information says where a function was written. It is dropped before any pass runs."""
    settings = run.settings
    if settings.own_functions:
        flags, rustflags = (*settings.flags, "-gline-tables-only"), (*settings.rustflags, "-g")
        settings = replace(settings, flags=flags, rustflags=rustflags)
        run = run.under(replace(run.cell, settings=settings))
    return Sources(assembly.front_ends(run), optimiser, own=settings.own_functions)


def run(run: Run) -> None:
    journal, request, space = run.journal, run.request, run.space
    journal.demand(run.settings.min_verified)
    wanted = targets.of(run.matrix, run.cell, run.settings.list, request.file)
    named = globs.find_paths(space.root, run.settings.suppressions, run.cell.key("suppressions"))
    entries = suppressions.load(named, space.root)
    _check_passes(run, optimiser := optimiser_of(run))
    proofs = FunctionCases(run, optimiser.tool)
    sources, seed = _sources(run, optimiser), request.seed if proofs.runner else None
    journal.state(facts := Pipeline(passes=optimiser.passes, flags=sources.flags, seed=seed))
    schedule.run_all(journal, request, proofs.control_work())
    if any(control.is_red for control in journal.controls):
        raise EvidenceError("a control was judged wrongly, so no function was checked.")
    curated = bool(run.settings.list and not request.file)

    def check(file: str, pair: Pair, name: str, share: float) -> Case | None:
        if (case := proofs.case(file, pair, name, share)) is None:
            return None
        case = suppressions.apply(case, {} if request.strict else entries, pair)
        assert case.proof is not None
        weakened = case.status is Status.PARTIAL and case.proof.timed_out
        accepted = case.status in _ACCEPTED_IN_A_LIST or weakened
        if case.is_red or (curated and not accepted):
            advice = (
                f"To accept it, fill in this suppression:\n{suppressions.entry_for(case.proof)}"
            )
            case = replace(case, detail=f"{case.detail}\n{advice}".strip(), demanded=curated)
        return case

    loaded = _load(run, sources, wanted)
    pairs = {file: pair for file, pair in loaded.items() if isinstance(pair, Pair)}
    work = {c.id: Work.done(c) for c in loaded.values() if isinstance(c, Case)}
    work |= _work(run, wanted, pairs, check)
    if request.function and not work:
        every = [name for pair in pairs.values() for name in pair.before.functions]
        raise UsageError(f"--function: {unknown('function', request.function, every)}")
    schedule.run_all(
        journal, request, [work[case_id] for case_id in selection.select(run, list(work))]
    )
    if request.reduce:
        reproducer.reduce_failures(run, proofs, pairs)
    for gap in summary.gaps(journal.cases):
        space.emit(gap)
    for line in summary.lines(journal.cases):
        space.emit(Remark(line))
    if request.review_suppressions:
        lines = suppressions.unneeded(entries, journal.cases, pairs, space.root)
        journal.state(replace(facts, unneeded_suppressions=tuple(lines)))
        said = [f"suppression no longer needed: {line}" for line in lines]
        for line in said or ["no suppression can go"]:
            space.emit(Remark(line))

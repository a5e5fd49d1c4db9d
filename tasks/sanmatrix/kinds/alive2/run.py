"""Runs an `alive2` cell: its controls, then one proof a function, on all cores."""

from __future__ import annotations

import functools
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

_ACCEPTED_IN_A_LIST = (Status.VERIFIED, Status.SUPPRESSED, Status.TIMEOUT)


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
    check: Callable[[str, Pair, str], Case],
) -> dict[str, Work]:
    """One piece of work for each function that is asked for, by its id."""
    work, only = {}, run.request.function
    for file, pair in pairs.items():
        defined = pair.before.functions
        names = {name for name in wanted[file] if name}
        names |= set(defined if None in wanted[file] else ())
        pair.wanted = sorted(names & {only} if only else names)
        for name in pair.wanted:
            case_id = f"{file}::{name}"
            if name in defined:
                work[case_id] = Work(case_id, functools.partial(check, file, pair, name))
            else:
                work[case_id] = Work.done(_missing(file, pair, name))
        if changed := caveats.outside_functions(pair.before, pair.after):
            run.space.not_checked(
                GapKind.NOT_PROVED,
                f"changed or removed globals: {caveats.listed(changed, '@')}",
                file,
            )
        if not defined:
            run.space.not_checked(GapKind.NOT_PROVED, "it defines no function", file)
    return work


def run(run: Run) -> None:
    journal, request, space = run.journal, run.request, run.space
    journal.demand(run.settings.min_verified)
    wanted = targets.of(run.matrix, run.cell, run.settings.list, request.file)
    named = globs.find_paths(space.root, run.settings.suppressions, run.cell.key("suppressions"))
    entries = suppressions.load(named, space.root)
    _check_passes(run, optimiser := optimiser_of(run))
    proofs = FunctionCases(run, optimiser.tool)
    sources = Sources(assembly.front_ends(run), optimiser)
    journal.state(facts := Pipeline(passes=optimiser.passes, flags=sources.flags))
    schedule.run_all(journal, request, proofs.control_work())
    if any(control.is_red for control in journal.controls):
        raise EvidenceError("this alive-tv cannot be trusted, so nothing was proved with it.")
    curated = bool(run.settings.list and not request.file)

    def check(file: str, pair: Pair, name: str) -> Case:
        case = suppressions.apply(
            proofs.case(file, pair, name), {} if request.strict else entries, pair
        )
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
    for line in summary.lines(journal.cases, run.target.tools.llvm):
        space.emit(Remark(line))
    if request.review_suppressions:
        lines = suppressions.unneeded(entries, journal.cases, pairs, space.root)
        journal.state(replace(facts, unneeded_suppressions=tuple(lines)))
        said = [f"suppression no longer needed: {line}" for line in lines]
        for line in said or ["no suppression can go"]:
            space.emit(Remark(line))

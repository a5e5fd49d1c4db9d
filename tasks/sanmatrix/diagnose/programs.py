"""Hints, `--blame` and `--reduce` for the programs of a cell that has run."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cell.harness import Harness
from sanmatrix.cell.running import AnyRun
from sanmatrix.compile.build import Build
from sanmatrix.compile.suffixes import IR
from sanmatrix.diagnose import blame as blaming
from sanmatrix.diagnose import case_reduction, conflicts, same_bug
from sanmatrix.diagnose.case_reduction import CaseReduction
from sanmatrix.diagnose.same_bug import Bug, SameBug
from sanmatrix.diagnose.variants import Variant, Variants
from sanmatrix.errors import SanmatrixError, StoppedError, ToolError
from sanmatrix.events import Note, Remark
from sanmatrix.facts import Blame
from sanmatrix.facts.extras import ProgramRun
from sanmatrix.judge.verdict import Case
from sanmatrix.llvm.preparing import is_bitcode
from sanmatrix.matrix.axes import Point
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.toolchain import reducers
from sanmatrix.toolchain.reducers import Reducer


class _About(msgspec.Struct, frozen=True, kw_only=True):
    case: str
    bug: Bug
    generated: bool


def _again(run: AnyRun, harness: Harness) -> conflicts.Again:
    @functools.cache
    def built(name: str) -> Variant:
        program = harness.program(name)
        return Variant(harness, replace(program, product=harness.build(program)))

    def with_options(case: Case, options: Mapping[str, str]) -> Case:
        return built(case.id).judged(built(case.id).run(options=options))

    def unsanitized(case: Case) -> Case:
        variant = Variants(run, harness, case.id).at({"sanitizer": "none"})
        return variant.judged(variant.run())

    # A set-up that ran again for another cell could change what this one's programs read.
    alone = not (run.settings.setup or any(each.setup for each in run.matrix.compilers.values()))
    return conflicts.Again(with_options, unsanitized if alone else None)


def explain(run: AnyRun, harness: Harness, *, blame: bool) -> None:
    """Give hints, blame and reduce, in that order, so an interrupt loses the least."""
    other = run.cell.other_side
    conflicts.explain(run, _again(run, harness), list(run.journal.cases))

    def failing() -> list[Case]:
        return [c for c in run.journal.cases if c.fails and isinstance(c.facts, ProgramRun)]

    for case in failing() if blame else ():
        if any(each.compiler and not each.known for each in case.findings):
            continue
        run.space.emit(Note(f"blaming {case.id}"))
        kept = CaseFiles(run.space.results, case.id)
        try:
            found = blaming.find(Variants(run, harness, case.id), case, other, kept)
        except StoppedError:
            raise
        except SanmatrixError as error:
            found = Blame(side="unknown", message=f"no answer: {error}")
        run.journal.explain(case.id, blame=found, folder=kept.if_any)
    if run.request.reduce:
        reduce = functools.partial(_reduce, harness, other or {"opt": "O0"})
        case_reduction.each(run, failing(), reduce)


def _reduce(harness: Harness, other: Point, job: CaseReduction) -> None:
    """Shrink a case's source, and then the IR that its compiler makes of the result."""
    run, case = job.run, job.case
    variants, tools = Variants(run, harness, case.id), run.target.tools
    source, generates = variants.program.source.path, variants.program.front_end.generates_ir
    bug, seconds = same_bug.of(variants, case, other), run.request.reduce_seconds
    generates &= not bug.in_compiler

    def shrink(file: Path, reducer: Reducer, limit: float, generated: bool = False) -> Path:
        return job.shrink(
            file,
            SameBug(variants, bug, generated),
            reducer,
            keeps=f"it keeps {bug}",
            about=_About(case=case.id, bug=bug, generated=generated),
            seconds=limit,
            stem="same-bug-ir" if generated else "same-bug",
        )

    if source.suffix in IR and not generates:
        shrink(_as_text(run, source), reducers.for_ir(tools.llvm, runs=True), seconds)
        return
    try:
        reducer = reducers.for_source(tools.store)
    except ToolError as error:
        if not generates:
            raise
        run.space.emit(Remark(f"--reduce: only generated IR is reduced: {error}"))
    else:
        start = time.monotonic()
        source = shrink(source, reducer, seconds * (2 / 3 if generates else 1))
        seconds = max(seconds - (time.monotonic() - start), seconds / 3)
    if generates:
        variant = variants.at()
        whole = variant.whole_ir(replace(variant.source(source), more=()))
        module = whole.replace(whole.with_name(f"{source.stem}.ll"))
        shrink(module, reducers.for_ir(tools.llvm, runs=True), seconds, generated=True)


def _as_text(run: AnyRun, module: Path) -> Path:
    text, data = run.space.new_scratch() / f"{module.stem}.ll", module.read_bytes()
    if is_bitcode(data):
        build = Build(text.parent, run.space.root, run.space.env)
        build.run([run.target.tools.llvm.tool("opt"), "-S", module, "-o", text])
    else:
        text.write_bytes(files.as_ir(data))
    return text


def has_the_bug(run: AnyRun, harness: Harness, about: object, candidate: Path) -> bool:
    """Say whether a reducer's candidate still has the bug that `about` describes."""
    question = msgspec.convert(about, _About)
    variants = Variants(run, harness, question.case)
    # A reducer's own name for a candidate may have another suffix, or none.
    copy = run.space.new_scratch() / variants.program.source.path.name
    if question.generated or copy.suffix in IR:
        copy = copy.with_suffix(".ll")
    copy.write_bytes(candidate.read_bytes())
    return SameBug(variants, question.bug, question.generated)(copy)

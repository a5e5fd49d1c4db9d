"""`--blame` and `--reduce`: what is found out about failing cases once the cell has run."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cases.expectations import Expectations
from sanmatrix.cell.running import CellRun
from sanmatrix.compile.build import Build
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import EvidenceError, SanmatrixError, StoppedError, ToolError
from sanmatrix.events import Note, Remark
from sanmatrix.harness import blame, reducing, runtime, same_bug, same_bug_script, suite
from sanmatrix.harness.bench import Bench
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.harness.same_bug import Bug, SameBug
from sanmatrix.kinds.programs.spec import ProgramsRequest, ProgramsSettings
from sanmatrix.llvm.preparing import is_bitcode
from sanmatrix.records import Blame, Case
from sanmatrix.records.facts import ProgramRun
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.toolchain import reducers

Run = CellRun[ProgramsSettings, ProgramsRequest]


class _About(msgspec.Struct, frozen=True, kw_only=True):
    case: str
    bug: Bug
    generated: bool


def look_into(run: Run, harness: Harness, programs: Sequence[Program]) -> None:
    """Nothing that happens here changes the status of a case."""
    request, by_id = run.request, {program.id: program for program in programs}
    failing = [c for c in run.journal.cases if c.fails and isinstance(c.facts, ProgramRun)]
    for case in failing if request.blame or request.reduce else ():
        bench, kept = Bench(run, harness, by_id[case.id]), CaseFiles(run.space.results, case.id)
        if request.blame:
            run.space.emit(Note(f"blaming {case.id}"))
            case = replace(case, blame=_blame(bench, case, kept), files=kept.if_any)
            run.journal.amend(case)
        if request.reduce:
            try:
                _reduce(run, bench, case, kept)
            except StoppedError:
                raise
            except SanmatrixError as error:
                run.space.emit(Remark(f"--reduce: {case.id}: {error}"))


def _blame(bench: Bench, case: Case, kept: CaseFiles) -> Blame:
    try:
        return blame.find(bench, case, kept)
    except StoppedError:
        raise
    except SanmatrixError as error:
        return Blame(side="unknown", message=f"no answer: {error}")


def _reduce(run: Run, bench: Bench, case: Case, kept: CaseFiles) -> None:
    """A compiler's source first, and then the IR that it generates from what is left of that."""
    source, language, tools = bench.program.source, bench.program.language, run.target.tools
    bug = same_bug.of(bench, case, run.settings.same_output_as or "O0")
    generates = isinstance(language, Described) and language.compiler.emits == "llvm-ir"
    seconds, folder = run.request.reduce_seconds, kept.path("reduced")
    results: list[Path] = []

    def shrink(file: Path, name: str, reducer: reducers.Reducer, limit: float) -> None:
        generated = generates and reducer.name == "llvm-reduce"
        run.space.emit(Note(f"reducing {name} with {reducer.name}, while it keeps {bug}"))
        try:
            predicate = SameBug(bench, bug, generated)
            done = reducing.reduce(
                file, predicate, folder / name, reducer=reducer, space=run.space, seconds=limit
            )
        finally:
            if (folder / name).is_file():
                results.append(folder / name)
                about = _About(case=case.id, bug=bug, generated=generated)
                stem = "same-bug-ir" if generated else "same-bug"
                same_bug_script.write(run, about, folder / name, stem)
                first = files.relative(results[0], run.space.root)
                run.journal.amend(replace(case, reduced=first, files=kept.name))
        run.space.emit(Remark(f"{files.relative(done.path, run.space.root)}: {done}"))

    if language is bench.own.builder.builtin["ir"]:
        shrink(
            _as_text(run, source),
            f"{source.stem}.ll",
            reducers.for_ir(tools.llvm, runs=True),
            seconds,
        )
        return
    try:
        reducer = reducers.for_source(tools.store)
    except ToolError as error:
        if not generates:
            raise
        run.space.emit(Remark(f"--reduce: only generated IR is reduced: {error}"))
    else:
        start = time.monotonic()
        shrink(source, source.name, reducer, seconds * (2 / 3 if generates else 1))
        seconds = max(seconds - (time.monotonic() - start), seconds / 3)
    if generates:
        module = _as_text(run, _generated(bench, results[0] if results else source))
        shrink(module, f"{source.stem}.ll", reducers.for_ir(tools.llvm, runs=True), seconds)


def _generated(bench: Bench, source: Path) -> Path:
    variant = bench.variant()
    language, config = variant.program.language, variant.harness.builder.config
    assert isinstance(language, Described)
    if flags := variant.harness.flags_of(variant.program):
        language = language.with_flags(flags)
    modules = language.emit(
        Build(config.space.new_scratch(), config.space.root, config.env), source
    )
    if len(modules) > 1:
        raise EvidenceError(f"its IR is in {len(modules)} modules, and llvm-reduce takes one")
    return modules[0]


def _as_text(run: Run, module: Path) -> Path:
    text, data = run.space.new_scratch() / f"{module.stem}.ll", module.read_bytes()
    if is_bitcode(data):
        build = Build(text.parent, run.space.root, run.space.env)
        build.run([run.target.tools.llvm.tool("opt"), "-S", module, "-o", text])
    else:
        text.write_bytes(files.as_ir(data))
    return text


def answer(run: Run, about: object, candidate: Path) -> bool:
    question = msgspec.convert(about, _About)
    harness = suite.harness_for(run, runtime.named_by(run))
    harness.expectations = Expectations(run.cell, run.settings.expect, run.space.root)
    program = harness.program(question.case)
    # A reducer's own name for a candidate may have another suffix, or none.
    copy = run.space.new_scratch() / program.source.name
    if question.generated or program.language is harness.builder.builtin["ir"]:
        copy = copy.with_suffix(".ll")
    copy.write_bytes(candidate.read_bytes())
    return SameBug(Bench(run, harness, program), question.bug, question.generated)(copy)

"""`--reduce` for a failed proof: the least IR on which the same pass goes wrong in the same way."""

from __future__ import annotations

import functools
import itertools
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.diagnose import case_reduction
from sanmatrix.diagnose.case_reduction import CaseReduction
from sanmatrix.errors import EvidenceError
from sanmatrix.judge.proofs import BACK_END, claim_of, of_chain
from sanmatrix.judge.verdict import Status
from sanmatrix.kinds.alive2 import counterexample
from sanmatrix.kinds.alive2.cases import FunctionCases, Run, optimiser_of
from sanmatrix.kinds.alive2.cut_proof import Clock
from sanmatrix.kinds.alive2.function_proof import FunctionProver
from sanmatrix.kinds.alive2.pairs import Optimiser, Pair
from sanmatrix.llvm.tool import IrError
from sanmatrix.toolchain import reducers


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    function: str
    guilty_pass: str
    # The pipeline that shows it: that pass alone, if it can.
    passes: str
    # alive-tv's kind of error, or None if running both sides showed it.
    error: str | None
    # A candidate whose proof takes longer than this is no help.
    seconds: float


@dataclass(frozen=True)
class SameFailure:
    proofs: FunctionCases
    failure: Failure

    @property
    def optimiser(self) -> Optimiser:
        return replace(optimiser_of(self.proofs.run), passes=self.failure.passes)

    def __call__(self, candidate: Path) -> bool:
        return self.shown_by(candidate) is not None

    def shown_by(self, candidate: Path) -> tuple[Pair, str] | None:
        """Return the candidate's pair and its counterexample, if it has this failure."""
        optimiser, name = self.optimiser, self.failure.function
        try:
            pair = optimiser.pair(optimiser.tool.read(candidate.read_bytes()))
            pair.wanted = [name]
            example = name in pair.before.functions and self._example(pair)
        except IrError:
            return None
        return (pair, example) if example else None

    def _example(self, pair: Pair) -> str | None:
        failure, runner, prover = self.failure, self.proofs.runner, self.proofs.cut_prover
        name = failure.function
        if failure.error is None:
            assert runner is not None
            folder = self.proofs.run.space.new_scratch()
            ran = runner.run(pair, name, folder / "run")
            shutil.rmtree(folder, ignore_errors=True)
            same = ran.difference and ran.guilty_pass == failure.guilty_pass
            return f"{ran.detail}\n{ran.difference}".strip() if same else None
        if not (prover and pair.steps(name)[1:]):
            return None
        clock = Clock(failure.seconds)
        chain = list(FunctionProver(prover, pair).walk(name, clock, covered=True, refuted=True))
        claim = of_chain(chain, len(chain))
        if (claim.guilty_pass, claim.reason) == (failure.guilty_pass, failure.error):
            return counterexample.brief(claim.answer.output) or claim.reason
        return None


def _starts(proofs: FunctionCases, pair: Pair, name: str) -> Iterator[tuple[Failure, str]]:
    """Yield where to reduce from: the guilty pass on its input, then the whole pipeline."""
    attempt, optimiser = proofs.look(pair, name)[0], pair.optimiser
    claim, ran = claim_of(attempt), attempt.ran
    guilty = claim.guilty_pass
    if not (optimiser and guilty) or guilty == BACK_END:
        raise EvidenceError("no pass is known that could be run on a smaller file")
    by_running = ran is not None and bool(ran.difference)
    if by_running and pair.before.symbols[name].local:
        pair = pair.with_exported(name)
    failure = Failure(
        function=name,
        guilty_pass=guilty,
        passes=optimiser.passes,
        error=None if by_running else claim.reason,
        seconds=proofs.seconds,
    )
    cut = functools.partial(optimiser.tool.deep_cut, name=name)
    if word := pair.word_for(guilty, name):
        alone, every = msgspec.structs.replace(failure, passes=word), pair.steps(name)
        if ran and by_running:
            yield alone, cut(optimiser.run_until(pair.before, ran.passes_before)[0])
        for earlier, step in () if by_running else itertools.pairwise(every):
            if step.name == guilty:
                yield alone, earlier.text
    yield failure, cut(pair.before.text)
    yield failure, pair.before.text


def _write_report(holds: SameFailure, result: Path) -> None:
    """Write `report.md`, with what an LLVM bug report asks for."""
    if not (shown := holds.shown_by(result)):
        return
    (pair, example), failure, tools = shown, holds.failure, holds.proofs.run.target.tools
    command = shlex.join(["opt", *holds.optimiser.words, "-S", result.name])
    witness = "Run with no further pass" if failure.error is None else "Alive2 says"
    parts = [
        f"# {failure.guilty_pass} miscompiles @{failure.function}",
        f"With LLVM {tools.llvm.version}, `{command}` turns",
        f"```llvm\n{files.read_text(result).strip()}\n```",
        "into",
        f"```llvm\n{pair.after.text.strip()}\n```",
        f"{witness}:",
        f"```\n{example}\n```",
    ]
    files.write_atomic(result.with_name("report.md"), "\n\n".join(parts) + "\n")


def _reduce(proofs: FunctionCases, pairs: Mapping[str, Pair], job: CaseReduction) -> None:
    proof, start = job.case.proof, job.run.space.new_scratch() / "reduced.ll"
    assert proof is not None
    for failure, text in _starts(proofs, pairs[proof.file], proof.function):
        start.write_bytes(text.encode())
        if (holds := SameFailure(proofs, failure))(start):
            break
    else:
        raise EvidenceError("the failure does not show again in a copy of the original")
    reducer = reducers.for_ir(job.run.target.tools.llvm)
    keeps = f"{failure.guilty_pass} stays wrong on it"
    _write_report(holds, job.shrink(start, holds, reducer, keeps=keeps, about=failure))


def reduce_failures(run: Run, proofs: FunctionCases, pairs: Mapping[str, Pair]) -> None:
    failed = [case for case in run.journal.cases if case.status is Status.FAILED and case.proof]
    case_reduction.each(run, failed, functools.partial(_reduce, proofs, pairs))


def answer(run: Run, about: object, candidate: Path) -> bool:
    return SameFailure(FunctionCases(run), msgspec.convert(about, Failure))(candidate)

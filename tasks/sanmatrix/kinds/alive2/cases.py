"""Turns one function into a case: a proof through the cache, and what a failure keeps."""

from __future__ import annotations

import functools
import json
import shlex
import shutil
import time
from dataclasses import replace
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import Build
from sanmatrix.compile.cache import Built
from sanmatrix.events import Remark
from sanmatrix.kinds.alive2 import controls, suppressions
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.both_sides import Ran, Runner
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.function_proof import Conclusion, FunctionProver
from sanmatrix.kinds.alive2.optimiser import Optimiser, options_in
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.queries import Result
from sanmatrix.kinds.alive2.spec import Alive2Request, Alive2Settings
from sanmatrix.llvm import plugins
from sanmatrix.llvm.tool import IrError, IrTool
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import Proof
from sanmatrix.run.case_files import CaseFiles

Run = CellRun[Alive2Settings, Alive2Request]


def optimiser_of(run: Run) -> Optimiser:
    settings = run.settings
    passes = run.request.passes or settings.passes or f"default<{run.cell.opt}>"
    flags = (placeholders.fill_words(w, run.values) for w in (settings.flags, settings.rustflags))
    return Optimiser(IrTool(run.target.tools, run.space.scratch), passes, options_in(*flags))


class FunctionCases:
    """Makes the case of each function, from a cached conclusion or from `FunctionProver`."""

    def __init__(self, run: Run, ir: IrTool) -> None:
        self._run, settings = run, run.settings
        self._cache, self._space = run.cache, run.space
        tool = AliveTv(
            path=run.alive2.path, scratch=run.space.scratch, memory_mib=settings.memory_mib
        )
        cut_prover = CutProver(tool=tool, ir=ir, unroll=settings.unroll)
        if not controls.takes_lifetimes(cut_prover):
            run.space.emit(
                Remark("this alive-tv cannot read lifetime markers, so they are left out")
            )
            cut_prover = replace(cut_prover, lifetimes=False)
        self.prover = FunctionProver(
            cut_prover=cut_prover,
            runner=Runner(ir, run.target) if settings.run_both else None,
            seconds=run.request.timeout or settings.timeout,
        )

    def control_work(self) -> list[Work]:
        return controls.work(self.prover.cut_prover)

    def _prove(self, pair: Pair, name: str, build: Build) -> Path:
        reached = self.prover.prove(pair, name, build.folder)
        result = reached.result
        unsettled = result.timed_out and result.status is not Status.FAILED
        build.reusable = not unsettled and result.status not in (Status.TIMEOUT, Status.ERROR)
        files.write_json(build.folder / "conclusion.json", msgspec.to_builtins(reached))
        return build.folder / "conclusion.json"

    def _key(self, pair: Pair, name: str) -> list[str]:
        prover, cut_prover = self.prover, self.prover.cut_prover
        settings = (
            prover.seconds,
            cut_prover.unroll,
            cut_prover.tool.memory_mib,
            bool(prover.runner),
        )
        tools = self._run.target.tools
        ours = [str(plugins.for_proofs(tools)), str(plugins.driver(tools))]
        return [pair.digest(name), name, self._run.alive2.identity, *ours, repr(settings)]

    def _rerun(self, file: str, name: str) -> str:
        request = self._run.request
        return self._run.rerun(
            *([file] if request.file else []),
            f"--function={name}",
            *([f"--passes={request.passes}"] if request.passes else []),
        )

    def _replay(self, name: str, result: Result, folder: Path, kept: CaseFiles) -> str:
        """Keep the reproducer that is in `folder`, and return the command that checks it."""
        sides = [
            shutil.copy(folder / f"reproducer.{side}.ll", kept.path("")) for side in ("src", "tgt")
        ]
        arguments = self.prover.cut_prover.tool.arguments(name, result.unroll, result.undef)
        return shlex.join([*arguments, *map(str, sides)])

    def conclusion(self, pair: Pair, name: str) -> tuple[Conclusion, Built]:
        prove = functools.partial(self._prove, pair, name)
        built = self._cache.build(self._key(pair, name), self._space.env, prove)
        return msgspec.convert(json.loads(built.path.read_bytes()), Conclusion), built

    def case(self, file: str, pair: Pair, name: str) -> Case:
        start, verbose = time.monotonic(), self._run.request.verbose
        case_id = f"{file}::{name}"
        proof = Proof(file=file, function=name, pair=files.slug(file))
        try:
            reached, built = self.conclusion(pair, name)
        except IrError as error:
            proof = replace(proof, alive2_output_hash=suppressions.output_hash("error", pair, name))
            return Case(
                id=case_id,
                status=Status.ERROR,
                message="opt failed on it",
                detail=str(error),
                facts=proof,
            )
        result, guilty, status = reached.result, reached.guilty_pass, reached.result.status
        kind = result.reason if status is Status.FAILED else status.value
        kept = CaseFiles(self._space.results, case_id)
        replay = rerun = self._rerun(file, name)
        if status is Status.FAILED and built.path.with_name("reproducer.src.ll").exists():
            replay = self._replay(name, result, built.path.parent, kept)
        ran, (total, proved, local) = reached.ran or Ran(), reached.steps or (None, None, None)
        if ran.difference:
            sides = (
                shutil.copy(built.path.parent / "run" / s, kept.path(""))
                for s in ("source", "target")
            )
            replay = "; ".join(shlex.join([str(side), "show", str(ran.input)]) for side in sides)
        said = [result.reason + (f", blamed on {guilty}" if guilty else "")]
        said += [f"agreed on {ran.agreed} inputs"] if ran.agreed else []
        output = "" if status is Status.VERIFIED and not verbose else result.output
        brief = counterexample(output) if status in (Status.FAILED, Status.ERROR) else ""
        return Case(
            id=case_id,
            status=status,
            seconds=round(time.monotonic() - start, 3),
            message="; ".join(filter(None, said)),
            detail=output if verbose else brief,
            tolerated=status is Status.TIMEOUT,
            caveats=result.caveats,
            replay=replay,
            rerun=rerun,
            files=kept.if_any,
            facts=replace(
                proof,
                changed=reached.changed,
                steps=total,
                steps_proved=proved,
                local_steps_left=local,
                agreed=ran.agreed,
                not_run=ran.obstacle or None,
                reused=built.reused,
                timed_out=result.timed_out,
                guilty_pass=guilty,
                alive2_output=output,
                alive2_output_hash=suppressions.output_hash(kind, pair, name),
            ),
        )


def counterexample(output: str) -> str:
    lines = output.rpartition("doesn't verify!")[2].partition("Summary:")[0].strip().splitlines()
    return "\n".join(lines if len(lines) <= 40 else [*lines[:25], "...", *lines[-14:]])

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
from sanmatrix.cases import controls
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.kinds.alive2 import suppressions
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.checker import Result
from sanmatrix.kinds.alive2.optimiser import Optimiser
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.prover import Conclusion, Prover
from sanmatrix.kinds.alive2.spec import Alive2Request, Alive2Settings
from sanmatrix.llvm.module import Module
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import Proof
from sanmatrix.run.case_files import CaseFiles

Run = CellRun[Alive2Settings, Alive2Request]

_CONTROL = "define i32 @double(i32 %x) {{\n  %twice = {} i32 %x, {}\n  ret i32 %twice\n}}\n"
_CONTROL_SECONDS = 60


def optimiser_of(run: Run) -> Optimiser:
    passes = run.request.passes or run.settings.passes or f"default<{run.cell.opt}>"
    return Optimiser(run.target.tools.llvm, run.space, passes)


class Proofs:
    def __init__(self, run: Run) -> None:
        self._run, settings = run, run.settings
        self._cache, self._space = run.cache, run.space
        self.prover = Prover(
            tool=AliveTv(
                path=run.alive2.path, scratch=run.space.scratch, memory_mib=settings.memory_mib
            ),
            optimiser=optimiser_of(run),
            seconds=run.request.timeout or settings.timeout,
            unroll=settings.unroll,
        )

    def _control(self, name: str, shift: int, wanted: Status) -> Case:
        before, after = Module(_CONTROL.format("mul", 2)), Module(_CONTROL.format("shl", shift))
        prover = replace(self.prover, seconds=_CONTROL_SECONDS)
        pair = Pair(before=before, after=after, ours=False)
        result = prover.prove(pair, "double", self._space.new_scratch()).result
        case = Case(id=name, status=result.status, message=result.reason, detail=result.output)
        return controls.judged_as(case, wanted)

    def control_work(self) -> list[Work]:
        pairs = {
            "control/right-pair": (1, Status.VERIFIED),
            "control/wrong-pair": (2, Status.FAILED),
        }
        return [
            Work(name, functools.partial(self._control, name, *how), control=True)
            for name, how in pairs.items()
        ]

    def _prove(self, pair: Pair, name: str, build: Build) -> Path:
        reached = self.prover.prove(pair, name, build.folder)
        result = reached.result
        unsettled = result.timed_out and result.status is not Status.FAILED
        build.reusable = not unsettled and result.status not in (Status.TIMEOUT, Status.ERROR)
        files.write_json(build.folder / "conclusion.json", msgspec.to_builtins(reached))
        return build.folder / "conclusion.json"

    def _key(self, pair: Pair, name: str) -> list[str]:
        prover = self.prover
        settings = (prover.optimiser.passes, prover.seconds, prover.unroll, prover.tool.memory_mib)
        tools = [self._run.alive2.identity, self._run.target.tools.llvm.identity]
        # Whole modules: a proof also depends on callees' attributes, initialisers and the layout.
        return [pair.digest, name, *tools, repr(settings)]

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
        arguments = self.prover.tool.arguments(name, result.unroll, result.undef)
        return shlex.join([*arguments, *map(str, sides)])

    def case(self, file: str, pair: Pair, name: str) -> Case:
        start, verbose = time.monotonic(), self._run.request.verbose
        case_id = f"{file}::{name}"
        proof = Proof(file=file, function=name, pair=files.slug(file))
        try:
            prove = functools.partial(self._prove, pair, name)
            built = self._cache.build(self._key(pair, name), self._space.env, prove)
        except BuildError as error:
            proof = replace(proof, alive2_output_hash=suppressions.output_hash("error", pair, name))
            return Case(
                id=case_id, status=Status.ERROR, message=str(error), detail=error.tail, facts=proof
            )
        reached = msgspec.convert(json.loads(built.path.read_bytes()), Conclusion)
        result, guilty, status = reached.result, reached.guilty_pass, reached.result.status
        kind = result.reason if status is Status.FAILED else status.value
        after = pair.after.functions.get(name)
        kept = CaseFiles(self._space.results, case_id)
        replay = rerun = self._rerun(file, name)
        if status is Status.FAILED and built.path.with_name("reproducer.src.ll").exists():
            replay = self._replay(name, result, built.path.parent, kept)
        output = "" if status is Status.VERIFIED and not verbose else result.output
        brief = _counterexample(output) if status in (Status.FAILED, Status.ERROR) else ""
        return Case(
            id=case_id,
            status=status,
            seconds=round(time.monotonic() - start, 3),
            message=result.reason + (f", blamed on {guilty}" if guilty else ""),
            detail=output if verbose else brief,
            tolerated=status is Status.TIMEOUT,
            caveats=result.caveats,
            replay=replay,
            rerun=rerun,
            files=kept.if_any,
            facts=replace(
                proof,
                changed=after is None or after.shape != pair.before.functions[name].shape,
                reused=built.reused,
                timed_out=result.timed_out,
                guilty_pass=guilty,
                alive2_output=output,
                alive2_output_hash=suppressions.output_hash(kind, pair, name),
            ),
        )


def _counterexample(output: str) -> str:
    lines = output.rpartition("doesn't verify!")[2].partition("Summary:")[0].strip().splitlines()
    return "\n".join(lines if len(lines) <= 40 else [*lines[:25], "...", *lines[-14:]])

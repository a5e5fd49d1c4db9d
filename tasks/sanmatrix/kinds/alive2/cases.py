"""Turns one function into a case: a run and a proof through the cache, and what a failure keeps."""

from __future__ import annotations

import json
import shlex
import shutil
import textwrap
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec

from sanmatrix import files
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import Build
from sanmatrix.compile.cache import Built
from sanmatrix.events import Remark
from sanmatrix.kinds.alive2 import controls, counterexample, suppressions
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.both_sides import INPUT, PROGRAM, Ran, Runner
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.function_proof import Conclusion, FunctionProver, without_a_proof
from sanmatrix.kinds.alive2.optimiser import Optimiser, for_the_back_end, options_in
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.spec import Alive2Request, Alive2Settings
from sanmatrix.llvm.tool import IrError, IrTool
from sanmatrix.matrix import placeholders
from sanmatrix.native import plugins
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import Proof
from sanmatrix.run.case_files import CaseFiles

Run = CellRun[Alive2Settings, Alive2Request]
# Beside a proof, the part of a function's time for running it.
_FOR_RUNNING = 0.3
_LONGEST_RUN = 10


class _NeedsTime(Exception):
    """A first, short attempt at a proof ran out of time."""


def optimiser_of(run: Run) -> Optimiser:
    settings = run.settings
    passes = run.request.passes or settings.passes or f"default<{run.cell.opt}>"
    flags = (placeholders.fill_words(w, run.values) for w in (settings.flags, settings.rustflags))
    return Optimiser(IrTool(run.target.tools, run.space.scratch), passes, options_in(*flags))


def proves(run: Run) -> bool:
    return run.settings.prove and not run.request.run_only


class FunctionCases:
    """Makes the case of each function: it is run first, and then proved. Both are cached."""

    def __init__(self, run: Run, ir: IrTool) -> None:
        self._run, settings = run, run.settings
        self._cache, self._space = run.cache, run.space
        self.seconds = run.request.timeout or settings.timeout
        self._ran: dict[tuple[Pair, str], tuple[Conclusion, Built]] = {}
        self.runner: Runner | None = None
        self.cut_prover: CutProver | None = None
        if settings.run_both or not proves(run):
            given = placeholders.fill_words(settings.flags, run.values)
            seconds = min(self.seconds * (_FOR_RUNNING if proves(run) else 1), _LONGEST_RUN)
            self.runner = Runner(ir, run.target, for_the_back_end(given), run.request.seed, seconds)
        if proves(run):
            tool = AliveTv(
                path=run.alive2.path, scratch=run.space.scratch, memory_mib=settings.memory_mib
            )
            prover = CutProver(tool=tool, ir=ir, unroll=settings.unroll)
            if not (lifetimes := controls.takes_lifetimes(prover)):
                said = "this alive-tv cannot read lifetime markers, so they are left out"
                run.space.emit(Remark(said))
            self.cut_prover = replace(prover, lifetimes=lifetimes, runner=self.runner)

    def control_work(self) -> list[Work]:
        work = controls.work(replace(self.cut_prover, runner=None)) if self.cut_prover else []
        if self.runner and self._run.target.platform.system == "linux":
            work += controls.run_work(self.runner, self._space.new_scratch(), every=not work)
        return work

    def _cached(
        self, key: object, pair: Pair, name: str, make: Callable[[Build], Conclusion]
    ) -> tuple[Conclusion, Built]:
        def write(build: Build) -> Path:
            files.write_json(build.folder / "conclusion.json", msgspec.to_builtins(make(build)))
            return build.folder / "conclusion.json"

        tools, runner = self._run.target.tools, self.runner
        ours = [str(plugins.for_proofs(tools)), str(plugins.driver(tools))]
        how = runner and [runner.flags, runner.seed, runner.seconds, self._run.cell.opt]
        built = self._cache.build([key, pair.digest(name), name, ours, how], self._space.env, write)
        return msgspec.convert(json.loads(built.path.read_bytes()), Conclusion), built

    def _by_running(self, pair: Pair, name: str) -> tuple[Conclusion, Built]:
        def make(build: Build) -> Conclusion:
            ran = None
            if self.runner and name in pair.after.functions:
                ran = self.runner.run(pair, name, build.folder / "run")
                # What kept it from running may have been a full disk.
                build.reusable = bool(ran.agreed or ran.difference)
            return without_a_proof(pair, name, ran)

        return self._cached("run", pair, name, make)

    def _by_proving(self, pair: Pair, name: str, share: float) -> tuple[Conclusion, Built] | None:
        """None if this `share` of the function's time was not enough for every question."""
        assert self.cut_prover is not None
        prover = replace(self.cut_prover, tool=replace(self.cut_prover.tool, late=[]))

        def make(build: Build) -> Conclusion:
            seconds = self.seconds * share
            whole = FunctionProver(cut_prover=prover, seconds=seconds)
            reached = whole.prove(pair, name, build.folder)
            result = reached.result
            unsettled = result.timed_out and result.status is not Status.FAILED
            build.reusable = not unsettled and result.status not in (Status.TIMEOUT, Status.ERROR)
            if share < 1 and (prover.tool.late or not build.reusable):
                raise _NeedsTime
            return reached

        key = [self._run.alive2.identity, self.seconds, prover.unroll, prover.tool.memory_mib]
        try:
            return self._cached(key, pair, name, make)
        except _NeedsTime:
            return None

    def conclusion(
        self, pair: Pair, name: str, share: float = 1
    ) -> tuple[Conclusion, Built] | None:
        ran = None
        if self.cut_prover is None or (self.runner and name in pair.after.functions):
            ran = self._ran.get((pair, name)) or self._by_running(pair, name)
            self._ran[pair, name] = ran
            if self.cut_prover is None or ran[0].result.status is Status.FAILED:
                return ran
        proved = self._by_proving(pair, name, share)
        return (replace(proved[0], ran=ran[0].ran), proved[1]) if proved and ran else proved

    def _rerun(self, file: str, name: str) -> str:
        request = self._run.request
        return self._run.rerun(
            *([file] if request.file else []),
            f"--function={name}",
            *([f"--passes={request.passes}"] if request.passes else []),
            *(["--run-only"] if request.run_only else []),
            *([f"--seed={request.seed}"] if request.seed != 1 else []),
        )

    def _failure(
        self, name: str, reached: Conclusion, folder: Path, kept: CaseFiles
    ) -> tuple[str, str]:
        """Keep its files from `folder`. Returns its few lines, and the command that shows it."""
        result = reached.result
        if reached.ran and reached.ran.difference:
            words = [shutil.copy(folder / "run" / each, kept.path("")) for each in (PROGRAM, INPUT)]
            shown = textwrap.indent(reached.ran.detail, "  ")
            return f"input:\n{shown}" if shown else "", shlex.join(map(str, words))
        if not (self.cut_prover and (folder / "reproducer.src.ll").exists()):
            return "", ""
        sides = [shutil.copy(folder / f"reproducer.{s}.ll", kept.path("")) for s in ("src", "tgt")]
        kept.write({"alive-tv.txt": result.output.encode()})
        whole = f"alive-tv's text: {files.relative(kept.path('alive-tv.txt'), self._space.root)}"
        arguments = self.cut_prover.tool.arguments(name, result.unroll, result.undef)
        told = f"{counterexample.brief(result.output)}\n{whole}".strip()
        return told, shlex.join([*arguments, *map(str, sides)])

    def case(self, file: str, pair: Pair, name: str, share: float = 1) -> Case | None:
        """None if `share` is less than 1, and the function needs more of its time."""
        start, verbose = time.monotonic(), self._run.request.verbose
        case_id, rerun = f"{file}::{name}", self._rerun(file, name)
        proof = Proof(file=file, function=name, plain=pair.plain.get(name), pair=files.slug(file))
        try:
            concluded = self.conclusion(pair, name, share)
        except IrError as error:
            proof = replace(proof, alive2_output_hash=suppressions.output_hash("error", pair, name))
            failed = Case(id=case_id, status=Status.ERROR, message="opt failed on it", facts=proof)
            return replace(failed, detail=str(error))
        if concluded is None:
            return None
        reached, built = concluded
        result, guilty, status = reached.result, reached.guilty_pass, reached.result.status
        ran, (total, proved, local) = reached.ran or Ran(), reached.steps or (None, None, None)
        kept = CaseFiles(self._space.results, case_id)
        brief, replay = "", ""
        if status is Status.FAILED:
            brief, replay = self._failure(name, reached, built.path.parent, kept)
        said = [result.reason + (f", blamed on {guilty}" if guilty else "")]
        if ran.agreed and not ran.difference:
            said.append(f"agreed on {ran.agreed} inputs, in {ran.reached} of {ran.blocks} blocks")
        elif reached.ran and not ran.difference:
            said.append(f"not run: {ran.obstacle}")
        output = "" if status is Status.VERIFIED and not verbose else result.output
        kind = result.reason if status is Status.FAILED else status.value
        return Case(
            id=case_id,
            status=status,
            seconds=round(time.monotonic() - start, 3),
            message="; ".join(filter(None, said)),
            detail=output if verbose or status is Status.ERROR else brief,
            tolerated=status is Status.TIMEOUT,
            caveats=result.caveats,
            replay=replay or rerun,
            rerun=rerun,
            files=kept.if_any,
            facts=replace(
                proof,
                changed=reached.changed,
                steps=total,
                steps_proved=proved,
                local_steps_left=local,
                agreed=ran.agreed,
                blocks=ran.blocks,
                blocks_reached=ran.reached,
                not_run=None if ran.is_thorough else ran.obstacle or None,
                differs=bool(ran.difference),
                reused=built.reused,
                timed_out=result.timed_out,
                guilty_pass=guilty,
                alive2_output=output,
                alive2_output_hash=suppressions.output_hash(
                    suppressions.BY_RUNNING if ran.difference else kind, pair, name
                ),
            ),
        )

"""Makes a function's attempt: a run and a proof through the cache, and what a failure keeps."""

from __future__ import annotations

import functools
import json
import shlex
import shutil
import textwrap
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec

from sanmatrix import files
from sanmatrix.cell.journal import Work
from sanmatrix.cell.running import CellRun
from sanmatrix.compile.build import Build
from sanmatrix.compile.cache import Built
from sanmatrix.events import Remark
from sanmatrix.facts.extras import Proof
from sanmatrix.judge import proofs
from sanmatrix.judge.attempts import Attempt, BothSides, FunctionAttempt, Proving
from sanmatrix.judge.verdict import Status
from sanmatrix.kinds.alive2 import controls, counterexample
from sanmatrix.kinds.alive2.alive_tv import AliveTv
from sanmatrix.kinds.alive2.both_sides import INPUT, PROGRAM, Fuzzer
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.function_proof import FunctionProver
from sanmatrix.kinds.alive2.optimiser import Optimiser, for_the_back_end, options_in
from sanmatrix.kinds.alive2.pairs import Pair
from sanmatrix.kinds.alive2.spec import Alive2Request, Alive2Settings
from sanmatrix.llvm.tool import IrError, IrTool
from sanmatrix.matrix import placeholders
from sanmatrix.native import plugins
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.stored import suppressions

Run = CellRun[Alive2Settings, Alive2Request]
# Beside a proof, the part of a function's time for running it.
_FOR_RUNNING = 0.3
_LONGEST_RUN = 10
Made = TypeVar("Made")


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
    """Makes the attempt of each function: it is run first, and then proved. Both are cached."""

    def __init__(self, run: Run, ir: IrTool) -> None:
        self._run, settings = run, run.settings
        self._cache, self._space = run.cache, run.space
        self.seconds = run.request.timeout or settings.timeout
        self._ran: dict[tuple[Pair, str], tuple[BothSides, Built]] = {}
        self.runner: Fuzzer | None = None
        self.cut_prover: CutProver | None = None
        if settings.run_both or not proves(run):
            given = placeholders.fill_words(settings.flags, run.values)
            seconds = min(self.seconds * (_FOR_RUNNING if proves(run) else 1), _LONGEST_RUN)
            self.runner = Fuzzer(ir, run.target, for_the_back_end(given), run.request.seed, seconds)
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
        self, key: object, pair: Pair, name: str, form: type[Made], make: Callable[[Build], Made]
    ) -> tuple[Made, Built]:
        def write(build: Build) -> Path:
            files.write_json(build.folder / "conclusion.json", msgspec.to_builtins(make(build)))
            return build.folder / "conclusion.json"

        tools, runner = self._run.target.tools, self.runner
        ours = [str(plugins.for_proofs(tools)), str(plugins.driver(tools))]
        how = runner and [runner.flags, runner.seed, runner.seconds, self._run.cell.opt]
        built = self._cache.build([key, pair.digest(name), name, ours, how], self._space.env, write)
        return msgspec.convert(json.loads(built.path.read_bytes()), form), built

    def _by_running(self, runner: Fuzzer, pair: Pair, name: str) -> tuple[BothSides, Built]:
        def make(build: Build) -> BothSides:
            ran = runner.run(pair, name, build.folder / "run")
            # What kept it from running may have been a full disk.
            build.reusable = bool(ran.agreed or ran.difference)
            return replace(ran, changed=pair.changes(name))

        if (pair, name) not in self._ran:
            self._ran[pair, name] = self._cached("run", pair, name, BothSides, make)
        return self._ran[pair, name]

    def _by_proving(self, pair: Pair, name: str, share: float) -> tuple[Proving, Built] | None:
        """None if this `share` of the function's time was not enough for every question."""
        assert self.cut_prover is not None
        prover = replace(self.cut_prover, tool=replace(self.cut_prover.tool, late=[]))

        def make(build: Build) -> Proving:
            seconds = self.seconds * share
            whole = FunctionProver(cut_prover=prover, seconds=seconds)
            reached = whole.prove(pair, name, build.folder)
            result = proofs.of_proving(reached)
            unsettled = result.timed_out and result.status is not Status.FAILED
            build.reusable = not unsettled and result.status not in (Status.TIMEOUT, Status.ERROR)
            if share < 1 and (prover.tool.late or not build.reusable):
                raise _NeedsTime
            return reached

        key = [self._run.alive2.identity, self.seconds, prover.unroll, prover.tool.memory_mib]
        try:
            return self._cached(key, pair, name, Proving, make)
        except _NeedsTime:
            return None

    def look(
        self, pair: Pair, name: str, share: float = 1
    ) -> tuple[FunctionAttempt, Built | None] | None:
        """Return what running and proving show, with the last build. None if it needs more time."""
        attempt, built = (
            FunctionAttempt(gone=name not in pair.after.functions, needed=pair.why_needed(name)),
            None,
        )
        if self.runner and not attempt.gone:
            ran, built = self._by_running(self.runner, pair, name)
            attempt = replace(attempt, ran=ran)
        if attempt.needed or (attempt.ran and attempt.ran.difference) or not self.cut_prover:
            return attempt, built
        proved = self._by_proving(pair, name, share)
        return proved and (replace(attempt, proving=proved[0]), proved[1])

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
        self, name: str, reached: FunctionAttempt, folder: Path, kept: CaseFiles
    ) -> tuple[str, str]:
        """Keep its files from `folder`. Returns its few lines, and the command that shows it."""
        result = proofs.claim_of(reached).answer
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

    def attempt(self, file: str, pair: Pair, name: str, share: float = 1) -> Attempt | None:
        """None if `share` is less than 1, and the function needs more of its time."""
        start, kept = time.monotonic(), CaseFiles(self._space.results, f"{file}::{name}")
        try:
            if (looked := self.look(pair, name, share)) is None:
                return None
        except IrError as error:
            looked = FunctionAttempt(obstacle="opt failed on it", example=str(error)), None
        (attempt, built), replay = looked, None
        if built and proofs.claim_of(attempt).answer.refutes:
            example, replay = self._failure(name, attempt, built.path.parent, kept)
            attempt = replace(attempt, example=example)
        proof = Proof(
            file=file,
            function=name,
            plain=pair.plain.get(name),
            pair=files.slug(file),
            changed=(attempt.proving or attempt.ran or Proving()).changed,
            reused=bool(built and built.reused),
        )
        return replace(
            attempt,
            id=f"{file}::{name}",
            seconds=time.monotonic() - start,
            proof=proof,
            verbose=self._run.request.verbose,
            subject_for=functools.partial(suppressions.subject, (pair.before, pair.after), name),
            entry_for=functools.partial(suppressions.entry, file, name),
            replay=replay,
            rerun=self._rerun(file, name),
            files=kept.if_any,
        )

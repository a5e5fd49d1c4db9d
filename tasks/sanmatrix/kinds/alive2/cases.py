"""Makes a function's attempt: a run and a proof through the cache, and what a failure keeps."""

from __future__ import annotations

import functools
import json
import re
import shlex
import shutil
import textwrap
import time
from collections.abc import Callable, Sequence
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
from sanmatrix.kinds.alive2 import alive_tv, caveats, controls, counterexample
from sanmatrix.kinds.alive2.both_sides import INPUT, PROGRAM, Fuzzer
from sanmatrix.kinds.alive2.cut_proof import CutProver
from sanmatrix.kinds.alive2.function_proof import FunctionProver
from sanmatrix.kinds.alive2.pairs import Optimiser, Pair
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


class NeedsTime(Exception):
    """A first, short attempt at a proof ran out of time."""


def options_in(flags: Sequence[str], rustflags: Sequence[str]) -> list[str]:
    """Return the options for LLVM among the flags, which our `opt` is to get."""
    words = [flag for flag in flags if flag != "-Xclang"]
    found = [word for before, word in zip(["", *words], words, strict=False) if before == "-mllvm"]
    found += [word.removeprefix("-mllvm=") for word in words if word.startswith("-mllvm=")]
    rusts = (re.fullmatch(r"(?:-C|--codegen=)?llvm[-_]args=(.*)", flag) for flag in rustflags)
    return found + [word for each in rusts if each for word in each[1].split()]


def for_the_back_end(flags: Sequence[str]) -> list[str]:
    """Return the flags that choose a processor, and the options for LLVM that load no pass."""
    to_llvm = (each for each in options_in(flags, ()) if "-load-pass-plugin" not in each)
    own = [flag for flag in flags if flag.startswith("-m") and not flag.startswith("-mllvm")]
    return [*own, *(f"-mllvm={each}" for each in to_llvm)]


def optimiser_of(run: Run) -> Optimiser:
    settings = run.settings
    passes = run.request.passes or settings.passes or f"default<{run.cell.opt}>"
    flags = (placeholders.fill_words(w, run.values) for w in (settings.flags, settings.rustflags))
    return Optimiser(IrTool(run.target.tools, run.space.scratch), passes, options_in(*flags))


class FunctionCases:
    """Makes the attempt of each function: it is run first, and then proved. Both are cached."""

    def __init__(self, run: Run) -> None:
        self.run, settings, ir = run, run.settings, optimiser_of(run).tool
        proves = settings.prove and not run.request.run_only
        self.seconds = run.request.timeout or settings.timeout
        self._ran: dict[tuple[Pair, str], tuple[BothSides, Built]] = {}
        self.runner: Fuzzer | None = None
        self.cut_prover: CutProver | None = None
        if settings.run_both or not proves:
            given = placeholders.fill_words(settings.flags, run.values)
            seconds = min(self.seconds * (_FOR_RUNNING if proves else 1), _LONGEST_RUN)
            self.runner = Fuzzer(ir, run.target, for_the_back_end(given), run.request.seed, seconds)
        if proves:
            tool = alive_tv.AliveTv(
                path=run.alive2.path, scratch=run.space.scratch, memory_mib=settings.memory_mib
            )
            prover = CutProver(tool=tool, ir=ir, unroll=settings.unroll)
            if not (lifetimes := controls.takes_lifetimes(prover)):
                said = "this alive-tv cannot read lifetime markers, so they are left out"
                run.space.emit(Remark(said))
            self.cut_prover = replace(prover, lifetimes=lifetimes)

    def control_work(self) -> list[Work]:
        work = controls.work(self.cut_prover) if self.cut_prover else []
        if self.runner and self.run.target.platform.system == "linux":
            work += controls.run_work(self.runner, self.run.space.new_scratch(), every=not work)
        return work

    def _cached(
        self, key: object, pair: Pair, name: str, form: type[Made], make: Callable[[Build], Made]
    ) -> tuple[Made, Built]:
        def write(build: Build) -> Path:
            files.write_json(build.folder / "conclusion.json", msgspec.to_builtins(make(build)))
            return build.folder / "conclusion.json"

        tools, runner = self.run.target.tools, self.runner
        ours = [str(plugins.for_proofs(tools)), str(plugins.driver(tools))]
        how = runner and [runner.flags, runner.seed, runner.seconds, self.run.cell.opt]
        whole_key = [key, pair.digest(name), name, ours, how]
        built = self.run.cache.build(whole_key, self.run.space.env, write)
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

    def _by_proving(self, pair: Pair, name: str, share: float) -> tuple[Proving, Built]:
        assert self.cut_prover is not None
        prover = replace(self.cut_prover, tool=replace(self.cut_prover.tool, late=[]))

        def make(build: Build) -> Proving:
            reached = FunctionProver(prover, pair).prove(name, self.seconds * share)
            result = proofs.of_proving(reached)
            unsettled = result.timed_out and result.status is not Status.FAILED
            build.reusable = not unsettled and result.status not in (Status.TIMEOUT, Status.ERROR)
            if share < 1 and (prover.tool.late or not build.reusable):
                raise NeedsTime
            return reached

        limits = [self.seconds, prover.unroll, prover.tool.memory_mib]
        return self._cached(["proof", self.run.alive2.identity, *limits], pair, name, Proving, make)

    def look(self, pair: Pair, name: str, share: float = 1) -> tuple[FunctionAttempt, Built | None]:
        """Return what running and proving show, with the last build."""
        gone, needed = name not in pair.after.functions, pair.why_needed(name)
        ran = proving = built = None
        if self.runner and not gone:
            ran, built = self._by_running(self.runner, pair, name)
        if self.cut_prover and not (needed or (ran and ran.difference)):
            proving, built = self._by_proving(pair, name, share)
        return FunctionAttempt(gone=gone, needed=needed, ran=ran, proving=proving), built

    def _rerun(self, file: str, name: str) -> str:
        request = self.run.request
        return self.run.rerun(
            *([file] if request.file else []),
            f"--function={name}",
            *([f"--passes={request.passes}"] if request.passes else []),
            *(["--run-only"] if request.run_only else []),
            *([f"--seed={request.seed}"] if request.seed != 1 else []),
        )

    def _reproducer(self, name: str, claim: proofs.Claim, kept: CaseFiles) -> tuple[str, str]:
        """Keep a counterexample's files. Returns its few lines, and the command that shows it."""
        answer, guilty = claim.answer, claim.guilty_pass
        options = alive_tv.options(name, answer.unroll, answer.undef)
        source, target = kept.path("reproducer.src.ll"), kept.path("reproducer.tgt.ll")
        about = f"The input of {guilty}." if guilty else "The function before optimisation."
        command = shlex.join(["alive-tv", *options, source.name, target.name])
        head = textwrap.indent(f"{about}\n{command}\n", "; ")
        files.write_atomic(source, head + answer.sides[0])
        files.write_atomic(target, answer.sides[1])
        files.write_atomic(output := kept.path("alive-tv.txt"), answer.output)
        whole = f"alive-tv's text: {files.relative(output, self.run.space.root)}"
        replay = shlex.join(map(str, [self.run.alive2.path, *options, source, target]))
        return f"{counterexample.brief(answer.output)}\n{whole}".strip(), replay

    def attempt(self, file: str, pair: Pair, name: str, share: float = 1) -> Attempt:
        """Check one function. Raises `NeedsTime` if its `share` of the time is too little."""
        start, kept = time.monotonic(), CaseFiles(self.run.space.results, f"{file}::{name}")
        try:
            attempt, built = self.look(pair, name, share)
        except IrError as error:
            attempt, built = FunctionAttempt(obstacle="opt failed on it", example=str(error)), None
        example, replay = attempt.example, None
        if built and attempt.ran and attempt.ran.difference:
            left = (built.path.parent / "run" / each for each in (PROGRAM, INPUT))
            replay = shlex.join(str(shutil.copy(each, kept.path(""))) for each in left)
            shown = textwrap.indent(attempt.ran.detail, "  ")
            example = f"input:\n{shown}" if shown else ""
        elif (claim := proofs.claim_of(attempt)).answer.refutes:
            example, replay = self._reproducer(name, claim, kept)
        used = pair.used(name, declared=False)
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
            verbose=self.run.request.verbose,
            subject_for=functools.partial(suppressions.subject, (pair.before, pair.after), name),
            context=files.digest(used) if used else "",
            other_data=bool(caveats.changed_globals(pair.before, pair.after, dict(used))),
            entry_for=functools.partial(suppressions.entry, file, name),
            example=example,
            replay=replay,
            rerun=self._rerun(file, name),
            files=kept.if_any,
        )

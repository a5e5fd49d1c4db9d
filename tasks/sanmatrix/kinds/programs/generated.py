"""Checks the programs of a generator, and keeps only as much of them as a record needs."""

from __future__ import annotations

import collections
import itertools
import secrets
import shutil
import time
from collections.abc import Iterator
from concurrent import futures
from dataclasses import replace

from sanmatrix import files, process
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Checked
from sanmatrix.compile.build import BUILD_TIMEOUT, Build, BuildError
from sanmatrix.errors import EvidenceError
from sanmatrix.events import Remark
from sanmatrix.evidence.inventory import Inventory
from sanmatrix.harness import comparison
from sanmatrix.harness.comparison import Reference
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.kinds.programs.spec import Generate, ProgramsRequest, ProgramsSettings
from sanmatrix.matrix import placeholders
from sanmatrix.records import Case, Shard, Status
from sanmatrix.run.case_files import CaseFiles

# Further programs without a fault are only counted.
_LISTED = 500
_REJECTED, _ENDLESS = "rejected by the compiler", "without an end"


def _bugs(case: Case) -> list[object]:
    """A finding in a program's own code is another in each program, and so counts by its kind."""
    found = [f.kind if f.file == case.id else f.identity for f in case.findings if not f.known]
    return [*found] or [(case.status, case.message if case.broke_down else None)]


def _outline(inventory: Inventory) -> str:
    """All of it that could be a gap."""
    units = {replace(unit, name="", aliases=()) for unit in inventory.units}
    processes = {
        (p.sanitized, p.witnessed, p.confined, p.checked_leaks, p.own_malloc, p.hooks)
        for _, p in inventory.processes
    }
    rules = {rule for counts in inventory.suppressed for rule in counts}
    return files.digest([sorted(map(repr, each)) for each in (units, processes, rules)])


class Generated:
    def __init__(
        self,
        run: CellRun[ProgramsSettings, ProgramsRequest],
        how: Generate,
        harness: Harness,
        reference: Reference | None,
    ) -> None:
        self._run, self._how, self._harness, self._reference = run, how, harness, reference
        self._first = run.request.seed or 1 + secrets.randbelow(1 << 30)
        self._counts: collections.Counter[str] = collections.Counter()
        # The size and the case of each bug's smallest program, and how many programs have it.
        self._smallest: dict[object, tuple[int, Case]] = {}
        self._hits: collections.Counter[object] = collections.Counter()
        self._outlines: set[str] = set()
        run.journal(Remark(f"the first seed is {self._first}; `--seed {self._first}` repeats this"))

    def _seeds(self) -> Iterator[int]:
        request, how = self._run.request, self._how
        shard, limit = request.shard or Shard(1, 1), request.programs or how.count
        end = time.monotonic() + how.seconds if how.seconds and not request.programs else None
        for seed in itertools.count(self._first + shard.index - 1, shard.total):
            if (limit and seed - self._first >= limit) or (end and time.monotonic() > end):
                return
            yield seed

    def program(self, seed: int | None = None) -> Program:
        """Without a seed, one that shows which front end is needed."""
        space, seed = self._run.space, seed or self._first
        path = space.results / "generated" / f"{seed}{self._how.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        values = {**self._harness.front_ends.config.values, "seed": str(seed), "out": str(path)}
        build = Build(space.scratch, space.root, self._harness.front_ends.config.env)
        try:
            argv = placeholders.fill_words(self._how.command, values)
            printed = build.run(argv, timeout=BUILD_TIMEOUT, stdout_is_output=True).stdout
        except BuildError as error:
            raise EvidenceError(f"the generator, at seed {seed}: {error}\n{error.tail}") from None
        if "out" not in placeholders.names(self._how.command):
            path.write_bytes(printed)
        if not (path.is_file() and path.stat().st_size):
            raise EvidenceError(f"the generator wrote no program for the seed {seed}.")
        program = self._harness.program(files.relative(path, space.root))
        alone = ("--seed", str(seed), "--programs", "1")
        return replace(program, narrowing=alone, transient=True, repeat=self._run.request.repeat)

    def _check(self, seed: int) -> tuple[Checked, str | None]:
        """With the reason why it is passed over, if it is."""
        program, other = self.program(seed), self._reference
        harness = self._harness
        done = comparison.check(harness, other, program) if other else harness.check(program)
        comparison.discard(done.product)
        case = done.case
        # An optimiser may make anything of an endless loop.
        if case.is_red and case.facts and not case.findings and self._run.settings.compared_with:
            ends = comparison.ends(other, case.id) if other else case.status is not Status.TIMEOUT
            return done, None if ends else _ENDLESS
        return done, _REJECTED if done.rejected and case.status is Status.BUILD_ERROR else None

    def _forget(self, case: Case) -> None:
        space = self._run.space
        (space.root / case.id).unlink(missing_ok=True)
        shutil.rmtree(CaseFiles(space.results, case.id).folder, ignore_errors=True)

    def _take(self, done: Checked, passed_over: str | None) -> None:
        case, journal = done.case, self._run.journal
        self._counts[passed_over or ("failed" if case.is_red else str(case.status))] += 1
        if not passed_over and (outline := _outline(done.inventory)) not in self._outlines:
            self._outlines.add(outline)
            journal.take(done.inventory)
        if passed_over or not case.is_red:
            if not passed_over and self._counts[str(case.status)] <= _LISTED:
                journal.add(replace(case, files=None, replay=case.rerun))
            self._forget(case)
            return
        size, losers = (self._run.space.root / case.id).stat().st_size, [case]
        for bug in _bugs(case):
            self._hits[bug] += 1
            if bug not in self._smallest or size < self._smallest[bug][0]:
                losers += [self._smallest[bug][1]] if bug in self._smallest else []
                self._smallest[bug] = size, case
        kept = {each.id for _, each in self._smallest.values()}
        for each in (each for each in losers if each.id not in kept):
            self._forget(each)

    def check_all(self) -> None:
        request, seeds = self._run.request, self._seeds()
        running: set[futures.Future[tuple[Checked, str | None]]] = set()
        with futures.ThreadPoolExecutor(request.jobs) as pool:
            try:
                while True:
                    free = 0 if request.fail_fast and self._hits else request.jobs - len(running)
                    running |= {pool.submit(self._check, s) for s in itertools.islice(seeds, free)}
                    if not running:
                        break
                    done, running = futures.wait(running, 0.5, futures.FIRST_COMPLETED)
                    for each in done:
                        self._take(*each.result())
            except BaseException:
                with process.stopped():
                    futures.wait(running)
                raise
            finally:
                self._record()
        total = self._counts.total()
        if 2 * (passed_over := self._counts[_REJECTED] + self._counts[_ENDLESS]) > total:
            raise EvidenceError(
                f"{passed_over} of the {total} generated programs were passed over, so too few "
                "remain. Does the task have the flags and the `timeout` that they need?"
            )

    def _record(self) -> None:
        journal, counts = self._run.journal, self._counts
        for case in {each.id: each for _, each in self._smallest.values()}.values():
            if (hits := max(self._hits[bug] for bug in _bugs(case))) > 1:
                case = replace(case, caveats=(*case.caveats, f"the smallest of {hits} programs"))
            journal.add(case)
        told = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
        journal(Remark(f"{counts.total()} programs were generated: {told or 'none ended'}"))

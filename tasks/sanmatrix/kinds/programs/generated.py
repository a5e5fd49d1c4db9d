"""Checks the programs of a generator, and keeps only as much of them as a record needs."""

from __future__ import annotations

import collections
import functools
import itertools
import secrets
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cell import checking
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.running import CellRun
from sanmatrix.compile.build import Build, BuildError
from sanmatrix.errors import EvidenceError
from sanmatrix.events import Remark
from sanmatrix.facts import Shard
from sanmatrix.facts.gaps import GapKind, Unchecked
from sanmatrix.judge import programs
from sanmatrix.judge.attempts import Attempt, Generation, ProgramAttempt
from sanmatrix.judge.inventory import Inventory, outline
from sanmatrix.judge.verdict import Case, Status
from sanmatrix.kinds.programs.spec import Generate, ProgramsRequest, ProgramsSettings
from sanmatrix.matrix import placeholders
from sanmatrix.process import Ending, schedule
from sanmatrix.run.case_files import CaseFiles

# Further programs without a fault are only counted.
_LISTED = 500


def _bugs(case: Case) -> list[object]:
    """Return what tells a case's bugs apart. One in its own code counts by its kind."""
    found = [f.kind if f.file == case.id else f.identity for f in case.findings if not f.known]
    return [*found] or [(case.status, case.message if case.broke_down else None)]


def _outline(inventory: Inventory) -> str:
    """Return a hash of the facts in an inventory that decide its gaps."""
    units = {replace(unit, name="", aliases=()) for unit in inventory.units}
    processes = {outline(each) for _, each in inventory.processes}
    rules = {rule for counts in inventory.suppressed for rule in counts}
    return files.digest([sorted(map(repr, each)) for each in (units, processes, rules)])


class Generated:
    def __init__(
        self,
        run: CellRun[ProgramsSettings, ProgramsRequest],
        how: Generate,
        harness: Harness,
    ) -> None:
        self._run, self._how, self._harness = run, how, harness
        self._first = run.request.seed or 1 + secrets.randbelow(1 << 30)
        self._counts: collections.Counter[str] = collections.Counter()
        # The size and the attempt of each bug's smallest program, and how many programs have it.
        self._smallest: dict[object, tuple[int, Attempt]] = {}
        self._hits: collections.Counter[object] = collections.Counter()
        self._outlines: set[str] = set()
        self._passed_over = self._telling = 0
        self._folder = run.space.results / "generated"
        self._kept = {} if run.request.programs else self._of_earlier_runs()
        run.journal(Remark(f"the first seed is {self._first}; `--seed {self._first}` repeats this"))

    def _of_earlier_runs(self) -> dict[int, Path]:
        """Return this shard's part of the programs that failed in earlier runs, by seed."""
        run, cell = self._run, globs.escape(self._run.cell.name)
        records = (f"partial/{cell}", f"results/{cell}", f"results/{cell}.shard-*")
        found = (
            f for each in records for f in run.space.folders.output.glob(f"{each}/generated/*")
        )
        names = {path.name.removesuffix(self._how.suffix): path for path in found}
        seeds = {int(name): path for name, path in sorted(names.items()) if name.isdecimal()}
        shard = run.request.shard or Shard(1, 1)
        own = {n for n in seeds if (self._folder / seeds[n].name).exists()}
        return {n: seeds[n] for n in seeds if n in own or n % shard.total == shard.index - 1}

    def _seeds(self) -> Iterator[int]:
        yield from self._kept
        request, how = self._run.request, self._how
        shard, limit = request.shard or Shard(1, 1), request.programs or how.count
        end = time.monotonic() + how.seconds if how.seconds and not request.programs else None
        for seed in itertools.count(self._first + shard.index - 1, shard.total):
            over = (limit and seed - self._first >= limit) or (end and time.monotonic() > end)
            if over or (request.fail_fast and self._hits):
                return
            if seed not in self._kept:
                yield seed

    def program(self, seed: int | None = None) -> Program:
        """Generate a program. Without a seed, it only shows which front end is needed."""
        seed = seed or self._first
        path = self._folder / f"{seed}{self._how.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if seed in self._kept:
            path.write_bytes(self._kept[seed].read_bytes())
        else:
            self._generate(seed, path)
        program = self._harness.program(files.relative(path, self._run.space.root))
        alone = ("--seed", str(seed), "--programs", "1")
        return replace(program, narrowing=alone, transient=True, repeat=self._run.request.repeat)

    def _generate(self, seed: int, path: Path) -> None:
        space, config = self._run.space, self._harness.front_ends.config
        values = {**config.values, "seed": str(seed), "out": str(path)}
        build = Build(space.scratch, space.root, config.env)
        path.unlink(missing_ok=True)
        try:
            argv = placeholders.fill_words(self._how.command, values)
            printed = build.run(argv, stdout_is_output=True).stdout
        except BuildError as error:
            raise EvidenceError(f"the generator, at seed {seed}: {error}\n{error.tail}") from None
        if "out" not in placeholders.names(self._how.command):
            path.write_bytes(printed)
        if not (path.is_file() and path.stat().st_size):
            path.unlink(missing_ok=True)
            raise EvidenceError(f"the generator wrote no program for the seed {seed}.")

    def _check(self, seed: int) -> tuple[Attempt, Case, str | None]:
        """Return the attempt, its case, and the reason why it is passed over, if it is."""
        harness = self._harness
        case = harness.judged(attempt := checking.check(harness, self.program(seed)))

        def there() -> Ending | None:
            if not (other := harness.other):
                hung = self._run.settings.compared_with and case.status is Status.TIMEOUT
                return Ending.TIMEOUT if hung else None
            try:
                built = other.build(program := other.program(case.id))
            except BuildError:
                return None
            ending = other.observe(replace(program, product=built)).finished.ending
            built.discard()
            return ending

        return attempt, case, programs.passed_over(attempt, case, there)

    def _forget(self, case: Attempt) -> None:
        space = self._run.space
        (space.root / case.id).unlink(missing_ok=True)
        shutil.rmtree(CaseFiles(space.results, case.id).folder, ignore_errors=True)

    def _take(self, done: tuple[Attempt, Case, str | None]) -> None:
        (attempt, case, passed_over), journal = done, self._run.journal
        self._counts[passed_over or ("failed" if case.is_red else str(case.status))] += 1
        self._passed_over += bool(passed_over)
        self._telling += not passed_over and (case.shows_something or case.is_red)
        if passed_over and isinstance(attempt, ProgramAttempt):
            for gap in programs.unexplained(attempt):
                journal(replace(gap, place="a generated program"))
        inventory = journal.weigh(attempt).inventory
        attempt = replace(attempt, inventory=Inventory())
        if not passed_over and (shape := _outline(inventory)) not in self._outlines:
            self._outlines.add(shape)
            journal.add(Attempt(inventory=inventory))
        if passed_over and int(Path(case.id).name.partition(".")[0]) in self._kept:
            what = (
                f"it failed in an earlier run, and is now {passed_over}. Delete it if that is right"
            )
            journal(Unchecked(GapKind.NOT_RUN, what, case.id))
            return
        if passed_over or not case.is_red:
            if not passed_over and self._counts[str(case.status)] <= _LISTED:
                journal.add(replace(attempt, files=None, replay=None))
            self._forget(attempt)
            return
        size, losers = (self._run.space.root / case.id).stat().st_size, [attempt]
        for bug in _bugs(case):
            self._hits[bug] += 1
            if bug not in self._smallest or size < self._smallest[bug][0]:
                losers += [self._smallest[bug][1]] if bug in self._smallest else []
                self._smallest[bug] = size, attempt
        kept = {each.id for _, each in self._smallest.values()}
        for each in (each for each in losers if each.id not in kept):
            self._forget(each)

    def check_all(self) -> None:
        journal, counts = self._run.journal, self._counts
        # The sample may be another shard's, and a later run would take it for one that failed.
        if self._first not in self._kept:
            (self._folder / f"{self._first}{self._how.suffix}").unlink(missing_ok=True)
        try:
            work = (functools.partial(self._check, seed) for seed in self._seeds())
            schedule.run_all(work, self._run.request.jobs, self._take)
        finally:
            for attempt in {each.id: each for _, each in self._smallest.values()}.values():
                hits = max(self._hits[bug] for bug in _bugs(self._harness.judged(attempt)))
                more = [f"the smallest of {hits} programs"] if hits > 1 else []
                journal.add(replace(attempt, caveats=(*attempt.caveats, *more)))
            told = ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))
            journal(Remark(f"{counts.total()} programs were generated: {told or 'none ended'}"))
        journal.add(
            Generation(made=counts.total(), passed_over=self._passed_over, telling=self._telling)
        )

"""The one predicate for "this file still has that bug"."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix.compile.build import BuildError
from sanmatrix.errors import EvidenceError, SanmatrixError, StoppedError
from sanmatrix.harness.bench import Bench, Variant
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Case
from sanmatrix.reports import causes, problems
from sanmatrix.run.launch import Observation

# No sanitizer reports these in C, and a reducer is quick to add them.
_NO_NEW_BUGS = ("-Werror=uninitialized", "-Werror=return-type", "-Werror=format")


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How two levels differ: the exit code of each, and the first line that is not the same."""

    level: str
    codes: tuple[int, int]
    lines: tuple[str | None, str | None]


@dataclass(frozen=True, kw_only=True)
class Bug:
    """A finding's kind and function, or else a difference."""

    kind: str | None = None
    function: str | None = None
    difference: Difference | None = None
    # For a difference, the kinds that each sanitizer found in the original. No other may come.
    undefined: dict[str, tuple[str, ...]] | None = None
    # A candidate that runs for longer than this has become an endless loop.
    seconds: float

    def __str__(self) -> str:
        if self.difference:
            return f"the same difference from {self.difference.level}"
        return f"{self.kind} in {self.function or 'an unnamed function'}"


def _difference(level: str, ours: Finished, theirs: Finished) -> Difference | None:
    if {ours.ending, theirs.ending} != {Ending.EXITED}:
        return None
    sides = (done.stdout.decode("latin-1").splitlines(keepends=True) for done in (ours, theirs))
    lines = next((pair for pair in itertools.zip_longest(*sides) if pair[0] != pair[1]), None)
    if lines is None and ours.code == theirs.code:
        return None
    mine, other = lines or (None, None)
    return Difference(level=level, codes=(ours.code, theirs.code), lines=(mine, other))


def _patience(seen: Observation) -> float:
    return max(1.0, 5 * seen.finished.seconds)


def of(bench: Bench, case: Case, level: str) -> Bug:
    """The bug of a failing case. `level` is the one to compare it with, if it has no finding."""
    own = bench.variant()
    seen = own.run(own.build()).seen
    if found := problems.unexpected(case):
        gravest = min(found, key=causes.gravity_of)
        return Bug(kind=gravest.kind, function=gravest.function, seconds=_patience(seen))
    other = bench.variant(level)
    reference = other.run(other.build()).seen
    if not (difference := _difference(level, seen.finished, reference.finished)):
        raise EvidenceError(
            f"it has no finding, and no exit code or output that differs from that at {level}"
        )
    undefined, seconds = {}, _patience(reference)
    for sanitizer in ("asan+ubsan", "msan"):
        try:
            checked = bench.variant("O0", sanitizer)
            seen = checked.run(checked.build()).seen
        except SanmatrixError as error:
            # MSan cannot check every language, or run on every system.
            if sanitizer != "msan" or isinstance(error, StoppedError):
                raise
            continue
        undefined[sanitizer] = tuple(sorted({finding.kind for finding in seen.findings}))
        seconds = max(seconds, _patience(seen))
    return Bug(difference=difference, undefined=undefined, seconds=seconds)


@dataclass(frozen=True)
class SameBug:
    bench: Bench
    bug: Bug
    # Whether the candidates are the IR that the program's compiler generated.
    generated: bool = False

    def __call__(self, candidate: Path) -> bool:
        try:
            if self.bug.difference:
                return self._differs(candidate, self.bug.difference)
            (seen,) = self._runs(self.bench.variant(), candidate)
        except BuildError:
            return False
        wanted = self.bug.kind, self.bug.function
        return any((f.kind, f.function) == wanted and not f.known for f in seen.findings)

    def _runs(
        self, variant: Variant, candidate: Path, times: int = 1, flags: Sequence[str] = ()
    ) -> list[Observation]:
        built = variant.build(candidate, generated=self.generated, flags=flags)
        try:
            return [variant.run(built, self.bug.seconds).seen for _ in range(times)]
        finally:
            shutil.rmtree(built.path.parent, ignore_errors=True)

    def _differs(self, candidate: Path, wanted: Difference) -> bool:
        """Twice, since a program that prints an address differs from itself too."""
        bench, undefined = self.bench, self.bug.undefined or {}
        flags = () if any(undefined.values()) else _NO_NEW_BUGS
        theirs = self._runs(bench.variant(wanted.level), candidate, 2, flags)
        if theirs[0].finished.code != wanted.codes[1]:
            return False
        ours = self._runs(bench.variant(), candidate, 2)
        for one, other in zip(ours, theirs, strict=True):
            if _difference(wanted.level, one.finished, other.finished) != wanted:
                return False
        for sanitizer, kinds in undefined.items():
            (seen,) = self._runs(bench.variant("O0", sanitizer), candidate)
            unchecked = seen.failures or seen.finished.ending is not Ending.EXITED
            if unchecked or any(finding.kind not in kinds for finding in seen.findings):
                return False
        return True

"""The one predicate for "this file still has that bug"."""

from __future__ import annotations

import contextlib
import itertools
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix.compile.build import BuildError
from sanmatrix.diagnose.variants import Variant, Variants
from sanmatrix.errors import EvidenceError, SanmatrixError, StoppedError
from sanmatrix.facts import Finding
from sanmatrix.judge.verdict import Case
from sanmatrix.matrix import axes
from sanmatrix.matrix.axes import Point
from sanmatrix.process import Ending, Finished
from sanmatrix.run.launch import Observation
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import FOR_BUGS, FOR_VALUES, SANITIZERS


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How a program differs from itself at `point`: both exit codes, and the first such line."""

    point: dict[str, str | int]
    codes: tuple[int, int]
    lines: tuple[str | None, str | None]


@dataclass(frozen=True, kw_only=True)
class Bug:
    """A finding's kind and function, or else a difference."""

    kind: str | None = None
    function: str | None = None
    in_compiler: bool = False
    difference: Difference | None = None
    # For a difference, the kinds that each sanitizer found in the original. No other may come.
    undefined: dict[str, tuple[str, ...]] | None = None
    # A candidate that runs for longer than this has become an endless loop.
    seconds: float = 0

    def __str__(self) -> str:
        if self.difference:
            return f"the same difference from {axes.spelled(self.difference.point)}"
        return f"{self.kind} in {self.function or 'an unnamed function'}"


def _difference(point: Point, ours: Finished, theirs: Finished) -> Difference | None:
    if {ours.ending, theirs.ending} != {Ending.EXITED}:
        return None
    sides = (done.stdout.decode("latin-1").splitlines(keepends=True) for done in (ours, theirs))
    lines = next((pair for pair in itertools.zip_longest(*sides) if pair[0] != pair[1]), None)
    if lines is None and ours.code == theirs.code:
        return None
    mine, other = lines or (None, None)
    return Difference(point=dict(point), codes=(ours.code, theirs.code), lines=(mine, other))


def _patience(seen: Observation) -> float:
    return max(1.0, 5 * seen.finished.seconds)


def of(variants: Variants, case: Case, point: Point) -> Bug:
    """Return a failing case's bug. With no finding, that is how it differs at `point`."""
    in_compiler = [each for each in case.unexpected if each.compiler]
    if gravest := min(in_compiler or case.unexpected, key=findings.gravity_of, default=None):
        bug = Bug(kind=gravest.kind, function=gravest.function, in_compiler=bool(in_compiler))
        return bug if in_compiler else replace(bug, seconds=_patience(variants.at().run()))
    seen = variants.at().run()
    reference = variants.at(point).run()
    if not (difference := _difference(point, seen.finished, reference.finished)):
        raise EvidenceError(
            "it has no finding, and no exit code or output that differs from that at "
            + axes.spelled(point)
        )
    undefined, seconds = {}, _patience(reference)
    for sanitizer in (FOR_BUGS, FOR_VALUES):
        try:
            seen = variants.checked_by(sanitizer).run()
        except SanmatrixError as error:
            # MSan cannot check every language, or run on every system.
            if sanitizer is FOR_BUGS or isinstance(error, StoppedError):
                raise
            continue
        undefined[sanitizer.name] = tuple(sorted({finding.kind for finding in seen.findings}))
        seconds = max(seconds, _patience(seen))
    return Bug(difference=difference, undefined=undefined, seconds=seconds)


@dataclass(frozen=True)
class SameBug:
    variants: Variants
    bug: Bug
    # Whether the candidates are the IR that the program's compiler generated.
    generated: bool = False

    def __call__(self, candidate: Path) -> bool:
        try:
            if self.bug.difference:
                return self._differs(candidate, self.bug.difference)
            found = self._findings(self.variants.at(), candidate)
        except BuildError:
            return False
        return (self.bug.kind, self.bug.function) in {(f.kind, f.function) for f in found}

    def _findings(self, variant: Variant, candidate: Path) -> list[Finding]:
        if not self.bug.in_compiler:
            (seen,) = self._runs(variant, candidate)
            return [each for each in variant.judged(seen).findings if not each.known]
        watch = variant.harness.compilation(variant.program.front_end)
        assert watch
        with contextlib.suppress(BuildError):
            variant.build(replace(variant.source(candidate), through=watch)).discard()
        watch.clear()
        return [each for _, seen in watch.runs for each in seen.findings]

    def _runs(
        self, variant: Variant, candidate: Path, times: int = 1, strict: bool = False
    ) -> list[Observation]:
        product = variant.build(variant.source(candidate, generated=self.generated, strict=strict))
        try:
            return [variant.run(product, timeout=self.bug.seconds) for _ in range(times)]
        finally:
            product.discard()

    def _differs(self, candidate: Path, wanted: Difference) -> bool:
        """Say whether the sides differ as wanted. Each runs twice, to rule out chance."""
        variants, undefined = self.variants, self.bug.undefined or {}
        strict = not any(undefined.values())
        theirs = self._runs(variants.at(wanted.point), candidate, 2, strict)
        if theirs[0].finished.code != wanted.codes[1]:
            return False
        ours = self._runs(variants.at(), candidate, 2)
        for one, other in zip(ours, theirs, strict=True):
            if _difference(wanted.point, one.finished, other.finished) != wanted:
                return False
        for sanitizer, kinds in undefined.items():
            (seen,) = self._runs(variants.checked_by(SANITIZERS[sanitizer]), candidate)
            unchecked = seen.failures or seen.finished.ending is not Ending.EXITED
            if unchecked or any(finding.kind not in kinds for finding in seen.findings):
                return False
        return True

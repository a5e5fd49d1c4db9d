"""Answers "my front end, or LLVM?" for a program that fails, or differs from its other side."""

from __future__ import annotations

from dataclasses import replace

from sanmatrix.diagnose import front_ends, guilty_pass
from sanmatrix.diagnose.variants import Fails, Variants
from sanmatrix.errors import EvidenceError
from sanmatrix.facts import Blame
from sanmatrix.judge.programs import behaviour
from sanmatrix.judge.verdict import Case
from sanmatrix.matrix import axes
from sanmatrix.native import plugins
from sanmatrix.process import Ending
from sanmatrix.run.case_files import CaseFiles
from sanmatrix.run.launch import Observation
from sanmatrix.sanitizers import findings
from sanmatrix.sanitizers.table import FOR_BUGS, FOR_PROMISES

_PLAIN = {"opt": "O0"}


def _undefined(variants: Variants, kept: CaseFiles) -> Blame | None:
    target = variants.run.target
    in_ir = variants.program.front_end.language == "ir" and plugins.for_ir(target.tools).path
    usable = in_ir and not (target.emulated or target.platform.gap(FOR_PROMISES))
    variant = variants.checked_by(FOR_PROMISES if usable else FOR_BUGS)
    seen = variant.run(product := variant.build())
    if found := [f for f in seen.findings if f.kind != variants.program.expected.finding]:
        gravest = [min(found, key=findings.gravity_of)]
        if product.folder:
            kept.keep(product.folder, "checked")
        (first,) = kept.renamed(gravest, product, variants.run.space.root, "checked")
        return Blame(
            side="front-end",
            message="the front end or the program, not LLVM: unoptimised, it has undefined "
            f"behaviour: {first.kind} at {first.place}: {first.message}",
            function=first.function,
        )
    if seen.failures or seen.finished.ending is not Ending.EXITED:
        raise EvidenceError("ASan and UBSan could not check it to its end at O0")
    return None


def _bisected(variants: Variants, point: axes.Point, fails: Fails, kept: CaseFiles) -> Blame | None:
    """Bisect the program at a point of the axes. Return None if it does not fail there."""
    variant, plain = variants.at(point), variants.at({**point, **_PLAIN})
    product = variant.build()
    if not fails(variant.run(product)):
        return None
    found = front_ends.own_pass(variant, plain, fails, kept)
    found = found or front_ends.false_promise(variant, fails, kept)
    return found or guilty_pass.find(variant, product, fails, kept)


def _unlike(plain: Observation) -> Fails:
    return lambda seen: behaviour(seen.finished) != behaviour(plain.finished)


def _of_a_difference(variants: Variants, other: axes.Point, kept: CaseFiles) -> Blame:
    """Blame a difference on the side that is unlike its own unoptimised build."""
    own, theirs = variants.at(_PLAIN).run(), variants.at({**other, **_PLAIN}).run()
    if found := _bisected(variants, {}, _unlike(own), kept):
        return found
    there = axes.spelled(other)
    if found := _bisected(variants, other, _unlike(theirs), kept):
        return replace(
            found, message=f"not this cell, but its other side, {there}: {found.message}"
        )
    if not _unlike(own)(theirs):
        linked = "it does not differ when both sides link one runtime, so look there"
        raise EvidenceError(linked if variants.run.settings.runtime else guilty_pass.NOT_EVERY_TIME)
    return Blame(
        side="front-end",
        message=f"not the optimiser: it differs from {there} when both sides are unoptimised too",
    )


def find(variants: Variants, case: Case, other: axes.Point, kept: CaseFiles) -> Blame:
    """Find the cause of a failing case. `other` is the side that it is compared with.

    Raises a `SanmatrixError` that says why, if there is no answer.
    """
    if variants.run.cell.opt == "O0" and not other:
        raise EvidenceError("this cell is not optimised. Use --blame in one that is")
    if undefined := _undefined(variants, kept):
        return undefined
    unoptimised = variants.at(_PLAIN)
    if (plain := unoptimised.judged(unoptimised.run())).status.is_failure:
        return Blame(
            side="front-end", message=f"not the optimiser: it fails at O0 too ({plain.message})"
        )
    kinds = {finding.kind for finding in case.unexpected}

    def fails(seen: Observation) -> bool:
        if kinds:
            return any(finding.kind in kinds for finding in seen.findings)
        return unoptimised.judged(seen).status.is_failure

    if found := _bisected(variants, {}, fails, kept):
        return found
    if kinds or not other:
        raise EvidenceError(guilty_pass.NOT_EVERY_TIME)
    return _of_a_difference(variants, other, kept)

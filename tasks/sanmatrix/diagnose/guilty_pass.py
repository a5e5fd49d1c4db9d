"""Bisects the passes in our own calls of clang, for a program that fails when it is optimised."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.build import BUILD_TIMEOUT
from sanmatrix.diagnose import bisection
from sanmatrix.diagnose.variants import Fails, Variant
from sanmatrix.errors import EvidenceError, ToolError, some
from sanmatrix.facts import Blame
from sanmatrix.frontends.base import Product
from sanmatrix.frontends.config import BuildConfig
from sanmatrix.llvm import functions
from sanmatrix.run.case_files import CaseFiles

NOT_EVERY_TIME = "it does not fail in every run, so it cannot be bisected"


def _again(argv: Sequence[str | Path], config: BuildConfig) -> str:
    done = process.run(
        argv, cwd=config.space.root, env=config.env, timeout=BUILD_TIMEOUT, output_limit=1 << 30
    )
    if not done.ok:
        raise ToolError(f"{Path(argv[0]).name} failed with some passes left out: {done.tail(3)}")
    return done.stderr.decode(errors="replace")


class _ClangCall:
    """One call of clang, whose optional passes can be cut off after any number of them."""

    def __init__(self, argv: Sequence[str], config: BuildConfig) -> None:
        self._argv, self.config = argv, config
        self._limit: int | None = bisection.ALL
        self.runs = bisection.runs(self.compile(bisection.ALL))

    def compile(self, limit: int, *more: str | Path) -> str:
        words = ["-w", "-fno-crash-diagnostics", "-mllvm", bisection.flag(limit), *more]
        try:
            return _again([*self._argv, *words], self.config)
        except ToolError:
            # Debug information may crash a back end that lacks a pass which it counts on.
            return _again([*self._without_debug_information, *words], self.config)

    @functools.cached_property
    def _without_debug_information(self) -> list[str]:
        argv, config = [*self._argv, "-g0"], self.config
        for at in (at for at in range(2, len(argv)) if argv[at - 2 : at] == ["-x", "ir"]):
            bare, opt = config.space.new_scratch() / "bare.ll", config.target.tools.llvm.tool("opt")
            _again([opt, "-strip-debug", "-S", argv[at], "-o", bare], config)
            argv[at] = str(bare)
        return argv

    def limit(self, limit: int) -> None:
        limit = bisection.ALL if limit >= len(self.runs) else limit
        if limit != self._limit:
            # A crash may leave no object behind.
            self._limit = None
            self.compile(limit)
            self._limit = limit


def find(variant: Variant, product: Product, fails: Fails, kept: CaseFiles) -> Blame:
    """Find the guilty pass, counting first through what the program links, then itself."""
    config = variant.harness.front_ends.config
    if not product.compiles:
        raise EvidenceError(
            f"ASan and UBSan find nothing in it at O0, and {variant.program.front_end.name} runs "
            "LLVM by itself, so its passes cannot be bisected"
        )
    parts = [_ClangCall(argv, config) for argv in (*product.linkage.compiles, *product.compiles)]

    def fails_after(limit: int) -> bool:
        for part in parts:
            part.limit(max(limit, 0))
            limit -= len(part.runs)
        for argv in product.links:
            _again(argv, config)
        return fails(variant.run(product))

    if fails_after(0):
        return Blame(
            side="unknown",
            message="it fails with every optional pass left out. Either the front end emits other "
            f"code at {config.cell.opt}, or a pass that must run is at fault",
        )
    right, wrong = bisection.search(sum(len(part.runs) for part in parts), fails_after)
    if not fails_after(wrong) or fails_after(right):
        raise EvidenceError(NOT_EVERY_TIME)
    for part in parts:
        if wrong <= len(part.runs):
            break
        right, wrong = right - len(part.runs), wrong - len(part.runs)
    return _blame(part, max(right, 0), wrong, kept)


def _blame(part: _ClangCall, right: int, wrong: int, kept: CaseFiles) -> Blame:
    """Keep the code before and after the guilty run."""
    guilty, space = part.runs[wrong - 1], part.config.space
    paths = {"before": kept.path("before.ll"), "after": kept.path("after.ll")}
    part.compile(right, "-S", "-emit-llvm", "-o", paths["before"])
    said = part.compile(wrong, "-S", "-emit-llvm", "-o", paths["after"])
    back_end = len(bisection.runs(said)) < wrong
    if back_end:
        paths["after"].unlink()
        ir = paths["before"].replace(kept.path("optimised.ll"))
        paths = {"ir": ir, "before": kept.path("before.s"), "after": kept.path("after.s")}
        part.compile(right, "-S", "-o", paths["before"])
        part.compile(wrong, "-S", "-o", paths["after"])
    function = guilty.function
    if function is None and not back_end:
        function = some(
            functions.changed(part.config.target.tools, paths["before"], paths["after"])
        )
    who = "LLVM's back end" if back_end else "LLVM"
    others = some([each.name for each in part.runs[right : wrong - 1]])
    doubt = f", or after one that cannot be tried without it: {others}" if others else ""
    return Blame(
        side="llvm",
        message=f"{who}: it first fails after {guilty.name}{f' on {function}' * bool(function)}"
        f"{doubt}. The sanitizers find no undefined behaviour at O0, but they miss some, such as "
        "an uninitialised value",
        guilty_pass=guilty.name,
        function=function or None,
        files={title: files.relative(path, space.root) for title, path in paths.items()},
    )

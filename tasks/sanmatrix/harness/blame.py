"""Answers "my front end, or LLVM?" for a program that fails only when it is optimised."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files, process
from sanmatrix.compile.build import BUILD_TIMEOUT
from sanmatrix.compile.cache import Built
from sanmatrix.compile.languages.described import Described
from sanmatrix.errors import EvidenceError, ToolError, some
from sanmatrix.harness.bench import Bench, Variant
from sanmatrix.harness.levels import behaviour
from sanmatrix.harness.trial import Trial
from sanmatrix.process import Ending
from sanmatrix.records import Blame, Case
from sanmatrix.reports import causes, problems
from sanmatrix.run.case_files import CaseFiles

_STEP = re.compile(r"^BISECT: running pass \(\d+\) (.+?) on (.*)", re.MULTILINE)
_IN_FUNCTION = re.compile(r"function \((.*)\)|.* in function (.*)|\((.*)\)|([^\[].*)")
_DEFINITION = re.compile(r'^define [^@\n]*@("[^"]*"|[^(]*)(\(.*?^\})', re.MULTILINE | re.DOTALL)
_ALL = -1


class _Unit:
    """One call of clang, whose optional passes can be cut off after any number of them."""

    def __init__(self, variant: Variant, argv: Sequence[str]) -> None:
        self._argv, self._config = argv, variant.harness.builder.config
        self._limit: int | None = _ALL
        self.steps = _STEP.findall(self.compile(_ALL))

    def compile(self, limit: int, *more: str | Path) -> str:
        argv = [
            *self._argv,
            "-w",
            "-fno-crash-diagnostics",
            "-mllvm",
            f"-opt-bisect-limit={limit}",
            *more,
        ]
        return _again(argv, self._config.space.root, self._config.env)

    def limit(self, limit: int) -> None:
        limit = _ALL if limit >= len(self.steps) else limit
        if limit != self._limit:
            # A crash may leave no object behind.
            self._limit = None
            self.compile(limit)
            self._limit = limit


def _again(argv: Sequence[str | Path], cwd: Path, env: dict[str, str]) -> str:
    done = process.run(argv, cwd=cwd, env=env, timeout=BUILD_TIMEOUT, output_limit=1 << 30)
    if not done.ok:
        raise ToolError(f"{Path(argv[0]).name} failed with some passes left out: {done.tail(3)}")
    return done.stderr.decode(errors="replace")


def _compiles(argv: Sequence[str]) -> bool:
    return Path(argv[0]).stem in ("clang", "clang++") and "-c" in argv


@dataclass
class _Search:
    """The steps of all the program's units, one unit after the other."""

    variant: Variant
    built: Built
    fails: Callable[[Trial], bool]

    def __post_init__(self) -> None:
        variant, own = self.variant, self.built.commands
        last = max((at for at, argv in enumerate(own) if _compiles(argv)), default=None)
        language = variant.program.language
        emits = language.compiler.emits if isinstance(language, Described) else None
        if last is None or emits == "executable":
            raise EvidenceError(
                f"ASan and UBSan find nothing in it at O0, and {language.name} runs LLVM by "
                "itself, so its passes cannot be bisected"
            )
        self._link = own[last + 1 :]
        every = [argv for b in (*variant.harness.builder.shared, self.built) for argv in b.commands]
        self.units = [_Unit(variant, argv) for argv in every if _compiles(argv)]

    def fails_after(self, steps: int) -> bool:
        for unit in self.units:
            unit.limit(max(steps, 0))
            steps -= len(unit.steps)
        config = self.variant.harness.builder.config
        for argv in self._link:
            _again(argv, config.space.root, config.env)
        return self.fails(self.variant.run(self.built))

    def first_wrong(self) -> tuple[_Unit, int, int]:
        """The unit, and the numbers of its steps after which the program is right, and wrong."""
        right, wrong = 0, sum(len(unit.steps) for unit in self.units)
        untried = list(range(1, wrong))
        while untried:
            middle = untried.pop(len(untried) // 2)
            # The back end crashes where a pass is left out that an earlier one has counted on.
            with contextlib.suppress(ToolError):
                right, wrong = (right, middle) if self.fails_after(middle) else (middle, wrong)
            untried = [steps for steps in untried if right < steps < wrong]
        if not self.fails_after(wrong) or self.fails_after(right):
            raise EvidenceError("it does not fail in every run, so it cannot be bisected")
        for unit in self.units:
            if wrong <= len(unit.steps):
                break
            right, wrong = right - len(unit.steps), wrong - len(unit.steps)
        return unit, max(right, 0), wrong


def _changed(before: Path, after: Path) -> list[str]:
    def functions(path: Path) -> dict[str, str]:
        text = re.sub(r"[!#]\d+", "", path.read_text(errors="replace"))
        return {name.strip('"'): body for name, body in _DEFINITION.findall(text)}

    old, new = functions(before), functions(after)
    return [name for name in old if new.get(name) != old[name]]


def _guilty(unit: _Unit, right: int, step: int, kept: CaseFiles, root: Path) -> Blame:
    name, where = unit.steps[step - 1]
    paths = {"before": kept.path("before.ll"), "after": kept.path("after.ll")}
    unit.compile(right, "-S", "-emit-llvm", "-o", paths["before"])
    said = unit.compile(step, "-S", "-emit-llvm", "-o", paths["after"])
    back_end = len(_STEP.findall(said)) < step
    if back_end:
        paths["after"].unlink()
        ir = paths["before"].replace(kept.path("optimised.ll"))
        paths = {"ir": ir, "before": kept.path("before.s"), "after": kept.path("after.s")}
        unit.compile(right, "-S", "-o", paths["before"])
        unit.compile(step, "-S", "-o", paths["after"])
    if (found := _IN_FUNCTION.fullmatch(where)) and not where.startswith("module ("):
        function = next(filter(None, found.groups()), "")
    else:
        function = "" if back_end else some(_changed(paths["before"], paths["after"]))
    who = "LLVM's back end" if back_end else "LLVM"
    others = some([each for each, _ in unit.steps[right : step - 1]])
    doubt = f", or after one that cannot be tried without it: {others}" if others else ""
    return Blame(
        side="llvm",
        message=f"{who}: it first fails after {name}{f' on {function}' * bool(function)}{doubt}. "
        "ASan and UBSan find no undefined behaviour at O0, but they miss some, such as a wrong "
        "noalias",
        guilty_pass=name,
        function=function or None,
        files={title: files.relative(path, root) for title, path in paths.items()},
    )


def _undefined(bench: Bench) -> Blame | None:
    checked = bench.variant("O0", "asan+ubsan")
    seen = checked.run(checked.build()).seen
    if found := [f for f in seen.findings if f.kind != bench.program.expected.finding]:
        first = min(found, key=causes.gravity_of)
        return Blame(
            side="front-end",
            message="the front end or the program, not LLVM: unoptimised, it has undefined "
            f"behaviour: {first.kind} at {first.place}: {first.message}",
            function=first.function,
        )
    if seen.failures or seen.finished.ending is not Ending.EXITED:
        raise EvidenceError("ASan and UBSan could not check it to its end at O0")
    return None


def find(bench: Bench, case: Case, kept: CaseFiles) -> Blame:
    """Raises a `SanmatrixError` that says why, if there is no answer."""
    if bench.run.cell.opt == "O0":
        raise EvidenceError("this cell is not optimised. Use --blame in one that is")
    if undefined := _undefined(bench):
        return undefined
    plain, own = bench.variant("O0"), bench.variant()
    reference = plain.run(plain.build())
    if reference.outcome.status.is_failure:
        return Blame(
            side="front-end",
            message=f"not the optimiser: it fails at O0 too ({reference.outcome.message})",
        )
    built = own.build()
    kinds = {finding.kind for finding in problems.unexpected(case)}
    judged = own.run(built).outcome.status.is_failure

    def fails(trial: Trial) -> bool:
        if kinds:
            return any(finding.kind in kinds for finding in trial.seen.findings)
        if judged:
            return trial.outcome.status.is_failure
        return behaviour(trial.seen.finished) != behaviour(reference.seen.finished)

    if not fails(own.run(built)):
        raise EvidenceError("it does not fail in every run, so it cannot be bisected")
    search = _Search(own, built, fails)
    if search.fails_after(0):
        return Blame(
            side="unknown",
            message="it fails with every optional pass left out. Either the front end emits other "
            f"code at {bench.run.cell.opt}, or a pass that must run is at fault",
        )
    return _guilty(*search.first_wrong(), kept, bench.run.space.root)

"""Takes controls down the path of the cell's programs: its flags, runtime and options."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from sanmatrix import globs
from sanmatrix.cases import controls, directives, discovery
from sanmatrix.cases.controls import judged_as, verdict
from sanmatrix.cell.schedule import Work
from sanmatrix.compile.build import BuildError
from sanmatrix.compile.languages.base import Language
from sanmatrix.compile.languages.described import Described
from sanmatrix.compile.linker import Linkage
from sanmatrix.errors import ConfigError
from sanmatrix.harness import rust_heap
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.records import Case, Status
from sanmatrix.sanitizers.table import LEAK

# A task's timeout may be shorter than the symbolizer needs for a report.
_MIN_TIMEOUT = 60
_ON_THE_STACK = "stack-buffer-overflow"


def as_control(harness: Harness, program: Program) -> Program:
    timeout = max(program.expected.timeout or harness.cell.settings.timeout, _MIN_TIMEOUT)
    only_finding = program.expected.finding is not None
    expected = replace(program.expected, timeout=timeout, only_finding=only_finding)
    return replace(program, control=True, expected=expected)


def _shipped(harness: Harness, language: Language, name: str, kind: str | None) -> Program:
    source = controls.shipped(name, language.name)
    case = f"control/{language.name}/{name}"
    expected = replace(directives.read(source, case), finding=kind)
    return as_control(
        harness, Program(id=case, source=source, language=language, expected=expected)
    )


def _check_shipped(harness: Harness, program: Program) -> Case:
    """The task's own code may bring a `main`, or need symbols that only its programs define.

    A control can do without that code, but never without what a runtime asks of the link.
    """
    builder = harness.builder
    case, archive = harness.check(program), builder.runtime and str(builder.runtime.path)
    asked = tuple(word for word in builder.runtime_only.libraries if word != archive)
    for linkage in (builder.runtime_only, Linkage(libraries=asked)):
        if case.status is not Status.BUILD_ERROR:
            break
        try:
            harness.build(alone := replace(program, linkage=linkage))
        except BuildError:
            continue
        case = harness.check(alone)
        case = replace(case, caveats=(*case.caveats, "it does not link with the task's own code"))
    return case


def _planted(harness: Harness, program: Program) -> Case:
    case, hang = _check_shipped(harness, program), harness.target.known_hang
    return replace(case, message=hang) if hang and case.status is Status.TIMEOUT else verdict(case)


def _must_be_rejected(harness: Harness, program: Program) -> Case:
    return judged_as(_check_shipped(harness, program), Status.WRONG_EXIT)


def _work(check: Callable[[Harness, Program], Case], harness: Harness, program: Program) -> Work:
    return Work(program.id, functools.partial(check, harness, program), control=True)


def shipped(harness: Harness) -> list[Work]:
    """The package's controls, for each tool and each built-in language of the cell."""
    builder = harness.builder
    names = [
        "ir" if isinstance(language, Described) else language.name
        for language in builder.in_use
        if not isinstance(language, Described) or language.compiler.emits == "llvm-ir"
    ]
    work: list[Work] = []
    for index, name in enumerate(dict.fromkeys(names or ["c"])):
        language = builder.builtin[name]
        builder.use(language)
        tools = builder.tools_for(language)
        kinds = [tool.control for tool in tools]
        if name == "rust" and rust_heap.is_in_doubt(harness.target):
            kinds = [_ON_THE_STACK if kind == rust_heap.KIND else kind for kind in kinds]
        # One runtime finds the leaks of all languages.
        if index == 0 and LEAK not in kinds and LEAK in harness.executor.kinds(tools):
            kinds.append(LEAK)
        programs = [_shipped(harness, language, kind, kind) for kind in kinds]
        programs.append(_shipped(harness, language, "clean", None))
        work += [_work(_planted, harness, program) for program in programs]
        if not tools:
            work.append(
                _work(_must_be_rejected, harness, _shipped(harness, language, "wrong-exit", None))
            )
    return work + [
        _work(rust_heap.check, harness, as_control(harness, program))
        for program in rust_heap.probes(harness)
    ]


def read_own(harness: Harness, patterns: Sequence[str], key: str) -> list[Program]:
    """The project's own planted bugs."""
    found = globs.find(harness.space.root, patterns, key)
    programs = [
        harness.program(case, control=True)
        for case in found
        if not case.endswith(discovery.SIBLINGS)
    ]
    for program in programs:
        if program.expected.finding is None:
            raise ConfigError(f'{key}: {program.id} needs a "sanmatrix: finding KIND" line.')
    return [as_control(harness, program) for program in programs]


def own(harness: Harness, programs: Sequence[Program]) -> list[Work]:
    """Work for those of the project's planted bugs that this cell can report."""
    applying = [program for program in programs if harness.skip_reason(program) is None]
    return [_work(lambda h, p: verdict(h.check(p)), harness, program) for program in applying]

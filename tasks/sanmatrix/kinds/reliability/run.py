"""Runs a `reliability` cell: its controls and workloads, and then its subject, alone."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cases import discovery
from sanmatrix.cell import checking, controls, own_build, runtime, suite
from sanmatrix.cell.harness import Harness, Program
from sanmatrix.cell.journal import Work
from sanmatrix.cell.running import CellRun
from sanmatrix.compile.build import BuildError, files_named
from sanmatrix.errors import UnsupportedError, UsageError, unknown
from sanmatrix.events import Note
from sanmatrix.facts.extras import AskedProfile, Endurance, Measured, ProbeRun, ProgramRun
from sanmatrix.facts.gaps import GapKind
from sanmatrix.judge.attempts import Attempt, Obstructed, Role
from sanmatrix.kinds.reliability import growth, spec
from sanmatrix.kinds.reliability.provenance import Provenance
from sanmatrix.kinds.reliability.subject import CONTROL, Subject
from sanmatrix.sanitizers.table import Trait

Run = CellRun[spec.ReliabilitySettings, spec.ReliabilityRequest]


class _Files:
    def __init__(self, run: Run) -> None:
        matrix, cell, settings = run.matrix, run.cell, run.settings
        self.subject = spec.one_file(matrix, cell, settings.subject_key)
        self.wrong = spec.one_file(matrix, cell, "wrong_workload")
        every = discovery.program_ids(matrix, cell)
        self.workloads = [name for name in every if name not in (self.subject, self.wrong)]
        self.programs = [*filter(None, (self.subject, self.wrong)), *self.workloads]
        patterns = [*settings.sources, *settings.controls, *settings.suppressions]
        ends = ("", *discovery.SIBLINGS)
        siblings = [matrix.root / (name + end) for name in self.programs for end in ends]
        root, key = matrix.root, cell.key("inputs")
        self.declared: list[Path] = [
            *(path for path in siblings if path.exists() or path.is_symlink()),
            *globs.find_paths(root, patterns, key),
            *(root / name for name in globs.inputs(root, settings.inputs, key)),
        ]


def _profile(run: Run) -> AskedProfile:
    request, profiles = run.request, run.settings.profiles
    if request.profile not in profiles:
        raise UsageError(f"--profile: {unknown('profile', request.profile, profiles)}")
    whole = profiles[request.profile]
    seconds = request.seconds or whole.seconds
    cycles, rounds = request.cycles or whole.cycles, request.rounds or whole.rounds
    lasts = spec.seconds_of(run.matrix, run.cell, seconds)
    if not spec.is_endurance(run.matrix, run.cell) and (lasts < seconds or run.settings.probe):
        run.space.not_checked(
            GapKind.NOT_MEASURED,
            "only the unsanitized, optimised cell with the largest pool runs for long",
            "endurance",
        )
    return AskedProfile(
        name=request.profile,
        seconds=lasts,
        cycles=cycles,
        rounds=rounds,
        shortened=seconds < whole.seconds or cycles < whole.cycles or rounds < whole.rounds,
    )


def _workload(harness: Harness, program: Program, rounds: int) -> Attempt:
    if program.expected.stdout is None:
        message = f"a workload needs expected output: write {program.id}.expected"
        return Obstructed(id=program.id, why=message)
    return checking.check(harness, replace(program, repeat=rounds, until_failure=True, keep=True))


def _wrong_workload(harness: Harness, program: Program) -> Attempt:
    """Check the wrong workload, which only its output may give away."""
    program = replace(program, expected=replace(program.expected, exit=0))
    return checking.check(harness, controls.as_control(harness, program, Role.WRONG_OUTPUT))


def run(run: Run) -> None:
    space, journal, profile = run.space, run.journal, _profile(run)
    named = _Files(run)
    provenance = Provenance(run.matrix, space, run.target.tools, named.declared)
    facts = Endurance(profile=profile)
    try:
        linked = runtime.named_by(run)
        # The probe's own accounting is the evidence of leaks, except in the cell that is for them.
        harness = Harness.of(run, linked, leaks=bool(run.target.sanitizer.having(Trait.ONLY_LEAKS)))
        programs = {name: harness.program(name) for name in named.programs}
        work = suite.prepare(run, harness, list(programs.values()))
        if work is None:
            return
        source = programs[named.subject] if named.subject else None
        if source and (reason := harness.skip_reason(source)):
            raise UnsupportedError(f"{source.id} cannot run in this cell: {reason}.")
        subject = Subject(harness, source)
        provenance.add(
            [*(linked.sources if linked else ()), *files_named(subject.command, space.root)]
        )
        provenance.start()

        def run_subject() -> Attempt:
            provenance.add(run.cache.inputs)
            probing = f"running the probe for {profile.cycles} cycles and"
            doing = f"watching {subject.id} for" if run.settings.watch else probing
            space.emit(Note(f"{doing} {profile.seconds:g} s"))
            return subject.run(profile.cycles, profile.seconds)

        if run.settings.probe:
            leak = functools.partial(subject.run, profile.cycles, profile.seconds, control=True)
            work.append(Work(CONTROL, leak, control=True))
        elif source:
            # Its headers are among the sources from now on.
            with contextlib.suppress(BuildError):
                harness.build(source)
        if named.wrong:
            check = functools.partial(_wrong_workload, harness, programs[named.wrong])
            work.append(Work(named.wrong, check, control=True))
        work += [
            Work(name, functools.partial(_workload, harness, programs[name], profile.rounds))
            for name in named.workloads
        ]
        journal.run([*work, Work(subject.id, run_subject, serial=True)])
        facts = _conclude(run, facts, subject, named.workloads)
        suite.review(run, harness, list(programs.values()), named.programs)
        suite.close(run, harness)
        read = [*_Files(run).declared, *map(Path, run.cache.inputs)]
        provenance.check(read, linked, journal.about["revision"])
    finally:
        journal.about["facts"] = replace(facts, fingerprint=provenance.fingerprint(run.cell))


def _conclude(run: Run, facts: Endurance, subject: Subject, workloads: list[str]) -> Endurance:
    journal, cases = run.journal, {case.id: case for case in run.journal.cases}
    ran, own = (cases[name].facts for name in workloads), cases[subject.id]
    rounds = min((each.runs if isinstance(each, ProgramRun) else 0 for each in ran), default=None)
    facts = replace(facts, measured=Measured(seconds=0, cycles=0, rounds=rounds))
    if (sampler := subject.sampler) and isinstance(probed := own.facts, ProbeRun):
        cycles = probed.last.get("cycles", 0) if run.settings.probe else None
        measured = Measured(seconds=probed.measured_seconds, cycles=cycles, rounds=rounds)
        resident = growth.resident(subject, sampler)
        # A program that failed would fail in the further runs too.
        trends, resources = ([], ()) if own.is_red else growth.attempts(subject, sampler)
        facts = replace(facts, measured=measured, memory=resident.memory, resources=resources)
        for attempt in (resident, *trends):
            journal.add(replace(attempt, rerun=own.rerun, files=own.files))
        if probed.last.get("acquired") == 0:
            what = "the probe acquired none"
            run.space.not_checked(GapKind.NOT_MEASURED, what, "native resources")
    if subject.own_build:
        journal.add(own_build.attempt(subject.own_build, subject.samples))
    if run.settings.probe and not workloads:
        run.space.not_checked(GapKind.NOT_MEASURED, "the task has none", "workloads")
    return facts

"""Runs a `reliability` cell: its controls and workloads, and then its subject, alone."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

from sanmatrix import globs
from sanmatrix.cases import discovery
from sanmatrix.cases.controls import judged_as
from sanmatrix.cell import accounts, schedule
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Checked, Work
from sanmatrix.compile.build import BuildError, files_named
from sanmatrix.errors import UnsupportedError, UsageError, unknown
from sanmatrix.events import Note
from sanmatrix.harness import assembly, controls, runtime, suite
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.harness.project_evidence import ProjectEvidence
from sanmatrix.kinds.reliability import growth, probe, spec, watching
from sanmatrix.kinds.reliability.provenance import Provenance
from sanmatrix.kinds.reliability.sampling import Sampler
from sanmatrix.kinds.reliability.subject import Subject
from sanmatrix.records import Case, Status
from sanmatrix.records.facts import AskedProfile, Endurance, Measured, ProbeRun, ProgramRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles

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
        self.declared: list[Path] = [
            *(path for path in siblings if path.exists() or path.is_symlink()),
            *globs.find_paths(matrix.root, patterns, cell.key("inputs")),
            *(
                matrix.root / n
                for n in globs.inputs(matrix.root, settings.inputs, cell.key("inputs"))
            ),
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


def _workload(harness: Harness, program: Program, rounds: int) -> Case | Checked:
    if program.expected.stdout is None:
        message = f"a workload needs expected output: write {program.id}.expected"
        return Case(id=program.id, status=Status.ERROR, message=message)
    return harness.check(replace(program, repeat=rounds, until_failure=True, keep=True))


def _wrong_workload(harness: Harness, program: Program) -> Case:
    """Only its output may give it away, whatever exit code its directives allow."""
    program = replace(program, expected=replace(program.expected, exit=0))
    return judged_as(harness.check(controls.as_control(harness, program)).case, Status.WRONG_OUTPUT)


def run(run: Run) -> None:
    space, journal, profile = run.space, run.journal, _profile(run)
    demand, named = probe.Demand(profile.cycles, profile.seconds), _Files(run)
    provenance = Provenance(run.matrix, space, run.target.tools, named.declared)
    facts = Endurance(profile=profile)
    try:
        linked = runtime.named_by(run)
        # The probe's own accounting is the evidence of leaks, except in the cell that is for them.
        harness = assembly.harness(run, linked, leaks=run.target.sanitizer.has("lsan"))
        programs = {name: harness.program(name) for name in named.programs}
        work = suite.prepare(run, harness, list(programs.values()))
        if work is None:
            return
        source = programs[named.subject] if named.subject else None
        if source and (reason := harness.skip_reason(source)):
            raise UnsupportedError(f"{source.id} cannot run in this cell: {reason}.")
        subject = Subject(harness, source)
        kept = CaseFiles(space.results, run.settings.subject_key)
        provenance.add(
            [*(linked.sources if linked else ()), *files_named(subject.command, space.root)]
        )
        provenance.start()

        sampler: Sampler | None = None

        def run_subject() -> Checked:
            nonlocal sampler
            provenance.add(run.cache.inputs)
            if run.settings.watch:
                space.emit(Note(f"watching {subject.id} for {demand.seconds:g} s"))
                done, sampler = watching.run(subject, demand.seconds, kept)
            else:
                asked = f"{demand.cycles} cycles and {demand.seconds:g} s"
                space.emit(Note(f"running the probe for {asked}"))
                done, sampler = probe.run(subject, demand, kept)
            return done

        if run.settings.probe:
            leak = functools.partial(probe.control, subject, demand)
            work.append(Work(probe.CONTROL, leak, control=True))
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
        schedule.run_all(journal, run.request, [*work, Work(subject.id, run_subject, serial=True)])
        facts = _conclude(run, facts, subject, sampler, named.workloads)
        suite.review(run, harness, list(programs.values()), named.programs)
        accounts.close(run, harness.executor, linked)
        read = [*_Files(run).declared, *map(Path, run.cache.inputs)]
        provenance.check(read, linked, journal.revision)
    finally:
        journal.state(replace(facts, fingerprint=provenance.fingerprint(run.cell)))


def _conclude(
    run: Run, facts: Endurance, subject: Subject, sampler: Sampler | None, workloads: list[str]
) -> Endurance:
    journal, cases = run.journal, {case.id: case for case in run.journal.cases}
    ran, own = (cases[name].facts for name in workloads), cases[subject.id]
    rounds = min((each.runs if isinstance(each, ProgramRun) else 0 for each in ran), default=None)
    facts = replace(facts, measured=Measured(seconds=0, cycles=0, rounds=rounds))
    if sampler and isinstance(probed := own.facts, ProbeRun):
        cycles = probed.last.get("cycles", 0) if run.settings.probe else None
        measured = Measured(seconds=probed.measured_seconds, cycles=cycles, rounds=rounds)
        like = replace(own, seconds=0, detail="", findings=(), caveats=(), facts=None)
        like = replace(like, replay=like.rerun)
        memory, resident = growth.resident(subject, sampler, like)
        # A program that failed would fail in the further runs too.
        trends, planted, resources = (
            ([], [], ()) if own.is_red else growth.judge(subject, sampler, like)
        )
        facts = replace(facts, measured=measured, memory=memory, resources=resources)
        for case in (resident, *trends):
            journal.add(case)
        for control in planted:
            journal.add_control(control)
        if probed.last.get("acquired") == 0:
            what = "the probe acquired none"
            run.space.not_checked(GapKind.NOT_MEASURED, what, "native resources")
    if subject.own_build:
        shown, inventory = ProjectEvidence(subject.own_build, subject.samples).controls()
        journal.take(inventory)
        for control in shown:
            journal.add_control(control)
    if run.settings.probe and not workloads:
        run.space.not_checked(GapKind.NOT_MEASURED, "the task has none", "workloads")
    return facts

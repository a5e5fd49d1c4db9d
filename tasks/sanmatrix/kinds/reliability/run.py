"""Runs a `reliability` cell: its controls and workloads, and then its probe, alone."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs
from sanmatrix.cases import discovery
from sanmatrix.cases.controls import judged_as
from sanmatrix.cell import accounts, schedule
from sanmatrix.cell.running import CellRun
from sanmatrix.cell.schedule import Checked, Work
from sanmatrix.compile.build import files_named
from sanmatrix.errors import UnsupportedError, UsageError, unknown
from sanmatrix.events import Note
from sanmatrix.harness import assembly, controls, runtime, suite
from sanmatrix.harness.programs import Harness, Program
from sanmatrix.harness.project_evidence import ProjectEvidence
from sanmatrix.kinds.reliability import memory, spec
from sanmatrix.kinds.reliability.probe import CONTROL, Demand, Probe
from sanmatrix.kinds.reliability.provenance import Provenance
from sanmatrix.records import Case, Finding, Status
from sanmatrix.records.facts import AskedProfile, Endurance, Measured, Memory, ProbeRun, ProgramRun
from sanmatrix.records.gaps import GapKind
from sanmatrix.run.case_files import CaseFiles

Run = CellRun[spec.ReliabilitySettings, spec.ReliabilityRequest]

_BURST_SECONDS = 1


class _Files:
    def __init__(self, run: Run) -> None:
        matrix, cell, settings = run.matrix, run.cell, run.settings
        self.probe = spec.one_file(matrix, cell, "probe")
        self.wrong = spec.one_file(matrix, cell, "wrong_workload")
        every = discovery.program_ids(matrix, cell)
        self.workloads = [name for name in every if name not in (self.probe, self.wrong)]
        self.programs = [*filter(None, (self.probe, self.wrong)), *self.workloads]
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
    lasts = spec.is_endurance(run.matrix, run.cell)
    if not lasts:
        run.space.not_checked(
            GapKind.NOT_MEASURED,
            "only the unsanitized, optimised cell with the largest pool runs for long",
            "endurance",
        )
    return AskedProfile(
        name=request.profile,
        seconds=seconds if lasts else _BURST_SECONDS,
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


def _sampled(run: Run, kept: CaseFiles) -> Memory:
    samples = memory.read(kept.folder / "samples.csv")
    grown = memory.growth([resident for _, resident in samples])
    return Memory(
        growth_mib=None if grown is None else round(grown / memory.MIB, 2),
        limit_mib=None if run.target.sanitizer.tools else run.settings.max_growth_mib,
        count=len(samples),
        samples=tuple(memory.for_plotting(samples)),
    )


def _growth(run: Run, sampled: Memory, kept: CaseFiles) -> Case:
    mib, limit, rerun = sampled.growth_mib, sampled.limit_mib, run.rerun()
    case = Case(id="memory", status=Status.SKIPPED, files=kept.name, rerun=rerun, replay=rerun)
    if mib is None:
        few = f"{sampled.count} of {memory.MIN_SAMPLES}"
        return replace(case, message=f"too few samples to tell growth: {few}")
    if limit is None:
        return replace(case, message=f"it grew by {mib:g} MiB; a sanitized cell has no limit")
    message = f"resident memory grew by {mib:g} MiB, and the limit is {limit:g} MiB"
    if mib <= limit:
        return replace(case, status=Status.PASSED, message=message)
    fingerprint = files.digest("memory-growth", run.cell.task)[:16]
    probe = run.settings.probe if isinstance(run.settings.probe, str) else None
    finding = Finding(
        tool="none", kind="memory-growth", message=message, file=probe, fingerprint=fingerprint
    )
    return replace(case, status=Status.FINDING, message=message, findings=(finding,))


def run(run: Run) -> None:
    space, journal, profile = run.space, run.journal, _profile(run)
    demand, named = Demand(profile.cycles, profile.seconds), _Files(run)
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
        source = programs[named.probe] if named.probe else None
        if source and (reason := harness.skip_reason(source)):
            raise UnsupportedError(f"the probe cannot run in this cell: {reason}.")
        probe, kept = Probe(harness, source), CaseFiles(space.results, "probe")
        provenance.add(
            [*(linked.sources if linked else ()), *files_named(probe.command, space.root)]
        )
        provenance.start()

        def run_probe() -> Checked:
            provenance.add(run.cache.inputs)
            space.emit(
                Note(f"running the probe for {demand.cycles} cycles and {demand.seconds:g} s")
            )
            return probe.run(demand, kept)

        work.append(Work(CONTROL, functools.partial(probe.control, demand), control=True))
        if named.wrong:
            check = functools.partial(_wrong_workload, harness, programs[named.wrong])
            work.append(Work(named.wrong, check, control=True))
        work += [
            Work(name, functools.partial(_workload, harness, programs[name], profile.rounds))
            for name in named.workloads
        ]
        schedule.run_all(journal, run.request, [*work, Work(probe.id, run_probe, serial=True)])
        facts = _conclude(run, facts, probe, kept, named.workloads)
        suite.review(run, harness, list(programs.values()), named.programs)
        accounts.close(run, harness.executor, linked)
        read = [*_Files(run).declared, *map(Path, run.cache.inputs)]
        provenance.check(read, linked, journal.revision)
    finally:
        journal.state(replace(facts, fingerprint=provenance.fingerprint(run.cell)))


def _conclude(
    run: Run, facts: Endurance, probe: Probe, kept: CaseFiles, workloads: list[str]
) -> Endurance:
    journal, cases = run.journal, {case.id: case.facts for case in run.journal.cases}
    ran = (cases[name] for name in workloads)
    rounds = min((each.runs if isinstance(each, ProgramRun) else 0 for each in ran), default=None)
    facts = replace(facts, measured=Measured(seconds=0, cycles=0, rounds=rounds))
    if isinstance(probed := cases[probe.id], ProbeRun):
        sampled, cycles = _sampled(run, kept), probed.last.get("cycles", 0)
        measured = Measured(seconds=probed.measured_seconds, cycles=cycles, rounds=rounds)
        facts = replace(facts, measured=measured, memory=sampled)
        journal.add(_growth(run, sampled, kept))
    if probe.own_build:
        shown, inventory = ProjectEvidence(probe.own_build, probe.samples).controls()
        journal.take(inventory)
        for control in shown:
            journal.add_control(control)
    if isinstance(probed, ProbeRun) and probed.last.get("acquired") == 0:
        run.space.not_checked(GapKind.NOT_MEASURED, "the probe acquired none", "native resources")
    if not workloads:
        run.space.not_checked(GapKind.NOT_MEASURED, "the task has none", "workloads")
    return facts

"""Runs a program, a step or a probe under the cell's sanitizer, and collects all its reports."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs, process
from sanmatrix.compile.target import Target
from sanmatrix.matrix import Cell
from sanmatrix.process import Ending, Finished
from sanmatrix.records import Finding
from sanmatrix.records.gaps import GapKind
from sanmatrix.records.inventory import Process
from sanmatrix.run import hangs, witness
from sanmatrix.run.launch import Launch, Observation, Sighting
from sanmatrix.sanitizers import cures, details, findings, options, symbols
from sanmatrix.sanitizers.parsers import llvm, rust
from sanmatrix.sanitizers.parsers.base import Parsed, Report
from sanmatrix.sanitizers.table import FATAL, LEAK, Tool
from sanmatrix.sanitizers.wrappers import WRAPPERS
from sanmatrix.workspace import Workspace

_LOG = "report"
_BESIDE_OPENMP = "called_from_lib:/libomp.so\ncalled_from_lib:/libarcher.so\n"
_BESIDE_THE_WITNESS = {"verify_asan_link_order": "0", "report_objects": "1"}


def _kinds(tools: Iterable[Tool]) -> set[str]:
    return {kind for tool in tools for kind in tool.kinds}


def _echoed(logged: Sequence[Report], by_pid: Mapping[int, Process]) -> set[str]:
    """The kinds of report that the output holds only as copies, which a runner may have mangled."""
    reported = {report.pid for report in logged}
    if any(p.log == "" or (p.died and p.pid not in reported) for p in by_pid.values()):
        return set()
    return {report.kind for report in logged if report.pid in by_pid}


class Executor:
    def __init__(
        self,
        cell: Cell,
        target: Target,
        space: Workspace,
        defaults: Mapping[str, str],
        *,
        leaks: bool = True,
    ) -> None:
        """`defaults` are sanitizer options that the task's own may replace."""
        self._cell, self._target, self._space = cell, target, space
        sanitizer, tools = target.sanitizer, target.tools
        self._symbolizer = tools.llvm.tool("llvm-symbolizer") if sanitizer.tools else None
        self._wrapper = WRAPPERS.get(sanitizer.name)
        self._runner = tools.emulator.command if target.emulated else []
        self._runner += [str(tools.wrapper(sanitizer.name))] if self._wrapper else []
        finds_leaks = LEAK in _kinds(sanitizer.tools)
        possible = not sanitizer.has("asan") or (target.platform.leaks and not target.emulated)
        self.options = {
            **options.DEFAULTS,
            **target.platform.options,
            "detect_leaks": str(int(leaks and possible and finds_leaks)),
            **({"external_symbolizer_path": str(self._symbolizer)} if self._symbolizer else {}),
            **(_BESIDE_THE_WITNESS if target.witness else {}),
            **defaults,
            **cell.settings.options,
        }
        self.leaks = options.is_on(self.options["detect_leaks"])
        if finds_leaks and not self.leaks:
            why = "detect_leaks is off" if possible else "ASan cannot look for them here"
            space.not_checked(GapKind.NO_LEAK_CHECK, why, "leaks")
        sources = globs.find_paths(space.root, cell.settings.suppressions, cell.key("suppressions"))
        self.rules = rules = options.read_suppressions(sources, space.root)
        self._env = dict(target.platform.env)
        if sanitizer.has("tsan") and (archer := tools.llvm.archer):
            # Archer tells TSan how OpenMP's threads wait for each other.
            self._env["OMP_TOOL_LIBRARIES"] = str(archer)
            rules = {**rules, "tsan": rules.get("tsan", "") + _BESIDE_OPENMP}
        self._suppressions = options.write_suppressions(rules, space.results)

    def kinds(self, tools: Iterable[Tool]) -> set[str]:
        """The kinds of finding that these tools can report in this cell."""
        return _kinds(tools) - (set() if self.leaks else {LEAK})

    def environment(self, launch: Launch) -> dict[str, str]:
        """What the cell and the launch add to the inherited environment."""
        platform, threads = self._target.platform, str(self._cell.threads or 1)
        # With no witness, only logs show a process. A verbose runtime writes one in each.
        verbose = {"verbosity": "1"} if launch.audited and not self._target.witness else {}
        settings = {
            **self.options,
            **verbose,
            **launch.options,
            "log_path": str(launch.logs / _LOG),
        }
        env = {
            **self._env,
            **options.environment(settings, self._suppressions),
            **dict.fromkeys(
                filter(None, ("SANMATRIX_THREADS", self._cell.settings.threads_env)), threads
            ),
        }
        if self._target.coverage:
            env["LLVM_PROFILE_FILE"] = str((launch.profiles or launch.scratch) / "%m.profraw")
        if platform.system == "windows":
            folders = {str(dll.parent) for dll in self._target.tools.llvm.runtimes("asan*.dll")}
            env["PATH"] = ";".join([*sorted(folders), self._space.env.get("PATH", "")])
        return {**env, **launch.env}

    def command(self, argv: Sequence[str], logs: Path) -> list[str]:
        """`argv` behind whatever has to run it."""
        if self._wrapper is None:
            return [*self._runner, *argv]
        own = self._suppressions.get(self._target.sanitizer.name)
        words = self._wrapper.arguments(str(logs), self.leaks, str(own) if own else None)
        return [*self._runner, *words, *argv]

    def execute(self, launch: Launch) -> Observation:
        launch.logs.mkdir(exist_ok=True)
        done, spoke_for = self._run(launch)
        processes = witness.read(launch.scratch)
        by_pid = {each.pid: each for each in processes}
        parsed = self._read(launch, done, by_pid)
        self._symbolize(parsed.reports, by_pid)
        self._add_units(parsed.reports, by_pid, launch)
        found = self._findings(parsed.reports, by_pid)
        halting = FATAL | options.halting(self.options, self._cell.settings.flags)
        fatal = [
            (r.pid, finding.identity) for r, finding in found if r.aborted or r.kind in halting
        ]
        left = launch.grace is not None and done.ending is Ending.OUTLIVED
        return Observation(
            finished=replace(done, ending=Ending.EXITED) if left else done,
            output_limit=launch.output_limit,
            timeout=launch.timeout,
            memory_mib=self._cell.settings.memory_mib,
            fatal=frozenset(identity for _, identity in fatal),
            fatal_to_it=frozenset(identity for pid, identity in fatal if pid == done.pid),
            processes=processes,
            found_in={f.identity: by_pid[r.pid] for r, f in found if r.pid and r.pid in by_pid},
            # Valgrind also counts those that it has for the system's libraries.
            suppressed={
                rule: count
                for rule, count in parsed.suppressed.items()
                if not self._wrapper or rule in self.rules.get(self._target.sanitizer.name, "")
            },
            findings=findings.distinct(finding for _, finding in found),
            sightings=[
                Sighting(
                    finding=finding,
                    process=by_pid.get(r.pid or 0),
                    thread=r.thread,
                    fatal=r.aborted or r.kind in halting,
                    stacks=tuple(tuple(f.function or "" for f in stack) for stack in r.stacks),
                )
                for r, finding in found
            ],
            failures=tuple(dict.fromkeys(parsed.failures)),
            notes=tuple(dict.fromkeys(parsed.notes)),
            spoke_for=spoke_for,
            left_processes=left,
            still_running=hangs.describe(
                done.running,
                # Behind Valgrind or QEMU, the threads are the tool's.
                None if self._runner else self._target.tools.llvm,
                self._space.root,
                self._cell.settings.pass_over,
            ),
        )

    def _findings(
        self, reports: Sequence[Report], by_pid: Mapping[int, Process]
    ) -> list[tuple[Report, Finding]]:
        root, settings = self._space.root, self._cell.settings
        halting = options.halting({}, settings.flags)
        last = {report.pid: report for report in reports}
        found = []
        for report in reports:
            finding = findings.to_finding(report, root)
            finding = details.added(finding, report, root, settings.pass_over)
            inside = by_pid.get(report.pid or 0)
            # A project's own build may have the flag where the task does not.
            died = inside is not None and inside.died and last[report.pid] is report
            stops = report.kind in halting or (died and "halt_on_error" not in self.options)
            cure = cures.of(finding, self.rules.get("ubsan", ""), cannot_recover=stops)
            found.append((report, replace(finding, cure=cure)))
        return details.with_roots(found)

    def _symbolize(self, reports: Sequence[Report], by_pid: Mapping[int, Process]) -> None:
        bare = []
        for report in reports:
            stacks = report.stacks
            if inside := by_pid.get(report.pid or 0):
                report.stacks = [
                    [witness.place(inside, frame) for frame in stack] for stack in stacks
                ]
            if report.stacks != stacks or not any(f.function for stack in stacks for f in stack):
                bare.append(report)
        if self._symbolizer:
            symbols.complete(bare, self._symbolizer)

    def _add_units(
        self, reports: Sequence[Report], by_pid: Mapping[int, Process], launch: Launch
    ) -> None:
        by_program: dict[str, list[Report]] = {}
        for report in reports:
            inside = by_pid.get(report.pid or 0)
            by_program.setdefault(
                (inside.copy or inside.program) if inside else launch.argv[0], []
            ).append(report)
        for program, own in by_program.items():
            symbols.add_units(own, self._target.tools.llvm.prefix / "bin" / "llvm-readobj", program)

    def _run(self, launch: Launch) -> tuple[Finished, float]:
        env = {**self._space.env, **self.environment(launch)}
        if library := self._target.witness:
            ours = witness.install(library, launch.scratch, copies=launch.audited, echo=launch.echo)
            env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {ours}".strip()
        memory_mib = self._cell.settings.memory_mib
        start = last_text = time.monotonic()
        with contextlib.ExitStack() as stack:
            sinks = [stack.enter_context(p.open("wb", buffering=0)) for p in launch.streams or ()]

            def take(block: bytes) -> None:
                nonlocal last_text
                last_text = time.monotonic() if block.strip() else last_text
                sinks[0].write(block)

            done = process.run(
                self.command(launch.argv, launch.logs),
                cwd=launch.cwd,
                env=env,
                stdin=launch.stdin,
                stdout=take if sinks else None,
                stderr=sinks[1].write if sinks else None,
                merged=launch.merged,
                timeout=launch.timeout,
                output_limit=launch.output_limit,
                memory_limit=memory_mib and memory_mib << 20,
                # A forked child may meet its bug after its parent has left.
                linger=launch.grace or launch.timeout,
                watch=launch.watch,
                snapshots=launch.snapshots,
            )
        return done, last_text - start

    def _read(self, launch: Launch, done: Finished, by_pid: Mapping[int, Process]) -> Parsed:
        parsed = Parsed()
        if not launch.logs.is_dir():
            parsed.failures.append("the program removed the folder for the sanitizer's logs")
        own = sorted(launch.logs.glob(f"{_LOG}*"))
        # A sanitizer opens its log only when it has something to say.
        if not all(log.stat().st_size for log in own):
            parsed.failures.append("it could not write its log. Is the temporary folder full?")
        # A program may have sent its reports elsewhere.
        moved = {Path(each.log) for each in by_pid.values() if each.log} - set(own)
        for log in [*own, *filter(Path.is_file, sorted(moved))]:
            if log.stat().st_size == 1:
                # The witness had it opened, and nothing was said.
                log.unlink()
                continue
            one = llvm.parse(files.lines(log))
            pid = int(log.suffix[1:]) if log.suffix[1:].isdigit() else 0
            owned = by_pid[pid].owned_leaks if pid in by_pid else set()
            kin = by_pid[pid].leak_kin if pid in by_pid else {}
            one.reports = [
                replace(r, pid=pid, owner=r.indirect and kin.get(r.indirect, r.indirect))
                for r in one.reports
                if r.indirect not in owned
            ]
            parsed.extend(one)
        if self._wrapper:
            logs = list(filter(os.path.getsize, sorted(launch.logs.glob(self._wrapper.logs))))
            for log in logs:
                parsed.extend(self._wrapper.parse(files.lines(log)))
            if not logs:
                parsed.failures.append(f"{self._target.sanitizer.name} left no log: {done.tail(3)}")
        # A child with an empty environment reports on stderr, and MSVC's ASan may use stdout.
        read = {*launch.reports_on, *(["stdout"] if "continue_on_error" in self.options else [])}
        outputs: Sequence[Path | bytes] = launch.streams or (done.stdout, done.stderr)
        echoed = _echoed(parsed.reports, by_pid) if launch.echo else set()
        for name, output in zip(("stdout", "stderr"), outputs, strict=True):
            if output and name in read:
                one = llvm.parse_output(files.lines(output))
                one.reports = [report for report in one.reports if report.kind not in echoed]
                if echoed:
                    one.suppressed.clear()
                parsed.extend(one)
                if self._target.sanitizer.has("ubsan"):
                    parsed.extend(_panics(done, output))
        return parsed


def _panics(done: Finished, output: Path | bytes) -> Parsed:
    parsed = rust.parse(files.lines(output))
    # Such a panic aborts its whole process, whichever thread it names.
    for report in parsed.reports[-1:] if done.code == -signal.SIGABRT else ():
        report.pid = done.pid
    return parsed

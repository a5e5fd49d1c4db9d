"""Runs a program, a step or a probe under the cell's sanitizer, and collects all its reports."""

from __future__ import annotations

import contextlib
import functools
import re
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, globs, process
from sanmatrix.compile.target import Target
from sanmatrix.errors import StoppedError, abridged, some
from sanmatrix.events import Remark
from sanmatrix.facts import Finding, Frame
from sanmatrix.facts.gaps import GapKind
from sanmatrix.facts.units import Process
from sanmatrix.matrix import Cell
from sanmatrix.process import Ending, Finished
from sanmatrix.run import doubts, hangs, logs, witness
from sanmatrix.run.launch import Launch, Observation, Sighting
from sanmatrix.sanitizers import audit, details, findings, options, symbols
from sanmatrix.sanitizers.parsers.base import Report
from sanmatrix.sanitizers.table import FATAL, LEAK, RACES, Tool, Trait
from sanmatrix.sanitizers.wrappers import WRAPPERS
from sanmatrix.workspace import Workspace

_BESIDE_OPENMP = "called_from_lib:/libomp.so\ncalled_from_lib:/libarcher.so\n"
_COLLECT_EVERY = "SANMATRIX_COLLECT_EVERY"
# One that scans the stack would miss the locals that ASan moves off it.
_BESIDE_A_COLLECTOR = {"detect_stack_use_after_return": "0"}
# These checks do nothing without their option. At 1, a comparison with null passes.
_POINTER_PAIRS = re.compile(r"-fsanitize=\S*pointer-(compare|subtract)")
_FOR_POINTER_PAIRS = {"detect_invalid_pointer_pairs": "1"}
_BESIDE_THE_WITNESS = {"verify_asan_link_order": "0", "report_objects": "1"}


# A leak or a race must leave the program's own exit code and output to be judged. A finding that
# stops a program must still not look like success, in case its report is lost.
ACCEPTING = {"exitcode": "0", "abort_on_error": "1"}


def accepting(cell: Cell, *, under_a_runner: bool = False) -> dict[str, str]:
    """Return the sanitizer options that keep an accepted finding from failing its program."""
    known = cell.known
    if not known:
        return {}
    # A test that a known finding stops must exit 0, or its runner would fail the whole step.
    halting = options.halting(cell.settings.options, cell.settings.flags)
    harmless = {LEAK, *RACES} - halting
    quietly = under_a_runner and any(entry.kind not in harmless for entry in known)
    return {**ACCEPTING, "abort_on_error": "0"} if quietly else ACCEPTING


def _kinds(tools: Iterable[Tool]) -> set[str]:
    return {kind for tool in tools for kind in tool.kinds}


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
        """Set up the runs of a cell. The task's own options may replace the `defaults`."""
        self._cell, self._target, self._space = cell, target, space
        sanitizer, tools = target.sanitizer, target.tools
        self._symbolizer = tools.llvm.tool("llvm-symbolizer") if sanitizer.tools else None
        self._wrapper = WRAPPERS.get(sanitizer.name)
        self._runner = tools.emulator.command if target.emulated else []
        self._runner += [str(tools.wrapper(sanitizer.name))] if self._wrapper else []
        finds_leaks = LEAK in _kinds(sanitizer.tools)
        possible = not sanitizer.having(Trait.LEAKS_BY_PLATFORM) or (
            target.platform.leaks and not target.emulated
        )
        collects = any(heap.has("collect") and not heap.built_in for heap in target.heaps)
        self.options = {
            **options.DEFAULTS,
            **target.platform.options,
            "detect_leaks": str(int(leaks and possible and finds_leaks)),
            **({"external_symbolizer_path": str(self._symbolizer)} if self._symbolizer else {}),
            **(_BESIDE_THE_WITNESS if target.watched else {}),
            **(_BESIDE_A_COLLECTOR if collects else {}),
            **(_FOR_POINTER_PAIRS if _POINTER_PAIRS.search(" ".join(cell.settings.flags)) else {}),
            **defaults,
            **cell.settings.options,
        }
        self.leaks = options.is_on(self.options["detect_leaks"])
        if finds_leaks and not self.leaks:
            why = "detect_leaks is off" if leaks else "this kind looks for them only under lsan"
            why = why if possible else "ASan cannot look for them here"
            space.not_checked(GapKind.NO_LEAK_CHECK, why, "leaks")
        for name, value in cell.settings.options.items() if sanitizer.tools else ():
            if name != "detect_leaks" and options.weakens(name, value):
                what = "the task sets this option, which may switch a check off"
                space.not_checked(GapKind.WEAKENED, what, f"{name}={value}")
        sources = globs.find_paths(space.root, cell.settings.suppressions, cell.key("suppressions"))
        texts = ((files.relative(path, space.root), files.read_text(path)) for path in sources)
        self.rules = rules = options.split_suppressions(texts)
        self._env = dict(target.platform.env)
        if cell.settings.collect_every:
            self._env[_COLLECT_EVERY] = str(cell.settings.collect_every)
        space.heap_notes.mkdir(exist_ok=True)
        if (tool := sanitizer.having(Trait.OPENMP)) and (archer := tools.llvm.archer):
            # Archer tells TSan how OpenMP's threads wait for each other.
            self._env["OMP_TOOL_LIBRARIES"] = str(archer)
            rules = {**rules, tool.name: rules.get(tool.name, "") + _BESIDE_OPENMP}
        folder = space.folders.working / "suppressions" / files.digest(rules)[:16]
        self.suppressions = {name: folder / f"{name}.supp" for name in rules}
        for name, path in self.suppressions.items():
            files.write_atomic(path, rules[name])

    def kinds(self, tools: Iterable[Tool]) -> set[str]:
        """Return the kinds of finding that these tools can report in this cell."""
        return _kinds(tools) - (set() if self.leaks else {LEAK})

    def _options_of(self, launch: Launch) -> dict[str, str]:
        # With no witness, only logs show a process. A verbose runtime writes one in each.
        verbose = {"verbosity": "1"} if launch.audited and not self._target.watched else {}
        path = str(launch.logs / logs.NAME)
        return {**self.options, **verbose, **launch.options, "log_path": path}

    def environment(self, launch: Launch) -> dict[str, str]:
        """Return what the cell and the launch add to the inherited environment."""
        platform, threads = self._target.platform, str(self._cell.threads or 1)
        settings = self._options_of(launch)
        env = {
            **self._env,
            **options.environment(settings, self.suppressions),
            **dict.fromkeys(
                filter(None, ("SANMATRIX_THREADS", self._cell.settings.threads_env)), threads
            ),
        }
        if self._target.coverage:
            name = "%p-%m.profraw" if launch.profile_each else "%m.profraw"
            env["LLVM_PROFILE_FILE"] = str((launch.profiles or launch.scratch) / name)
        if platform.system == "windows":
            folders = {str(dll.parent) for dll in self._target.tools.llvm.runtimes("asan*.dll")}
            env["PATH"] = ";".join([*sorted(folders), self._space.env.get("PATH", "")])
        return {**env, **launch.env}

    def command(self, argv: Sequence[str], folder: Path) -> list[str]:
        """Return `argv` behind the emulator or the tool that has to run it."""
        if self._wrapper is None:
            return [*self._runner, *argv]
        own = self.suppressions.get(self._target.sanitizer.name)
        return [*self._runner, *self._wrapper.options(folder, self.leaks, own), "--", *argv]

    def execute(self, launch: Launch) -> Observation:
        """Run a launch, and again without container checks if plain code put those in doubt."""
        seen = self._execute(launch)
        if not (plain := doubts.in_doubt(seen, launch, self._target, self._space)):
            return seen
        what = f"containers are not checked beside the uninstrumented {some(plain, 3)}"
        self._space.not_checked(GapKind.WEAKENED, what)
        shutil.rmtree(launch.logs)
        again = self._execute(replace(launch, options={**launch.options, doubts.OPTION: "0"}))
        return doubts.merged(seen, again)

    def _execute(self, launch: Launch) -> Observation:
        launch.logs.mkdir(exist_ok=True)
        try:
            done, spoke_for = self._run(launch)
        except (KeyboardInterrupt, StoppedError):
            self._show_unjudged(launch)
            raise
        processes = witness.read(launch.scratch)
        by_pid = {each.pid: each for each in processes if each.witnessed}
        unnoted = None
        if self._target.witness and all(each.pid != done.pid for each in processes):
            first = self.command(launch.argv, launch.logs)[0]
            program = shutil.which(launch.cwd / first if "/" in first else first) or first
            processes.append(
                Process(pid=done.pid, program=str(program), argv=(first,), witnessed=False)
            )
            unnoted = first if witness.should_have_noted(str(program)) else None
        for each in (each for each in processes if not each.witnessed):
            each.sanitized = audit.has_a_runtime(Path(each.program))
        self._complete(processes, launch, done)
        given = replace(launch, options=self._options_of(launch))
        parsed = logs.read(given, done, processes, self._target.sanitizer)
        self._symbolize(parsed.reports, by_pid, launch)
        found = self._findings(parsed.reports, by_pid)
        halting = FATAL | options.halting(self.options, self._cell.settings.flags)
        sightings = [
            Sighting(
                finding=finding,
                process=by_pid.get(r.pid or 0),
                thread=r.thread,
                fatal=r.aborted or r.kind in halting,
                stacks=tuple(tuple(f.function or "" for f in stack) for stack in r.stacks),
            )
            for r, finding in found
        ]
        fatal = [(r.pid, s) for (r, _), s in zip(found, sightings, strict=True) if s.fatal]
        for each in (s.process for _, s in fatal if s.process):
            each.died = True
        left = launch.grace is not None and done.ending is Ending.OUTLIVED
        found_in = {s.finding.identity: s.process for s in sightings if s.process}
        distinct = findings.distinct(finding for _, finding in found)
        tool = self._target.sanitizer.having(Trait.WHOLE_PROGRAM)
        streams = zip(("stdout", "stderr"), () if done.ok else launch.streams or (), strict=False)
        tails = (
            abridged(files.lines(p), last=15) for name, p in streams if name in launch.reports_on
        )
        return Observation(
            last_lines="\n".join(tails).strip(),
            audited=launch.audited,
            unfollowed=doubts.unfollowed(found_in, distinct, tool) if tool else {},
            finished=replace(done, ending=Ending.EXITED) if left else done,
            output_limit=launch.output_limit,
            timeout=launch.timeout,
            memory_mib=self._cell.settings.memory_mib,
            fatal=frozenset(s.finding.identity for _, s in fatal),
            fatal_to_it=frozenset(s.finding.identity for pid, s in fatal if pid == done.pid),
            processes=processes,
            found_in=found_in,
            # Valgrind also counts those that it has for the system's libraries.
            suppressed={
                rule: count
                for rule, count in parsed.suppressed.items()
                if not self._wrapper or rule in self.rules.get(self._target.sanitizer.name, "")
            },
            findings=distinct,
            sightings=sightings,
            failures=tuple(dict.fromkeys(parsed.failures)),
            notes=tuple(dict.fromkeys(parsed.notes)),
            unnoted=unnoted,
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

    def _show_unjudged(self, launch: Launch) -> None:
        """Show the reports that a case had written when it was interrupted."""
        written = logs.of_llvm(launch, ())[0].reports if launch.snapshots else ()
        found = (findings.to_finding(each, self._space.root, set()) for each in written)
        for each in findings.distinct(() if launch.planted else found):
            report = abridged(each.report.splitlines(), first=25, last=1)
            self._space.emit(Remark(f"before the interrupt: {each.kind} at {each.place}\n{report}"))

    def _complete(self, processes: Sequence[Process], launch: Launch, done: Finished) -> None:
        """Add what only the outside knows of each process."""
        launched = [each for each in processes if each.pid == done.pid]
        # Valgrind's own launchers come first.
        wrapped = ("--", *launch.argv)
        proper = [each for each in launched if each.argv[-len(wrapped) :] != wrapped]
        tested = {each.program for each in proper[:1] if not launch.audited}
        for each in launched[-1:]:
            each.code = done.code
        source_of = functools.cache(symbols.source_of)
        for each in processes:
            each.tested = each.program in tested
            each.stopped = done.ending is not Ending.EXITED and not each.crash
            if each.own_malloc and self._symbolizer:
                source = source_of(self._symbolizer, each.own_malloc, "malloc")
                source = each.program if source == each.copy else source
                each.own_malloc = files.relative(source, self._space.root)

    def _findings(
        self, reports: Sequence[Report], by_pid: Mapping[int, Process]
    ) -> list[tuple[Report, Finding]]:
        root, settings = self._space.root, self._cell.settings
        halting = options.halting({}, settings.flags)
        last = {report.pid: report for report in reports}
        handing_on = self._handing_on([each for each in reports if each.kind == LEAK], by_pid)
        found = []
        for report in reports:
            finding = findings.to_finding(report, root, handing_on)
            finding = details.added(finding, report, root, settings.pass_over)
            inside = by_pid.get(report.pid or 0)
            # A project's own build may have the flag where the task does not.
            died = inside is not None and inside.died and last[report.pid] is report
            stops = report.kind in halting or (died and "halt_on_error" not in self.options)
            cure = details.cure(finding, self.rules, root, cannot_recover=stops)
            found.append((report, replace(finding, cure=cure)))
        return details.with_roots(found)

    def _handing_on(self, leaks: Sequence[Report], by_pid: Mapping[int, Process]) -> set[str]:
        """Return the functions on the leaks' stacks that may return what they allocate."""
        frames = {frame for each in leaks for stack in each.stacks[:1] for frame in stack[:16]}
        names = {findings.plain_name(each) for each in frames if not findings.is_tool_frame(each)}
        inside = [by_pid[pid] for pid in {each.pid or 0 for each in leaks} & by_pid.keys()]
        modules = {name for p in inside for name in (p.copy or p.program, *p.libraries.values())}
        own = [name for name in modules if not findings.is_tool_frame(Frame(module=name))]
        dwarfdump = self._target.tools.llvm.find("llvm-dwarfdump")
        return symbols.handing_on(dwarfdump, own, names) if dwarfdump and own and names else set()

    def _symbolize(
        self, reports: Sequence[Report], by_pid: Mapping[int, Process], launch: Launch
    ) -> None:
        llvm, bare = self._target.tools.llvm, []
        extents = functools.cache(lambda path: symbols.extents(llvm.tool("llvm-nm"), path))
        by_program: dict[str, list[Report]] = {}
        for report in reports:
            stacks, program = report.stacks, launch.argv[0]
            if inside := by_pid.get(report.pid or 0):
                program = inside.copy or inside.program
                report.stacks = [
                    [witness.place(inside, frame, extents) for frame in stack] for stack in stacks
                ]
            if report.stacks != stacks or not any(f.function for stack in stacks for f in stack):
                bare += report.stacks[:2]
            by_program.setdefault(program, []).append(report)
        if self._symbolizer:
            symbols.complete(bare, self._symbolizer)
        for program, own in by_program.items():
            symbols.add_units(own, llvm.prefix / "bin" / "llvm-readobj", program)

    def _run(self, launch: Launch) -> tuple[Finished, float]:
        env = {**self._space.env, **self.environment(launch)}
        if library := self._target.witness:
            variables = (tool.variable for tool in self._target.sanitizer.tools)
            ours = witness.install(
                library,
                launch.scratch,
                copies=launch.audited,
                echo=launch.echo,
                aborts=bool(self._target.sanitizer.having(Trait.FRONT_END_CHECKS)),
                links={
                    "heaps": None if launch.planted else self._space.heap_notes,
                    _COLLECT_EVERY: self._env.get(_COLLECT_EVERY),
                },
                options=(f"{name}={env[name]}" for name in variables if name),
            )
            env["LD_PRELOAD"] = f"{env.get('LD_PRELOAD', '')} {ours}".strip()
        memory_mib = self._cell.settings.memory_mib
        start = last_text = time.monotonic()
        with contextlib.ExitStack() as stack:
            sinks = [stack.enter_context(p.open("w+b", buffering=0)) for p in launch.streams or ()]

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
            # A `make clean` may have removed the files while it wrote to them.
            for path, sink in zip(launch.streams or (), sinks, strict=True):
                if not path.exists():
                    sink.seek(0)
                    (files.marked(path.parent) / path.name).write_bytes(sink.readall())
        return done, last_text - start

"""Reads all that the sanitizers said during one launch: in their logs, and in its output."""

from __future__ import annotations

import os
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts.units import Process
from sanmatrix.process import Finished
from sanmatrix.run.launch import Launch
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.parsers import llvm, rust
from sanmatrix.sanitizers.parsers.base import Parsed, Report
from sanmatrix.sanitizers.table import Sanitizer, Trait
from sanmatrix.sanitizers.wrappers import WRAPPERS

# What the name of each log starts with.
NAME = "report"
_EARLY, _ABORT = "-early", "-abort"
_PID_BITS = 0xFFFFFFFF


def _echoed(logged: Sequence[Report], processes: Sequence[Process]) -> set[str]:
    """Return the kinds of report that the output holds only as copies of the logs'."""
    reported, pids = {report.pid for report in logged}, {each.pid for each in processes}
    unlogged = (p.log == "" or p.confined or (p.died and p.pid not in reported) for p in processes)
    return set() if any(unlogged) else {report.kind for report in logged if report.pid in pids}


def _panics(done: Finished, output: Path | bytes) -> Parsed:
    parsed = rust.parse(files.lines(output))
    # Such a panic aborts its whole process, whichever thread it names.
    for report in parsed.reports[-1:] if done.code == -signal.SIGABRT else ():
        report.pid = done.pid
    return parsed


def read(
    launch: Launch, done: Finished, processes: Sequence[Process], sanitizer: Sanitizer
) -> Parsed:
    """Read a run's reports. `launch` must hold all options that the sanitizers got."""
    parsed, aborts = of_llvm(launch, processes)
    if wrapper := WRAPPERS.get(name := sanitizer.name):
        logs = list(filter(os.path.getsize, sorted(launch.logs.glob(wrapper.logs))))
        for log in logs:
            parsed.extend(wrapper.parse(files.lines(log)))
        if not logs:
            parsed.failures.append(f"{name} left no log: {done.tail(3)}")
    # A child with an empty environment reports on stderr, and MSVC's ASan may use stdout.
    read = {*launch.reports_on, *(["stdout"] if "continue_on_error" in launch.options else [])}
    outputs: Sequence[Path | bytes] = launch.streams or (done.stdout, done.stderr)
    echoed = _echoed(parsed.reports, processes) if launch.echo else set()
    for stream, output in zip(("stdout", "stderr"), outputs, strict=True):
        if output and stream in read:
            one = llvm.parse_output(files.lines(output))
            one.reports = [report for report in one.reports if report.kind not in echoed]
            if echoed:
                one.suppressed.clear()
            parsed.extend(one)
            if sanitizer.having(Trait.FRONT_END_CHECKS):
                parsed.extend(_panics(done, output))
    parsed.reports += rust.unprinted(aborts, parsed.reports)
    # A report that names no process may be that of any.
    heard = {report.pid for report in parsed.reports}
    for each in () if parsed.failures or None in heard else processes:
        if each.died and each.pid not in heard and not (each.ended and heard):
            parsed.fail(f"it stopped {os.path.basename(each.program)}, and no report was found")
    return parsed


def of_llvm(launch: Launch, processes: Sequence[Process]) -> tuple[Parsed, list[Report]]:
    """Return what the logs of LLVM's sanitizers hold, and the checks of Rust that aborted."""
    parsed, aborts = Parsed(), []
    if not launch.logs.is_dir():
        parsed.failures.append("the program removed the folder for the sanitizer's logs")
    own = sorted(launch.logs.glob(f"{NAME}*"))
    # A sanitizer opens its log only when it has something to say.
    if not all(log.stat().st_size for log in own):
        parsed.failures.append("it could not write its log. Is the temporary folder full?")
    # A program may have sent its reports elsewhere.
    moved = {Path(each.log): each for each in processes if each.log}
    writers = {
        f"{stem}{end}.{each.pid & _PID_BITS}": each
        for each in processes
        for stem in (NAME, *each.log_stems)
        for end in ("", _EARLY, _ABORT)
    }
    for log in [*own, *filter(Path.is_file, sorted(moved.keys() - own))]:
        writer = writers.get(log.name) or moved.get(log)
        pid = writer.pid if writer else int(log.suffix[1:]) if log.suffix[1:].isdigit() else 0
        if log.stat().st_size == 1:
            # The witness had it opened, and nothing was said.
            log.unlink()
        elif log.stem.endswith(_ABORT):
            aborts += [replace(r, pid=pid) for r in rust.in_stack(files.lines(log))]
        else:
            parsed.extend(_one(launch, log, pid, writer))
    return parsed, aborts


def _one(launch: Launch, log: Path, pid: int, writer: Process | None) -> Parsed:
    """Parse one log. Other text is a note, or a failure if the process died of it."""
    one = llvm.parse(files.lines(log))
    owned, kin = (writer.owned_leaks, writer.leak_kin) if writer else (set(), {})
    died = writer is not None and writer.died and not log.stem.endswith(_EARLY)
    verbose = options.is_on(launch.options.get("verbosity", "0"))
    # A verbose runtime goes on talking after the report for which it ends a process.
    explained = one.failures or any(verbose or r.aborted for r in one.reports)
    if died and one.last_words and not explained:
        one.fail(" ".join(one.last_words))
    elif not verbose:
        one.notes += one.unread
    one.reports = [
        replace(r, pid=pid, owner=r.indirect and kin.get(r.indirect, r.indirect))
        for r in one.reports
        if r.indirect not in owned
    ]
    return one

"""`doctor`: builds and runs each sanitizer's controls on this host. Nothing is assumed to work."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from sanmatrix import process
from sanmatrix.cell import controls
from sanmatrix.cell.harness import Harness
from sanmatrix.cell.kind import Tools
from sanmatrix.cell.running import AnyRun, CellRun
from sanmatrix.commands import lifecycle
from sanmatrix.commands.arguments import Parser
from sanmatrix.commands.invocation import Invocation
from sanmatrix.errors import SanmatrixError, ToolError, UnsupportedError
from sanmatrix.events import Event, Listener, Note, Progress
from sanmatrix.judge.verdict import Status
from sanmatrix.kinds import KINDS
from sanmatrix.kinds.alive2 import cases
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.reports.terminal import Terminal
from sanmatrix.sanitizers.platforms import PLATFORMS, host_name
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.toolchain import rust

# What a runtime says when it cannot start, and what helps.
_CURES = {
    r"failed to allocate|ReserveShadow|setrlimit": "Lift the limit: ulimit -v unlimited.",
    r"memory mapping|memory layout|interleaves": "Set sysctl vm.mmap_rnd_bits=28.",
    r"ptrace|fatal error": "Run outside a debugger, and give a container SYS_PTRACE.",
    r"Fatal error at startup": "Install the C library's debug symbols (libc6-dbg).",
    r"not supported on this platform": "Exclude it on this platform.",
}
_OTHERWISE = "Run a cell of it, and read the control's logs beside its record."

# Whether it works, and what there is to say.
Row = tuple[str, str]


def _verdict(run: AnyRun) -> Row:
    if bad := [control for control in run.journal.controls if control.is_red]:
        said = f"{bad[0].message} {bad[0].detail}"
        if bad[0].status is Status.TIMEOUT and run.target.known_hang:
            return "BROKEN", bad[0].message
        cure = next((cure for sign, cure in _CURES.items() if re.search(sign, said)), _OTHERWISE)
        return "BROKEN", f"{bad[0].id}: {bad[0].message.rstrip('.')}. {cure}"
    run.journal.close()
    behaved = f"{len(run.journal.controls)} controls behaved"
    return "works", "; ".join([behaved, *run.journal.record.not_checked])


def _sanitizer(run: AnyRun) -> Row:
    gap = run.target.platform.gap(run.target.sanitizer)
    if gap := gap or lifecycle.host_gap(run.cell, KINDS[run.cell.kind], emulate=True):
        return "absent", f"{gap.rstrip('.')}. Check it on another platform."
    run.provision(Tools())
    harness = Harness.of(run)
    # Each control that hangs takes a minute.
    names, front_ends = ("c",) if run.target.known_hang else ("c", "c++", "ir"), harness.front_ends
    supplied = controls.supplied_by(
        harness, front_ends.in_use(map(front_ends.built_in.__getitem__, names))
    )
    run.journal.run(controls.shipped(harness, supplied))
    return _verdict(run)


def _rust(run: AnyRun) -> Row:
    if found := rust.cached(run.matrix.pins.rust, run.target.tools.store):
        return "works", f"{found}, on LLVM {found.llvm}"
    return "not yet", "A cell that needs it installs it, and so does `nox -s provision`."


def _alive2(run: CellRun[Any, Any]) -> Row:
    try:
        tool = run.alive2
    except ToolError as error:
        return "missing", str(error)
    run.journal.run(cases.FunctionCases(run).control_work())
    state, said = _verdict(run)
    return state, f"{tool.version} on LLVM {tool.llvm} ({tool.source}); {said}"


def _examine(matrix: Matrix, name: str, platform: str, llvm: str | None, emit: Listener) -> Row:
    kind = KINDS.get(name, KINDS["programs"])
    cell = Cell(
        name="doctor",
        task="doctor",
        kind=kind.name,
        sanitizer=name if name in SANITIZERS else "none",
        opt="O0",
        threads=1,
        platform=platform,
        llvm=llvm,
        settings=kind.settings(),
        file=matrix.path.name,
    )
    with lifecycle.unrecorded(matrix, cell, kind.request(), emit) as run:
        try:
            return {"rust": _rust, "alive2": _alive2}.get(name, _sanitizer)(run)
        except UnsupportedError as error:
            return "absent", str(error)
        except SanmatrixError as error:
            # Without clang there is nothing to examine, and one message will do.
            if name != "rust" and "llvm" not in run.target.tools.used:
                raise
            return "BROKEN", str(error)


def main(call: Invocation) -> None:
    parser = Parser("nox -s doctor --")
    parser.flag("--emulate", "examine linux-aarch64 under QEMU, in place of this host")
    platform = "linux-aarch64" if parser.read(call.words).emulate else host_name()
    if platform not in PLATFORMS:
        raise ToolError(f"this host, {platform}, is none of {', '.join(PLATFORMS)}.")
    terminal = Terminal()
    # Examining builds nothing lasting, and leaves Homebrew to the cells that need it.
    pins = replace(call.matrix.pins, alive2=replace(call.matrix.pins.alive2, homebrew=False))
    matrix = replace(call.matrix, cache_mib=0, pins=pins)

    def emit(event: Event) -> None:
        if isinstance(event, Progress) or (
            isinstance(event, Note) and not event.text.startswith("using")
        ):
            terminal(event)

    cells, broken = [cell for cell in matrix.cells if cell.platform == platform], []
    for llvm in dict.fromkeys(cell.llvm for cell in cells) or [None]:
        with process.supervised(call.parent):
            names = [*SANITIZERS, *(["rust", "alive2"] if platform == host_name() else [])]
            rows = {name: _examine(matrix, name, platform, llvm, emit) for name in names}
        of_llvm = f" with LLVM {llvm}" if llvm else ""
        table = [[platform + of_llvm, "state", "reason and cure"]]
        for name, (state, said) in rows.items():
            first, *more = said.splitlines()
            table += [[name, state, first], *(["", "", line] for line in more)]
        terminal.table(table)
        used = {cell.sanitizer or cell.kind for cell in cells if cell.llvm == llvm}
        broken += [n + of_llvm for n, (state, _) in rows.items() if state == "BROKEN" and n in used]
    if broken:
        raise ToolError(f"the matrix needs {', '.join(broken)}, which this host cannot run")

"""The life of a record: `running` from the start, then replaced whole, whatever happens."""

from __future__ import annotations

import contextlib
import datetime
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, locks, revision
from sanmatrix.cell.journal import CellDone, CellStarted, Journal
from sanmatrix.cell.kind import Kind
from sanmatrix.cell.request import Request
from sanmatrix.cell.running import AnyRun, CellRun, toolbox
from sanmatrix.compile import environment
from sanmatrix.compile.target import Target
from sanmatrix.errors import (
    ConfigError,
    NothingToRunError,
    SanmatrixError,
    ToolError,
    UnsupportedError,
    UsageError,
)
from sanmatrix.events import Listener, Remark
from sanmatrix.facts import folder_name
from sanmatrix.folders import Folders
from sanmatrix.judge import requests
from sanmatrix.judge.attempts import Halt
from sanmatrix.judge.verdict import Record
from sanmatrix.matrix import Cell, Matrix
from sanmatrix.sanitizers.platforms import PLATFORMS, host_name
from sanmatrix.sanitizers.table import SANITIZERS
from sanmatrix.stored import ownership
from sanmatrix.stored.record import FILE_NAME, encode
from sanmatrix.workspace import Workspace


def host_gap(cell: Cell, kind: Kind, emulate: bool) -> str | None:
    """Return why this host cannot run the cell, if it cannot."""
    host, platform = host_name(), PLATFORMS[cell.platform]
    if cell.platform == host:
        return None
    gap = f"this cell is for {cell.platform}, and this host is {host}."
    if platform.emulated_on != host or not kind.emulated:
        return gap
    if any(
        t.name not in platform.emulated_tools for t in SANITIZERS[cell.sanitizer or "none"].tools
    ):
        return f"{gap} Under emulation only ASan and UBSan work."
    return None if emulate else f"{gap} Add `-- --emulate` to run it under QEMU."


def _temporary_folder() -> str:
    """Return a temporary folder whose path LD_PRELOAD can take: no space and no colon."""
    usual = os.path.realpath(tempfile.gettempdir())
    return "/tmp" if sys.platform == "linux" and {" ", ":"} & set(usual) else usual


@contextlib.contextmanager
def _opened(
    matrix: Matrix, cell: Cell, request: Request, journal: Journal, folder: Path | None
) -> Iterator[AnyRun]:
    with contextlib.ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix="sanmatrix-", dir=_temporary_folder())).resolve()
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        matrix.folders.enter()
        inherited = environment.inherit(os.environ)[0]
        yield CellRun(
            matrix=matrix,
            cell=cell,
            settings=cell.settings,
            request=request,
            target=Target.of(
                cell, toolbox(matrix, cell, journal), coverage=cell.settings.measures_coverage
            ),
            space=Workspace(
                folders=matrix.folders,
                results=folder or scratch,
                scratch=scratch,
                env=environment.for_platform(inherited, PLATFORMS.get(host_name())),
                emit=journal,
                jobs=request.jobs,
                cleanup=stack,
            ),
            journal=journal,
        )


def unrecorded(
    matrix: Matrix, cell: Cell, request: Request, emit: Listener
) -> contextlib.AbstractContextManager[AnyRun]:
    """Open a run whose record and logs are thrown away."""
    return _opened(matrix, cell, request, Journal(cell, matrix.root, request, (), emit), None)


def claim(matrix: Matrix, cell: Cell, kind: Kind, request: Request) -> Path:
    """Return the path of the run's record. Raises if the run would write over another's file."""
    output = matrix.folders.output
    for name, form in kind.outputs.items():
        ownership.claim(output / name, matrix.root, form)
    label = folder_name(cell.name, request.shard)
    folder = output / "partial" / cell.name if request.narrowed else matrix.folders.results / label
    return ownership.claim(folder / FILE_NAME, matrix.root, "record")


@contextlib.contextmanager
def _outlasting_a_clean(folders: Folders, own: Path) -> Iterator[None]:
    """Bring back the records that a project's `make clean` removes with the output folder."""

    def spare(record: Path) -> Path:
        return folders.working / "records" / files.slug(str(record))

    others = list(folders.results.glob(f"*/{FILE_NAME}"))
    spare(own).unlink(missing_ok=True)
    try:
        yield
    finally:
        lost = [(spare(path), path) for path in others if not path.exists()]
        for source, target in [(own, spare(own)), *lost]:
            with contextlib.suppress(OSError):
                if source.exists():
                    files.link_or_copy(source, files.marked(target.parent) / target.name)


def run_cell(matrix: Matrix, cell: Cell, kind: Kind, request: Request, emit: Listener) -> Record:
    """Run a cell and record it. An interrupt is recorded too, and then raised again."""
    path = claim(matrix, cell, kind, request)
    folder, paths = path.parent, [path]
    journal = Journal(cell, matrix.root, request, paths, emit)
    record = journal.record
    for copy in map(Path, request.copies):
        try:
            with _writing(copy):
                ownership.claim(copy, matrix.root, "record", "Name another path.")
                copy.unlink(missing_ok=True)
                files.write_json(copy, encode(record))
            paths.append(copy)
        except (ConfigError, ToolError) as error:
            request = replace(request, rejected=f"--output: {error}")
    emit(CellStarted(record))
    with contextlib.ExitStack() as stack:
        with _writing(path):
            lock = matrix.folders.lock(f"{folder.parent.name}-{folder.name}")
            stack.enter_context(locks.held(lock, f"the record of {record.label}", emit))
            stack.enter_context(_outlasting_a_clean(matrix.folders, path))
            now = datetime.datetime.now(datetime.timezone.utc)
            journal.about["started"] = now.isoformat("T", "milliseconds")
            # If the disk is full, an earlier pass must not stay behind as this run's result.
            path.unlink(missing_ok=True)
            journal.save()
            ownership.clear_beside(files.marked(folder) / path.name)
            run = stack.enter_context(_opened(matrix, cell, request, journal, folder))
        journal.about["tools"] = run.target.tools.used
        try:
            _run(run, kind)
        finally:
            with _writing(path):
                try:
                    kind.conclude(run, journal.record)
                finally:
                    journal.save()
            emit(CellDone(record := journal.record, path))
    return record


@contextlib.contextmanager
def _writing(record: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or record
        raise ToolError(f"cannot write the record {where}: {error.strerror or error}.") from error


def _run(run: AnyRun, kind: Kind) -> None:
    journal = run.journal
    try:
        if run.request.rejected:
            raise UsageError(run.request.rejected)
        journal.about["revision"] = revision.of(run.space.root)
        if gap := host_gap(run.cell, kind, run.request.emulate):
            raise UnsupportedError(gap)
        if run.target.emulated:
            journal.about["emulated"] = True
            slower = f"{run.target.patience} times the time"
            run.journal(Remark(f"{run.cell.platform} runs under emulation, with {slower}"))
        if dropped := " ".join(environment.inherit(os.environ)[1]):
            run.journal(
                Remark(f"dropped from the environment, as they could weaken the run: {dropped}")
            )
        if unapplied := list(requests.unapplied(run.cell, run.matrix.siblings(run.cell))):
            raise ConfigError("\n".join(unapplied))
        run.provision(kind.tools(run.matrix, run.cell, run.request))
        kind.run(run)
    except SanmatrixError as error:
        skips = isinstance(error, UnsupportedError) and not run.request.outright
        idle = isinstance(error, NothingToRunError)
        journal.add(Halt(why=str(error), inapplicable=skips, idle=idle))
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        journal.add(Halt(why=f"{error.strerror or error}{where}"))
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        journal.add(Halt(why="interrupted" if interrupted else f"sanmatrix broke down: {error!r}"))
        raise
    finally:
        journal.close()

"""Ways to get an `alive-tv` that the machine lacks: an archive, the user's commands, brew."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from sanmatrix import files, locks, process
from sanmatrix.errors import ToolError
from sanmatrix.events import Note
from sanmatrix.pins import Alive2Pin
from sanmatrix.toolchain import download
from sanmatrix.toolchain.llvm import EXE, Llvm
from sanmatrix.toolchain.store import Store

Fill = Callable[[Sequence[str], Mapping[str, str]], list[str]]

PROGRAM = f"alive-tv{EXE}"
# A user's command may have to build LLVM first.
INSTALL_SECONDS = 6 * 3600


def program_in(folder: Path) -> Path | None:
    """The `alive-tv` in `folder` or its `bin`, or the same under an archive's top folder."""
    for pattern in (PROGRAM, f"bin/{PROGRAM}", f"*/{PROGRAM}", f"*/bin/{PROGRAM}"):
        if found := sorted(path for path in folder.glob(pattern) if path.is_file()):
            return found[0]
    return None


def _scratch(out: Path) -> tempfile.TemporaryDirectory[str]:
    # Beside the install, because the system's temporary folder is often small or `noexec`.
    return tempfile.TemporaryDirectory(prefix=".work-", dir=out.parent, ignore_cleanup_errors=True)


def from_archive(archive: Mapping[str, str], store: Store, out: Path) -> None:
    with _scratch(out) as scratch:
        packed = Path(scratch, "archive")
        download.fetch(archive["url"], archive["sha256"], packed, "alive-tv", store.emit)
        download.unpack(packed, out)
    if not (program := program_in(out)):
        raise ToolError(
            f"{download.shown(archive['url'])} holds no {PROGRAM}. It must have {PROGRAM} or "
            f"bin/{PROGRAM}, at the top or in one folder."
        )
    # Some zip tools keep no modes.
    program.chmod(0o755)


def _run_logged(
    commands: Sequence[Sequence[str]], log: Path, cwd: Path | None, env: Mapping[str, str]
) -> None:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("wb", buffering=0) as stream:
        for argv in commands:
            stream.write(os.fsencode(f"$ {shlex.join(argv)}\n"))
            done = process.run(
                argv,
                timeout=INSTALL_SECONDS,
                cwd=cwd,
                env={**os.environ, **env},
                stdout=stream.write,
                stderr=stream.write,
                output_limit=1 << 40,
            )
            if not done.ok:
                exited = done.ending in (process.Ending.EXITED, process.Ending.OUTLIVED)
                how = f"exit code {done.code}" if exited else f"stopped after {done.seconds:.0f} s"
                tail = "\n".join(files.read_text(log)[-8000:].splitlines()[-20:])
                raise ToolError(
                    f"`{shlex.join(argv)}` did not install alive-tv ({how}). "
                    f"The end of {log}:\n{tail}"
                )


def from_commands(
    pin: Alive2Pin, store: Store, root: Path, llvm: Llvm, fill: Fill, out: Path
) -> None:
    log = store.folder / "logs" / f"{out.name}.log"
    store.emit(Note(f"running tools.alive2.install; its output goes to {log}"))
    env = {"ALIVE2_VERSION": pin.version, "LLVM_PREFIX": str(llvm.prefix), "PREFIX": str(out)}
    with _scratch(out) as scratch:
        values = {"dir": scratch, "out": str(out), "version": pin.version}
        _run_logged([fill(command, values) for command in pin.install], log, root, env)
    if not program_in(out):
        raise ToolError(
            f"tools.alive2.install ran, but left no {PROGRAM} or bin/{PROGRAM} in {{out}} "
            f"($PREFIX). Copy it there: {{dir}} is deleted afterwards. Its output is in {log}."
        )


def _brewed(brew: str) -> Path | None:
    done = process.run([brew, "--prefix", "alive2"], timeout=300)
    prefix = os.fsdecode(done.stdout).strip()
    return program_in(Path(prefix)) if done.ok and prefix else None


def from_homebrew(brew: str, store: Store) -> Path:
    """Homebrew's own copy. A copy in our cache would lose its libraries at the next upgrade."""
    if found := _brewed(brew):
        return found
    log = store.folder / "logs" / "alive2-homebrew.log"
    try:
        with locks.held(store.folder / "tools" / "alive2-homebrew.lock", "alive-tv", store.emit):
            if not _brewed(brew):
                store.emit(Note(f"running `brew install alive2`; its output goes to {log}"))
                _run_logged([[brew, "install", "alive2"]], log, None, {})
    except OSError as error:
        raise ToolError(
            f"cannot write to {store.folder}: {error.strerror or error}. "
            "Set SANMATRIX_CACHE to a folder that can be written."
        ) from error
    if found := _brewed(brew):
        return found
    raise ToolError(
        f"`brew install alive2` ran, but `brew --prefix alive2` holds no {PROGRAM}. "
        "Try `brew reinstall alive2`."
    )

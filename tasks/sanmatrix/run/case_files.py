"""Keeps a case's logs, program and replay files beside the record."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.cache import Built
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Launch

_SCRIPT = Path(__file__).with_name("replay_script.py")


class CaseFiles:
    """The files of one case. Its folder is made only when something is kept."""

    def __init__(self, results: Path, case: str, group: str = "cases") -> None:
        self.name = f"{group}/{files.slug(case)}"
        self.folder = results / self.name

    @property
    def if_any(self) -> str | None:
        """Its folder, relative to the record, if anything was kept."""
        return self.name if self.folder.exists() else None

    def path(self, name: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def write(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            if content:
                self.path(name).write_bytes(content)

    def logs(self, launch: Launch) -> None:
        if launch.logs.is_dir() and any(launch.logs.iterdir()):
            shutil.copytree(launch.logs, self.path("logs"), dirs_exist_ok=True)

    def replay(self, executor: Executor, launch: Launch, built: Built | None = None) -> str:
        """Keep what it takes to run `launch` again, and return the command that does."""
        argv = list(launch.argv)
        if built is not None:
            self.write({"build.log": built.log.encode(errors="replace")})
            kept = self.path("program")
            shutil.copytree(
                built.path.parent,
                kept,
                ignore=shutil.ignore_patterns("*.o", "program.d", "link.d", "*.prepared.ll*"),
                copy_function=lambda source, to: files.link_or_copy(Path(source), Path(to)),
                dirs_exist_ok=True,
            )
            argv[0] = str(kept / built.path.name)
        if launch.stdin:
            shutil.copyfile(launch.stdin, self.path("stdin"))
        plan = {
            "argv": executor.command(argv, launch.logs),
            "cwd": str(launch.cwd),
            # Only what the cell added: the inherited environment may hold secrets.
            "env": executor.environment(launch),
            "stdin": launch.stdin is not None,
            "timeout": launch.timeout,
            "scratch": str(launch.scratch),
            "folder": str(self.folder),
        }
        files.write_json(self.path("replay.json"), plan)
        words = [sys.executable, str(shutil.copyfile(_SCRIPT, self.path("replay.py")))]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)

"""Keeps a case's logs, program and replay files beside the record."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files
from sanmatrix.facts import Finding, Frame
from sanmatrix.frontends.base import Product
from sanmatrix.process import Finished
from sanmatrix.run.execute import Executor
from sanmatrix.run.launch import Launch

_SCRIPT = Path(__file__).with_name("replay_script.py")
_PROGRAM = "program"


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

    def logs(self, launch: Launch, done: Finished | None = None) -> None:
        """Keep the sanitizers' logs, and the output if that is not in files already."""
        self.write({"stdout": done.stdout, "stderr": done.stderr} if done else {})
        if launch.logs.is_dir() and any(launch.logs.iterdir()):
            shutil.copytree(launch.logs, self.path("logs"), dirs_exist_ok=True)

    def keep(self, built: Path, name: str = _PROGRAM) -> Path:
        """Copy the folder of a build."""
        shutil.copytree(
            built,
            self.path(name),
            ignore=shutil.ignore_patterns("*.o", "program.d", "link.d", "*.prepared.ll*"),
            copy_function=lambda source, to: files.link_or_copy(Path(source), Path(to)),
            dirs_exist_ok=True,
        )
        return self.path(name)

    def replay(self, executor: Executor, launch: Launch, product: Product | None = None) -> str:
        """Keep what it takes to run `launch` again, and return the command that does."""
        argv = list(launch.argv)
        if product and product.folder:
            self.write({"build.log": product.log.encode(errors="replace")})
            kept = self.keep(product.folder)
            argv = [word.replace(str(product.folder), str(kept)) for word in argv]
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

    def renamed(
        self, found: Sequence[Finding], product: Product, root: Path, name: str = _PROGRAM
    ) -> tuple[Finding, ...]:
        """Name the kept copies of the files that were generated, which are gone after the cell."""
        if product.folder is None:
            return tuple(found)
        made, copy = (f"{files.relative(f, root)}/" for f in (product.folder, self.folder / name))

        def moved(file: str | None) -> str | None:
            return copy + file.removeprefix(made) if file and file.startswith(made) else file

        def frames(some: Iterable[Frame]) -> tuple[Frame, ...]:
            return tuple(replace(frame, file=moved(frame.file)) for frame in some)

        return tuple(
            replace(
                each,
                file=moved(each.file),
                frames=frames(each.frames),
                message=each.message.replace(made, copy),
                stacks=tuple(replace(stack, frames=frames(stack.frames)) for stack in each.stacks),
                excerpt=each.excerpt and replace(each.excerpt, file=moved(each.excerpt.file) or ""),
            )
            for each in found
        )

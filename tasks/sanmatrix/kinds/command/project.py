"""A project under one cell: its build folder, its variables and its set-up."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sanmatrix import files, locks
from sanmatrix.cell.request import Request
from sanmatrix.cell.running import CellRun
from sanmatrix.compile import environment
from sanmatrix.compile.wrapper import periods
from sanmatrix.errors import UnsupportedError
from sanmatrix.events import Note
from sanmatrix.evidence.suites import SuiteEvidence
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.harness import assembly, runtime, task_setup
from sanmatrix.kinds.command.spec import CommandSettings
from sanmatrix.records import Case, Shard
from sanmatrix.run.launch import Launch
from sanmatrix.sanitizers import options

Run = CellRun[CommandSettings, Request]

# A build daemon may stay for hours; a test's forgotten child gets this long to report.
_GRACE = 3


class Project:
    def __init__(self, run: Run) -> None:
        self.run, space = run, run.space
        shard = run.request.shard or Shard(1, 1)
        self.work = space.lasting("work", space.results.name)
        lock = locks.in_project(space.root, f"work-{space.results.name}")
        space.cleanup.enter_context(locks.held(lock, "the build folder", space.emit))
        self.rust = run.settings.uses_rust(space.root)
        linked = runtime.named_by(run)
        own = {"dir": str(self.work), "shard": str(shard.index), "shards": str(shard.total)}
        self.harness = assembly.harness(run, linked, own)
        self.values = self.harness.front_ends.config.values
        self.build = OwnBuild(self.harness.front_ends.config, rust=self.rust)
        self.evidence = SuiteEvidence(self.build, run.settings.audit)
        self._env = {
            "TEST_SHARD": str(shard.index),
            "TEST_TOTAL_SHARDS": str(shard.total),
            "SANMATRIX_DIR": str(self.work),
            "SANMATRIX_SANITIZER": run.target.sanitizer.name,
            **({"SANMATRIX_RUNTIME": str(linked.path)} if linked else {}),
        }
        self._preloaded = self._shared_runtime() if run.settings.preload else None
        tools = run.target.tools
        # A build system keeps the flags of its first run, and does not watch its compiler.
        self._key = files.digest(
            [self.build.identity, environment.clang_key(space.env), run.settings.setup],
            [tools.llvm.identity, self.rust and tools.rust.identity],
            linked and files.file_digest(linked.path),
        )

    def _shared_runtime(self) -> Path | None:
        target = self.run.target
        if not any(tool.clang for tool in target.sanitizer.tools):
            return None
        if not (target.witness and (library := target.shared_runtime)):
            raise UnsupportedError(
                f"`preload` needs Linux and a shared runtime, and {target.sanitizer.name} on "
                f"{target.platform.name} has none."
            )
        return library

    def launch(self, command: Sequence[str]) -> Launch:
        space, product = self.run.space, self.build.command(command)
        env = {**self._env, **product.env}
        if self._preloaded:
            others = {**space.env, **env}.get("LD_PRELOAD", "")
            env = {**env, "LD_PRELOAD": f"{self._preloaded} {others}".strip()}
        return Launch(
            argv=product.argv,
            cwd=space.root,
            scratch=space.new_scratch(),
            timeout=self.run.settings.timeout,
            env=env,
            reports_on=("stdout", "stderr"),
            grace=_GRACE,
            audited=True,
        )

    def set_up(self) -> Case | None:
        """Bring the build up to date, and return the case of a command that failed."""
        run, stamp = self.run, self.build.wrapper.folder / "key"
        wanted = run.settings.incremental or run.request.narrowed
        if wanted and self.work.is_dir() and stamp.is_file():
            if stamp.read_text() != self._key:
                run.space.emit(Note("the flags, tools or set-up changed, so {dir} starts empty"))
            # Only an incremental task promises that its set-up can run twice.
            elif (broken := self._run_setup()) is None or run.settings.incremental:
                return broken
        files.fresh_folder(self.work)
        self.build.wrapper.install(run.space)
        stamp.write_text(self._key)
        return self._run_setup()

    def _run_setup(self) -> Case | None:
        self.run.space.cleanup.enter_context(periods.working(self.build.wrapper.folder))
        launch = self.launch([])
        # A generator that the build compiles and runs must not fail it by a leak or a race.
        quiet = {"detect_leaks": "0", "report_bugs": "0", "log_path": str(launch.scratch / "log")}
        env = self.harness.executor.environment(
            replace(launch, env={**self._env, **self.build.env})
        )
        try:
            return task_setup.run(
                self.run, self.values, env | options.environment(quiet, {}), launch.timeout
            )
        finally:
            shutil.rmtree(self.build.wrapper.profiles, ignore_errors=True)

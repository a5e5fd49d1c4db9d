"""A project under one cell: its build folder, its variables and its set-up.

A kept folder can be stale in ways that no stamp shows: an option in CMake's cache, a file that
says a test has passed, an output that Ctrl-C cut short. So a full run keeps it only after a green
run, and only if nothing has changed since but by edits of what the tested programs were compiled
from. The source of a generator is not among that, since no stamp vouches for what it wrote.
"""

from __future__ import annotations

import contextlib
import copy
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sanmatrix import files, freshness
from sanmatrix.cell import runtime, task_setup
from sanmatrix.cell.harness import Harness
from sanmatrix.cell.running import CellRun
from sanmatrix.compile import environment
from sanmatrix.compile.suffixes import SUFFIXES
from sanmatrix.errors import UnsupportedError, some
from sanmatrix.events import Note
from sanmatrix.facts import Shard
from sanmatrix.freshness import Tree
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.judge.attempts import Attempt
from sanmatrix.judge.verdict import CellStatus
from sanmatrix.kinds.command.catching import Catching
from sanmatrix.kinds.command.spec import CommandRequest, CommandSettings
from sanmatrix.native import parts
from sanmatrix.run.launch import Launch
from sanmatrix.run.samples import Sample
from sanmatrix.sanitizers import options
from sanmatrix.sanitizers.table import Trait

Run = CellRun[CommandSettings, CommandRequest]

# A build daemon may stay for hours; a test's forgotten child gets this long to report.
_GRACE = 3


@dataclass(frozen=True)
class _Green:
    """The project's files after a green run, and those that the stamps of its programs named."""

    tree: Tree
    stamped: list[str]

    def is_an_edit(self, name: str, now: Tree, ended: int) -> bool:
        """Say whether a build will notice a changed file. An old time makes it look built."""
        known = name in self.stamped or SUFFIXES.get(Path(name).suffix) == "rust"
        return known and name in self.tree and name in now and now[name][1] > ended


def _take(path: Path) -> _Green | None:
    """Return and delete what the last run left, if that was green."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        green = _Green(**json.loads(path.read_bytes()))
        path.unlink()
        return green
    return None


class Project:
    def __init__(self, run: Run, work: Path | None = None) -> None:
        """Describe the project's build. `work` replaces the cell's lasting `{dir}`."""
        self.run, space = run, run.space
        shard = run.request.shard or Shard(1, 1)
        self.work = work or space.folders.working / "work" / space.results.name
        if work is None:
            space.cleanup.enter_context(space.locked(f"work-{self.work.name}", "the build folder"))
        self._options: Mapping[str, str] = {}
        # What each step, and then each of its own controls, has run.
        self.samples: list[Sample] = []
        self.rust = run.settings.uses_rust(space.root)
        linked = runtime.named_by(run)
        own = {"dir": str(self.work), "shard": str(shard.index), "shards": str(shard.total)}
        self.harness = Harness.of(run, linked, own)
        self.values = self.harness.front_ends.config.values
        self.build = OwnBuild(self.harness.front_ends.config, rust=self.rust)
        self._env = {
            "TEST_SHARD": str(shard.index),
            "TEST_TOTAL_SHARDS": str(shard.total),
            "SANMATRIX_DIR": str(self.work),
            "SANMATRIX_SANITIZER": run.target.sanitizer.name,
            **({"SANMATRIX_RUNTIME": str(linked.path)} if linked else {}),
        }
        self._preloaded = self._shared_runtime() if run.settings.preload else None
        self.catching = Catching(self.build.wrapper, space)
        if self.catching.ways:
            # A compiler's cache must neither give us plain objects nor keep ours for plain runs.
            self._env["XDG_CACHE_HOME"] = str(self.work / ".cache")
        if self._preloaded:
            self._env["SANMATRIX_JIT"] = str(self.build.wrapper.folder / "tools" / "for-jit")
        tools = run.target.tools
        # A build system keeps the flags of its first run, and does not watch its compiler.
        self._key = files.digest(
            [
                self.build.identity,
                environment.key(space.env),
                run.settings.setup,
                run.settings.steps,
            ],
            [tools.llvm.identity, self.rust and tools.rust.identity],
            linked and files.file_digest(linked.path),
        )
        self._kept = self._open()

    def _open(self) -> bool:
        """Keep `{dir}` or empty it, and return whether it was kept."""
        run, notes = self.run, self.build.wrapper.folder
        narrowed, green = run.request.narrowed, _take(notes / "green.json")
        exists = self.work.is_dir() and (notes / "key").is_file()
        wanted = (run.settings.incremental or narrowed) and exists
        if why := wanted and self._why_not_kept(notes, green):
            run.space.emit(Note(f"{why}, so {{dir}} starts empty"))
        kept = wanted and not why

        def close() -> None:
            # A narrowed run vouches for nothing, but spoils nothing if it is green.
            is_green = run.settings.incremental and run.journal.record.status is CellStatus.PASSED
            if last := is_green and (kept and green if narrowed else self._as_it_is()):
                (notes / "ended").touch()
                files.write_json(notes / "green.json", vars(last), indent=None)

        run.space.cleanup.callback(close)
        if kept:
            self.build.wrapper.begin()
        else:
            self._empty()
        return kept

    def _as_it_is(self) -> _Green:
        root, ran = self.run.space.root, (b for each in self.samples for b in each.binaries)
        read = {files.relative(each.path, root) for b in ran for each in b.contents.stamps.inputs}
        return _Green(freshness.tree(root), sorted(read))

    def _why_not_kept(self, notes: Path, green: _Green | None) -> str | None:
        """Return why `{dir}` must start empty, if it must. A narrowed run risks more."""
        if (notes / "key").read_text() != self._key:
            return "the flags, tools, variables or commands changed"
        if self.run.request.narrowed:
            return None
        if green is None:
            return "the last run was red, narrowed or interrupted"
        now, ended = freshness.tree(self.run.space.root), (notes / "ended").stat().st_mtime_ns
        differing = (name for name in {*green.tree, *now} if green.tree.get(name) != now.get(name))
        changed = sorted(name for name in differing if not green.is_an_edit(name, now, ended))
        return f"{some(changed, 3)} changed" if changed else None

    def _empty(self) -> None:
        files.fresh_folder(self.work)
        self.build.wrapper.install(self.run.space)
        (self.build.wrapper.folder / "key").write_text(self._key)

    def _shared_runtime(self) -> str | None:
        target = self.run.target
        if not any(tool.clang for tool in target.sanitizer.tools):
            return None
        if not (target.watched and (library := target.shared_runtime)):
            raise UnsupportedError(
                f"`preload` needs Linux and a shared runtime, and {target.sanitizer.name} on "
                f"{target.platform.name} has none."
            )
        for_ir = (
            [parts.provision("ir-jit", target.tools)]
            if target.sanitizer.having(Trait.FRONT_END_CHECKS)
            else []
        )
        return " ".join(map(str, [library, *for_ir]))

    def aside(self, options: Mapping[str, str]) -> Project:
        """Return the same build with further sanitizer options, for runs that do not count."""
        other = copy.copy(self)
        other.run, other._options = self.run.aside(), options
        other.harness = replace(self.harness, profiles=other.run.space.new_scratch())
        return other

    def _variables(self, runtime: str | None = None) -> dict[str, str]:
        env = {**self._env, **self.build.env}
        if ours := [*filter(None, [runtime]), *map(str, self.catching.preloaded)]:
            others = {**self.run.space.env, **env}.get("LD_PRELOAD", "")
            env["LD_PRELOAD"] = " ".join([*ours, others]).strip()
        return env

    def launch(self, command: Sequence[str], *, preload: bool = True) -> Launch:
        space, product = self.run.space, self.build.command(command)
        return Launch(
            argv=product.argv,
            cwd=space.root,
            scratch=space.new_scratch(),
            timeout=self.run.settings.timeout,
            env=self._variables(self._preloaded if preload else None),
            options=self._options,
            reports_on=("stdout", "stderr"),
            grace=_GRACE,
            audited=True,
        )

    def set_up(self) -> Attempt | None:
        """Bring the build up to date, and return the attempt of a command that failed."""
        broken = self._run_setup()
        # Only an incremental task promises that its set-up can run twice.
        if broken and self._kept and not self.run.settings.incremental:
            self._empty()
            return self._run_setup()
        return broken

    def _run_setup(self) -> Attempt | None:
        launch = self.launch([])
        # A generator that the build compiles and runs must not fail it by a leak or a race.
        quiet = options.unjudged(launch.scratch / "log")
        env = self.harness.executor.environment(replace(launch, env=self._variables()))
        try:
            return task_setup.run(
                self.run, self.values, env | quiet, launch.timeout, launch.scratch
            )
        finally:
            shutil.rmtree(self.build.wrapper.profiles, ignore_errors=True)

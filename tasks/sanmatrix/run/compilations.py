"""Runs a compiler under observation: with the cell's sanitizer, or with the witness alone."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sanmatrix import process
from sanmatrix.compile.build import BUILD_OUTPUT_LIMIT, BUILD_TIMEOUT
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.process import Finished
from sanmatrix.run import samples, witness
from sanmatrix.run.execute import ACCEPTING, Executor
from sanmatrix.run.launch import Launch, Observation
from sanmatrix.run.samples import Sample
from sanmatrix.workspace import Workspace


def watched(
    library: Path, space: Workspace, argv: Sequence[str], env: Mapping[str, str]
) -> Finished:
    """Run a compiler. If it fails after one of its processes crashed, return that crash."""
    folder = space.new_scratch()
    ours = witness.install(library, folder)
    env = {**env, "LD_PRELOAD": f"{env.get('LD_PRELOAD', '')} {ours}".strip()}
    done = process.run(
        argv, cwd=space.root, env=env, timeout=BUILD_TIMEOUT, output_limit=BUILD_OUTPUT_LIMIT
    )
    codes = [each.code for each in witness.read(folder) if each.crash and each.code]
    shutil.rmtree(folder)
    return replace(done, code=codes[0]) if codes and done.code else done


class SanitizedCompiler:
    """A compiler under test, with a sample of each set of programs that it has started."""

    def __init__(self, name: str, build: OwnBuild, options: Mapping[str, str]) -> None:
        cell = build.config.cell
        cell = replace(cell, settings=replace(cell.settings, options=options))
        self.name, self.build = name, build
        # A leak must not look like a rejection of the program.
        self.executor = Executor(cell, build.target, build.space, ACCEPTING)
        self.samples: dict[frozenset[str], Sample] = {}


@dataclass
class Compilation:
    """Runs the commands that compile one program."""

    compiler: SanitizedCompiler
    profiles: Path | None = None
    runs: list[tuple[Launch, Observation]] = field(default_factory=list)

    def __call__(self, argv: Sequence[str], env: Mapping[str, str]) -> Finished:
        build = self.compiler.build
        launch = Launch(
            argv=argv,
            cwd=build.space.root,
            scratch=build.space.new_scratch(),
            timeout=BUILD_TIMEOUT,
            env={name: text for name, text in env.items() if build.space.env.get(name) != text},
            profiles=self.profiles,
            most_output=BUILD_OUTPUT_LIMIT,
            audited=not self.compiler.samples,
        )
        seen = self.compiler.executor.execute(launch)
        programs = frozenset(each.program for each in seen.processes if each.sanitized)
        if programs not in self.compiler.samples:
            self.compiler.samples[programs] = samples.sample(build, launch, seen)
        found = tuple(replace(each, compiler=self.compiler.name) for each in seen.findings)
        self.runs.append((launch, replace(seen, findings=found)))
        return seen.finished

    def clear(self) -> None:
        # A sample may be of a copy that is kept there.
        for launch in (launch for launch, _ in self.runs if not launch.audited):
            shutil.rmtree(launch.scratch, ignore_errors=True)

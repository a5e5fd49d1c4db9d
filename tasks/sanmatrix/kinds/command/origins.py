"""Finds the test that each program was made of, in a suite whose runner we do not know."""

from __future__ import annotations

import collections
import functools
import os
import re
import shutil
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from sanmatrix import files, freshness
from sanmatrix.facts import Finding
from sanmatrix.facts.units import Process
from sanmatrix.judge.attempts import Result, Test
from sanmatrix.kinds.command.runners.base import Ran, only
from sanmatrix.run.launch import Observation, Trace
from sanmatrix.workspace import Workspace

OF_A_SOURCE = "source"


def _stem(path: str) -> str:
    """Return a key that a new file shares with outputs that are named after it."""
    return f"new {os.path.splitext(path)[0]}"


def _inputs(ran: Ran, ours: Path, compiled: Collection[Path]) -> dict[int, frozenset[str]]:
    """Return the project's files that each sanitized process was made from, by its `id`.

    Processes that share a pipe or a new file form a group, and its files are those that their
    command lines name. A program that runs ends its group, since its names may be used again.
    """
    processes = [each for each in ran.seen.processes if not each.forked]
    pipes = {each.stdin for each in processes if each.stdin.startswith("pipe:")}
    groups: dict[str, set[str]] = {}
    found: dict[int, frozenset[str]] = {}
    earlier: dict[str, set[str]] = {}
    shared = {"", "/dev/null", *map(str, ran.streams)}

    @functools.cache
    def is_new(path: str) -> bool:
        made = not os.path.exists(path) or freshness.written_since(Path(path), ran.began)
        return path in pipes or (made and path.startswith("/") and not os.path.isdir(path))

    @functools.cache
    def is_source(path: str) -> bool:
        inside = Path(path).is_relative_to(ran.call.root) and Path(path) not in compiled
        return inside and os.path.isfile(path) and not is_new(path)

    def named(each: Process) -> set[str]:
        words = (word for word in each.argv[1:] if word[:1] != "-" and re.search("[./]", word))
        return {os.path.normpath(os.path.join(each.cwd, word)) for word in words}

    def join(paths: set[str]) -> set[str]:
        whole = paths.union(*(groups.get(path, ()) for path in paths))
        groups.update(dict.fromkeys((path for path in whole if not is_source(path)), whole))
        return whole

    for each in processes:
        own = {path for older in each.lineage for path in named(older) if is_source(path)}
        # The wrapper's helpers share files with those of all tests. It becomes what `lli` runs.
        is_helper = any(older.program.startswith(f"{ours}/") for older in each.lineage[:-1])
        if is_helper and not each.sanitized:
            continue
        words = named(each.parent if is_helper and each.parent else each)
        used = set(map(_stem, filter(is_new, {*words, each.stdin, each.stdout} - shared)))
        if each.sanitized:
            whole = join({*own, *used, _stem(each.program)})
            made_of = set(filter(is_source, whole)) - own or earlier.get(each.program, set())
            found[id(each)], earlier[each.program] = frozenset(own | made_of), made_of
            for path in whole:
                groups.pop(path, None)
        join(own | used)
    return found


def _moved(finding: Finding, module: str, to: str) -> Finding:
    def one(each: Any) -> Any:
        return replace(each, file=to) if each and each.file == module else each

    stacks = tuple(replace(s, frames=tuple(map(one, s.frames))) for s in finding.stacks)
    frames, file = tuple(map(one, finding.frames)), one(finding).file
    return replace(finding, file=file, frames=frames, stacks=stacks, excerpt=one(finding.excerpt))


def named_by_tests(
    seen: Observation, owner: Callable[[Trace], str | None], ours: Path, space: Workspace
) -> Observation:
    """Keep the module of each finding with the results, under the name of its test."""
    sightings = []
    for each in seen.sightings:
        module = next((f.file for f in each.finding.frames if f.in_ir and f.file), "")
        if (test := owner(each)) and module.startswith(f"{ours}/") and os.path.isfile(module):
            name = re.sub(r"[^\w.-]+", "_", test)[-100:]
            kept = space.results / "modules" / Path(module).parent.name[:6] / f"{name}.ll"
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(module, kept)
            finding = _moved(each.finding, module, files.relative(kept, space.root))
        else:
            finding = each.finding
        sightings.append(replace(each, finding=finding))
    return replace(seen, sightings=sightings)


def tests(
    ran: Ran, printed: list[Test], ours: Path, compiled: Collection[Path]
) -> tuple[list[Test], Callable[[Trace], str | None]]:
    """Return the tests that were `printed`, or else one for each source, and their owner.

    A program's source is the one of its files that the fewest other programs have.
    """
    inputs = _inputs(ran, ours, compiled)
    counts = collections.Counter(path for some in set(inputs.values()) for path in some)
    sources = {}
    for key, some in inputs.items():
        rarest = only({path for path in some if counts[path] == min(map(counts.__getitem__, some))})
        if rarest and counts[rarest] < len(set(inputs.values())):
            sources[key] = files.relative(rarest, ran.call.root)
    names = dict.fromkeys(sources.values())
    found = printed or [Test(runner=OF_A_SOURCE, name=n, result=Result.PASSED) for n in names]

    def owner(trace: Trace) -> str | None:
        lineage = reversed(trace.process.lineage) if trace.process else ()
        source = next((sources[id(each)] for each in lineage if id(each) in sources), None)
        for word in (source, Path(source).stem) if source else ():
            alone = rf"(?<![\w-]){re.escape(word)}(?![\w-])"
            if name := only({test.name for test in found if re.search(alone, test.name)}):
                return name
        return None

    # Such a runner compares output, and so fails a test that even a known finding has stopped.
    stopped = {owner(each) for each in ran.seen.sightings if each.fatal}
    crashed = (t for t in found if t.result is Result.FAILED and t.name in stopped)
    ended = {test.name: replace(test, result=Result.CRASH) for test in crashed}
    return [ended.get(test.name, test) for test in found], owner

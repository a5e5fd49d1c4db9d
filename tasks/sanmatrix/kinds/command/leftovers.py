"""Remembers the files that a task's steps make among the sources.

A later run may pass because of one: it says that a test has passed, or is an output that the
program no longer writes.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator

from sanmatrix import files, freshness, revision
from sanmatrix.compile import stamps
from sanmatrix.facts.gaps import GapKind
from sanmatrix.kinds.command.project import Project
from sanmatrix.matrix import placeholders


@contextlib.contextmanager
def noticing(project: Project) -> Iterator[None]:
    """Give a gap for each file that these steps made before, and do not write inside this block."""
    run, root, earlier = project.run, project.run.space.root, {}
    # Cells whose steps differ only in `{dir}` write the same files.
    values = {**project.values, "dir": ""}
    steps = [placeholders.fill_words(step, values) for step in run.settings.steps]
    ledger = run.space.folders.working / "made" / files.digest(steps, str(run.request.shard))
    with contextlib.suppress(OSError, ValueError):
        earlier = json.loads(ledger.read_bytes())
    before = freshness.tree(root)
    users = {name for name in before if earlier.get(name) != before[name]}
    try:
        yield
    finally:
        made = {name: times for name, times in freshness.tree(root).items() if name not in users}
        files.write_json(ledger, made, indent=None)
    idle = {name for name in made if made[name] == before.get(name)}
    for name in idle - revision.listed(root) if idle and not run.request.narrowed else ():
        # A lock file is meant to stay, and stamps answer for objects.
        if not (name.endswith(".lock") or stamps.is_tagged(root / name)):
            what = "the steps made it in an earlier run, and not in this one. Remove it first"
            run.space.not_checked(GapKind.MAYBE_STALE, what, name)

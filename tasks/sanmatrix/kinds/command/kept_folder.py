"""When `{dir}` may be kept from one run to the next.

A kept folder can be stale in ways that no stamp shows: an option in CMake's cache, a file that
says a test has passed, an output that Ctrl-C cut short. So a full run keeps it only after a green
run, and only if nothing has changed since but by edits of sources and headers.
"""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files, freshness
from sanmatrix.compile.suffixes import HEADERS, SUFFIXES
from sanmatrix.errors import some
from sanmatrix.freshness import Tree

_SOURCES = (*SUFFIXES, *HEADERS)


def _is_an_edit(name: str, before: Tree, now: Tree, green: int) -> bool:
    """Whether a build will notice it. A source that comes back with an old time looks built."""
    known = name.endswith(_SOURCES) and name in before and name in now
    return known and now[name][1] > green


@dataclass(frozen=True)
class KeptFolder:
    root: Path
    # Where its state is noted, and a hash of all but the files that it must be built by.
    notes: Path
    key: str

    def take_tree(self) -> Tree | None:
        """The project's files after the last run, if that was green. Until this one is, none."""
        path = self.notes / "green.json"
        with contextlib.suppress(OSError, ValueError):
            tree: Tree = json.loads(path.read_bytes())
            path.unlink()
            return tree
        return None

    def why_not(self, tree: Tree | None, *, narrowed: bool) -> str | None:
        """Why it must start empty, if it must. A narrowed run never counts, and risks more."""
        if (self.notes / "key").read_text() != self.key:
            return "the flags, tools, variables or commands changed"
        if narrowed:
            return None
        if tree is None:
            return "the last run was red, narrowed or interrupted"
        now = freshness.tree(self.root)
        green = (self.notes / "ended").stat().st_mtime_ns
        differing = (name for name in {*tree, *now} if tree.get(name) != now.get(name))
        changed = sorted(name for name in differing if not _is_an_edit(name, tree, now, green))
        return f"{some(changed, 3)} changed" if changed else None

    @property
    def exists(self) -> bool:
        return (self.notes / "key").is_file()

    def start(self) -> None:
        (self.notes / "key").write_text(self.key)

    def mark_green(self, tree: Tree | None = None) -> None:
        (self.notes / "ended").touch()
        files.write_json(self.notes / "green.json", tree or freshness.tree(self.root), indent=None)

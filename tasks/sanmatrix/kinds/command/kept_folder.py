"""When `{dir}` may be kept from one run to the next.

A kept folder can be stale in ways that no stamp shows: an option in CMake's cache, a file that
says a test has passed, an output that Ctrl-C cut short. So a full run keeps it only after a green
run, and only if nothing has changed since but the content of sources and headers.
"""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.suffixes import HEADERS, SUFFIXES
from sanmatrix.errors import some

_SOURCES = (*SUFFIXES, *HEADERS)
Tree = dict[str, list[int] | None]


def _tree(root: Path) -> Tree:
    """Each of the project's files. Stamps and Cargo answer for the content of a source."""
    found: Tree = {}
    for path in files.walk(root, root):
        with contextlib.suppress(OSError):
            stat = None if path.endswith(_SOURCES) else os.stat(path)
            found[files.relative(path, root)] = stat and [stat.st_size, stat.st_ctime_ns]
    return found


@dataclass(frozen=True)
class KeptFolder:
    root: Path
    # Where its state is noted, and a hash of the flags, tools and set-up that it must be built by.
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
            return "the flags, tools or set-up changed"
        if narrowed:
            return None
        if tree is None:
            return "the last run was red, narrowed or interrupted"
        now = _tree(self.root)
        changed = sorted(name for name in {*tree, *now} if tree.get(name, ()) != now.get(name, ()))
        return f"{some(changed, 3)} changed" if changed else None

    @property
    def exists(self) -> bool:
        return (self.notes / "key").is_file()

    def start(self) -> None:
        (self.notes / "key").write_text(self.key)

    def mark_green(self, tree: Tree | None = None) -> None:
        files.write_json(self.notes / "green.json", tree or _tree(self.root), indent=None)

"""The machine's cache of installed tools. An install counts only when it is whole."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from sanmatrix import files, locks
from sanmatrix.errors import ToolError
from sanmatrix.events import Listener, Note
from sanmatrix.folders import cache_folder

_MANIFEST = ".sanmatrix-installed.json"


def folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name)


def _sizes(folder: Path) -> dict[str, int]:
    return {
        os.path.relpath(path := os.path.join(parent, name), folder): os.lstat(path).st_size
        for parent, _, names in os.walk(folder)
        for name in names
        if not name.endswith(".pyc")
    }


class Store:
    def __init__(self, emit: Listener) -> None:
        self.folder = cache_folder()
        self.emit = emit

    def _path(self, name: str) -> Path:
        return self.folder / "tools" / folder_name(name)

    def find(self, name: str) -> Path | None:
        """Return the folder of a whole install. This takes no lock and writes nothing."""
        folder = self._path(name)
        prefix = os.path.join(folder, "")
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            # An install holds its own path, so it cannot move; another way to spell it is fine.
            whole = folder.samefile(manifest["folder"]) and all(
                os.lstat(prefix + path).st_size == size for path, size in manifest["sizes"].items()
            )
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            return None
        return folder if whole else None

    def ensure(self, name: str, title: str, install: Callable[[Path], None]) -> Path:
        """Return the folder of `name`, calling `install` first if it is missing or damaged."""
        if found := self.find(name):
            return found
        folder = self._path(name)
        # clang's configuration passes its own folder through -Wl, and into a search path.
        if bad := {",", os.pathsep} & set(str(self.folder)):
            raise ToolError(
                f'the cache folder {self.folder} has a "{bad.pop()}" in its path, which linkers '
                "cannot take. Set SANMATRIX_CACHE to another folder."
            )
        lock = folder.with_name(f"{folder.name}.lock")
        # The lock is made first, so even an install that was killed has one beside it.
        if any(folder.glob("*")) and not (lock.exists() or (folder / _MANIFEST).exists()):
            raise ToolError(
                f"{folder} is not sanmatrix's, and is left as it is. Set SANMATRIX_CACHE to a "
                "folder of its own."
            )
        try:
            with locks.held(lock, title, self.emit):
                if found := self.find(name):
                    return found
                again = " again: the cached copy is incomplete" if folder.exists() else ""
                self.emit(Note(f"installing {title} into {folder}{again}"))
                (folder / _MANIFEST).unlink(missing_ok=True)
                try:
                    install(files.fresh_folder(folder))
                    manifest = {"folder": str(folder), "sizes": _sizes(folder)}
                    files.write_json(folder / _MANIFEST, manifest, indent=None)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
        except OSError as error:
            raise ToolError(
                f"cannot install {title} into {self.folder}: {error.strerror or error}. "
                "Make room there, or set SANMATRIX_CACHE to a folder that can be written."
            ) from error
        return folder

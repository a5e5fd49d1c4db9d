"""File helpers that every room uses: users' text, atomic writes and digests."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import mmap
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli
import webencodings

Row = TypeVar("Row")
PACKAGE = Path(__file__).parent
BITCODE = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
_MAX_LINE = 1 << 16
_MARK = ".sanmatrix-output"

_digests: dict[str, tuple[tuple[int, ...], str]] = {}


def decode(data: bytes, errors: str = "replace") -> str:
    """Decode UTF-8 or UTF-16 text, with or without a BOM, and with any line ends."""
    text: str = webencodings.decode(data, "utf-8", errors)[0]
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_utf8(data: bytes) -> bytes:
    """Return the text in UTF-8 with no BOM. Bytes that are not UTF-8 stay as they are.

    Raises `UnicodeError` for what has the mark of UTF-16, and is not.
    """
    return decode(data, "surrogateescape").encode(errors="surrogateescape")


def as_ir(data: bytes) -> bytes:
    """Return text or bitcode in the form that LLVM's tools take."""
    return data if data.startswith(BITCODE) else as_utf8(data)


def find_all(path: Path, pattern: bytes | re.Pattern[bytes]) -> set[bytes]:
    """Return what a pattern matches in a file, or nothing if that cannot be read."""
    try:
        with (
            path.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            return set(re.findall(pattern, data))
    except (OSError, ValueError):
        return set()


def read_text(path: Path) -> str:
    return decode(path.read_bytes())


def lines(source: Path | bytes) -> Iterator[str]:
    """Yield the lines of a log of any size and content. A very long one comes in parts."""
    data = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    with io.TextIOWrapper(data, "utf-8-sig", "replace", newline="\n") as stream:
        yield from iter(lambda: stream.readline(_MAX_LINE), "")


def write_atomic(path: Path, text: str) -> None:
    """Replace `path`, so that a reader or a crash sees the old text or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        draft.write_bytes(text.encode("utf-8", "backslashreplace"))
        os.replace(draft, path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_json(path: Path, data: object, indent: int | None = 1) -> None:
    write_atomic(path, json.dumps(data, indent=indent) + "\n")


def schema(name: str) -> dict[str, Any]:
    """Load one of the JSON Schemas that ship in the package."""
    loaded: dict[str, Any] = json.loads((PACKAGE / "schemas" / f"{name}.schema.json").read_bytes())
    return loaded


def table(name: str) -> dict[str, Any]:
    """Load one of the TOML files that ship in the package."""
    return tomli.loads((PACKAGE / name).read_text("utf-8"))


def row_as(form: type[Row], row: dict[str, Any]) -> Row:
    """Convert a table's row to a dataclass. msgspec alone would pass over a misspelt key."""
    return msgspec.convert(vars(form(**row)), form)


def digest(*parts: object) -> str:
    """Return a stable hash of plain values and paths."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: str | Path) -> str | None:
    """Return the SHA-256 of a file's content, or None if it cannot be read."""
    name = os.fspath(path)
    try:
        stat = os.stat(name)
        # A tool can restore the modification time but not the change time, which Windows lacks.
        stamp = (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        seen = _digests.get(name)
        if seen and seen[0] == stamp and sys.platform != "win32":
            return seen[1]
        state = hashlib.sha256()
        with open(name, "rb") as stream:
            while block := stream.read(1 << 20):
                state.update(block)
    except (OSError, ValueError):
        return None
    _digests[name] = (stamp, state.hexdigest())
    return state.hexdigest()


def package_digest(*patterns: str) -> str:
    """Return a hash of the package's own files that match."""
    paths = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return digest(list(map(file_digest, paths)))


def slug(name: str, most: int = 60) -> str:
    """Return a file name for `name` that every system accepts and no other name shares."""
    readable = re.sub(r"[^A-Za-z0-9_.+-]+", "_", name)[-most:].strip("._-")
    return f"{readable}-{digest(name)[:10]}"


def fresh_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    # What is left is read-only, as after a failed `make distcheck`.
    for folder, inner, names in os.walk(path):
        for each in (Path(folder, name) for name in (*inner, *names)):
            if not each.is_symlink() and (each.is_dir() or os.name == "nt"):
                each.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def marked(folder: Path) -> Path:
    """Make a folder for our own files, which no wildcard and no search for inputs then enters."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    return folder


def output_around(folder: Path, root: Path) -> Path | None:
    """Return the root's `build`, or the marked folder, that is or holds this one."""
    inner = (each for each in (*folder.parents[::-1], folder) if not root.is_relative_to(each))
    return next((p for p in inner if p == root / "build" or os.path.exists(p / _MARK)), None)


def is_a_tools_own(folder: Path) -> bool:
    """Return whether a folder is ours, version control's, a cache or a virtual environment."""
    tagged = any(os.path.exists(folder / tag) for tag in (_MARK, "CACHEDIR.TAG", "pyvenv.cfg"))
    return tagged or folder.name in (".git", ".hg", ".svn", ".jj", ".nox", ".tox", "__pycache__")


def walk(folder: str | Path, root: Path) -> Iterator[str]:
    """Yield the files in a folder, less the root's `build` and what only tools keep there."""
    for parent, children, names in os.walk(folder):
        children[:] = [
            name
            for name in children
            if Path(parent, name) != root / "build" and not is_a_tools_own(Path(parent, name))
        ]
        yield from (os.path.join(parent, name) for name in names)


def link_or_copy(source: Path, target: Path) -> None:
    target.unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def relative(path: str | Path, root: Path) -> str:
    """Return `path` with forward slashes, relative to `root` if it lies inside."""
    normal, top = os.path.normpath(path), os.path.join(root, "")
    # pathlib would take ten times as long, and this is called for every file of a cell.
    if os.path.normcase(os.path.join(normal, "")).startswith(os.path.normcase(top)):
        normal = normal[len(top) :] or "."
    return normal.replace(os.sep, "/")


def copy_atomic(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
    shutil.copyfile(source, draft)
    return draft.replace(target)

"""Tells the files that some release of sanmatrix wrote from those of anyone else.

The output folder is often the project's own `build/`. A file there is ours by its content, so a
file of an earlier release still is, and one that the project has written over ours is not.
"""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from sanmatrix import files
from sanmatrix.errors import ConfigError

# What each format has near its start, in every release.
_SIGNATURES = {
    "record": rb'\A\{\s*"version": \d+,\s*"(status|cell)"',
    "plan.json": rb'\A\{\s*"version": \d+,\s*"event"',
    "export": rb'"alive2_commit"',
    "archive": rb"\A!<(arch|thin)>\n",
    "junit.xml": rb'<testsuites name="sanmatrix"',
    **dict.fromkeys(("findings.sarif", "incomplete.sarif"), rb'"name": "sanmatrix"'),
    "summary.md": rb"\A## sanmatrix: ",
    "index.html": rb"<title>sanmatrix: ",
}
# What a cell writes beside its record, but for the generated programs that failed.
_BESIDE_A_RECORD = re.compile(
    r"cases|controls|export|(inventory|sources)\.json|\w+\.supp"
    r"|(runtime|sources|setup(-.+)?)\.log|\.results\.json\.\w+\.tmp"
)
CURE = 'Give sanmatrix a folder of its own in the matrix: [output] dir = "sanmatrix-out".'


def _is_our_lcov(path: Path) -> bool:
    """Say whether we wrote an lcov file, by the total that our summary beside it states."""
    total = sum(map(int, re.findall(rb"(?m)^LF:(\d+)$", path.read_bytes())))
    stated = rf"% of {total} lines reached" if total else "coverage found no code"
    summary = path.with_name("summary.md")
    return _is_ours(summary, summary.name) and bool(files.find_all(summary, stated.encode()))


def _is_ours(path: Path, form: str) -> bool:
    if not path.is_file():
        return False
    # A power cut may leave a file empty. Nothing is lost with it.
    if not path.stat().st_size:
        return True
    if form == "coverage.lcov":
        return b"SF:" in path.read_bytes() and _is_our_lcov(path)
    with path.open("rb") as stream:
        return re.search(_SIGNATURES[form], stream.read(4096)) is not None


def claim(path: Path, root: Path, form: str | None = None, cure: str = CURE) -> Path:
    """Return `path`, unless writing a file of that form there would destroy someone else's."""
    foreign = [path] if os.path.lexists(path) and not _is_ours(path, form or path.name) else []
    for other in [*foreign, *filter(Path.is_file, path.parents)]:
        raise ConfigError(
            f"{files.relative(other, root)} is not sanmatrix's, and is left as it is. {cure}"
        )
    return path


def clear_beside(record: Path) -> None:
    """Remove the logs of an earlier run, which must not pass for those of the next."""
    for entry in record.parent.iterdir():
        if _BESIDE_A_RECORD.fullmatch(entry.name):
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()

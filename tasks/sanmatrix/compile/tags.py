"""Notices objects that another cell left in the source tree, and that make took for fresh.

clang keeps each object's command line in a section that survives linking, and ours holds a tag.
"""

from __future__ import annotations

from pathlib import Path

from sanmatrix import files
from sanmatrix.compile.target import Target

_FLAG = "-frandom-seed=sanmatrix:"
_TAG = _FLAG.encode() + rb"([\w+]+-O\w)"


def _tag(target: Target) -> str:
    return f"{target.sanitizer.name}-{target.opt}"


def flags(target: Target) -> list[str]:
    return (
        ["-frecord-command-line", _FLAG + _tag(target)] if target.platform.system == "linux" else []
    )


def is_tagged(path: Path) -> bool:
    """Whether any of it was compiled with a cell's flags."""
    return bool(files.find_all(path, _TAG))


def other_cells(target: Target, path: Path) -> tuple[str, ...]:
    """The other cells whose objects a program or an archive holds."""
    return tuple(sorted({tag.decode() for tag in files.find_all(path, _TAG)} - {_tag(target)}))

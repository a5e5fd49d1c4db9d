"""MSan takes what a library without it writes for uninitialised. This finds such libraries."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from sanmatrix import files
from sanmatrix.records.inventory import Process

# MSan intercepts the functions of these, or they write nothing that a program reads.
_UNDERSTOOD = re.compile(
    r"(lib(c|m|dl|rt|pthread|resolv|util|gcc_s|unwind|nss_\w+|sanmatrix-\w+)|ld)[-.]"
)


@functools.cache
def _has_msan(path: str, _version: float) -> bool:
    return bool(files.find_all(Path(path), rb"\0__msan_(?:init|param_tls|warning)"))


def without_msan(process: Process) -> list[str]:
    paths = filter(os.path.isfile, sorted(set(process.libraries.values())))
    others = (path for path in paths if not _UNDERSTOOD.match(os.path.basename(path)))
    return [
        os.path.basename(path) for path in others if not _has_msan(path, os.path.getmtime(path))
    ]

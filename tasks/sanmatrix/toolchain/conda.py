"""Installs packages from conda-forge, with no conda and no root."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.specifiers import SpecifierSet

from sanmatrix import files, process
from sanmatrix.errors import ToolError
from sanmatrix.events import Progress
from sanmatrix.toolchain.store import Store

_LOW_DISK = 64 << 20
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@|(?<=/)t/[^/\s]+/")


def spec(name: str, versions: SpecifierSet) -> str:
    """Return a conda spec, which writes any 21 as `21.*` and refuses pip's `==21.*`."""
    return f"{name} " + re.sub(r"==(?=[\d.]+\*)", "", str(versions))


def install_name(name: str, specs: Sequence[str]) -> str:
    return f"{name}-{files.digest(specs)[:8]}"


def environment(store: Store, name: str, title: str, specs: Sequence[str]) -> Path:
    """Return the prefix that holds `specs`, installed on first use."""
    return store.ensure(
        install_name(name, specs), title, lambda prefix: install(store, prefix, title, specs)
    )


def bin_folder(prefix: Path) -> Path:
    windows = prefix / "Library" / "bin"
    return windows if windows.is_dir() else prefix / "bin"


def install(store: Store, prefix: Path, title: str, specs: Sequence[str]) -> None:
    channel = os.environ.get("SANMATRIX_CONDA_CHANNEL") or "conda-forge"
    # The downloads are this install's own, so a damaged one cannot be linked in a second time.
    downloads = prefix / ".downloads"
    failure: dict[str, str] = {}

    def listen(line: str) -> None:
        message = json.loads(line)
        if "error" in message:
            failure.update(message)
        else:
            store.emit(Progress(f"downloading {title}", message["done"], message["total"]))

    worker = Path(__file__).with_name("conda_worker.py")
    argv: list[str | Path] = [sys.executable, worker, channel, prefix, downloads, *specs]
    done = process.run(argv, timeout=3600, stdout=process.by_line(listen))
    if not done.ok:
        said = " ".join((failure.get("error") or done.tail(1) or done.ending.value).split())[:400]
        if "No space left" in said or shutil.disk_usage(prefix).free < _LOW_DISK:
            cure = f"No space is left in {store.folder}: make room, or set SANMATRIX_CACHE."
        elif re.search("Solver|MatchSpec|Version", failure.get("type", "")):
            cure = "Pin a version that conda-forge has for this host."
        else:
            cure = "Check the network, or name a mirror in SANMATRIX_CONDA_CHANNEL."
        problem = f"cannot install {title} from {channel}: {said.rstrip('.')}. {cure}"
        # The message goes into records, which get published.
        raise ToolError(_CREDENTIALS.sub("", problem))
    shutil.rmtree(downloads, ignore_errors=True)

"""When a cell was at work on a build that it keeps between runs, by the file system's clock."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def working(folder: Path) -> Iterator[None]:
    """Span one run. A run that is killed leaves no mark, so the pause after it counts as work."""
    mark = folder / "ended"
    if mark.exists():
        ended = mark.stat().st_mtime_ns
        mark.touch()
        with (folder / "pauses").open("a") as pauses:
            pauses.write(f"{ended} {mark.stat().st_mtime_ns}\n")
        mark.unlink()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            mark.touch()


def between_runs(folder: Path) -> Callable[[Path], bool]:
    """Gives a test of whether a file was last written while the cell was not running."""
    log = folder / "pauses"
    times = [int(word) for word in log.read_text().split()] if log.exists() else []
    pauses = list(zip(times[::2], times[1::2], strict=False))

    def test(path: Path) -> bool:
        written = path.stat().st_mtime_ns
        return any(ended < written < resumed for ended, resumed in pauses)

    return test

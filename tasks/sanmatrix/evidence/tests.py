"""The account of tests: what a runner listed or announced, against the results that it gave."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from sanmatrix.errors import some


def remainder(
    listed: Iterable[str], results: Collection[str], unaccounted: Mapping[str, int]
) -> str | None:
    """What has no result, if anything."""
    if lost := [name for name in dict.fromkeys(listed) if name not in results]:
        return f"{some(lost, 5)} never ran. Does the runner stop at a failure, or at a time?"
    for runner, count in unaccounted.items():
        some_tests = f"up to {count} tests" if count > 1 else "a test"
        return (
            f"{runner} ended without a result for {some_tests}. Does a test end its program, or "
            "the runner stop at a failure?"
        )
    return None

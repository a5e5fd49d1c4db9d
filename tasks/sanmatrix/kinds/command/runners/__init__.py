"""The test runners whose tests become cases. Each is one module, and one entry here."""

from __future__ import annotations

from collections.abc import Sequence

from sanmatrix.kinds.command.runners import (
    automake,
    ctest,
    googletest,
    libtest,
    lit,
    meson,
    nextest,
    pytest,
)
from sanmatrix.kinds.command.runners.base import Ran, Runner, Test

RUNNERS: dict[str, Runner] = {
    runner.name: runner
    for runner in (
        ctest.CTest(),
        meson.Meson(),
        lit.Lit(),
        nextest.Nextest(),
        automake.Automake(),
        googletest.GoogleTest(),
        libtest.Libtest(),
        pytest.Pytest(),
    )
}


def collect(ran: Ran, listed: Sequence[Test]) -> list[Test]:
    """Those that the step's runners report, and those that are `listed` in its result files.

    A framework inside one process counts only where no runner of processes stands above it.
    """
    outer = [test for each in RUNNERS.values() if each.isolates for test in each.tests(ran)]
    if outer or listed:
        return [*outer, *listed]
    return [test for each in RUNNERS.values() if not each.isolates for test in each.tests(ran)]

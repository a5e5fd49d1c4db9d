"""Times a CMake suite of 100 files and 200 tests: by sanmatrix, and by the same commands by hand.

They take turns, and each figure is the median over the rounds.
"""

import argparse
import shutil
import statistics
import tempfile
from pathlib import Path

import rerun_cost
from speed import ENV, JOBS, NOX

from sanmatrix.reports.terminal import Terminal


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, terminal = parser.parse_args().rounds, Terminal()
    by_hand = [
        ["cmake", "-B", "b"],
        ["cmake", "--build", "b", "-j", JOBS],
        ["ctest", "--test-dir", "b", "-j", JOBS],
    ]
    with tempfile.TemporaryDirectory() as name:
        plain, times = rerun_cost.project(root := Path(name), terminal), []
        for _ in range(rounds):
            for folder in ("b", "build"):
                shutil.rmtree(root / folder, ignore_errors=True)
            ours = rerun_cost.timed(root, ENV, [*NOX, "-s", rerun_cost.SESSION])
            times.append((ours, rerun_cost.timed(root, plain, *by_hand)))
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    terminal.say(f"a CMake suite: {ours:.2f} s, against {theirs:.2f} s by hand")
    terminal.say(f"that is {ours / theirs:.2f} times as long, and the target is 1.2")


if __name__ == "__main__":
    main()

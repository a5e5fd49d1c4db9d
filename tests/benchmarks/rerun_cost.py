"""Times one test after one edit in a CMake project of 100 files: by sanmatrix, and by hand.

They take turns, and each figure is the median over the rounds.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import wrapper_cost
from speed import JOBS

from sanmatrix.commands import init
from sanmatrix.reports.terminal import Terminal

TESTS = """\
enable_testing()
foreach(number RANGE 199)
  add_test(NAME t${number} COMMAND bench ${number})
endforeach()
"""


def timed(root, env, *commands):
    with (root / "p7.c").open("a") as source:
        source.write("\n")
    start = time.perf_counter()
    for words in commands:
        subprocess.run(words, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, terminal = parser.parse_args().rounds, Terminal()
    with tempfile.TemporaryDirectory() as name:
        plain = wrapper_cost.environments(root := Path(name), terminal)[1]
        (root / "CMakeLists.txt").write_text(wrapper_cost.CMAKE + TESTS)
        (root / "matrix.toml").unlink()
        init.main(root)
        env = {**os.environ, "PYTHONPATH": str(Path(init.__file__).parents[2])}
        nox = [sys.executable, "-m", "nox", "-s", "sanitize-asan+ubsan-O0", "--"]
        by_hand = [
            ["cmake", "--build", "b", "-j", JOBS],
            ["ctest", "--test-dir", "b", "-R", "^t7$"],
        ]
        timed(root, env, nox)
        timed(root, plain, ["cmake", "-B", "b"], *by_hand)
        times = [
            (timed(root, env, [*nox, "--only", "t7"]), timed(root, plain, *by_hand))
            for _ in range(rounds)
        ]
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    terminal.say(f"one test after one edit: {ours:.2f} s, against {theirs:.2f} s by hand")
    terminal.say(f"that is {ours - theirs:.2f} s more, and the target is 3 s")


if __name__ == "__main__":
    main()

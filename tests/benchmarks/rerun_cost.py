"""Times one test after one edit in a CMake project of 100 files: by sanmatrix, and by hand.

They take turns, and each figure is the median over the rounds.
"""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import wrapper_cost
from speed import ENV, JOBS, NOX

from sanmatrix.commands import init
from sanmatrix.reports.terminal import Terminal

SESSION = "sanitize-asan+ubsan-O0"
TESTS = """\
enable_testing()
foreach(number RANGE 199)
  add_test(NAME t${number} COMMAND bench ${number})
endforeach()
"""


def project(root, terminal):
    """Write it with the matrix that `init` gives, and return the environment for working by hand."""
    plain = wrapper_cost.environments(root, terminal)[1]
    (root / "CMakeLists.txt").write_text(wrapper_cost.CMAKE + TESTS)
    (root / "matrix.toml").unlink()
    shutil.rmtree(root / "work.cc")
    init.main(root)
    return plain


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
        plain = project(root := Path(name), terminal)
        env, nox = ENV, [*NOX, "-s", SESSION, "--"]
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
    terminal.say(f"that is {ours - theirs:.2f} s more, and the target is 1.2 s")


if __name__ == "__main__":
    main()

"""The union sanitizer's cost on an interpreter's loop: CPU time against a plain build."""

import resource
import statistics
import subprocess
import tempfile
from pathlib import Path

from sanmatrix.native import plugins
from sanmatrix.pins import Pins
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.toolbox import Toolbox

ROUNDS = {"O0": 2_000_000, "O2": 10_000_000}
REPEATS = 5


def timed(argv):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(argv, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert not done.stderr, done.stderr
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def main():
    tools = Toolbox(Pins(), Terminal())
    source = Path(__file__).with_name("interpreter.cpp")
    builds = {
        "plain": [],
        "union": [*plugins.union_flags(tools), *plugins.link_flags("unionsan", tools)],
    }
    with tempfile.TemporaryDirectory() as folder:
        for level, rounds in ROUNDS.items():
            for name, flags in builds.items():
                argv = [tools.llvm.tool("clang++"), "-g", "-fPIC", f"-{level}", *flags, source]
                subprocess.run([*argv, "-o", Path(folder, name)], check=True)
            runs = [
                [timed([Path(folder, name), str(rounds)]) for name in builds]
                for _ in range(REPEATS)
            ]
            assert len({output for pair in runs for _, output in pair}) == 1
            plain, union = (statistics.median(pair[side][0] for pair in runs) for side in (0, 1))
            print(f"{level}: plain {plain:.2f} s, union {union:.2f} s, {union / plain:.1f} times")


if __name__ == "__main__":
    main()

"""Times an interpreter loop as unoptimised IR at O2: with UBSan's checks in IR, and plain."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from speed import row

from sanmatrix.cell.harness import Harness
from sanmatrix.commands import lifecycle
from sanmatrix.kinds import KINDS, load
from sanmatrix.reports.terminal import Terminal

SOURCE = Path(__file__).with_name("interpreter.cpp")
MATRIX = """\
[tasks.t]
kind = "programs"
include = "a.ll"
sanitizer = ["ubsan", "none"]
opt = "O2"
flags = ["-lstdc++"]
"""


def main():
    terminal, seconds = Terminal(), []
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "matrix.toml").write_text(MATRIX)
        matrix = load(root / "matrix.toml")
        for cell in matrix.cells:
            with lifecycle.unrecorded(matrix, cell, KINDS["programs"].request(), terminal) as run:
                front_end = [run.target.tools.llvm.tool("clang++"), "-O2", "-S", "-emit-llvm"]
                front_end += ["-Xclang", "-disable-llvm-passes", SOURCE, "-o", root / "a.ll"]
                subprocess.run(front_end, check=True)
                harness = Harness.of(run)
                program = harness.build(harness.program("a.ll")).argv[0]
                times = []
                for _ in range(7):
                    start = time.perf_counter()
                    subprocess.run([program, "30000000"], check=True, stdout=subprocess.DEVNULL)
                    times.append(time.perf_counter() - start)
                seconds.append(statistics.median(times))
    terminal.table([row("an interpreter with checks in IR, against plain", *seconds, 2.5)])


if __name__ == "__main__":
    main()

"""Times rustc's unoptimised IR under irsan and under ASan+UBSan, with the peak memory of each."""

import os
import re
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from sanmatrix.cell.harness import Harness
from sanmatrix.commands import lifecycle
from sanmatrix.kinds import KINDS, load
from sanmatrix.pins import Pins
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.toolbox import Toolbox

SOURCE = Path(__file__).with_name("collections.rs")
# The peak that `wait4` gives is at least that of the parent, so the program reads its own.
MAIN = """\
#include <stdio.h>
#include <stdlib.h>
long work(long);
int main(int count, char **words) {
  long result = work(atol(words[1]));
  FILE *status = fopen("/proc/self/status", "r");
  for (int next; (next = fgetc(status)) != EOF;) putchar(next);
  return fclose(status) || !result;
}
"""
ROUNDS = {"O0": "30", "O2": "300"}
SIDES = ("irsan", "asan+ubsan")
# The archive gives the IR the rest of Rust's standard library.
MATRIX = """\
[tasks.t]
kind = "programs"
include = "collections.ll"
sources = "main.c"
sanitizer = ["asan+ubsan", "irsan"]
opt = ["O0", "O2"]
flags = ["{root}/libcollections.a"]
"""


def measured(argv):
    """Its CPU seconds and its peak in MiB."""
    before = os.times()
    said = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return seconds, int(re.search(r"VmHWM:\s*(\d+)", said)[1]) / 1024


def main():
    terminal, programs = Terminal(), {}
    rust = Toolbox(Pins(), terminal).rust
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "matrix.toml").write_text(MATRIX)
        (root / "main.c").write_text(MAIN)
        words = ["--crate-type=staticlib", "--emit=llvm-ir,link", "--edition=2021", SOURCE]
        words += ["-Copt-level=2", "-Cno-prepopulate-passes", "-Ccodegen-units=1"]
        subprocess.run([rust.rustc, *words], cwd=root, env=os.environ | rust.env, check=True)
        matrix = load(root / "matrix.toml")
        for cell in matrix.cells:
            with lifecycle.unrecorded(matrix, cell, KINDS["programs"].request(), terminal) as run:
                harness = Harness.of(run)
                program = harness.build(harness.program("collections.ll")).argv[0]
                programs[cell.sanitizer, cell.opt] = shutil.copy(program, root / cell.name)
        for opt, rounds in ROUNDS.items():
            turns = [
                [each for name in SIDES for each in measured([programs[name, opt], rounds])]
                for _ in range(7)
            ]
            seconds, mib, plain_seconds, plain_mib = map(
                statistics.median, zip(*turns, strict=True)
            )
            terminal.say(
                f"{opt}: {seconds:.2f} s against {plain_seconds:.2f} s, and {mib:.0f} MiB against "
                f"{plain_mib:.0f} MiB. The targets are 2.5 times the time, and twice the memory."
            )


if __name__ == "__main__":
    main()

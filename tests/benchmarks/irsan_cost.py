"""Times rustc's unoptimised IR under irsan and under ASan+UBSan, with the peak memory of each."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from sanmatrix.cell.harness import Harness
from sanmatrix.commands import lifecycle
from sanmatrix.kinds import KINDS, load
from sanmatrix.pins import Pins
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.toolbox import Toolbox

SOURCE = Path(__file__).with_name("collections.rs")
MAIN = "long work(long); int main(int count, char **words) { return !work(atol(words[1])); }"
ROUNDS = {"O0": "30", "O2": "100"}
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
    start = time.perf_counter()
    with subprocess.Popen(argv) as child:
        _, status, used = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - start, used.ru_maxrss / 1024


def main():
    terminal, found = Terminal(), {}
    rust = Toolbox(Pins(), terminal).rust
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "matrix.toml").write_text(MATRIX)
        (root / "main.c").write_text(f"#include <stdlib.h>\n{MAIN}")
        words = ["--crate-type=staticlib", "--emit=llvm-ir,link", "--edition=2021", SOURCE]
        words += ["-Copt-level=2", "-Cno-prepopulate-passes", "-Ccodegen-units=1"]
        subprocess.run([rust.rustc, *words], cwd=root, env=os.environ | rust.env, check=True)
        matrix = load(root / "matrix.toml")
        for cell in matrix.cells:
            with lifecycle.unrecorded(matrix, cell, KINDS["programs"].request(), terminal) as run:
                harness = Harness.of(run)
                program = harness.build(harness.program("collections.ll")).argv[0]
                runs = [measured([program, ROUNDS[cell.opt]]) for _ in range(5)]
                found[cell.sanitizer, cell.opt] = [*map(statistics.median, zip(*runs, strict=True))]
    for opt in ROUNDS:
        (seconds, mib), (plain_seconds, plain_mib) = found["irsan", opt], found["asan+ubsan", opt]
        terminal.say(
            f"{opt}: {seconds:.2f} s against {plain_seconds:.2f} s, and {mib:.0f} MiB against "
            f"{plain_mib:.0f} MiB. The targets are 4 times the time, and twice the memory."
        )


if __name__ == "__main__":
    main()

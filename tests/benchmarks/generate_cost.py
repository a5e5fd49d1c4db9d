"""Times generated programs against a bare loop that does the same, on one core."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import row

from sanmatrix.pins import Pins
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.toolbox import Toolbox

GENERATOR = """\
echo "int main(void) { volatile int n = $1; return n % 2 - $1 % 2; }" > "$2"
"""
MATRIX = """\
[tasks.t]
kind = "programs"
sanitizer = "none"
opt = "O2"
generate = { command = ["sh", "make.sh", "{seed}", "{out}"], suffix = ".c", count = %d }
"""
LOOP = (
    'for seed in $(seq %d); do sh make.sh $seed p.c; "$0" -g -O2 -fuse-ld=lld p.c -o p; ./p; done'
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300)
    count, terminal = parser.parse_args().count, Terminal()
    clang = Toolbox(Pins(), terminal).llvm.tool("clang")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "make.sh").write_text(GENERATOR)
        (root / "matrix.toml").write_text(MATRIX % count)
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "tasks")}
        argv, start = (
            [sys.executable, "-m", "sanmatrix", "run", "t", "--jobs", "1"],
            time.perf_counter(),
        )
        subprocess.run(argv, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)
        middle = time.perf_counter()
        subprocess.run(["sh", "-ec", LOOP % count, clang], cwd=root, check=True)
        seconds = middle - start, time.perf_counter() - middle
    terminal.table([row("generated programs, against a bare loop", *seconds, 1.1)])


if __name__ == "__main__":
    main()

"""Times the proofs of 20 functions: in a module of 2,000, and alone. It needs an alive-tv."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from speed import row

import sanmatrix
from sanmatrix.reports.terminal import Terminal

FUNCTION = "int f{0}(int x, int *p) {{ return x > {0} ? *p * 8 + {0} : (x ^ {0}) * 2; }}\n"


def timed(functions):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "a.c").write_text("".join(map(FUNCTION.format, range(functions))))
        (root / "list").write_text("".join(f"a.c f{number}\n" for number in range(20)))
        (root / "matrix.toml").write_text('[tasks.t]\nkind = "alive2"\nlist = "list"\n')
        env = {**os.environ, "PYTHONPATH": str(Path(sanmatrix.__file__).parents[1])}
        argv = [sys.executable, "-m", "sanmatrix", "run", "t"]
        start = time.perf_counter()
        subprocess.run(argv, cwd=root, env=env, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


if __name__ == "__main__":
    # The first run installs what the others need.
    seconds = [timed(functions) for functions in (20, 2000, 20)][1:]
    Terminal().table([row("20 proofs among 2,000 functions, against alone", *seconds, 2)])

"""Times a CMake build of 100 small files with the compiler wrapper, and with clang itself.

Both get the same flags. They take turns, and each figure is the median over the rounds.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from speed import JOBS, program, row

from sanmatrix.cell.harness import Harness
from sanmatrix.commands import lifecycle
from sanmatrix.frontends.project import OwnBuild
from sanmatrix.kinds import KINDS, load
from sanmatrix.reports.terminal import Terminal

MATRIX = '[tasks.t]\nkind = "command"\nsanitizer = "asan+ubsan"\nsteps = [["true"]]\n'
CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(bench C)
file(GLOB sources *.c)
add_executable(bench ${sources})
"""


def environments(root, terminal):
    for number in range(100):
        text = program(number).replace("int main(", f"int main{number or ''}(")
        (root / f"p{number}.c").write_text(text)
    (root / "CMakeLists.txt").write_text(CMAKE)
    (root / "matrix.toml").write_text(MATRIX)
    matrix = load(root / "matrix.toml")
    with lifecycle.unrecorded(matrix, matrix.cells[0], KINDS["command"].request(), terminal) as run:
        harness = Harness.of(run, None, {"dir": str(root / "work")})
        own = OwnBuild(harness.front_ends.config, rust=False)
        own.wrapper.install(run.space)
    wrapped = os.environ | own.env
    return wrapped, wrapped | {"CC": str(run.target.tools.llvm.tool("clang"))}


def build(root, env):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for words in (["-S", root, "-B", folder], ["--build", folder, "-j", JOBS]):
            subprocess.run(["cmake", *words], env=env, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, terminal = parser.parse_args().rounds, Terminal()
    with tempfile.TemporaryDirectory() as name:
        both = environments(root := Path(name), terminal)
        times = [[build(root, env) for env in both] for _ in range(rounds)]
    wrapped, plain = map(statistics.median, zip(*times, strict=True))
    terminal.table([row("a CMake build with the wrapper, against clang", wrapped, plain, 1.1)])


if __name__ == "__main__":
    main()

"""Times one small module through the stand-in for `llc` under ASan, against `llc` alone."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from sanmatrix.commands import lifecycle
from sanmatrix.kinds import KINDS, load
from sanmatrix.kinds.command.project import Project
from sanmatrix.reports.terminal import Terminal

MATRIX = """\
[tasks.t]
kind = "command"
sanitizer = "asan"
opt = "O0"
steps = [["true"]]
intercept = ["llc"]
"""
MODULE = "define void @f(ptr %p) {{\n  store i32 {}, ptr %p\n  ret void\n}}\n"


def cost(llc, env, numbers):
    """The seconds of the quickest run."""

    def once(number):
        start, text = time.perf_counter(), MODULE.format(number).encode()
        subprocess.run([llc, "-filetype=obj", "-o", os.devnull], input=text, env=env, check=True)
        return time.perf_counter() - start

    return min(map(once, numbers))


def main():
    terminal = Terminal()
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "matrix.toml")).write_text(MATRIX)
        (cell,) = (matrix := load(path)).cells
        with lifecycle.unrecorded(matrix, cell, KINDS["command"].request(), terminal) as run:
            llc, env = run.target.tools.llvm.tool("llc"), Project(run).launch([]).env
            alone = cost(llc, os.environ, range(9))
            for title, numbers, target in (("new", range(9), 2), ("unchanged", [0] * 9, 1)):
                seconds = cost(llc, {**os.environ, **env}, numbers)
                terminal.say(
                    f"a module that is {title}: {seconds:.3f} s / {alone:.3f} s = "
                    f"{seconds / alone:.1f}. The target is {target}."
                )


if __name__ == "__main__":
    main()

"""Times whole `nox` commands against LLVM's lit, with the same clang and the same number of jobs.

The contestants take turns within each round, and each figure is the median over the rounds.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from sanmatrix.cell.request import default_jobs
from sanmatrix.pins import Pins
from sanmatrix.reports.terminal import Terminal
from sanmatrix.toolchain.toolbox import Toolbox

REPOSITORY = Path(__file__).resolve().parents[2]
JOBS = str(default_jobs())
NOX = [sys.executable, "-m", "nox"]
# An installed package has its bytecode.
ENV = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENV["PYTHONPATH"] = str(REPOSITORY / "tasks")

MATRIX = '[tasks.t]\nkind = "programs"\ninclude = "t/p*"\nsanitizer = "asan+ubsan"\nopt = "O0"\n'
DESCRIBED = """\
[compilers.front]
suffixes = [".src"]
emits = "llvm-ir"
build = [["sh", "compile", "{src}", "{out}"]]
inputs = ["compile"]

""" + MATRIX.replace('"asan+ubsan"', '["asan+ubsan", "asan", "tsan"]')
COMPILER = """\
echo "$1" >> runs
exec "$CC" -x c -S -emit-llvm -Xclang -disable-O0-optnone "$1" -o "$2"
"""
LIT_CONFIG = """\
import lit.formats
config.name = "bench"
config.test_format = lit.formats.ShTest()
config.suffixes = [".c"]
config.test_exec_root = lit_config.params["out"]
config.substitutions.append(("%cc", lit_config.params["cc"]))
"""
PROGRAM = """\
// RUN: %cc %s -o %t && %t
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static unsigned fold_{number}(const unsigned *values, size_t count) {{
  unsigned total = {seed}u;
  for (size_t i = 0; i < count; i++) total = total * {factor}u {operator} values[i];
  return total;
}}

int main(void) {{
  unsigned *values = malloc({count} * sizeof *values);
  char text[32];
  for (unsigned i = 0; i < {count}; i++) values[i] = i * {step}u;
  snprintf(text, sizeof text, "%u", fold_{number}(values, {count}));
  free(values);
  return strcmp(text, "{answer}") != 0;
}}
"""


def program(number):
    chance = random.Random(number)
    seed, factor, step, count = (chance.randrange(3, 999) for _ in range(4))
    operator, answer = chance.choice("+^"), seed
    for value in range(0, count * step, step):
        answer = (answer * factor + value if operator == "+" else answer * factor ^ value) % 2**32
    return PROGRAM.format(**locals())


def project(folder, count):
    (folder / "t").mkdir(parents=True)
    for number in range(count):
        (folder / "t" / f"p{number:04}.c").write_text(program(number))
    (folder / "t" / "lit.cfg").write_text(LIT_CONFIG)
    (folder / "matrix.toml").write_text(MATRIX)
    (folder / "noxfile.py").write_text("import sanmatrix\nsanmatrix.register()\n")
    return folder


def as_ir(source, folder, llvm):
    """The same programs, as the unoptimised IR that a front end would emit."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.c"))
    programs = sorted(source.glob("t/*.c"))
    front_end = [llvm.tool("clang"), "-S", "-emit-llvm", "-Xclang", "-disable-O0-optnone"]
    subprocess.run([*front_end, *programs], cwd=folder / "t", check=True)


def timed(argv, folder):
    """Wall time, and the peak resident memory of the command's own process in MB."""
    with tempfile.TemporaryFile() as log:
        start, peak = time.perf_counter(), 0
        child = psutil.Popen(argv, cwd=folder, env=ENV, stdout=log, stderr=log)
        while child.poll() is None:
            peak = max(peak, child.memory_info().rss)
            time.sleep(0.005 if time.perf_counter() - start < 3 else 0.05)
        seconds = time.perf_counter() - start
        log.seek(0)
        assert child.returncode == 0, log.read().decode()
    return seconds, peak / 1e6


def ours(folder, cold):
    if cold:
        shutil.rmtree(folder / "build", ignore_errors=True)
    result = timed([*NOX, "-s", "t", "--", "--jobs", JOBS], folder)
    cases = json.loads(next(folder.glob("build/results/*/results.json")).read_text())["cases"]
    assert len(cases) == len(list(folder.glob("t/p*")))
    assert sum(not case["extra"]["reused"] for case in cases) == (len(cases) if cold else 1)
    return result


def lit(folder, compiler):
    shutil.rmtree(folder / "out", ignore_errors=True)
    argv = [
        shutil.which("lit"),
        "-j",
        JOBS,
        f"-Dcc={shlex.join(compiler)}",
        f"-Dout={folder / 'out'}",
    ]
    return timed([*argv, "t"], folder)[0]


def edit(folder, name):
    with (folder / "t" / "p0000.c").open("a") as source:
        source.write(f"int {name};\n")


def with_a_compiler(folder):
    """Times a described compiler with nothing built, and after an edit that changes no IR."""
    shutil.rmtree(folder / "build", ignore_errors=True)
    argv = [*NOX, "-s", "t-asan+ubsan-O0", "--", "--jobs", JOBS]
    cold = timed(argv, folder)[0]
    with (folder / "compile").open("a") as compiler:
        compiler.write("# A comment.\n")
    return {"compiler": cold, "compiler edit": timed(argv, folder)[0]}


def front_end_runs(folder):
    """How often the compiler gets each program, over three sanitizers."""
    shutil.rmtree(folder / "build")
    (folder / "runs").unlink()
    timed([*NOX, "-s", "t", "--", "--jobs", JOBS], folder)
    return len((folder / "runs").read_text().split()) / len(list(folder.glob("t/p*")))


def described(source, folder):
    """The same programs, for a compiler whose front end is clang's."""
    shutil.copytree(source, folder)
    for path in folder.glob("t/*.c"):
        path.rename(path.with_suffix(".src"))
    (folder / "compile").write_text(COMPILER)
    (folder / "matrix.toml").write_text(DESCRIBED)


def one_round(number, scratch, llvm):
    small = scratch / "small"
    plain = [str(llvm.tool("clang")), "-g", "-fsanitize=address,undefined"]
    times = {"cold": ours(small, cold=True)[0], "lit": lit(small, plain)}
    times["ir"] = ours(scratch / "ir", cold=True)[0]
    edit(small, f"edit_{number}")
    times["rerun"] = ours(small, cold=False)[0]
    edit(small, f"again_{number}")
    times["changed"] = timed([*NOX, "-s", "t", "--", "--jobs", JOBS, "--changed"], small)[0]
    (record,) = small.glob("build/partial/*/results.json")
    assert len(json.loads(record.read_text())["cases"]) == 1
    times |= with_a_compiler(scratch / "compiler")
    times["tuned lit"] = lit(small, [*plain, "-fuse-ld=lld", "-shared-libasan"])
    listings = [
        [timed([*NOX, "-l"], folder)[0] for folder in (REPOSITORY, scratch / "empty")]
        for _ in range(5)
    ]
    times["list"], times["empty list"] = map(statistics.median, zip(*listings, strict=True))
    return times


def proofs(scratch):
    """The first and the second run of alive2-nightly, on a copy of the corpus."""
    folder = scratch / "proofs"
    shutil.copytree(REPOSITORY / "corpus", folder / "corpus")
    shutil.copy(REPOSITORY / "matrix.toml", folder)
    shutil.copy(scratch / "small" / "noxfile.py", folder)
    subprocess.run(
        [*NOX, "-s", "provision", "--", "alive2-nightly"], cwd=folder, env=ENV, check=True
    )
    return [timed([*NOX, "-s", "alive2-nightly"], folder)[0] for _ in range(2)]


def row(measure, part, whole, target):
    verdict = "met" if part / whole <= target else "MISSED"
    return [measure, f"{part:.2f} / {whole:.2f}", f"{part / whole:.2f}", f"{target:g}", verdict]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    terminal = Terminal()
    rounds, llvm = parser.parse_args().rounds, Toolbox(Pins(), terminal).llvm
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        as_ir(project(scratch / "small", 200), scratch / "ir", llvm)
        described(scratch / "small", scratch / "compiler")
        subprocess.run([*NOX, "-s", "provision"], cwd=scratch / "ir", env=ENV, check=True)
        (scratch / "empty").mkdir()
        (scratch / "empty" / "noxfile.py").write_text(
            "import nox\n@nox.session\ndef s(session): pass\n"
        )
        measured = [one_round(number, scratch, llvm) for number in range(rounds)]
        t = {key: statistics.median(times[key] for times in measured) for key in measured[0]}
        large, peak = ours(project(scratch / "large", 2000), cold=True)
        rows = [
            ["measure", "seconds", "ratio", "target", ""],
            row("nothing built, against plain lit", t["cold"], t["lit"], 0.2),
            row("the same, against lit with lld and shared ASan", t["cold"], t["tuned lit"], 0.6),
            row("one file changed, against plain lit", t["rerun"], t["lit"], 0.07),
            row("the same with --changed", t["changed"], t["lit"], 0.05),
            row("a compiler edit, against nothing built", t["compiler edit"], t["compiler"], 0.5),
            row("front-end runs over three sanitizers", front_end_runs(scratch / "compiler"), 1, 1),
            row("200 IR programs, against the same in C", t["ir"], t["cold"], 1.1),
            row("2,000 programs against 200", large, t["cold"], 11),
            [
                "the harness at 2,000 programs",
                "",
                f"{peak:.0f} MB",
                "100 MB",
                "met" if peak <= 100 else "MISSED",
            ],
            row("nox -l, against an empty noxfile", t["list"], t["empty list"], 2.5),
        ]
        if os.environ.get("ALIVE_TV") or shutil.which("alive-tv"):
            first, second = proofs(scratch)
            rows.append(row("alive2-nightly unchanged, against its first run", second, first, 0.1))
        else:
            rows.append(["alive2-nightly", "", "", "0.1", "not run: set ALIVE_TV"])
    terminal.say(f"{rounds} rounds, {JOBS} jobs")
    terminal.table(rows)


if __name__ == "__main__":
    main()

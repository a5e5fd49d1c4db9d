"""Times a program that allocates all the time: under `watch`, and as a plain program.

The program times itself. A shared machine's speed drifts by more than sampling costs, so each
figure is that of the quickest half second in all rounds. Eight samples fall into such a time.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import ENV, row

from sanmatrix.reports.terminal import Terminal

SANITIZERS = ("none", "asan")
MATRIX = f"""\
[matrix]
sanitizer = {list(SANITIZERS)}
opt = "O2"

[tasks.plain]
kind = "programs"
include = "work.c"
timeout = 60
env = {{ RESULT = "{{root}}/result" }}

[tasks.watched]
kind = "reliability"
watch = "work.c"
env = {{ RESULT = "{{root}}/result", FOREVER = "1" }}
"""
# The controls of `watch` stop it before it has worked for five seconds.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static int by_text(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }

static void sort_names(void) {
  char *names[1000];
  for (int i = 0; i < 1000; i++) snprintf(names[i] = malloc(24), 24, "name %d", rand());
  qsort(names, 1000, sizeof *names, by_text);
  for (int i = 0; i < 1000; i++) free(names[i]);
}

int main(void) {
  double quickest = 1e9;
  for (int slice = 0; slice < 10; slice++) {
    double start = now(), rounds = 0;
    for (; now() - start < 0.5; rounds++) sort_names();
    double took = 1e4 * (now() - start) / rounds;
    if (took < quickest) quickest = took;
  }
  FILE *result = fopen(getenv("RESULT"), "w");
  fprintf(result, "%f", quickest);
  fclose(result);
  while (getenv("FOREVER")) sort_names();
}
"""


def timed(root, session, *words):
    """The seconds for 10,000 rounds."""
    (root / "result").unlink(missing_ok=True)
    argv = [sys.executable, "-m", "sanmatrix", "run", session, *words]
    subprocess.run(argv, cwd=root, env=ENV, check=True, stdout=subprocess.DEVNULL)
    return float((root / "result").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, rows = parser.parse_args().rounds, []
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).joinpath("work.c").write_text(PROGRAM)
        (root / "matrix.toml").write_text(MATRIX)
        for each in SANITIZERS:
            times = [
                (
                    timed(root, f"watched-{each}-O2", "--seconds", "6"),
                    timed(root, f"plain-{each}-O2"),
                )
                for _ in range(rounds)
            ]
            watched, plain = map(min, zip(*times, strict=True))
            rows.append(row(f"watched, against plain: {each}", watched, plain, 1.05))
    Terminal().table(rows)


if __name__ == "__main__":
    main()

"""Times an allocating interpreter under ASan: plain, with its pool described, and with its counts."""

import subprocess
import tempfile
import time
from pathlib import Path

from sanmatrix.cell.harness import Harness
from sanmatrix.commands import lifecycle
from sanmatrix.kinds import KINDS, load
from sanmatrix.reports.terminal import Terminal

ROUNDS = 8
MATRIX = """\
[matrix]
opt = "O2"

[heaps.pool]
allocate = "take(size)"
free = "give(object, size)"

[heaps.counts]
retain = "keep(object)"
release = "drop(object)"
"""
TASKS = {"plain": [], "pool": ["pool"], "counts": ["pool", "counts"]}
# A stack machine whose every number, text and pair is a counted object in a pool.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *bins[16];
static struct page { struct page *next; char bytes[1 << 16]; } *pages;
static size_t left;

static void *take(size_t size) {
  size_t bin = (size + 15) / 16;
  void *object = bins[bin];
  if (object) return bins[bin] = *(void **)object, object;
  if (left < bin * 16) {
    struct page *page = malloc(sizeof *page);
    page->next = pages, pages = page, left = sizeof page->bytes;
  }
  return pages->bytes + (left -= bin * 16);
}

static void give(void *object, size_t size) {
  *(void **)object = bins[(size + 15) / 16];
  bins[(size + 15) / 16] = object;
}

struct value { int count, size; long number; struct value *head, *tail; char text[]; };

static struct value *make(long number, const char *text) {
  int size = sizeof(struct value) + strlen(text) + 1;
  struct value *made = take(size);
  *made = (struct value){1, size, number};
  strcpy(made->text, text);
  return made;
}

static struct value *keep(struct value *value) { return value->count++, value; }

static void drop(struct value *value) {
  for (struct value *tail; value && --value->count == 0; value = tail) {
    tail = value->tail;
    drop(value->head);
    give(value, value->size);
  }
}

static struct { char name[8]; struct value *value; } names[64];

static struct value **named(const char *name) {
  unsigned hash = 0;
  for (const char *at = name; *at; at++) hash = hash * 31 + *at;
  while (*names[hash % 64].name && strcmp(names[hash % 64].name, name)) hash++;
  strcpy(names[hash % 64].name, name);
  return &names[hash % 64].value;
}

static void run(const char **code) {
  struct value *stack[16], **top = stack, *a, *b;
  char text[24];
  for (const char **at = code; *at; at++) switch (**at) {
    case '#': *top++ = make(atol(*at + 1), ""); break;
    case '@': *top++ = keep(*named(*at + 1)); break;
    case '!': drop(*named(*at + 1)), *named(*at + 1) = *--top; break;
    case '+': a = *--top, b = *--top, *top++ = make(a->number + b->number, ""), drop(a), drop(b); break;
    case '$': a = *--top, sprintf(text, "%ld", a->number), *top++ = make(0, text), drop(a); break;
    case ':': a = make(0, ""), a->tail = *--top, a->head = *--top, *top++ = a; break;
    case '<': a = *--top, at -= a->number < 20000 ? atol(*at + 1) : 0, drop(a); break;
  }
}

int main(int count, char **words) {
  const char *code[] = {"#0", "!i", "#0", "!list", "@i", "$", "@list", ":", "!list",
                        "@i", "#1", "+", "!i", "@i", "<11", NULL};
  for (int round = atoi(words[1]); round--;) run(code);
  /* What the system tells the parent would include the parent's own memory. */
  char line[99];
  for (FILE *status = fopen("/proc/self/status", "r"); fgets(line, sizeof line, status);)
    if (!strncmp(line, "VmHWM:", 6)) printf("%d", atoi(line + 6));
}
"""


def cost(program, rounds):
    """The seconds and the MiB of the quickest of five runs."""

    def once():
        start = time.perf_counter()
        kib = subprocess.check_output([program, str(rounds)])
        return time.perf_counter() - start, int(kib) / 1024

    return min(once() for _ in range(5))


def main():
    terminal, found = Terminal(), {}
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).joinpath("machine.c").write_text(PROGRAM)
        task = '[tasks.{}]\nkind = "programs"\ninclude = "machine.c"\nheaps = {}\n'
        (root / "matrix.toml").write_text(
            MATRIX + "".join(task.format(*each) for each in TASKS.items())
        )
        matrix = load(root / "matrix.toml")
        for cell in matrix.cells:
            with lifecycle.unrecorded(matrix, cell, KINDS["programs"].request(), terminal) as run:
                harness = Harness.of(run)
                program = harness.build(harness.program("machine.c")).argv[0]
                found[cell.task] = cost(program, ROUNDS)
                clang, flags = run.target.tools.llvm.tool("clang"), run.target.compile_flags()
                flags += ["-shared-libasan", f"-Wl,-rpath,{run.target.shared_runtime.parent}"]
                if cell.task == "plain":
                    subprocess.run(
                        [clang, *flags, "machine.c", "-o", "by-hand"], cwd=root, check=True
                    )
                    found["by hand"] = cost(root / "by-hand", ROUNDS)
                if cell.task == "counts":
                    found["ten times"] = cost(program, 10 * ROUNDS)
    for title, one, other, target in (
        ("the search for pools, against clang's ASan", "plain", "by hand", "1.05 times the time"),
        ("its pool described, against plain", "pool", "plain", "1.5 times the time, 2 the memory"),
        ("with the history of counts", "counts", "plain", "3 times the time"),
        ("ten times the allocations", "ten times", "counts", "11 times the time, 1 the memory"),
    ):
        (seconds, mib), (base, base_mib) = found[one], found[other]
        terminal.say(
            f"{title}: {seconds:.2f} s / {base:.2f} s = {seconds / base:.2f}, and "
            f"{mib:.0f} MiB / {base_mib:.0f} MiB. The target is {target}."
        )


if __name__ == "__main__":
    main()

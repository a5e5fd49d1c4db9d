"""Small heaps, and a way to run many short programs on one."""

import json

PRELUDE = "".join(
    f"#include <{name}.h>\n"
    for name in ["assert", "pthread", "setjmp", "stdint", "stdlib", "string", "sys/mman", "unistd"]
)

# Bins of 32 bytes in one mapping. Larger objects go to malloc.
BINS = """
static struct spare { struct spare *next; } *bins[9];
static char *fresh;
static size_t bin(size_t size) { return (size + 31) / 32; }
static void *cut(size_t bytes) {
  if (!fresh) fresh = mmap(0, 1 << 26, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return (fresh += bytes) - bytes;
}
void *take(size_t size) {
  if (bin(size) > 8) return malloc(size);
  struct spare *first = bins[bin(size)];
  if (!first) return cut(bin(size) * 32);
  bins[bin(size)] = first->next;
  return memset(first, 0, size);
}
void give(void *object, size_t size) {
  if (bin(size) > 8) return free(object);
  ((struct spare *)object)->next = bins[bin(size)];
  bins[bin(size)] = object;
}
void *grow(void *object, size_t before, size_t size) {
  if (bin(before) == bin(size) && bin(size) <= 8) return object;
  void *other = memcpy(take(size), object, before < size ? before : size);
  give(object, before);
  return other;
}
"""
OF_BINS = "void *take(size_t), give(void *, size_t), *grow(void *, size_t, size_t);"
DESCRIBED_BINS = """
[heaps.bins]
allocate = "take(size)"
reallocate = "grow(object, old_size, size)"
free = "give(object, size)"
"""

COUNTED = """
struct box { long count; char bytes[]; };
struct box *box_new(void) { struct box *box = malloc(24); box->count = 1; return box; }
void keep(struct box *box) { if ((uintptr_t)box > 9 && box->count > 0) box->count++; }
void keep_many(int n, struct box *box) { box->count += n; }
void drop(struct box *box) { if ((uintptr_t)box > 9 && --box->count == 0) free(box); }
"""
OF_COUNTED = """
struct box { long count; char bytes[]; } *box_new(void);
void keep(struct box *), keep_many(int, struct box *), drop(struct box *);
"""
DESCRIBED_COUNTS = """
[heaps.boxes]
retain = ["keep(object)", "keep_many(n, object)"]
release = "drop(object)"
"""


def run(project, heap, declared, programs, tables, *words, **keys):
    """Each program is the body of a `main`, or else a whole file. Return its cases by name."""
    if heap:
        project.write("heap.c", PRELUDE + heap)
        keys["sources"] = [*keys.get("sources", ()), "heap.c"]
    for name, text in programs.items():
        whole = text if "main(" in text else f"int main(void) {{\n{text}\n}}"
        project.write(f"t/{name}.c", f"{PRELUDE}{declared}\n{whole}\n")
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    project.programs(lines + tables)
    record = project.run("t", *words)
    return record, {case.id[2:].partition(".")[0]: case for case in record.cases}


def outcomes(cases):
    """For each case, the kind of its first finding, or else its status."""
    return {name: c.findings[0].kind if c.findings else c.status.value for name, c in cases.items()}


def stacks(case):
    """The innermost function of each stack, by its title."""
    return {stack.title: stack.frames[0].function for stack in case.findings[0].stacks}

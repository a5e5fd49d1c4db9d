"""Boehm's collector is followed with no description."""

from pathlib import Path

import pytest

from heaps.samples import outcomes, run
from support import why

pytestmark = pytest.mark.skipif(not Path("/usr/include/gc.h").exists(), reason="needs libgc-dev")
DECLARED = """
void *GC_malloc(size_t), *GC_malloc_atomic(size_t), *GC_realloc(void *, size_t), GC_free(void *);
char *GC_strdup(const char *);
"""
CHURN = """
char **kept = GC_malloc(800);
for (int i = 0, size; size = 1 + i % 200, i < 100000; i++) {
  char *block = memset(i % 2 ? GC_malloc(size) : GC_malloc_atomic(size), 1, size);
  if (i % 7 == 0) block = memset(GC_realloc(block, size * 3), 2, size * 3);
  if (i % 11 == 0) GC_free(block); else kept[i % 100] = block;
  if (i % 999 == 0) GC_strdup("an allocator that is not described")[30] = 0, GC_malloc(100000);
}
"""


def test_its_objects_are_guarded_and_what_it_sweeps_is_used_again(project):
    programs = {
        "over": "((volatile char *)GC_malloc_atomic(20))[24] = 1;",
        "stale": "volatile char *a = GC_malloc(8); GC_free((void *)a); *a = 1;",
        "churn": CHURN,
    }
    record, cases = run(project, "", DECLARED, programs, "", flags=["-lgc"], deny="all")
    wanted = {"over": "heap-buffer-overflow", "stale": "heap-use-after-free", "churn": "passed"}
    assert (outcomes(cases), record.gaps) == (wanted, []), why(record)

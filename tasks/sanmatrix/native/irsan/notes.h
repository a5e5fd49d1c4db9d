/* What is remembered of the accesses around one `noalias` pointer. */
#pragma once
#include "irsan.h"

struct range {
  uintptr_t begin, end;
  const struct site *site;
};

/* What was read and written through other pointers, and then through the `noalias` one. */
struct alias_notes {
  uintptr_t pointer;
  uint64_t freed;
  struct range ranges[4];
};

/* A place on the heap is another object when ASan gives it out again, which it does not before far
 * more than this has been freed. */
enum { FREED_SINCE = 1 << 18 };

static inline uint64_t freed(void) { return __atomic_load_n(&__irsan_freed, __ATOMIC_RELAXED); }

static inline int overlap(struct range one, struct range other) {
  return one.begin < other.end && other.begin < one.end;
}

/* Notes an access. If two conflict, returns the one through another pointer. */
__attribute__((always_inline)) static inline const struct site *
conflict(void *memory, const struct site *site, uintptr_t address, uint64_t size_and_way) {
  struct alias_notes *notes = memory;
  unsigned way = size_and_way & 3, writes = way & 1, own = way & 2;
  struct range now = {address, address + (size_and_way >> 2), site};
  if (!notes->pointer || now.begin == now.end) return NULL;
  const struct range *others = &notes->ranges[own ^ 2];
  for (unsigned at = !writes; at < 2; at++)
    if (overlap(now, others[at]) && freed() - notes->freed < FREED_SINCE)
      return own ? others[at].site : site;
  struct range *kept = &notes->ranges[way];
  if (kept->end && now.begin <= kept->end && kept->begin <= now.end) {
    kept->begin = now.begin < kept->begin ? now.begin : kept->begin;
    kept->end = now.end > kept->end ? now.end : kept->end;
  } else if (own || !kept->end || now.end - 1 - notes->pointer < kept->end - 1 - notes->pointer) {
    /* Of the other pointers' ranges, the one that follows the pointer most closely stays. */
    *kept = now;
  }
  return NULL;
}

/* What is remembered of the accesses around one `noalias` pointer. */
#pragma once
#include "irsan.h"

struct range {
  uintptr_t begin, end;
  const struct site *site;
};

/* What was accessed in each way: exactly for the bytes right after the pointer, and else one range.
 */
struct alias_notes {
  uint64_t near[4];
  uintptr_t pointer;
  uint64_t freed;
  /* A bit for each way that has a range. What follows is set only when it is needed. */
  uint64_t ranged;
  /* The last that read, and that wrote, near bytes through another pointer. */
  const struct site *near_others[2];
  struct range ranges[4];
};

/* A place on the heap is another object when ASan gives it out again, which it does not before far
 * more than this has been freed. */
enum { FREED_SINCE = 1 << 18 };

static inline uint64_t freed(void) { return __atomic_load_n(&__irsan_freed, __ATOMIC_RELAXED); }

static inline int overlap(struct range one, struct range other) {
  return one.begin < other.end && other.begin < one.end;
}

static inline void widen(struct range *kept, struct range now) {
  kept->begin = now.begin < kept->begin ? now.begin : kept->begin;
  kept->end = now.end > kept->end ? now.end : kept->end;
}

static inline int touch(struct range one, struct range other) {
  return one.begin <= other.end && other.begin <= one.end;
}

static inline void clear_notes(struct alias_notes *notes, uintptr_t pointer) {
  notes->pointer = pointer;
  notes->freed = freed();
  notes->near[0] = notes->near[1] = notes->near[2] = notes->near[3] = notes->ranged = 0;
}

static inline uint64_t near_bytes(const struct alias_notes *notes, struct range now) {
  uintptr_t start = notes->pointer;
  if (now.end <= start || now.begin >= start + NEAR_BYTES) return 0;
  uint64_t from = now.begin > start ? UINT64_MAX << (now.begin - start) : UINT64_MAX;
  return now.end < start + NEAR_BYTES ? from & ~(UINT64_MAX << (now.end - start)) : from;
}

/* Notes an access. If two conflict, returns the one through another pointer. */
__attribute__((always_inline)) static inline const struct site *
conflict(void *memory, const struct site *site, uintptr_t address, uint64_t size, unsigned way) {
  struct alias_notes *notes = memory;
  unsigned writes = way & WRITING, own = way & THROUGH_IT;
  struct range now = {address, address + size, site};
  if (!notes->pointer || now.begin == now.end) return NULL;
  uint64_t near = near_bytes(notes, now);
  for (unsigned at = !writes; at < 2; at++) {
    unsigned other = (own ^ THROUGH_IT) | at;
    int is_near = (near & notes->near[other]) != 0;
    if ((is_near || (notes->ranged >> other & 1 && overlap(now, notes->ranges[other]))) &&
        freed() - notes->freed < FREED_SINCE)
      return !own ? site : is_near ? notes->near_others[at] : notes->ranges[other].site;
  }
  notes->near[way] |= near;
  if (near && !own) notes->near_others[writes] = site;
  if (now.begin >= notes->pointer && now.end <= notes->pointer + NEAR_BYTES) return NULL;
  struct range *kept = &notes->ranges[way];
  int is_first = !(notes->ranged >> way & 1);
  notes->ranged |= 1U << way;
  if (!is_first && touch(now, *kept)) {
    widen(kept, now);
  } else if (own || is_first || now.end - 1 - notes->pointer < kept->end - 1 - notes->pointer) {
    /* Of the other pointers' ranges, the one that follows the pointer most closely stays. */
    *kept = now;
  }
  return NULL;
}

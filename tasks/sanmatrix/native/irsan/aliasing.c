/* The family Aliasing. Its notes hold only accesses that were made, so a conflict is certain. */
#include "notes.h"

struct typed_notes {
  uint64_t valid;
  struct {
    struct range range;
    uint64_t tag;
  } stores[TYPED_STORES];
};

_Static_assert(sizeof(struct alias_notes) == ALIAS_WORDS * sizeof(uint64_t), "");
_Static_assert(sizeof(struct typed_notes) == TYPED_WORDS * sizeof(uint64_t), "");

void __irsan_alias_begin(struct alias_notes *notes, uintptr_t pointer) {
  notes->pointer = pointer;
  notes->freed = freed();
  for (int at = 0; at < 4; at++) notes->ranges[at].begin = notes->ranges[at].end = 0;
}

void __irsan_alias(void *notes, struct site *promise, const struct site *site, uintptr_t address,
                   uint64_t size_and_way) {
  const struct site *other = conflict(notes, site, address, size_and_way);
  if (other) BROKEN(promise, other, NULL);
}

void __irsan_typed_store(struct typed_notes *notes, const struct site *site, uintptr_t address,
                         uint64_t size, uint64_t tag) {
  struct range now = {address, address + size, site};
  for (uint64_t left = notes->valid; left; left &= left - 1)
    if (overlap(now, notes->stores[__builtin_ctzll(left)].range)) notes->valid ^= left & -left;
  unsigned at = (address >> 2) % TYPED_STORES;
  notes->stores[at].range = now;
  notes->stores[at].tag = tag;
  notes->valid |= 1U << at;
}

void __irsan_typed_load(struct typed_notes *notes, struct site *promise, uintptr_t address,
                        uint64_t against) {
  for (uint64_t left = notes->valid; left; left &= left - 1) {
    unsigned at = __builtin_ctzll(left);
    struct range stored = notes->stores[at].range;
    if (address - stored.begin < stored.end - stored.begin && against >> notes->stores[at].tag & 1)
      BROKEN(promise, stored.site, NULL);
  }
}

enum { REMEMBERED = 128 };

/* A place on the stack is soon another object, so it is passed over. */
void __irsan_invariant(struct site *promise, const char *address, uint64_t size) {
  static _Thread_local struct seen {
    const char *address;
    uint64_t size, value, freed;
  } table[REMEMBERED];
  struct seen now = {address, size, 0, freed()};
  for (uint64_t at = 0; at < size && at < sizeof now.value; at++)
    now.value = now.value << 8 | (unsigned char)address[at];
  struct seen *before = &table[((uintptr_t)address >> 3) % REMEMBERED];
  if (before->address == address && before->size == size && before->value != now.value &&
      __irsan_may_search(promise) &&
      (__irsan_is_on_heap(address) ? now.freed - before->freed < FREED_SINCE
                                   : __irsan_is_variable(address)))
    BROKEN(promise, NULL, NULL);
  *before = now;
}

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
_Static_assert(offsetof(struct alias_notes, pointer) == POINTER_IN_NOTES * sizeof(uint64_t), "");
_Static_assert(sizeof(struct typed_notes) == TYPED_WORDS * sizeof(uint64_t), "");

void __irsan_alias_begin(struct alias_notes *notes, uintptr_t pointer) {
  clear_notes(notes, pointer);
}

void __irsan_alias(void *notes, struct site *promise, const struct site *site, uintptr_t address,
                   uint64_t size, uint64_t way) {
  const struct site *other = conflict(notes, site, address, size, way);
  if (other) BROKEN(promise, other);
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
      BROKEN(promise, stored.site);
  }
}

/* Accesses with the same scopes that all read, or all write, are a class with one range. */
struct scoped_notes {
  uint64_t valid, freed;
  struct range ranges[];
};

_Static_assert(sizeof(struct range) == SCOPED_WORDS * sizeof(uint64_t), "");

/* `against` has a bit for each class that this access is said never to meet. */
void __irsan_scoped(struct scoped_notes *notes, struct site *promise, const struct site *site,
                    uintptr_t address, uint64_t size_and_class, uint64_t against) {
  uint64_t class = size_and_class & 63;
  struct range now = {address, address + (size_and_class >> 6), site};
  if (now.begin == now.end) return;
  if (!notes->valid || freed() - notes->freed >= FREED_SINCE)
    notes->valid = 0, notes->freed = freed();
  for (uint64_t left = notes->valid & against; left; left &= left - 1) {
    const struct range *other = &notes->ranges[__builtin_ctzll(left)];
    if (overlap(now, *other)) BROKEN(promise, other->site);
  }
  if (notes->valid >> class & 1 && touch(now, notes->ranges[class]))
    widen(&notes->ranges[class], now);
  else
    notes->ranges[class] = now;
  notes->valid |= 1UL << class;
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
    BROKEN(promise, NULL);
  *before = now;
}

/* The family Values: the padding that stores of aggregates have left undefined. */
#include "irsan.h"

/* The function whose last result in this thread was undefined. */
_Thread_local const void *__irsan_undefined_from;

enum { PADDED_WORDS = 4096 };

/* A word counts as padding only if it is here and still holds PADDING, which no data is mistaken
 * for. A later word takes an earlier one's place. */
static struct padded {
  const char *address;
  const struct site *store;
} padded[PADDED_WORDS];

static struct padded *entry_of(const char *address) {
  return &padded[((uintptr_t)address >> 2) % PADDED_WORDS];
}

void __irsan_pad(const struct site *store, const char *address) {
  __atomic_store_n(&entry_of(address)->store, store, __ATOMIC_RELAXED);
  __atomic_store_n(&entry_of(address)->address, address, __ATOMIC_RELEASE);
}

/* The store that made a word padding, if one did. */
const struct site *__irsan_padded_by(const char *address) {
  int is_padding = __atomic_load_n(&entry_of(address)->address, __ATOMIC_ACQUIRE) == address;
  return is_padding ? __atomic_load_n(&entry_of(address)->store, __ATOMIC_RELAXED) : NULL;
}

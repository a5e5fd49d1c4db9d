/* Shadow memory, and the decision whether a read is of an inactive member. Unknown is silent. */
#define _GNU_SOURCE
#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
  NUMBERS = 1 << 16,
  /* How far a store into a huge union clears other members' stamps, on either side. */
  SWEEP = 1024,
  /* An object of unknown size is taken to end after this many bytes without a stamp. */
  GAP = 128,
};

/* Until there is shadow memory, as in an ifunc resolver, every address maps to these. */
static uint16_t early_stores[64];
static uint8_t early_values[64];

EXPORT uintptr_t __unionsan_mask;
EXPORT uint16_t *__unionsan_stores = early_stores;
EXPORT uint8_t *__unionsan_values = early_values;
EXPORT uint16_t __unionsan_paths[NUMBERS];
EXPORT __thread struct Slot __unionsan_slots[SLOTS]
    __attribute__((tls_model("initial-exec"), aligned(16)));

static struct Store stores[NUMBERS];
static struct Path paths[NUMBERS];
static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static uint16_t *stores_at(const void *address) {
  return __unionsan_stores + ((uintptr_t)address & __unionsan_mask);
}
static uint8_t *values_at(const void *address) {
  return __unionsan_values + ((uintptr_t)address & __unionsan_mask);
}

/* How much of a range has shadow before the planes end. */
static size_t mapped(const void *address, size_t size) {
  size_t room = __unionsan_mask - ((uintptr_t)address & __unionsan_mask);
  return size < room ? size : room;
}

__attribute__((constructor)) EXPORT void __unionsan_init(void) {
  if (__unionsan_mask) return;
  int saved = errno;
  read_options();
  /* Addresses that differ only above these bits share shadow; the values keep that harmless. */
  for (int bits = 42; bits >= 34 && !__unionsan_mask; bits--) {
    size_t plane = ((size_t)1 << bits) + PAGE;
    char *start = (char *)syscall(SYS_mmap, NULL, 3 * plane, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
    if (start == MAP_FAILED) continue;
    madvise(start, 3 * plane, MADV_DONTDUMP);
    madvise(start, 3 * plane, MADV_NOHUGEPAGE);
    __unionsan_stores = (uint16_t *)start;
    __unionsan_values = (uint8_t *)start + 2 * plane;
    __unionsan_mask = ((uintptr_t)1 << bits) - 1;
  }
  if (!__unionsan_mask) {
    say("FATAL: UnionSanitizer: failed to allocate shadow memory\n");
    _exit(1);
  }
  errno = saved;
}

/* The number of a path, from 1; 0 if the table is full. */
static uint16_t intern(const char *text) {
  static size_t count;
  uint32_t hash = 2166136261u;
  for (const char *c = text; *c; c++) hash = (hash ^ (unsigned char)*c) * 16777619u;
  uint16_t number = (uint16_t)hash;
  for (; !number || paths[number].text; number++)
    if (number && !strcmp(paths[number].text, text)) return number;
  if (++count >= NUMBERS - 2) return 0;
  struct Path *path = &paths[number];
  char *rest = strdup(text);
  for (const char *c = text; *c; c++) path->depth += *c == '\n';
  path->levels = calloc(path->depth, sizeof *path->levels);
  for (size_t level = 0; level < path->depth; level++) {
    for (int field = 0; field < FIELD_COUNT; field++)
      path->levels[level].fields[field] = strsep(&rest, "\t\n");
    path->nests |= *path->levels[level].fields[FIELD_NESTS] == '1';
  }
  path->text = strdup(text);
  return number;
}

EXPORT void __unionsan_register(struct Site *const *sites, size_t count) {
  static uint32_t next[2] = {1, FIRST_NESTING_STORE}, end[2] = {FIRST_NESTING_STORE, NUMBERS};
  static int said;
  pthread_mutex_lock(&registering);
  for (size_t i = 0; i < count; i++) {
    struct Site *site = sites[i];
    site->path_number = intern(site->path);
    const struct Path *path = &paths[site->path_number];
    if (!site->is_store) continue;
    if (site->path_number && next[path->nests] < end[path->nests]) {
      site->store = (uint16_t)next[path->nests]++;
      stores[site->store] = (struct Store){path, strdup(site->file), site->line, site->column};
      __unionsan_paths[site->store] = site->path_number;
    } else if (!said++) {
      say("%s:%u: runtime note: the table of stores is full; later ones are not checked\n",
          site->file, site->line);
    }
  }
  pthread_mutex_unlock(&registering);
}

EXPORT void __unionsan_forget(const void *address, size_t size) {
  char *from = (char *)stores_at(address), *to = from + 2 * mapped(address, size);
  if (to - from < 4 * PAGE) {
    memset(from, 0, (size_t)(to - from));
    return;
  }
  /* Writing zeros over a large range would commit shadow for memory that holds no union. */
  char *first = (char *)(((uintptr_t)from + PAGE - 1) & -(uintptr_t)PAGE);
  char *last = (char *)((uintptr_t)to & -(uintptr_t)PAGE);
  int saved = errno;
  memset(from, 0, (size_t)(first - from));
  if (madvise(first, (size_t)(last - first), MADV_DONTNEED)) last = first;
  memset(last, 0, (size_t)(to - last));
  errno = saved;
}

EXPORT int __unionsan_is_stamped(const void *address, size_t size) {
  const uint16_t *numbers = stores_at(address);
  for (size_t i = 0, count = mapped(address, size); i < count; i++)
    if (numbers[i]) return 1;
  return 0;
}

EXPORT void __unionsan_carry(void *to, const void *from, size_t size) {
  size = mapped(to, mapped(from, size));
  uint16_t *numbers = memmove(stores_at(to), stores_at(from), 2 * size);
  memmove(values_at(to), values_at(from), size);
  for (size_t i = 0; i < size; i++) numbers[i] = numbers[i] < FIRST_NESTING_STORE ? numbers[i] : 0;
}

/* The outermost union that two paths enter through different members. */
static int diverge(const struct Path *a, const struct Path *b, size_t *in_a, size_t *in_b) {
  for (*in_a = 0; *in_a < a->depth; ++*in_a)
    for (*in_b = 0; *in_b < b->depth; ++*in_b) {
      const char *const *x = a->levels[*in_a].fields, *const *y = b->levels[*in_b].fields;
      if (!strcmp(x[FIELD_KEY], y[FIELD_KEY]) && strcmp(x[FIELD_MEMBER], y[FIELD_MEMBER])) return 1;
    }
  return 0;
}

static int is_foreign(const char *address, const struct Site *site) {
  size_t level, other;
  uint16_t number = *stores_at(address);
  return number && diverge(&paths[site->path_number], stores[number].path, &level, &other) &&
         !level;
}

/* Only the bytes that were written are stamped: the whole union may not have been allocated.
 * In the rest of it, what other members left behind is forgotten, which is always safe.
 * `whole` is the outermost union of the access, and `inner` the next one inside it. */
EXPORT void __unionsan_stamp(const char *address, size_t size, const struct Site *site,
                             const char *whole, size_t whole_size, const char *inner,
                             size_t inner_size) {
  const struct Path *path = &paths[site->path_number];
  size_t level = 0, other;
  const char *from = address - whole > SWEEP ? address - SWEEP : whole;
  const char *to =
      whole + whole_size - (address + size) > SWEEP ? address + size + SWEEP : whole + whole_size;
  /* On a change of member the sweep goes as far as the old member's stamps do. */
  while (from > whole && is_foreign(from, site)) from--;
  while (to > from && to < whole + whole_size && is_foreign(to, site)) to++;
  uint16_t *numbers = stores_at(from), last = 0;
  int stale = 0;
  for (size_t i = 0, count = to > from ? mapped(from, (size_t)(to - from)) : 0; i < count; i++) {
    if (!numbers[i] || __unionsan_paths[numbers[i]] == site->path_number) continue;
    if (numbers[i] != last) {
      last = numbers[i];
      stale = diverge(path, stores[last].path, &level, &other);
    }
    /* Another instance of an inner union, beside ours, keeps its state. */
    if (stale && (level == 0 || (from + i >= inner && from + i < inner + inner_size)))
      numbers[i] = 0;
  }
  size = mapped(address, size);
  numbers = stores_at(address);
  for (size_t i = 0; i < size; i++) numbers[i] = site->store;
  memcpy(values_at(address), address, size);
}

/* Where the common initial sequence of two struct members ends. */
static size_t common_end(const char *a, const char *b) {
  size_t end = 0;
  for (size_t length; *a && (length = strcspn(a, ",") + 1, !strncmp(a, b, length));
       a += length, b += length)
    end = strtoul(a, NULL, 10);
  return end;
}

EXPORT void __unionsan_check(const uint8_t *address, size_t size, struct Site *site) {
  if (site->reported) return;
  const uint16_t *numbers = stores_at(address);
  const struct Path *path = &paths[site->path_number];
  size = mapped(address, size);
  uint16_t last = 0;
  for (size_t i = 0; i < size; i++) {
    if (!numbers[i] || numbers[i] == last || __unionsan_paths[numbers[i]] == site->path_number)
      continue;
    const struct Store *store = &stores[last = numbers[i]];
    size_t own, other;
    if (!diverge(path, store->path, &own, &other)) continue;
    const struct Level *wanted = &path->levels[own], *active = &store->path->levels[other];
    /* A bit-field is loaded with its neighbours, so a scalar is judged by where it starts. */
    size_t offset = site->offsets[own] + (size <= sizeof(uint64_t) ? 0 : i);
    if (offset < common_end(wanted->fields[FIELD_LAYOUT], active->fields[FIELD_LAYOUT])) {
      last = 0;
      continue;
    }
    /* A byte that changed behind our back means that uninstrumented code wrote here. A struct that
     * was built through a pointer has unknown bytes, and old stamps only in its padding. */
    int is_scalar = path->levels[path->depth - 1].fields[FIELD_TYPE][1];
    for (size_t j = 0; j < size; j++)
      if (numbers[j] ? values_at(address)[j] != address[j] : !is_scalar) return;
    report(site, wanted, active, store);
    return;
  }
}

EXPORT void __unionsan_hand(const char *callee, const void *address, size_t size) {
  uint64_t mark = 0;
  /* The page before a function need not be mapped. */
  if ((uintptr_t)callee % 4096 >= sizeof mark) memcpy(&mark, callee - sizeof mark, sizeof mark);
  if (mark == INSTRUMENTED_MARK) return;
  if (size) return __unionsan_forget(address, size);
  uint16_t *numbers = stores_at(address);
  for (size_t i = 0, end = GAP, limit = mapped(address, SIZE_MAX); i < end && i < limit; i++)
    if (numbers[i]) numbers[i] = 0, end = i + 1 + GAP;
}

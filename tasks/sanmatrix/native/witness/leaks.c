/* Tells which "indirect" leaks belong to a direct one. LSan calls a leaked cycle indirect too,
 * and its report does not say who points to whom. The leaked blocks themselves do. */
#include "witness.h"
#include <stdlib.h>
#include <sys/mman.h>

/* The runtime of described heaps adds the history of a block's count to the log. */
WEAK void __sanmatrix_heap_history(uintptr_t start, size_t size, unsigned leak);
enum { MOST_HISTORIES = 16 };

struct block {
  uintptr_t start;
  size_t size;
  /* Which leak of the log lists it, counted from 1. */
  uint32_t leak;
  /* Whether it is a direct leak, or one leads to it. */
  int owned;
  struct block *next_to_scan;
};

static uint64_t number_at(const char *text, unsigned base) {
  uint64_t number = 0;
  for (; (*text >= '0' && *text <= '9') || (*text >= 'a' && *text <= 'f'); text++)
    number = (number * base) + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
  return number;
}

/* With report_objects=1, each leak ends in a line like `0x5020 (16 bytes)` for each block. */
static size_t read_blocks(const char *log, const char *end, struct block *blocks) {
  size_t count = 0;
  uint32_t leak = 0;
  int direct = 0;
  for (const char *line = log, *next = log; line < end; line = ++next) {
    const char *bracket = NULL;
    for (; next < end && *next != '\n'; next++) bracket = *next == '(' ? next : bracket;
    if (next == end) break;
    if (starts_with(line, "Direct leak of ") || starts_with(line, "Indirect leak of ")) {
      direct = *line == 'D';
      leak++;
    } else if (leak && starts_with(line, "0x") && bracket) {
      struct block block = {number_at(line + 2, 16), number_at(bracket + 1, 10), leak, direct, 0};
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      if (__sanitizer_get_ownership((void *)block.start)) blocks[count++] = block;
    }
  }
  return count;
}

static int by_start(const void *one, const void *other) {
  uintptr_t a = ((const struct block *)one)->start;
  uintptr_t b = ((const struct block *)other)->start;
  return (a > b) - (a < b);
}

static int by_leak(const void *one, const void *other) {
  const struct block *a = one;
  const struct block *b = other;
  return a->leak == b->leak ? a->owned - b->owned : (int)(a->leak - b->leak);
}

static struct block *holding(uintptr_t address, struct block *blocks, size_t count) {
  while (count > 1) {
    size_t half = count / 2;
    blocks += blocks[half].start <= address ? half : 0;
    count -= half;
  }
  /* A pointer to an empty array of objects points just past its block. */
  return address - blocks->start < blocks->size + (blocks->size <= sizeof address) ? blocks : NULL;
}

static void mark_owned(struct block *blocks, size_t count) {
  struct block *waiting = NULL;
  for (size_t i = 0; i < count; i++)
    if (blocks[i].owned) blocks[i].next_to_scan = waiting, waiting = &blocks[i];
  while (waiting) {
    const uintptr_t *words = (const uintptr_t *)waiting->start; // NOLINT(performance-no-int-to-ptr)
    size_t length = waiting->size / sizeof *words;
    waiting = waiting->next_to_scan;
    for (size_t i = 0; i < length; i++) {
      struct block *found = holding(words[i], blocks, count);
      if (found && !found->owned) found->owned = 1, found->next_to_scan = waiting, waiting = found;
    }
  }
}

static uint32_t first_of_kin(uint32_t *kin, uint32_t leak) {
  while (kin[leak]) leak = kin[leak];
  return leak;
}

/* A leaked structure with a pointer back to its head has no direct leak. Its parts are one bug. */
static void note_kin(struct block *blocks, size_t count) {
  uint32_t leaks = 0;
  for (size_t i = 0; i < count; i++) leaks = blocks[i].leak > leaks ? blocks[i].leak : leaks;
  uint32_t *kin = map((leaks + 1UL) * sizeof *kin, MAP_ANONYMOUS, -1);
  if (!kin) return;
  for (struct block *block = blocks; block < blocks + count; block++) {
    const uintptr_t *words = (const uintptr_t *)block->start; // NOLINT(performance-no-int-to-ptr)
    for (size_t i = 0; !block->owned && i < block->size / sizeof *words; i++) {
      const struct block *found = holding(words[i], blocks, count);
      if (!found || found->owned) continue;
      uint32_t one = first_of_kin(kin, block->leak);
      uint32_t other = first_of_kin(kin, found->leak);
      if (one != other) kin[one > other ? one : other] = one > other ? other : one;
    }
  }
  for (uint32_t leak = 1; leak <= leaks; leak++) {
    if (!kin[leak]) continue;
    struct text note;
    begin_note(&note, "kin");
    add_number_field(&note, leak);
    add_number_field(&note, first_of_kin(kin, leak));
    end_note(&note);
  }
}

void note_owned_leaks(void) {
  struct text text;
  long size = 0;
  const char *log = map_log(&size);
  if (!log) return;
  /* No line that `read_blocks` takes is shorter than `0x(` and its end. */
  struct block *blocks = map(((size / 4) + 1) * sizeof *blocks, MAP_ANONYMOUS | MAP_NORESERVE, -1);
  size_t count = blocks ? read_blocks(log, log + size, blocks) : 0;
  if (!count) return;
  for (size_t i = 0, told = 0; __sanmatrix_heap_history && i < count && told < MOST_HISTORIES; i++)
    if (i == 0 || blocks[i - 1].leak != blocks[i].leak)
      __sanmatrix_heap_history(blocks[i].start, blocks[i].size, blocks[i].leak), told++;
  qsort(blocks, count, sizeof *blocks, by_start);
  mark_owned(blocks, count);
  note_kin(blocks, count);
  /* If any block of a leak has no owner, this puts it first. */
  qsort(blocks, count, sizeof *blocks, by_leak);
  for (size_t i = 0; i < count; i++)
    if (blocks[i].owned && (i == 0 || blocks[i - 1].leak != blocks[i].leak)) {
      begin_note(&text, "owned");
      add_number_field(&text, blocks[i].leak);
      end_note(&text);
    }
}

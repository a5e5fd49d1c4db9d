/* Tells whether a function hands out pieces of a larger block, by the results of its first calls.
 *
 * Such pieces lie side by side, as far apart as their sizes ask, with no redzone between them. */
#include "witness.h"
#include "../plugin/roles.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

WEAK void *__asan_region_is_poisoned(void *start, size_t size);

enum {
  WORD = 8,
  MOST_SLACK = 48,
  LARGEST_SLOT = 1024,
  ENOUGH = 2,
  ENOUGH_SLOTS = 8,
  GIVERS = 1021
};

/* They lie in a mapping of their own, where LSan takes none for a root. */
struct sample {
  uintptr_t start;
  uint64_t sizes[MOST_SIZES];
};

static int are_neighbours(const struct sample *low, const struct sample *high, uint64_t size) {
  uint64_t distance = high->start - low->start;
  return low->start && low->start < high->start && size && distance >= size &&
         distance - size <= MOST_SLACK + (size / 4) &&
         // NOLINTNEXTLINE(performance-no-int-to-ptr)
         !__asan_region_is_poisoned((void *)low->start, distance);
}

/* An index or a key is no size: it counts up, or a piece of that size would cover the next. */
static int has_sized_pieces(const struct sample *samples, int count, int which) {
  int pairs = 0;
  for (const struct sample *one = samples; one < samples + count; one++) {
    uint64_t size = one->sizes[which];
    if (one > samples && one[-1].start && one[-1].start < one->start &&
        one->start - one[-1].start < one[-1].sizes[which])
      return 0;
    const struct sample *next = NULL;
    for (const struct sample *other = samples; other < samples + count; other++)
      if (other->start > one->start && (!next || other->start < next->start)) next = other;
    pairs += next && next->sizes[which] != size + 1 && are_neighbours(one, next, size);
  }
  return pairs >= ENOUGH && 4 * pairs >= count;
}

/* The distance between the last results, if those are evenly spaced. */
static uint64_t size_of_slots(const struct sample *samples, int count) {
  if (count < ENOUGH_SLOTS) return 0;
  const struct sample *last = samples + count - 1;
  int rises = last[-1].start < last->start;
  uint64_t size = rises ? last->start - last[-1].start : last[-1].start - last->start;
  for (const struct sample *one = last; one > last - ENOUGH_SLOTS + 1; one--)
    if (one[-rises].start + size != one[rises - 1].start || size > LARGEST_SLOT ||
        !are_neighbours(one - rises, one + rises - 1, size))
      return 0;
  return size;
}

static void note_pool(struct candidate *function, const char *description, uint64_t size) {
  struct text text = {0};
  struct text path;
  add(&text, description);
  if (size) add(&text, " = "), add_number(&text, size);
  uint64_t hash = 0;
  for (const char *at = description; *at && *at != '('; at++) hash = (hash * 31) + *at;
  in_folder(&path, "heaps/-pool ");
  add_number(&path, hash);
  RAW(SYS_symlinkat, text.bytes, AT_FDCWD, path.bytes);
  for (int which = 0; which <= MOST_SIZES; which++) function->descriptions[which] = NULL;
}

EXPORTED void __sanmatrix_handed_out(struct candidate *function, uintptr_t start, uint64_t first,
                                     uint64_t second, uint64_t third) {
  static char busy;
  /* The first function to return each address. One that only passes a piece on is no allocator. */
  static struct {
    uintptr_t start;
    const struct candidate *function;
  } *givers;
  if (!start || !__asan_region_is_poisoned || __atomic_test_and_set(&busy, __ATOMIC_ACQUIRE))
    return;
  if (start % WORD || is_confined()) function->samples_left = 0;
  if (function->samples_left > 0 && !function->samples) {
    function->samples = map(POOL_SAMPLES * sizeof *function->samples, MAP_ANONYMOUS, -1);
    givers = givers ? givers : map(GIVERS * sizeof *givers, MAP_ANONYMOUS, -1);
  }
  if (function->samples_left > 0 && function->samples && givers) {
    __typeof__(givers) giver = &givers[start / WORD % GIVERS];
    if (giver->start != start) giver->start = start, giver->function = function;
    int count = POOL_SAMPLES - (int)--function->samples_left;
    struct sample *sample = &function->samples[count - 1];
    sample->start = giver->function == function ? start : 0;
    sample->sizes[0] = first, sample->sizes[1] = second, sample->sizes[2] = third;
    for (int which = 0; which < MOST_SIZES && function->descriptions[which]; which++)
      if (has_sized_pieces(function->samples, count, which))
        note_pool(function, function->descriptions[which], 0);
    uint64_t size =
        function->descriptions[MOST_SIZES] ? size_of_slots(function->samples, count) : 0;
    if (size) note_pool(function, function->descriptions[MOST_SIZES], size);
  }
  __atomic_clear(&busy, __ATOMIC_RELEASE);
}

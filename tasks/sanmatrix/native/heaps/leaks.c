/* Finds the objects that nothing points to at the end, and tells LSan what the others hold.
 *
 * Every word of the process that may be read, and is no part of an object, is a root. So this
 * needs to know no thread and no mapping, and errs only towards silence. */
#include "heaps.h"
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

WEAK void __lsan_register_root_region(const void *start, size_t size);

enum { UNREACHED, REACHED, LOST, OWNED, POISONED };
enum { PIECE = 16 * PAGE, MOST_LEAKS = 1000, MOST_HISTORIES = 16, MAPS_TEXT = 1 << 24 };
static const size_t LARGE = (size_t)1 << 22, MOST_HELD_WORDS = (size_t)1 << 28;

static uint8_t *marks;
static uint32_t *waiting, waiting_count, marked;

static int can_leak(const struct object *object) {
  int64_t kinds = heaps[object->heap].kinds;
  return kinds & (BIT(FREE) | BIT(DESTROY)) && !(kinds & (BIT(COLLECT) | BIT(ALIVE)));
}

static int is_live(const struct object *object) {
  return object->state == LIVE && object->heap != MALLOC && is_intact(object) &&
         object_at(&heaps[object->heap], object->start) == object;
}

static void reach(uintptr_t address, uint8_t mark, const struct object *from) {
  address &= UINTPTR_MAX >> 16;
  for (uint32_t each = MALLOC + 1; each < heap_count; each++) {
    const struct object *object = object_at(&heaps[each], address);
    if (!object || object == from || address - object->start >= object->size) continue;
    uint8_t *own = &marks[object - objects];
    if (*own == UNREACHED && is_live(object))
      *own = mark, waiting[waiting_count++] = object - objects;
    if (*own == LOST) *own = mark;
  }
}

static const uintptr_t *first_word(const struct object *object) {
  return pointer((object->start + sizeof(uintptr_t) - 1) / sizeof(uintptr_t) * sizeof(uintptr_t));
}

static int has_word(const struct object *object, const uintptr_t *word) {
  return (uintptr_t)(word + 1) <= object->start + object->size;
}

static void follow(uint8_t mark, const struct object *from) {
  while (waiting_count) {
    const struct object *object = &objects[waiting[--waiting_count]];
    for (const uintptr_t *word = first_word(object); has_word(object, word); word++)
      if (!poison_at((uintptr_t)word)) reach(*word, mark, from);
  }
}

static int is_in_an_object(uintptr_t address) {
  const struct object *object = innermost_at(address);
  return object && is_live(object) && can_leak(object);
}

/* Another thread may unmap what is being read, which a read of this file survives. */
static void scan(long memory, uintptr_t from, uintptr_t to) {
  static uintptr_t *words;
  words = words ? words : reserve(PIECE);
  for (uintptr_t at = from; at < to; at += PIECE) {
    size_t size = to - at < PIECE ? to - at : PIECE;
    unsigned char resident[PIECE / PAGE] = {0};
    int is_used = to - from < LARGE || syscall(SYS_mincore, at / PAGE * PAGE, size, resident);
    for (size_t each = 0; each < sizeof resident; each++) is_used |= resident[each] & 1;
    long got = is_used ? syscall(SYS_pread64, memory, words, size, at) : 0;
    for (long each = 0; each < got / (long)sizeof *words; each++) {
      uintptr_t place = at + (each * sizeof *words);
      if (words[each] >= PAGE && innermost_at(words[each] & UINTPTR_MAX >> 16) &&
          !poison_at(place) && !is_in_an_object(place))
        reach(words[each], REACHED, NULL);
    }
  }
}

static int scan_all(uintptr_t frame) {
  char *text = reserve(MAPS_TEXT);
  long maps = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
  long size = 0;
  for (long got = 0; (got = syscall(SYS_read, maps, text + size, MAPS_TEXT - 1 - size)) > 0;)
    size += got;
  syscall(SYS_close, maps);
  long memory = syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
  for (char *line = text; memory >= 0 && line < text + size; line++) {
    uintptr_t from = strtoul(line, &line, 16);
    uintptr_t to = strtoul(line + 1, &line, 16);
    from = frame >= from && frame < to && is_on_own_stack(frame) ? frame : from;
    if (line[1] == 'r' && line[2] == 'w' && is_the_programs(from) && !is_our_table(from))
      scan(memory, from, to);
    while (*line && *line != '\n') line++;
  }
  syscall(SYS_close, memory);
  return size && memory >= 0;
}

static int by_stack(const void *one, const void *other) {
  uint32_t a = objects[*(const uint32_t *)one].born;
  uint32_t b = objects[*(const uint32_t *)other].born;
  return (a > b) - (a < b);
}

static void report(uint32_t *lost, uint32_t count) {
  uint64_t total = 0;
  qsort(lost, count, sizeof *lost, by_stack);
  say("==%d==ERROR: LeakSanitizer: detected memory leaks", getpid());
  for (uint32_t at = 0, end = 0, leaks = 0; at < count && leaks < MOST_LEAKS; at = end) {
    const struct object *first = &objects[lost[at]];
    uint64_t bytes = 0;
    for (; end < count && objects[lost[end]].born == first->born; end++)
      bytes += objects[lost[end]].size;
    total += bytes;
    say("Direct leak of %lu byte(s) in %u object(s) allocated from:", bytes, end - at);
    print_stack(first->born, 0);
    say("It belongs to the heap %s", heaps[first->heap].name);
    if (leaks++ < MOST_HISTORIES) print_history(first, 0);
  }
  say("SUMMARY: AddressSanitizer: %lu byte(s) leaked in %u allocation(s).", total, count);
}

/* LSan reads no mapping of the program's, and would report once more the blocks that hold a lost
 * or a held object. */
static void show_lsan(void) {
  uintptr_t *roots = reserve(MOST_HELD_WORDS * sizeof *roots);
  size_t count = 0;
  for (const struct object *object = objects + 1; object <= objects + objects_used; object++) {
    int is_lost = is_live(object) && marks[object - objects] >= LOST;
    if ((is_lost || object->state == HELD) && count < MOST_HELD_WORDS)
      roots[count++] = object->start;
    if (!is_live(object) || __sanitizer_get_allocated_begin(pointer(object->start))) continue;
    for (const uintptr_t *word = first_word(object); has_word(object, word); word++)
      if (*word >= PAGE && count < MOST_HELD_WORDS) roots[count++] = *word;
  }
  if (count) __lsan_register_root_region(roots, count * sizeof *roots);
}

/* The witness calls this before LSan's own check. Destructors may still follow. */
EXPORTED void __sanmatrix_heap_check(void) {
  if (!heap_count || marks) return;
  /* A register may hold the only pointer to an object. */
  __builtin_unwind_init();
  uintptr_t frame = (uintptr_t)&frame;
  find_own_stack();
  lock();
  marks = reserve(objects_used + 1UL);
  waiting = reserve((objects_used + 1UL) * sizeof *waiting);
  int is_wanted = 0;
  for (uint32_t each = 1; each <= objects_used; each++)
    is_wanted |= is_live(&objects[each]) && can_leak(&objects[each]);
  uint32_t count = 0;
  if (is_wanted && scan_all(frame)) {
    follow(REACHED, NULL);
    for (uint32_t each = 1; each <= objects_used; each++) {
      if (marks[each] || !is_live(&objects[each]) || !can_leak(&objects[each])) continue;
      marks[each] = LOST;
      waiting[waiting_count++] = each;
      follow(OWNED, &objects[each]);
    }
    for (uint32_t each = 1; each <= objects_used; each++)
      if (marks[each] == LOST) waiting[count++] = each;
  }
  show_lsan();
  marked = objects_used;
  for (uint32_t each = 1; each <= marked; each++)
    if (is_freed(&objects[each])) marks[each] = POISONED;
  for (uint32_t each = 0; each < heap_count; each++) heaps[each].quarantine = 0;
  unlock();
  if (count) report(waiting, count);
}

/* ASan's destructor takes all poison off a static pool, and LSan would then read its dead objects.
 * The witness calls this between the two. */
EXPORTED void __sanmatrix_heap_poison_again(void) {
  lock();
  for (uint32_t each = 1; each <= marked; each++)
    if (marks[each] == POISONED && has_died(&objects[each]))
      poison(objects[each].start, end_of(&objects[each]));
  unlock();
}

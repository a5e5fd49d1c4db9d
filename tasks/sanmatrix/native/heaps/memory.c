/* The memory of our tables, their lock, and ASan's shadow of the program's memory. */
#include "heaps.h"
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

WEAK void __asan_get_shadow_mapping(size_t *scale, size_t *offset);

static const size_t RESERVED = (size_t)48 << 30;
static uintptr_t first_table, taken, high_start, high_end;
static char is_locked;
uintptr_t shadow_offset;
/* The checks in a heap's own functions read this. */
EXPORTED uintptr_t __sanmatrix_heap_shadow;

/* The C library clears this before it starts a second thread. */
WEAK extern char __libc_single_threaded;

void lock(void) {
  if (&__libc_single_threaded && __libc_single_threaded) return;
  while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) syscall(SYS_sched_yield);
}

void unlock(void) { __atomic_clear(&is_locked, __ATOMIC_RELEASE); }

static _Noreturn void run_out(void) {
  say("==%d==ERROR: AddressSanitizer failed to mmap the tables of the described heaps", getpid());
  abort();
}

void start_memory(void) {
  size_t scale = 0;
  __asan_get_shadow_mapping(&scale, &shadow_offset);
  __sanmatrix_heap_shadow = shadow_offset;
  high_end = UINTPTR_MAX >> __builtin_clzll(FRAME);
  high_start = (high_end / GRANULE) + shadow_offset + 1;
  /* A system call passes by ASan, which would clear the shadow of all this, and by the meter. */
  long at = syscall(SYS_mmap, NULL, RESERVED, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
  if (at == -1) run_out();
  first_table = at;
  syscall(SYS_madvise, at, RESERVED, MADV_DONTDUMP);
  syscall(SYS_madvise, at, RESERVED, MADV_NOHUGEPAGE);
  pthread_atfork(lock, unlock, unlock);
}

void *reserve(size_t bytes) {
  uintptr_t at = __atomic_fetch_add(&taken, (bytes + 63) / 64 * 64, __ATOMIC_RELAXED);
  if (at + bytes > RESERVED) run_out();
  return pointer(first_table + at);
}

int is_our_table(uintptr_t address) { return address - first_table < RESERVED; }

int is_the_programs(uintptr_t address) {
  return address < shadow_offset || (address >= high_start && address <= high_end);
}

unsigned poison_at(uintptr_t address) {
  if (!is_the_programs(address)) return 0;
  const unsigned char *mark = pointer((address / GRANULE) + shadow_offset);
  if (*mark >= GRANULE) return *mark;
  if (!*mark || address % GRANULE < *mark) return 0;
  /* The end of a granule belongs to the redzone that follows. */
  return mark[1] >= GRANULE ? mark[1] : OURS;
}

/* ASan's own functions know what to do with a granule that is shared with a neighbour. */
static void mark(uintptr_t from, uintptr_t to, unsigned char why) {
  unsigned char *marks = pointer(shadow_offset);
  uintptr_t whole_from = (from + GRANULE - 1) / GRANULE;
  uintptr_t whole_to = to / GRANULE;
  __typeof__(&__asan_poison_memory_region) in_part =
      why ? __asan_poison_memory_region : __asan_unpoison_memory_region;
  if (from >= to) return;
  if (whole_from > whole_to) return in_part(pointer(from), to - from);
  if (from % GRANULE) in_part(pointer(from), GRANULE - (from % GRANULE));
  for (uintptr_t at = whole_from; at < whole_to; at++) marks[at] = why;
  if (to % GRANULE) in_part(pointer(whole_to * GRANULE), to % GRANULE);
}

void poison(uintptr_t from, uintptr_t to) { mark(from, to, OURS); }

void unpoison(uintptr_t from, uintptr_t to) { mark(from, to, 0); }

/* A heap's own function asks this where the shadow is not clear. A collector reads whole stacks
 * and data segments, with the redzones in those. */
EXPORTED int __sanmatrix_heap_is_wrong(uintptr_t start, size_t size, int collects) {
  for (uintptr_t at = start; at < start + size; at = (at | (GRANULE - 1)) + 1) {
    uintptr_t last = at | (GRANULE - 1);
    unsigned why = poison_at(last < start + size ? last : start + size - 1);
    if (why == OURS && collect_every) expose_spare_at(at);
    if (collects ? why == FREED_BLOCK : why && why != OURS) return 1;
  }
  return 0;
}

/* These two stand for the C library's, which ASan intercepts. */
EXPORTED void __sanmatrix_heap_move(char *to, const char *from, size_t size) {
  size_t at = 0;
  if ((uintptr_t)to - (uintptr_t)from < size)
    while (size--) to[size] = from[size];
  else
    for (; at < size; at++) to[at] = from[at];
}

EXPORTED void __sanmatrix_heap_fill(char *to, int byte, size_t size) {
  for (size_t at = 0; at < size; at++) to[at] = (char)byte;
}
